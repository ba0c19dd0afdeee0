"""Keeps a scan or a proof from burdening a registry, and from locking an account there."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import timedelta

from bindings.registry.addresses import api_host
from bindings.registry.check import CheckResult, Verdict
from bindings.registry.dockerconfig import Login
from bindings.registry.obstacles import Obstacle
from bindings.sources.backoff import SCAN, Attempts
from bindings.sources.checker import NO_VERDICT, Ask, RegistryChecker
from bindings.sources.endpoints import Endpoint, Endpoints
from bindings.sources.verdicts import remembered
from controlplane.runtime.pool import acquire, waiting

REQUESTS_PER_HOST = 4
REJECTED_WAIT = timedelta(days=1)
# For one user name at one host, in one scan. Many registries lock an account after three to five.
FAILED_LOGINS = 2
# Each of these stands for any token of its kind, and is no account that could be locked.
TOKEN_USERS = ("serviceaccount", "AWS", "oauth2accesstoken", "_json_key", "00000000-0000-0000-0000-000000000000")
# A host that asks for more time than this, in all, is left alone for the rest of the scan.
PAUSE_SECONDS = 60
# So is one that gives no answer this many times in a row.
SILENCES = 10
# The back-off that stands for a whole host.
ANYONE = Login("", "")


@dataclass
class _Host:
    address: str
    # Why nothing more is sent to it.
    stopped: CheckResult | None = None
    slots: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(REQUESTS_PER_HOST))
    resume_at: float = 0
    paused_for: float = 0
    silences: int = 0
    failed_logins: Counter[str] = field(default_factory=Counter)


class LimitedChecker(RegistryChecker):
    def __init__(self, endpoints: Endpoints, patience: float = PAUSE_SECONDS) -> None:
        super().__init__(endpoints)
        self._pausing, self._patience = threading.Lock(), patience
        # The logins that Pullplane delivers. Other passwords of their users never keep them from being tried.
        self.ours: set[Login] = set()

    def send(self, endpoint: Endpoint, ask: Ask) -> CheckResult:
        host = self._host(endpoint)
        with waiting(), host.slots:
            while host.stopped is None:
                while (pause := host.resume_at - time.monotonic()) > 0:
                    time.sleep(pause)
                result = host.stopped or ask()
                if not self._is_asked_again(host, result):
                    return result
        return host.stopped

    def try_login(self, endpoint: Endpoint, login: Login, ask: Ask) -> CheckResult:
        host = self._host(endpoint)
        attempts = Attempts(host.address, login, SCAN)
        acquire(lock := self._once((host.address, login.username), threading.Lock))
        try:
            with attempts.turn(None) as last:
                if last:
                    return remembered(last).result
                own_account = login in self.ours or login.username in TOKEN_USERS
                if host.failed_logins[login.username] >= FAILED_LOGINS and not own_account:
                    why = f"{endpoint.host} has just refused {FAILED_LOGINS} other passwords of this user"
                    return CheckResult(
                        Verdict.UNREACHABLE, f"{why}, so this one waits for a later scan.", deferred=True
                    )
                result = super().try_login(endpoint, login, ask)
                if not result.failed_login or (result.of_image and result.verdict is not Verdict.REJECTED):
                    return result
                host.failed_logins[login.username] += 1
                reason = result.obstacle or result.verdict
                wait = attempts.note(reason, result.message, failed=True, retry_after=REJECTED_WAIT, of_image=True)
                return replace(result, message=wait.message) if wait else result
        finally:
            lock.release()

    def _host(self, endpoint: Endpoint) -> _Host:
        def recall() -> _Host:
            last = Attempts(address, ANYONE).holding()
            return _Host(address, remembered(last).result if last else None)

        address = api_host(endpoint.host)
        return self._once(address, recall)

    def _is_asked_again(self, host: _Host, result: CheckResult) -> bool:
        """Notes what the answer means for the host. After a short Retry-After, every thread pauses and goes on."""
        if result is host.stopped:
            return False
        if result.obstacle is not Obstacle.THROTTLED:
            host.silences = host.silences + 1 if result.verdict in NO_VERDICT and not result.of_image else 0
            if host.silences >= SILENCES or result.obstacle is Obstacle.LOCKED_OUT:
                host.stopped = replace(result, failed_login=False)
            return False
        with self._pausing:
            now, seconds = time.monotonic(), result.retry_after.total_seconds()
            host.paused_for += max(0, now + seconds - max(now, host.resume_at))
            if seconds and host.paused_for <= self._patience:
                host.resume_at = max(host.resume_at, now + seconds)
                return True
            host.stopped = result
        Attempts(host.address, ANYONE).note(
            result.obstacle, result.message, failed=False, retry_after=result.retry_after
        )
        return False
