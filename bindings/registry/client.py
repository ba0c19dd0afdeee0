"""Many questions to one registry. It is pinged once, its connections are kept, and a manifest is asked for by HEAD."""

from dataclasses import replace

from bindings.registry import answers
from bindings.registry.addresses import Image, canonical
from bindings.registry.answers import Challenge
from bindings.registry.check import REFUSALS, Check, CheckResult, Concluded, Verdict, require_sendable
from bindings.registry.dockerconfig import Login
from bindings.registry.http import Response, Session

# Harbor's token service answers a wrong login with an anonymous token, with which a public image can be pulled.
HARBOR_SERVICE = "harbor-registry"


class RegistryClient:
    """Threads may share it once `ping` has returned. No method raises, and each returns within `timeout` seconds."""

    def __init__(self, host: str, *, plain_http: bool, ca_bundle: str, timeout: float) -> None:
        self.host, self.plain_http, self.timeout = canonical(host), plain_http, timeout
        self.session = Session(ca_bundle=ca_bundle)
        # The answer to GET /v2/.
        self.pinged: Response | None = None
        self.realm_checks_logins: bool | None = None

    def ping(self) -> CheckResult:
        """OPEN if a registry answers at this address."""
        return _Ping(self, None, None).run()

    def log_in(self, login: Login) -> CheckResult:
        try:
            require_sendable(login)
        except Concluded as conclusion:
            return conclusion.result
        return _LogIn(self, login, None).run()

    def pull(self, login: Login | None, image: Image, *, accepted: bool = False) -> CheckResult:
        """`accepted` says that the login is known to be good, so that a refusal is about this image alone."""
        return _Pull(self, login, image, accepted=accepted).run()


class _Question(Check):
    def __init__(self, client: RegistryClient, login: Login | None, image: Image | None) -> None:
        super().__init__(client.session, client.host, login, image, client.plain_http, client.timeout, probe=True)
        self._client = client


class _Ping(_Question):
    def _conclude(self) -> CheckResult:
        ping = self._fetch("GET", self._root)
        if not (answers.is_from_registry(ping) if ping.status == 200 else _challenge_in(ping)):
            raise self._blocked(ping) if ping.status == 403 else self._inconclusive(ping)
        self._client.pinged = ping
        return CheckResult(Verdict.OPEN, "")


class _LogIn(_Question):
    def _conclude(self) -> CheckResult:
        challenge = _challenge_in(self._client.pinged)
        if challenge and self._log_in(challenge):
            return CheckResult(Verdict.ACCEPTED, f"{self._host} accepted the login.")
        return CheckResult(Verdict.OPEN, f"{self._host} lets anyone in, so no login was proved.")

    def _realm_checks_logins(self, challenge: Challenge) -> bool:
        if self._client.realm_checks_logins is None:
            self._client.realm_checks_logins = super()._realm_checks_logins(challenge)
        return self._client.realm_checks_logins


class _Pull(_Question):
    """As a container runtime does, it sends no login to a registry that does not ask for one."""

    def __init__(self, client: RegistryClient, login: Login | None, image: Image, *, accepted: bool) -> None:
        super().__init__(client, login, image)
        self._accepted = accepted

    def _conclude(self) -> CheckResult:
        self._at_image = True
        challenge = _challenge_in(self._client.pinged) if self._login else None
        if challenge is None:
            response = self._manifest("")
            challenge = _challenge_in(response)
            if challenge is None or not (self._login or challenge.bearer):
                return replace(self._judge(response), ignores_login=True)
        result = self._judge(self._pull(challenge, self._login))
        return replace(result, ignores_login=not self._login and challenge.service == HARBOR_SERVICE)

    def _judge(self, response: Response) -> CheckResult:
        if response.status == 403 and "html" in response.headers.get("Content-Type", ""):
            raise self._blocked(response)
        if response.status == 412:
            message = f"{self._host} blocks {self._image} by a policy ({self._describe(response)})."
            raise Concluded(Verdict.FORBIDDEN, message, by_policy=True)
        if response.status in REFUSALS and not self._login:
            raise Concluded(Verdict.REJECTED, f"{self._host} asks for a login. Give a user name and a password.")
        self._require_image(response, proved=self._accepted)
        return CheckResult(Verdict.ACCEPTED if self._login else Verdict.OPEN, f"{self._image} can be pulled.")

    def _fetch(self, method: str, url: str, authorization: str = "", *, may_leave: bool = False) -> Response:
        response = super()._fetch(method, url, authorization, may_leave=may_leave)
        if response.status == 401 and authorization.startswith("Basic ") and not self._accepted:
            raise self._rejected(self._describe(response))
        return response

    def _manifest(self, authorization: str, *, may_repeat: bool = True) -> Response:
        """Harbor and Docker Hub count a GET as a pull, so it is only for a registry that has no HEAD."""
        assert self._image
        url = f"{self._root}{self._image.repository}/manifests/{self._image.reference}"
        response = self._fetch("HEAD", url, authorization, may_leave=True)
        return self._fetch("GET", url, authorization, may_leave=True) if response.status == 405 else response


def _challenge_in(response: Response | None) -> Challenge | None:
    return answers.challenge_in(response) if response and response.status == 401 else None
