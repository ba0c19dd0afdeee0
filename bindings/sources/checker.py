"""Asks registries about logins and images, for `explain` and the scan alike. Each question is asked once."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import count
from typing import Any, Self, TypeVar

from bindings.registry.addresses import Image, api_host
from bindings.registry.check import CheckResult, Verdict
from bindings.registry.client import RegistryClient
from bindings.registry.dockerconfig import Login
from bindings.sources.backoff import Attempts
from bindings.sources.endpoints import Endpoint, Endpoints
from controlplane.runtime.pool import acquire

TIMEOUT = 5
REFUSALS_TO_RECHECK = 3
# The answers that say nothing about a login or an image.
NO_VERDICT = (Verdict.UNREACHABLE, Verdict.UNTRUSTED)
T = TypeVar("T")
Ask = Callable[[], CheckResult]


class RegistryChecker:
    """Threads may share it. A subclass limits the requests by overriding `send` and `try_login`."""

    def __init__(self, endpoints: Endpoints) -> None:
        self.endpoints = endpoints
        self._answers: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for answer in self._answers.values():
            if isinstance(answer, RegistryClient):
                answer.session.close()

    def send(self, endpoint: Endpoint, ask: Ask) -> CheckResult:
        """Every request goes through here."""
        return ask()

    def try_login(self, endpoint: Endpoint, login: Login, ask: Ask) -> CheckResult:
        """Every request with a login that may be wrong goes through here."""
        result = self.send(endpoint, ask)
        if result.verdict is Verdict.ACCEPTED:
            Attempts(api_host(endpoint.host), login).clear()
        return result

    def login(self, endpoint: Endpoint, login: Login) -> CheckResult:
        client, ping = self._connect(endpoint)
        if ping.verdict in NO_VERDICT:
            return ping
        return self._once((endpoint, login), lambda: self.try_login(endpoint, login, lambda: client.log_in(login)))

    def pull(self, endpoint: Endpoint, login: Login | None, image: Image) -> CheckResult:
        if image.host != endpoint.host:
            image = replace(image, host=endpoint.host)
        login = login if login and (login.username or login.password) else None
        return self._once((endpoint, login, image), lambda: self._pull(endpoint, login, image))

    def _pull(self, endpoint: Endpoint, login: Login | None, image: Image) -> CheckResult:
        client, ping = self._connect(endpoint)
        state = self.login(endpoint, login) if login else ping
        if state.verdict in NO_VERDICT:
            return state
        if login is None or state.verdict is Verdict.ACCEPTED:
            result = self.send(endpoint, lambda: client.pull(login, image, accepted=True))
            return (
                self._unless_ended(endpoint, login, result) if login and result.verdict is Verdict.FORBIDDEN else result
            )
        public = self.pull(endpoint, None, image)
        if public.ignores_login or public.verdict in NO_VERDICT:
            return public
        if state.verdict is Verdict.OPEN:
            return self._prove(endpoint, login, image)
        return state

    def _unless_ended(self, endpoint: Endpoint, login: Login, refusal: CheckResult) -> CheckResult:
        """A password that was changed since it was accepted looks like one that may pull nothing, so ask again."""
        client, _ = self._connect(endpoint)
        if next(self._once((endpoint, login, "refusals"), lambda: count(1))) % REFUSALS_TO_RECHECK == 0:
            again = self.try_login(endpoint, login, lambda: client.log_in(login))
            if again.verdict is Verdict.REJECTED:
                self._answers[endpoint, login] = again
        state = self.login(endpoint, login)
        return state if state.verdict is Verdict.REJECTED else refusal

    def _prove(self, endpoint: Endpoint, login: Login, image: Image) -> CheckResult:
        """Some registries ask for a login only at a private repository, so that the first pull is the login's check."""
        client, _ = self._connect(endpoint)
        acquire(lock := self._locks.setdefault((endpoint, login, "proof"), threading.Lock()))
        try:
            state = self.login(endpoint, login)
            if state.verdict is Verdict.ACCEPTED:
                return self.send(endpoint, lambda: client.pull(login, image, accepted=True))
            if state.verdict is not Verdict.OPEN:
                return state
            result = self.try_login(endpoint, login, lambda: client.pull(login, image))
            if result.verdict is Verdict.REJECTED:
                self._answers[endpoint, login] = result
            elif result.verdict is Verdict.ACCEPTED and self.pull(endpoint, None, image).verdict is Verdict.REJECTED:
                self._answers[endpoint, login] = CheckResult(result.verdict, f"{endpoint.host} accepted the login.")
            return result
        finally:
            lock.release()

    def _connect(self, endpoint: Endpoint) -> tuple[RegistryClient, CheckResult]:
        host, plain_http, ca_bundle = endpoint
        client = self._once(
            endpoint, lambda: RegistryClient(host, plain_http=plain_http, ca_bundle=ca_bundle, timeout=TIMEOUT)
        )
        return client, self._once((endpoint, "ping"), lambda: self.send(endpoint, client.ping))

    def _once(self, key: Hashable, find: Callable[[], T]) -> T:
        """A thread that has the same question as another waits for that one's answer."""
        if key not in self._answers:
            acquire(lock := self._locks.setdefault(key, threading.Lock()))
            try:
                if key not in self._answers:
                    self._answers[key] = find()
            finally:
                lock.release()
        answer: T = self._answers[key]
        return answer
