"""What a credential check means for a Registry's status."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from bindings.models import LoginBackoff, Registry
from bindings.registry.addresses import api_host
from bindings.registry.check import CheckResult, Verdict, check_login
from bindings.registry.dockerconfig import Login
from bindings.registry.obstacles import Obstacle
from bindings.sources.backoff import Attempts
from bindings.versions.status import VersionReason
from controlplane.models import Phase
from controlplane.runtime import counters
from controlplane.runtime.pool import acquire

# The status reason for each verdict that shows the login to be bad, and for each that says nothing about it.
REFUSALS = {Verdict.REJECTED: "CredentialRejected", Verdict.FORBIDDEN: "PullForbidden"}
INCONCLUSIVE = {Verdict.UNREACHABLE: "Unreachable", Verdict.UNTRUSTED: "BadTLS", Verdict.NOT_FOUND: "ImageNotFound"}
# A Registry with one of these reasons does not degrade its bindings.
HARMLESS = {*INCONCLUSIVE.values(), *Obstacle, *VersionReason, "Unverified"}


@dataclass(frozen=True)
class Checked:
    result: CheckResult
    # When the login may be sent again, if it has to wait.
    retry_at: datetime | None = None
    # The registry was not asked: this is its last answer.
    remembered: bool = False

    def on_time(self, found: dict[str, Any]) -> dict[str, Any]:
        """The status, due no later than the next try that its message names."""
        return found | {"due_at": min(found["due_at"], self.retry_at or found["due_at"])}


class _SharedTries:
    """The checks of one login among the records of one request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tried = False
        self._failure: Checked | None = None

    def check(self, ask: Callable[[], Checked]) -> Checked:
        """The others wait for the first check. Once an answer has cost a failed login, they take that answer."""
        acquire(self._lock)
        try:
            if not self._tried:
                self._tried = True
                return self._kept(ask())
        finally:
            self._lock.release()
        return self._failure or self._kept(ask())

    def _kept(self, checked: Checked) -> Checked:
        if checked.result.failed_login and not checked.result.of_image:
            self._failure = checked
        return checked


def check(registry: Registry, login: Login) -> CheckResult:
    """Asks the registry at once. A check that is repeated with the same login belongs in `check_in_turn`."""
    return _counted(registry, _ask(registry, login))


def check_for_saving(registry: Registry, login: Login, shared: dict[Any, Any], *, dry_run: bool) -> Checked:
    """Asks at once. A refused login is not saved, and so starts no wait. `shared` is that of the record's Draft."""

    def ask() -> Checked:
        result = check(registry, login)
        return Checked(result) if dry_run or result.verdict in REFUSALS else _noted(_attempts(registry, login), result)

    tries: _SharedTries = shared.setdefault((_SharedTries, api_host(registry.server), login), _SharedTries())
    return tries.check(ask)


def check_in_turn(registry: Registry, login: Login, asked_at: datetime | None, *, probe: bool = True) -> Checked:
    """Asks the registry unless the login is backing off. `asked_at` is as for `Attempts.turn`."""
    attempts = _attempts(registry, login)
    with attempts.turn(asked_at) as last:
        checked = remembered(last) if last else _noted(attempts, _ask(registry, login, probe=probe))
    # A remembered answer is counted too, so that the alert on failing checks does not end during a long wait.
    _counted(registry, checked.result)
    return checked


def _ask(registry: Registry, login: Login, *, probe: bool = True) -> CheckResult:
    route: dict[str, Any] = {"plain_http": registry.plain_http, "ca_bundle": registry.ca_bundle}
    return check_login(registry.server, login, image=registry.check_image, probe=probe, **route)


def _counted(registry: Registry, result: CheckResult) -> CheckResult:
    counters.count("credential_checks_total", kind="Registry", name=registry.name, result=result.verdict)
    return result


def _attempts(registry: Registry, login: Login) -> Attempts:
    return Attempts(api_host(registry.server), login, registry.check_image)


def _noted(attempts: Attempts, result: CheckResult) -> Checked:
    wait = attempts.note(
        result.obstacle or result.verdict,
        result.message,
        failed=result.failed_login,
        retry_after=result.retry_after,
        of_image=result.of_image,
    )
    if wait:
        return Checked(replace(result, message=wait.message), wait.retry_at)
    if result.verdict not in (Verdict.UNREACHABLE, Verdict.UNTRUSTED):
        attempts.clear()
    return Checked(result)


def remembered(last: LoginBackoff) -> Checked:
    obstacle = next((one for one in Obstacle if one == last.reason), None)
    verdict = Verdict.UNREACHABLE if obstacle else Verdict(last.reason)
    return Checked(CheckResult(verdict, last.message, obstacle), last.retry_at, remembered=True)


def status(phase: str, reason: str, message: str, **more: Any) -> dict[str, Any]:
    due_at = timezone.now() + timedelta(minutes=settings.CHECK_MINUTES)
    return {"phase": phase, "reason": reason, "message": message, "due_at": due_at, **more}


def not_checked() -> dict[str, Any]:
    return status(Phase.READY, "NotChecked", "check_credential is off.", verified=False)


def unverified(why: str) -> dict[str, Any]:
    return status(Phase.PENDING, "Unverified", why, verified=False)


def after_check(result: CheckResult, *, was_verified: bool) -> dict[str, Any]:
    if result.verdict in REFUSALS:
        found = status(Phase.ERROR, REFUSALS[result.verdict], result.message, verified=False)
    elif result.verdict not in INCONCLUSIVE:
        found = status(Phase.READY, "", result.message, verified=True)
    elif was_verified:
        found = status(Phase.DEGRADED, result.obstacle or INCONCLUSIVE[result.verdict], result.message)
    else:
        found = unverified(result.message)
    return found | {"checked_at": timezone.now()}


def is_faulty(phase: str, reason: str) -> bool:
    return phase in (Phase.ERROR, Phase.DEGRADED) and reason not in HARMLESS
