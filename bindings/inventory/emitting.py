"""Writes the Registries and the adopting bindings that take hand-made Secrets over, with no change to any login."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from bindings.inventory.logins import Entry, LoginJudge, registries_by_login
from bindings.inventory.managers import NOBODY
from bindings.inventory.rows import storable
from bindings.inventory.snapshot import Key, Snapshot
from bindings.models import LoginState, PullSecretBinding, Registry
from bindings.pods.context import ClusterContext
from bindings.registry import usernames
from bindings.registry.addresses import config_keys, normalize_server
from bindings.registry.dockerconfig import Login, clean_login
from bindings.scope.registries import servers_of
from bindings.shapes import SHAPES
from bindings.sources.endpoints import Endpoint
from bindings.sources.followed import followed_in
from bindings.sources.versioning import login_in
from controlplane.documents.jwt import claims_of
from controlplane.errors import InputError
from controlplane.models import Catalog, Cluster

# The user names that come with ECR's and Google's tokens, which last for hours.
TOKEN_USERS = ("AWS", "oauth2accesstoken")
SHORT_LIFE_SECONDS = 7 * 86400
NAMED = 10
DEFAULT_SHAPE = "dockerconfigjson"
SHAPE_NAMES = {shape.type: name for name, shape in SHAPES.items() if shape.pulls}


class _LeftOut(Exception):
    """Why a Secret cannot be adopted as it is."""


class Wanted(NamedTuple):
    """The Registry that a Secret's entry needs."""

    server: str
    login: Login


class Adoption(NamedTuple):
    """All that the Secrets of one binding have in common."""

    secret: str
    shape: str
    registries: tuple[Wanted, ...]
    accounts: tuple[str, ...]


class Origin(NamedTuple):
    path: str
    endpoint: Endpoint | None
    # Why the login was not checked.
    unchecked: str


@dataclass
class Emitter:
    catalog: Catalog
    # By cluster, the namespaces.
    adoptions: dict[Adoption, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(dict))
    origins: dict[Wanted, Origin] = field(default_factory=dict)
    # By reason, the Secrets.
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, context: ClusterContext, snapshot: Snapshot, judge: LoginJudge) -> None:
        cluster, linked = context.cluster.name, judge.accounts_by_secret()
        for key, marks in sorted(snapshot.marks.items()):
            if judge.binding_of(key, marks) or (key in snapshot.for_tools and not judge.entries_of(key)):
                continue
            path = "/".join([cluster, *key])
            try:
                _require_unclaimed(key, context, snapshot)
                wanted = self._registries_for(key, judge)
                self._require_delivered(wanted, context.cluster)
            except _LeftOut as why:
                self.left_out[str(why)].append(path)
                continue
            for one, entry in wanted.items():
                origin = Origin(path, entry.endpoint, judge.standing(entry).message)
                self.origins[one] = min(origin, self.origins.get(one, origin), key=lambda origin: origin.path)
            accounts = tuple(name for name in linked.get(key, ()) if not snapshot.accounts[key[0], name].ignored)
            adoption = Adoption(key[1], SHAPE_NAMES[marks.type], tuple(wanted), accounts)
            self.adoptions[adoption].setdefault(cluster, []).append(key[0])

    def text(self, unread: Sequence[str]) -> str:
        """`unread` are the clusters that could not be scanned."""
        notes = ["Read this, then run `pullplane apply -f FILE --dry-run`. It holds no password."]
        if not self.adoptions:
            notes = ["There is no hand-made pull Secret that can be adopted."]
        notes += [f"Not scanned: {_listed(unread)}."] if unread else []
        for why, paths in sorted(self.left_out.items()):
            notes += ["", f"Left out, because {why}", *(f"  {path}" for path in sorted(paths))]
        names = self._name_registries()
        documents = [
            *(self._registry(one, names[one]) for one in names if not self._stored(one)),
            *self._bindings(names),
        ]
        return "---\n".join([_comment(notes), *documents])

    def _registries_for(self, key: Key, judge: LoginJudge) -> dict[Wanted, Entry]:
        wanted = {}
        for entry in judge.entries_of(key):
            if judge.standing(entry).state is LoginState.REJECTED:
                fix = "Give a binding a Registry with a working login, and adopt: true."
                raise _LeftOut(f"{entry.server} rejects the login. {fix}")
            if judge.is_deferred(entry):
                raise _LeftOut(f"{entry.server} has just rejected other passwords of its user. Scan again.")
            if judge.is_revoked(entry.login):
                raise _LeftOut(f"its login for {entry.server} was revoked. Adopt it with a Registry's current login.")
            for server in _servers_of(entry):
                stored = self._stored(Wanted(server, entry.login))
                if not stored and _is_short_lived(entry.login):
                    fix = "Use a Registry that follows it, or that gets such tokens itself."
                    raise _LeftOut(f"the login for {server} is a short-lived token. {fix}")
                wanted[Wanted(stored.server if stored else server, entry.login)] = entry
        if not wanted:
            raise _LeftOut("it holds no login that can be read.")
        keys = {one: self._keys_of(one) for one in wanted}
        # A Registry for host:443 writes the key for host too.
        needed = [a for a in wanted if not any(b.login == a.login and keys[a] < keys[b] for b in wanted)]
        written = [key for one in needed for key in keys[one]]
        if len(written) > len(set(written)):
            raise _LeftOut("it has two logins for one address. Keep only one.")
        return {one: wanted[one] for one in sorted(needed, key=lambda one: one.server)}

    def _require_delivered(self, logins: Iterable[Wanted], cluster: Cluster) -> None:
        """A binding writes the version that is due in its cluster, which during a rollout may be an older one."""
        for one in logins:
            if (stored := self._stored(one)) and login_in(cluster, stored, self.catalog) != one.login:
                why = f"its login is that of the Registry {stored.name}, whose rollout has not reached this cluster."
                raise _LeftOut(f"{why} Scan again once it has.")

    def _stored(self, wanted: Wanted) -> Registry | None:
        same_login = registries_by_login(self.catalog).get(wanted.login, ())
        fitting = (one for one in same_login if wanted.server in servers_of(one) and not one.deletion)
        return min(fitting, key=lambda one: one.server != wanted.server, default=None)

    def _keys_of(self, wanted: Wanted) -> set[str]:
        stored = self._stored(wanted)
        return {key for server in (servers_of(stored) if stored else [wanted.server]) for key in config_keys(server)}

    def _name_registries(self) -> dict[Wanted, str]:
        taken, names = set(self.catalog.all(Registry)), {}
        for one in sorted(self.origins, key=lambda one: (one.server, self.origins[one].path)):
            stored, user = self._stored(one), "" if usernames.is_secret(one.login) else one.login.username
            names[one] = stored.name if stored else _free_name(f"{one.server}-{user}", taken)
        return names

    def _registry(self, wanted: Wanted, name: str) -> str:
        path, endpoint, unchecked = self.origins[wanted]
        record: dict[str, Any] = {"kind": "Registry", "name": name, "server": wanted.server}
        record |= {} if usernames.is_secret(wanted.login) else {"username": wanted.login.username}
        record["password_from"] = path
        options = {"plain_http": endpoint.plain_http, "ca_bundle": endpoint.ca_bundle} if endpoint else {}
        record |= {option: value for option, value in options.items() if value}
        if "*" in wanted.server:
            return _document(record | {"check_credential": False})
        return _comment([f"Not checked: {unchecked} `apply` checks it."] if unchecked else []) + _document(record)

    def _bindings(self, names: dict[Wanted, str]) -> Iterator[str]:
        """A binding covers each of its namespaces in each of its clusters, so only like clusters can share one."""
        groups: dict[tuple[Adoption, tuple[str, ...]], list[str]] = defaultdict(list)
        for adoption, by_cluster in self.adoptions.items():
            for cluster, namespaces in sorted(by_cluster.items()):
                groups[adoption, tuple(namespaces)].append(cluster)
        taken = set(self.catalog.all(PullSecretBinding))
        for adoption, places in sorted(groups, key=lambda group: (group[0].secret, groups[group], group[1])):
            record = {
                "kind": "PullSecretBinding",
                "name": _free_name(adoption.secret, taken),
                "secret_name": adoption.secret,
                **({} if adoption.shape == DEFAULT_SHAPE else {"secret_type": adoption.shape}),
                "registries": [names[one] for one in adoption.registries],
                "clusters": groups[adoption, places],
                "namespaces": list(places),
                "service_accounts": list(adoption.accounts),
                "adopt": True,
            }
            yield _document(record)


def _require_unclaimed(key: Key, context: ClusterContext, snapshot: Snapshot) -> None:
    marks, namespace = snapshot.marks[key], snapshot.namespaces[key[0]]
    if marks.manager != NOBODY:
        raise _LeftOut(
            f"it has the marks of {marks.manager}, which would put it back. docs/moving.md says how to take it over."
        )
    if key in snapshot.for_tools:
        raise _LeftOut("it is for another tool than the kubelet. docs/build-tools.md says how to adopt it.")
    if marks.unusable:
        raise _LeftOut("it has entries with no login, such as credHelpers, which would be lost. Remove those.")
    if marks.immutable:
        raise _LeftOut("it is immutable. Make it again without that field.")
    if namespace.ignored:
        raise _LeftOut("its namespace has opted out with pullplane/ignore.")
    if key in context.catalog.cached(
        (followed_in, context.cluster.name), lambda: followed_in(context.cluster, context.catalog)
    ):
        raise _LeftOut("a record follows it as its source.")
    for binding in context.bindings:
        if binding.secret == key[1] and not context.why_uncovered(binding, namespace):
            fix = "Run `pullplane sync`." if binding.adopt else "Set adopt: true on that binding."
            raise _LeftOut(f"the binding {binding.name} wants its name. {fix}")


def _servers_of(entry: Entry) -> set[str]:
    try:
        if clean_login(entry.login.username, entry.login.password) == entry.login:
            return set(map(normalize_server, entry.keys))
    except InputError as error:
        raise _LeftOut(f"one of its entries cannot be a Registry. {error}") from None
    raise _LeftOut(f"the password for {entry.server} ends in a newline, which a Registry would drop.")


def _is_short_lived(login: Login) -> bool:
    expiry = claims_of(login.password).get("exp")
    return login.username in TOKEN_USERS or (
        isinstance(expiry, int | float) and expiry < time.time() + SHORT_LIFE_SECONDS
    )


def _free_name(words: str, taken: set[str]) -> str:
    stem = re.sub("[^a-z0-9]+", "-", words.lower())[:56].strip("-") or "adopted"
    name = next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 3))) if name not in taken)
    taken.add(name)
    return name


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if names[NAMED:] else "")


def _comment(lines: Sequence[str]) -> str:
    """A line break in a name from a cluster must not end the comment."""
    return "".join(f"# {storable(line, 1000)}".rstrip() + "\n" for line in lines)


def _document(record: dict[str, Any]) -> str:
    return "".join(
        yaml.safe_dump({name: value}, default_flow_style=None if isinstance(value, list) else False, width=116)
        for name, value in record.items()
    )
