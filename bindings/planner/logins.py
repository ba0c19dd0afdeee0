"""Says how a write changes the logins in a Secret, for plans and events. It never names a password or a token."""

import functools
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from bindings.planner.observed import LoginDigest
from bindings.registry.addresses import covers, unserved_keys
from bindings.shapes.base import NO_SERVER, Shape
from controlplane.documents import quoted
from controlplane.records.drafts import STAND_IN

Logins = frozenset[LoginDigest]
LONGEST_LIST = 300


@functools.lru_cache(maxsize=256)
def describe_change(old: Logins, new: Logins, *, adopting: bool, minted: frozenset[str] = frozenset()) -> Sequence[str]:
    """Leaves out the routine for a Secret of ours: a new password, and a move to one of the `minted` credentials."""
    gone, renewed, replaced = [], [], defaultdict(list)
    for before in sorted(old):
        if (after := _successor(before, new)) is None:
            gone.append(before.server)
        elif after.username != before.username:
            if adopting or after.credential not in minted:
                replaced[before.username, after.username].append(before.server)
        elif adopting and after.password != before.password:
            renewed.append(before.server)
    added = [one.server for one in new if old and not any(_same(one.server, other.server) for other in old)]
    hidden = {one.username for one in old | new if one.secret_username}
    return [
        *([f"the login for {_listed(gone)} goes"] if gone else []),
        *([f"a login for {_listed(added)} is added"] if added else []),
        *(
            f"the login for {_listed(servers)} changes from {_user(before, hidden)} to {_user(after, hidden)}"
            for (before, after), servers in replaced.items()
        ),
        *([f"the password for {_listed(renewed)} changes"] if renewed else []),
    ]


@functools.lru_cache(maxsize=256)
def servers_losing(old: Logins, new: Logins, minted: frozenset[str] = frozenset()) -> tuple[str, ...]:
    """The servers whose login goes, or becomes another user's. A move to a `minted` credential is routine."""
    pairs = ((before, _successor(before, new)) for before in sorted(old))
    return tuple(
        before.server
        for before, after in pairs
        if after is None or (after.username != before.username and after.credential not in minted)
    )


@functools.lru_cache(maxsize=256)
def servers_unserved(old: Logins, servers: frozenset[str], shape: Shape) -> tuple[str, ...]:
    """The old servers for which a wider one would do for the kubelet, and does not for this shape's readers."""
    covered = {one.server for one in old if any(covers(ours, one.server) for ours in servers)}
    return tuple(theirs for theirs in sorted(covered) if not any(shape.serves(ours, theirs) for ours in servers))


@functools.lru_cache(maxsize=256)
def assuming_unchanged(old: Logins, new: Logins, unread: Logins) -> tuple[Logins, str]:
    """The new logins, with an old one in place of each `unread` one that may equal it, and that doubt in words."""
    kept = {
        before
        for before in old
        if (after := _successor(before, new)) and after in unread and after.username in (before.username, STAND_IN)
    }
    servers = {one.server for one in kept}
    doubt = f"the login for {_listed(servers)} was not read, and may differ" if kept else ""
    return frozenset({*kept, *(one for one in new if one.server not in servers)}), doubt


def _successor(before: LoginDigest, new: Logins) -> LoginDigest | None:
    covering = (one for one in new if before.server == NO_SERVER or covers(one.server, before.server))
    return max(covering, key=lambda one: (one.server == before.server, len(one.server), one), default=None)


@functools.lru_cache(maxsize=256)
def other_spellings(keys: frozenset[str], servers: frozenset[str]) -> Mapping[str, str]:
    """`unserved_keys`, worked out once for the many Secrets that have the same keys."""
    return unserved_keys(keys, servers)


def describe_keys(keys: Collection[str], fate: str) -> list[str]:
    return [f"the key {_listed(map(quoted, keys))} {fate}"] if keys else []


def _user(name: str, hidden: Container[str]) -> str:
    return "a hidden user name" if name in hidden else quoted(name)


def _same(one: str, other: str) -> bool:
    return NO_SERVER in (one, other) or (covers(one, other) and covers(other, one))


def _listed(servers: Iterable[str]) -> str:
    return ", ".join(sorted(servers))[:LONGEST_LIST]
