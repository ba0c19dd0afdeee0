"""Recognises the Registries' versions in a Secret, from the digests that a pass keeps of its logins."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from bindings.planner.observed import LoginDigest
from bindings.registry.addresses import canonical

# What a Secret holds if none of its logins is a version. An empty text says that no pass has looked.
NO_VERSION = "-"
# A binding's Registries: the name and the server of each.
Registries = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class KnownLogins:
    # A fingerprint here is a whole login's or its password's, which finds a token under another user name.
    # Those of the revoked versions. It is the only field whose change expires a plan.
    revoked: frozenset[str] = frozenset()
    # By fingerprint: each Registry that has had the login, with its number there.
    versions: Mapping[str, Mapping[str, int]] = field(default_factory=dict, compare=False)
    fingerprint: Callable[[bytes], str] = field(default=bytes.hex, compare=False)
    _held: dict[tuple[frozenset[LoginDigest], Registries], str] = field(default_factory=dict, compare=False, repr=False)

    def any_revoked(self, logins: Iterable[LoginDigest]) -> bool:
        return bool(self.revoked) and any(not self.revoked.isdisjoint(self._fingerprints(one)) for one in logins)

    def held_in(self, logins: frozenset[LoginDigest], registries: Registries) -> str:
        """Such as "ghcr:3 quay:1". A login that several Registries have counts for those among `registries`."""
        if not self.versions:
            return NO_VERSION
        if (logins, registries) not in self._held:
            found = self._versions_in(logins, registries)
            self._held[logins, registries] = " ".join(f"{name}:{found[name]}" for name in sorted(found)) or NO_VERSION
        return self._held[logins, registries]

    def _versions_in(self, logins: Iterable[LoginDigest], registries: Registries) -> dict[str, int]:
        """Another Registry's login may be a version of this one too, so the login for its own server decides."""
        owners = {login: self._owners(login) for login in sorted(logins)}
        found: dict[str, int] = {}
        for name, server in registries:
            if ranked := [(_closeness(one.server, server), its[name]) for one, its in owners.items() if name in its]:
                found[name] = max(ranked)[1]
        for its in owners.values():
            if not its.items() & found.items() and (others := [name for name in its if name not in found]):
                found[others[0]] = its[others[0]]
        return found

    def _owners(self, login: LoginDigest) -> Mapping[str, int]:
        return next(filter(None, map(self.versions.get, self._fingerprints(login))), {})

    def _fingerprints(self, login: LoginDigest) -> tuple[str, str]:
        return self.fingerprint(login.password), self.fingerprint(login.secret)


def _closeness(server: str, other: str) -> tuple[bool, bool]:
    """Some shapes keep only a server's host."""
    server, other = canonical(server), canonical(other)
    return server == other, server.partition("/")[0] == other.partition("/")[0]


def parse_held(text: str) -> dict[str, int]:
    pairs = (item.partition(":") for item in text.split() if item != NO_VERSION)
    return {registry: int(number) for registry, _, number in pairs}
