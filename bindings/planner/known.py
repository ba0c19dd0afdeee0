"""Recognises the Registries' versions in a Secret, from the digests that a pass keeps of its logins."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bindings.planner.observed import LoginDigest

# What a Secret holds if none of its logins is a version. An empty text says that no pass has looked.
NO_VERSION = "-"


@dataclass(frozen=True)
class KnownLogins:
    # The fingerprints of the revoked versions. It is the only field whose change expires a plan.
    revoked: frozenset[str] = frozenset()
    # By fingerprint: each Registry that has had the login, with its number there.
    versions: Mapping[str, Mapping[str, int]] = field(default_factory=dict, compare=False)
    fingerprint: Callable[[bytes], str] = field(default=bytes.hex, compare=False)
    _held: dict[tuple[frozenset[LoginDigest], Sequence[str]], str] = field(
        default_factory=dict, compare=False, repr=False
    )

    def any_revoked(self, logins: Iterable[LoginDigest]) -> bool:
        return bool(self.revoked) and any(self.fingerprint(login.password) in self.revoked for login in logins)

    def held_in(self, logins: frozenset[LoginDigest], registries: tuple[str, ...]) -> str:
        """Such as "ghcr:3 quay:1". A login that several Registries have counts for those among `registries`."""
        if not self.versions:
            return NO_VERSION
        if (logins, registries) not in self._held:
            found: dict[str, int] = {}
            for owners in (self.versions.get(self.fingerprint(login.password), {}) for login in sorted(logins)):
                found |= {name: owners[name] for name in [one for one in registries if one in owners] or [*owners][:1]}
            self._held[logins, registries] = " ".join(f"{name}:{found[name]}" for name in sorted(found)) or NO_VERSION
        return self._held[logins, registries]


def parse_held(text: str) -> dict[str, int]:
    pairs = (item.partition(":") for item in text.split() if item != NO_VERSION)
    return {registry: int(number) for registry, _, number in pairs}
