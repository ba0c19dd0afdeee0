"""Asking a registry whether it accepts a login, by the steps of `docker login` and of a pull."""

import secrets
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import StrEnum
from typing import Any
from urllib.parse import urlencode

from bindings.registry import answers, obstacles
from bindings.registry.addresses import DOCKER_HUB, Image, api_host, canonical, covers, normalize_server, parse_image
from bindings.registry.answers import Challenge
from bindings.registry.dockerconfig import Login, clean_login
from bindings.registry.http import Response, Session, SpeaksPlainHttp, Unreachable, Untrusted
from bindings.registry.obstacles import Obstacle
from bindings.registry.visit import Diverted, Visit
from controlplane.errors import InputError

REFUSALS = (401, 403)


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    OPEN = "open"  # The registry lets anyone in, so nothing was proved.
    REJECTED = "rejected"
    FORBIDDEN = "forbidden"  # The login is good, but may not pull the image.
    NOT_FOUND = "not_found"  # The image does not exist, or is not on this registry.
    UNREACHABLE = "unreachable"  # Says nothing about the login.
    UNTRUSTED = "untrusted"


@dataclass(frozen=True)
class CheckResult:
    verdict: Verdict
    # Empty only where a check with `probe=False` has nothing to add to an earlier one.
    message: str
    # What made the registry UNREACHABLE, if it answered all the same.
    obstacle: Obstacle | None = None
    retry_after: timedelta = timedelta(0)
    # The registry may have counted a failed login, so repeating the check could lock the account.
    failed_login: bool = False
    # The answer was to the request for the image, so it may differ for another image.
    of_image: bool = False
    # The registry serves the image even to a client whose login is wrong.
    ignores_login: bool = False
    # The registry serves the image to nobody, as Harbor does with one that is unsigned or vulnerable.
    by_policy: bool = False
    # The login was not sent, so as not to lock its account. A later scan sends it.
    deferred: bool = False


def check_login(
    server: str,
    login: Login | None,
    *,
    image: str = "",
    plain_http: bool = False,
    ca_bundle: str = "",
    timeout: float = 10,
    probe: bool = True,
) -> CheckResult:
    """Never raises, and returns within `timeout` seconds. An image with no host is looked for on `server`.

    A wrong password is sent once. Without `probe`, no made-up login is sent to see whether any login would pass.
    """
    try:
        host, wanted = _locate(server, image)
        if login:
            require_sendable(login)
        with Session(ca_bundle=ca_bundle) as session:
            return Check(session, host, login, wanted, plain_http, timeout, probe).run()
    except Concluded as conclusion:
        return conclusion.result


class Concluded(Exception):
    """Ends the check from any of its steps."""

    def __init__(self, verdict: Verdict, message: str, **details: Any) -> None:
        self.result = CheckResult(verdict, message, **details)


def _locate(server: str, image: str) -> tuple[str, Image | None]:
    """The host to ask, and the image. The host must match `server`, so an image cannot send the login elsewhere."""
    try:
        host = canonical(normalize_server(server)).partition("/")[0]
    except InputError as error:
        raise Concluded(Verdict.UNREACHABLE, str(error)) from None
    if not image:
        if "*" in host:
            raise Concluded(Verdict.UNREACHABLE, f"{host} is a pattern. Set check_image to an image on one such host.")
        return host, None
    try:
        wanted = parse_image(image)
        if wanted.host == DOCKER_HUB != host and f"{DOCKER_HUB}/" not in image and "*" not in host:
            wanted = parse_image(f"{host}/{image.strip()}")
    except InputError as error:
        raise Concluded(Verdict.NOT_FOUND, str(error)) from None
    if not covers(host, wanted.host.lower()):
        raise Concluded(Verdict.NOT_FOUND, f"{wanted} is not on {host}. Set check_image to an image that is.")
    return (wanted.host if "*" in host else host), wanted


def require_sendable(login: Login) -> None:
    try:
        clean_login(login.username, login.password)
    except InputError as error:
        raise Concluded(Verdict.REJECTED, str(error)) from None


class Check:
    def __init__(
        self,
        session: Session,
        host: str,
        login: Login | None,
        image: Image | None,
        plain_http: bool,
        timeout: float,
        probe: bool,
    ) -> None:
        self._host = host
        self._login = login
        self._image = image
        self._root = f"{'http' if plain_http else 'https'}://{api_host(host)}/v2/"
        self._visit = Visit(session, self._root, timeout)
        self._secrets = answers.spellings_of(login) if login else set()
        self._probe, self._assumed = probe, False
        # Whether a request has carried the login, and whether the check has got as far as the image.
        self._sent_login = self._at_image = False

    def run(self) -> CheckResult:
        try:
            return self._conclude()
        except Concluded as conclusion:
            return replace(conclusion.result, of_image=self._at_image)
        except Untrusted as error:
            verdict, cause = Verdict.UNTRUSTED, error.args[0]
            fix = "Give the certificate of its authority as ca_bundle, and use a host name that its certificate has."
        except SpeaksPlainHttp as error:
            verdict, cause = Verdict.UNREACHABLE, error.args[0]
            fix = "If it is meant to be reached unencrypted, set plain_http."
        except Diverted as error:
            verdict, cause = Verdict.UNREACHABLE, error.args[0]
            fix = "Use the registry's own address as the server, or correct its external URL and token realm."
        except Unreachable as error:
            verdict, cause = Verdict.UNREACHABLE, error.args[0]
            fix = "Check the address, and the network from Pullplane to it."
        # The cause may quote a host name that the registry sent, so mask secrets in it too.
        return CheckResult(verdict, f"Cannot check {self._host}: {answers.presentable(cause, self._secrets)}. {fix}")

    def _conclude(self) -> CheckResult:
        ping = self._fetch("GET", self._root)
        if ping.status == 200 and answers.is_from_registry(ping):
            proved = self._pull_from_open_registry()
        elif challenge := self._challenge(ping):
            proved = self._log_in(challenge)
            if self._image:
                self._require_image(self._pull(challenge, self._login, accepted=True), proved)
                proved = proved or self._pull(challenge, None).status in REFUSALS
        else:
            raise self._blocked(ping) if ping.status == 403 else self._inconclusive(ping)
        if self._assumed:
            return CheckResult(Verdict.ACCEPTED, "")
        if proved:
            may_pull = f", which may pull {self._image}" if self._image else ""
            return CheckResult(Verdict.ACCEPTED, f"{self._host} accepted the login{may_pull}.")
        return CheckResult(
            Verdict.OPEN, f"{self._host} lets anyone in, so no login was proved. Set check_image to a private image."
        )

    def _pull_from_open_registry(self) -> bool:
        """Whether the pull needed the login. Some registries ask for a login only at a private repository."""
        if not self._image:
            return False
        self._at_image = True
        response = self._manifest("")
        if challenge := self._challenge(response):
            response = self._pull(challenge, self._login)
            if response.status == 401:
                raise self._rejected(self._describe(response))
        self._require_image(response, proved=False)
        return bool(challenge and self._login and self._pull(challenge, None).status in REFUSALS)

    def _challenge(self, response: Response) -> Challenge | None:
        challenge = answers.challenge_in(response) if response.status == 401 else None
        if challenge and not self._login:
            if challenge.bearer and self._image and self._pull(challenge, None).status == 200:
                raise Concluded(Verdict.OPEN, f"{self._host} lets anyone pull {self._image}.")
            raise Concluded(Verdict.REJECTED, f"{self._host} asks for a login. Give a user name and a password.")
        return challenge

    def _log_in(self, challenge: Challenge) -> bool:
        """True if the login was accepted, False if any login would have been. Raises Concluded if it is refused."""
        if not challenge.bearer:
            self._require_accepted(self._fetch("GET", self._root, basic(self._login)))
            return True
        # With a scope, Harbor answers a wrong password with an anonymous token. With none, it answers 401.
        response = self._ask_realm(challenge, self._login)
        self._require_accepted(response)
        token = self._token(response)
        self._require_accepted(self._fetch("GET", self._root, f"Bearer {token}"))
        subject = answers.subject_of(token)
        if subject is None and not self._probe:
            self._assumed = True
            return True
        if subject or self._realm_checks_logins(challenge):
            return True
        if subject is not None:
            raise self._rejected("its token service gave only an anonymous token")
        return False

    def _realm_checks_logins(self, challenge: Challenge) -> bool:
        """Whether the token service refuses an anonymous request or a wrong login."""
        # Use a made-up user name, because a wrong password for the real one could lock that account.
        made_up = Login(f"pullplane-check-{secrets.token_hex(4)}", secrets.token_hex(16))
        return self._realm_refuses(challenge, None) or self._realm_refuses(challenge, made_up)

    def _realm_refuses(self, challenge: Challenge, login: Login | None) -> bool:
        response = self._ask_realm(challenge, login)
        if response.status >= 500:
            raise self._inconclusive(response)
        return response.status != 200

    def _pull(self, challenge: Challenge, login: Login | None, *, accepted: bool = False) -> Response:
        self._at_image = True
        if not challenge.bearer:
            return self._manifest(basic(login), may_repeat=accepted or not login)
        assert self._image
        response = self._ask_realm(challenge, login, f"repository:{self._image.repository}:pull")
        return self._manifest(f"Bearer {self._token(response)}") if response.status == 200 else response

    def _manifest(self, authorization: str, *, may_repeat: bool = True) -> Response:
        assert self._image
        url = f"{self._root}{self._image.repository}/manifests/{self._image.reference}"
        # HEAD does not count against Docker Hub's pull limit, but only GET gives the reason for a refusal.
        response = self._fetch("HEAD", url, authorization, may_leave=True)
        if response.status in (400, 403, 404, 405) or (response.status == 401 and may_repeat):
            return self._fetch("GET", url, authorization, may_leave=True)
        return response

    def _fetch(self, method: str, url: str, authorization: str = "", *, may_leave: bool = False) -> Response:
        """Ends the check at an answer that names a firewall, a lock-out or a rate limit."""
        self._sent_login |= bool(self._login) and authorization == basic(self._login)
        response = self._visit.fetch(method, url, authorization, may_leave=may_leave)
        if obstacle := obstacles.obstacle_in(response, self._secrets):
            raise self._obstructed(response, obstacle, failed_login=obstacle is Obstacle.LOCKED_OUT)
        return response

    def _ask_realm(self, challenge: Challenge, login: Login | None, scope: str = "") -> Response:
        query = {"service": challenge.service, "scope": scope, "account": login.username if login else ""}
        encoded = urlencode({name: value for name, value in query.items() if value})
        return self._fetch("GET", f"{challenge.realm}{'&' if '?' in challenge.realm else '?'}{encoded}", basic(login))

    def _token(self, response: Response) -> str:
        if not (token := answers.token_in(response)):
            raise Concluded(Verdict.UNREACHABLE, f"The token service of {self._host} gave no token. Check its realm.")
        self._secrets.add(token)
        return token

    def _require_accepted(self, response: Response) -> None:
        if obstacles.is_unexplained(response):
            raise self._blocked(response)
        # ECR refuses a malformed password with 400 and the code DENIED.
        if response.status in REFUSALS or (response.status == 400 and b'"DENIED"' in response.body):
            raise self._rejected(self._describe(response))
        if response.status != 200 or not (answers.is_from_registry(response) or answers.token_in(response)):
            raise self._inconclusive(response)

    def _require_image(self, response: Response, proved: bool) -> None:
        if obstacles.is_unexplained(response) and obstacles.is_page(response):
            raise self._blocked(response)
        if response.status in REFUSALS:
            who = "accepted the login, but does not let it" if proved else "does not let this login"
            raise Concluded(
                Verdict.FORBIDDEN,
                f"{self._host} {who} pull {self._image} ({self._describe(response)}). "
                "Give the account pull access, and check the image's name.",
                failed_login=self._sent_login and not proved,
            )
        if response.status == 404:
            raise Concluded(
                Verdict.NOT_FOUND,
                f"{self._host} has no image {self._image} ({self._describe(response)}). Check its name and tag.",
            )
        if response.status != 200:
            raise self._inconclusive(response)

    def _rejected(self, answer: str) -> Concluded:
        fix = "Check the user name, and that the password or token has not expired."
        username = self._login.username if self._login else ""
        if username.startswith("robot") and "$" not in username:
            fix += " A Harbor robot is called robot$project+name: put it in single quotes, or a shell drops $project."
        return Concluded(Verdict.REJECTED, f"{self._host} rejected the login ({answer}). {fix}", failed_login=True)

    def _blocked(self, response: Response) -> Concluded:
        """For a 403 that does not say why. It may have been for the login after all, so it is not repeated soon."""
        return self._obstructed(response, Obstacle.BLOCKED, failed_login=self._sent_login)

    def _obstructed(self, response: Response, obstacle: Obstacle, *, failed_login: bool) -> Concluded:
        cause, fix = obstacles.EXPLANATIONS[obstacle]
        return Concluded(
            Verdict.UNREACHABLE,
            f"{self._host} {cause} ({self._describe(response)}). {fix}",
            obstacle=obstacle,
            retry_after=obstacles.retry_after(response),
            failed_login=failed_login,
        )

    def _inconclusive(self, response: Response) -> Concluded:
        if response.status >= 500:
            cause, fix = "is busy or failing", "This says nothing about the login; try again later."
        elif response.status == 400 and self._root.startswith("http:"):
            cause, fix = "does not answer as a registry", "If it speaks HTTPS, turn plain_http off."
        else:
            cause, fix = "does not answer as a registry", "Use the host and port that its image names have."
        message = f"{self._host} {cause} ({self._describe(response)}). {fix}"
        return Concluded(Verdict.UNREACHABLE, message, retry_after=obstacles.retry_after(response))

    def _describe(self, response: Response) -> str:
        return answers.describe(response, self._secrets)


def basic(login: Login | None) -> str:
    return f"Basic {login.auth}" if login else ""
