"""Judges each login in each pull Secret: whose it is, what uses it, and whether the registry accepts it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from bindings.inventory.managers import A_BINDING, SecretMarks
from bindings.inventory.pulls import Use
from bindings.inventory.rows import SECRET_KEY, SecretRow, storable
from bindings.inventory.snapshot import Key, Snapshot
from bindings.models import LoginState, LoginVersion, Registry, VersionState
from bindings.pods.context import ClusterContext
from bindings.pods.probing import FAILURES
from bindings.pods.reasons import PullReason
from bindings.pods.secrets import Logins
from bindings.registry import usernames
from bindings.registry.addresses import Image, canonical, covers, key_matches, normalize_server
from bindings.registry.check import Verdict
from bindings.registry.dockerconfig import Login
from bindings.scope.registries import servers_of
from bindings.shapes.base import NO_SERVER
from bindings.sources import SOURCES
from bindings.sources.endpoints import Endpoint
from bindings.sources.limits import LimitedChecker
from bindings.versions.fingerprints import Fingerprints
from controlplane.errors import InputError
from controlplane.models import Catalog
from controlplane.runtime.threads import parallel_map

THREADS = 8
NOT_AN_ADDRESS = "(not an address)"


class Entry(NamedTuple):
    """A login for one server. A Secret may have it under several keys."""

    server: str
    login: Login
    keys: tuple[str, ...]
    # None if its host may not be contacted.
    endpoint: Endpoint | None


class Standing(NamedTuple):
    state: LoginState
    reason: str = ""
    message: str = ""


def registries_by_login(catalog: Catalog) -> dict[Login, list[Registry]]:
    def find() -> dict[Login, list[Registry]]:
        found = defaultdict(list)
        for registry in catalog.all(Registry).values():
            if login := SOURCES[registry.auth].login(registry):
                found[login].append(registry)
        return dict(found)

    return catalog.cached(registries_by_login, find)


class LoginJudge:
    def __init__(self, context: ClusterContext, snapshot: Snapshot, fingerprints: Fingerprints) -> None:
        self._context, self._snapshot, self._fingerprints = context, snapshot, fingerprints
        self._registries = registries_by_login(context.catalog)
        # By the secret part alone, since many registries take a token under any user name.
        self._versions: dict[str, list[LoginVersion]] = defaultdict(list)
        for version in LoginVersion.objects.only("registry", "number", "state", "fingerprint", "secret_fingerprint"):
            self._versions[version.secret_fingerprint].append(version)
        names = {binding.pk: binding.name for binding in context.bindings}
        self._by_uid = {row.secret_uid: names.get(key[0], "") for key, row in context.targets.items() if row.secret_uid}
        self._names = set(names.values())
        # By the id of the logins, which copies of a Secret share.
        self._entries: dict[int, list[Entry]] = {}

    def try_logins(self, checker: LimitedChecker) -> None:
        """Before any image is asked for, since a wrong password can block the right one for a moment.

        One user's passwords are tried in turn, ours first.
        """
        accounts: dict[tuple[Endpoint, str], dict[Login, None]] = defaultdict(dict)
        ours = set(self._registries)
        for key, marks in self._snapshot.marks.items():
            for entry in self.entries_of(key):
                ours.update([entry.login] if self.binding_of(key, marks) else ())
                if entry.endpoint:
                    accounts[entry.endpoint, entry.login.username][entry.login] = None

        def try_each(account: tuple[Endpoint, str]) -> None:
            for login in sorted(accounts[account], key=lambda login: login not in ours):
                checker.login(account[0], login)

        checker.ours |= ours
        parallel_map(try_each, accounts, THREADS)

    def entries_of(self, key: Key) -> list[Entry]:
        logins = self._snapshot.for_tools.get(key) or self._snapshot.secrets.found[key].logins
        if not isinstance(logins, dict):
            return []
        if id(logins) not in self._entries:
            self._entries[id(logins)] = list(self._group(logins))
        entries = self._entries[id(logins)]
        if NO_SERVER not in logins or key not in self._snapshot.for_tools or self._snapshot.marks[key].binding:
            return entries
        return [one for one in entries if one.server != NO_SERVER or self._is_for_a_registry(one.login)]

    def _is_for_a_registry(self, login: Login) -> bool:
        """A Secret that names no registry may be a database's or Git's, and counts only as a copy of a known login."""
        return login in self._with_a_server or self._fingerprints.of_secret_part(login) in self._versions

    @cached_property
    def _with_a_server(self) -> set[Login]:
        held = (*self._snapshot.for_tools.values(), *(one.logins for one in self._snapshot.secrets.found.values()))
        distinct = {id(logins): logins for logins in held if isinstance(logins, dict)}.values()
        return {login for logins in distinct for key, login in logins.items() if key != NO_SERVER} | {*self._registries}

    def standing(self, entry: Entry) -> Standing:
        if entry.endpoint is None:
            host = entry.server.partition("/")[0]
            why = f"{host} is a pattern." if "*" in host else f"{host} is not on record, so it was not asked."
            if entry.server == NOT_AN_ADDRESS:
                why = "Its key is not the address of a registry."
            elif entry.server == NO_SERVER:
                why = "The Secret names no registry, so none was asked."
            elif not (entry.login.username or entry.login.password):
                why = "The entry holds no login."
            return Standing(LoginState.UNCHECKED, PullReason.NOT_CHECKED, why)
        result = self._context.checker.login(entry.endpoint, entry.login)
        if result.verdict is Verdict.ACCEPTED:
            return Standing(LoginState.ACCEPTED)
        state = LoginState.REJECTED if result.verdict is Verdict.REJECTED else LoginState.UNCHECKED
        return Standing(state, FAILURES.get(result.verdict, [PullReason.NOT_CHECKED])[0], result.message)

    def binding_of(self, key: Key, marks: SecretMarks) -> str:
        """A copy of our Secret has our labels too, but neither its UID nor its place."""
        written_here = marks.written_in == self._context.cluster.identity and marks.binding in self._names
        return self._by_uid.get(self._snapshot.secrets.found[key].uid) or (marks.binding if written_here else "")

    def accounts_by_secret(self, *, mountable: bool = False) -> dict[Key, list[str]]:
        """By `imagePullSecrets`, and with `mountable` by `secrets` too."""
        found = defaultdict(list)
        for (namespace, name), account in sorted(self._snapshot.accounts.items()):
            for secret in dict.fromkeys((*account.references, *(account.mountable if mountable else ()))):
                found[namespace, secret].append(name)
        return dict(found)

    def rows(self, uses: Iterable[Use]) -> list[SecretRow]:
        accounts, used = self.accounts_by_secret(mountable=True), defaultdict(list)
        for use in uses:
            used[use.workload.namespace, use.secret].append(use)
        referred = {*self._snapshot.references(), *used}
        keys = sorted({*self._snapshot.marks, *referred} & self._snapshot.secrets.found.keys())
        rows = (row for key in keys for row in self._secret(key, accounts.get(key, []), used[key], key in referred))
        return list({row[:SECRET_KEY]: row for row in rows}.values())

    def _secret(self, key: Key, accounts: list[str], uses: list[Use], referred: bool) -> Iterator[SecretRow]:
        """`referred` is whether something has it among its pull Secrets."""
        marks, logins = self._snapshot.marks.get(key), self._snapshot.secrets.found[key].logins
        binding = self.binding_of(key, marks) if marks else ""
        manager = A_BINDING if binding else storable(marks.manager, 100) if marks else ""

        def row(server: str, login: Login | None, standing: Standing, users: Iterable[Use]) -> SecretRow:
            used_by = {storable(f"{use.workload.kind}/{use.workload.name}", 318): use.account for use in users}
            shown = "" if login is None or usernames.is_secret(login) else storable(login.username, 300)
            prints = (self._fingerprints.of(login), self._fingerprints.of_secret_part(login)) if login else ("", "")
            place = key[0], storable(key[1], 253), server
            registry, number = self._version_of(server, login) if login else ("", None)
            if login and self.is_revoked(login) and standing.state is not LoginState.REJECTED:
                standing = Standing(standing.state, "LoginRevoked", "This login was revoked. Replace or delete it.")
            counts = len(accounts), len(used_by)
            owners = manager, binding, registry
            return SecretRow(*place, *prints, shown, *owners, number, *standing, *counts, accounts, used_by)

        for_tools = key in self._snapshot.for_tools
        pulling = () if for_tools else uses
        for entry in self.entries_of(key):
            served = (use for use in pulling if use.image and any(key_matches(one, use.image) for one in entry.keys))
            yield row(entry.server, entry.login, self.standing(entry), served)
        if isinstance(logins, tuple) and (referred or not for_tools):
            yield row("", None, Standing(LoginState.UNCHECKED, *logins[:2]), uses)
        elif not logins:
            yield row("", None, Standing(LoginState.UNCHECKED, PullReason.NOT_CHECKED, "It holds no login."), ())

    def _version_of(self, server: str, login: Login) -> tuple[str, int | None]:
        """The Registry that has the login, or else one that had it, and its number there."""
        exact = self._fingerprints.of(login)
        versions = self._versions.get(self._fingerprints.of_secret_part(login), ())
        numbers = {one.registry: one.number for one in sorted(versions, key=lambda one: one.fingerprint == exact)}
        former = filter(None, (self._context.catalog.get(Registry, name) for name in numbers))
        for registry in (*self._registries.get(login, ()), *former) if server != NOT_AN_ADDRESS else ():
            if server == NO_SERVER or any(covers(own.partition("/")[0], server) for own in servers_of(registry)):
                return registry.name, numbers.get(registry.name)
        return "", None

    def is_deferred(self, entry: Entry) -> bool:
        return entry.endpoint is not None and self._context.checker.login(entry.endpoint, entry.login).deferred

    def is_revoked(self, login: Login) -> bool:
        versions = self._versions.get(self._fingerprints.of_secret_part(login), ())
        return any(version.state == VersionState.REVOKED for version in versions)

    def _group(self, logins: Logins) -> Iterator[Entry]:
        keys: dict[tuple[str, Login], list[str]] = defaultdict(list)
        for key, login in logins.items():
            server = NO_SERVER if key == NO_SERVER else NOT_AN_ADDRESS
            with suppress(InputError):
                server = canonical(normalize_server(key))
            keys[server, login].append(key)
        for (server, login), group in keys.items():
            yield Entry(server, login, tuple(group), self._endpoint(server, login, logins))

    def _endpoint(self, server: str, login: Login, logins: Logins) -> Endpoint | None:
        host, _, path = server.partition("/")
        endpoint = self._context.checker.endpoints.find(host) if login.username or login.password else None
        return endpoint and endpoint.for_login(Image(host, f"{path}/any".lstrip("/"), "latest"), login, logins)
