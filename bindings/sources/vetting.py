"""What stands against a new login, apart from the registry's own answer to it."""

from collections.abc import Iterator, Sequence

from bindings.models import Registry, VersionState
from bindings.registry.dockerconfig import Login
from bindings.sources import SOURCES
from bindings.sources.base import FetchFailed
from bindings.sources.proof import Proof, prove
from bindings.versions.fingerprints import Fingerprints
from bindings.versions.history import History, login_of, revoked_as
from controlplane.models import Record

REVOKED, ROLLED_BACK, UNPROVED = "SourceRevoked", "SourceRolledBack", "SourceUnproved"
# A person can overrule these.
CONFIRMABLE = (ROLLED_BACK, UNPROVED)


def revocation_of(login: Login) -> FetchFailed | None:
    if version := revoked_as(login):
        what = f"This login was revoked, as version {version.number} of the Registry {version.registry}"
        return FetchFailed(REVOKED, f"{what}, and is never used again. Make a new one at the registry.")
    return None


class Vetting:
    def __init__(
        self,
        registry: Registry,
        before: Registry,
        login: Login,
        *,
        unverified: bool = False,
        unsaved: Sequence[Record] = (),
    ) -> None:
        """`before` is the Registry as it is stored."""
        fingerprint = Fingerprints().of(login)
        history = History.of(registry.name, fingerprint)
        self._version, current = history.find(fingerprint), history.current
        # A login that an earlier release stored has no version until a chore has run.
        source = SOURCES[before.auth]
        other = login_of(current) if current else source.login(before) if source.versioned else None
        self.proof = Proof()
        if other and other != login and not unverified:
            self.proof = prove(registry, login, before, other, unsaved)

    def objections(self) -> Iterator[FetchFailed]:
        if self._version and self._version.state == VersionState.ROLLED_BACK:
            yield FetchFailed(ROLLED_BACK, f"This login is version {self._version.number}, which was rolled back.")
        if failure := self.proof.failure("The new login", "the current one"):
            yield FetchFailed(UNPROVED, failure)
