"""What the registry itself says about one image, in the words of a diagnosis."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bindings.models import PullSecretBinding, Registry
from bindings.pods.pull import Pull
from bindings.pods.reasons import Outcome, PullReason
from bindings.registry.addresses import Image, key_matches
from bindings.registry.check import CheckResult, Verdict
from bindings.registry.dockerconfig import Login
from bindings.sources.checker import NO_VERDICT
from bindings.sources.endpoints import Endpoint

MAX_LOGINS = 5
# Most informative first. The kubelet tries every login that matches, so the best failure is the one to report.
FAILURES = {
    Verdict.NOT_FOUND: (PullReason.TAG_MISSING, "Push the image, or correct its name."),
    Verdict.FORBIDDEN: (PullReason.PULL_FORBIDDEN, "Give the login the right to pull this repository."),
    Verdict.UNTRUSTED: (PullReason.REGISTRY_UNTRUSTED, "The nodes must trust its certificate too."),
    Verdict.UNREACHABLE: (PullReason.REGISTRY_UNREACHABLE, "This is Pullplane's view. The nodes' network may differ."),
    Verdict.REJECTED: (PullReason.LOGIN_REJECTED, "Give the Registry a working credential, or rotate the binding."),
}
BLOCKED = PullReason.IMAGE_BLOCKED, "Sign or mend the image, or change its project's policy."
TOO_MANY = PullReason.NOT_CHECKED, f"Only {MAX_LOGINS} of the logins for it were tried.", "Remove the dead ones."


class Answer(NamedTuple):
    outcome: Outcome
    # The Secret whose login got this answer.
    secret: str
    # Why the pull may go otherwise.
    doubt: Outcome | None = None


class Probe:
    def __init__(self, pull: Pull, image: Image, bindings: Sequence[PullSecretBinding]) -> None:
        self._image, self._checker = image, pull.context.checker
        self._endpoint = self._checker.endpoints.find(image.host, bindings)

    def with_logins(self, secrets: Mapping[str, Mapping[str, Login]]) -> Answer:
        """`secrets` are by name. Each is its logins by key, of which at least one matches the image."""
        if self._endpoint is None:
            untried = PullReason.NOT_CHECKED, f"{self._image.host} is not on record, so the login was not tried.", ""
            return Answer(untried, next(iter(secrets)), self._not_on_record)
        attempts: dict[tuple[Endpoint, Login], str] = {}
        for name, logins in secrets.items():
            for login in (login for key, login in logins.items() if key_matches(key, self._image)):
                attempts.setdefault((self._endpoint.for_login(self._image, login, logins), login), name)
        failures = []
        for (endpoint, login), name in list(attempts.items())[:MAX_LOGINS]:
            result = self._checker.pull(endpoint, login, self._image)
            if result.verdict not in FAILURES:
                return Answer((PullReason.PULLABLE, f"{self._image} can be pulled.", ""), name)
            failures.append((result, name))
        best, name = min(failures, key=lambda failure: list(FAILURES).index(failure[0].verdict))
        unanswered = (_failure(result) for result, _ in failures if result.verdict in NO_VERDICT)
        return Answer(_failure(best), name, next(unanswered, TOO_MANY if len(attempts) > MAX_LOGINS else None))

    def accepts(self, registry: Registry, login: Login) -> bool:
        """Whether the Registry's own login pulls the image, asked at the Registry's own address."""
        own = self._checker.endpoints.of(registry, self._image.host)
        return own is not None and self._checker.pull(own, login, self._image).verdict not in FAILURES

    def without_login(self) -> tuple[Outcome | None, Outcome | None]:
        """The answer, if the registry turns out to need no login. Or else why it is not known that it needs one."""
        if self._endpoint is None:
            return None, self._not_on_record
        result = self._checker.pull(self._endpoint, None, self._image)
        if result.verdict is Verdict.NOT_FOUND or result.by_policy:
            return _failure(result), None
        if result.verdict not in FAILURES:
            return (PullReason.PULLABLE, f"{self._image} needs no login.", ""), None
        return None, _failure(result) if result.verdict in NO_VERDICT else None

    @property
    def _not_on_record(self) -> Outcome:
        host = self._image.host
        fix = f"Add a Registry for it, or scan with `--check-host {host}`."
        return PullReason.NOT_CHECKED, f"{host} is not on record, so it was not asked.", fix


def _failure(result: CheckResult) -> Outcome:
    reason, fix = BLOCKED if result.by_policy else FAILURES[result.verdict]
    return reason, result.message, fix
