"""The versions of one Registry, and every change of their states.

The Registry's own columns always hold the newest login, the *head*. Only clusters that wait for a stage get
another. A change is made in memory, so that a dry run can make it too, and `save` stores it.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

from django.db.models import Max, Q
from django.utils import timezone

from bindings.models import LoginVersion, Registry, VersionState
from bindings.registry import usernames
from bindings.registry.addresses import canonical
from bindings.registry.dockerconfig import Login
from bindings.versions.expiry import expiry_of
from bindings.versions.fingerprints import Fingerprints
from bindings.versions.stages import Stage, matches_any, stages_of
from controlplane.kube import digest_of

LIVE = ~Q(login="")


def login_of(version: LoginVersion) -> Login:
    return Login(*json.loads(version.login))


def destination_of(registry: Registry) -> str:
    hosts = sorted(set(map(canonical, registry.aliases)) - {canonical(registry.server)})
    return digest_of(json.dumps([canonical(registry.server), hosts, registry.plain_http, registry.ca_bundle])).hex()


class History:
    def __init__(self, registry: str, versions: Iterable[LoginVersion]) -> None:
        """`versions` must include all that still have their password."""
        self.registry, self.versions = registry, list(versions)

    @classmethod
    def of(cls, registry: str, fingerprint: str = "") -> "History":
        """With the version of `fingerprint` too, if there is one."""
        return cls(registry, LoginVersion.objects.filter(LIVE | Q(fingerprint=fingerprint), registry=registry))

    @classmethod
    def of_all(cls) -> dict[str, "History"]:
        versions = defaultdict(list)
        for version in LoginVersion.objects.filter(LIVE):
            versions[version.registry].append(version)
        return {name: cls(name, its) for name, its in versions.items()}

    def _in(self, state: str) -> LoginVersion | None:
        return next((version for version in self.versions if version.state == state), None)

    @property
    def rolling(self) -> LoginVersion | None:
        return self._in(VersionState.ROLLING_OUT)

    @property
    def current(self) -> LoginVersion | None:
        return self._in(VersionState.CURRENT)

    @property
    def head(self) -> LoginVersion | None:
        return self.rolling or self.current

    @property
    def fallback(self) -> LoginVersion | None:
        """What a rollback goes back to."""
        kept = (one for one in self.versions if one.state == VersionState.PREVIOUS and one.login)
        return self.current if self.rolling else next(kept, None)

    @property
    def served(self) -> list[LoginVersion]:
        """The versions that some cluster may be given, in the order in which they claim it."""
        staged = sorted((one for one in self.versions if one.selectors), key=lambda one: -one.rank)
        return [*staged, *filter(None, [self.current])]

    @property
    def position(self) -> list[tuple[int, str, list[str]]]:
        """Differs after any change. Compare it under the lock, to act only on what was judged outside it."""
        return sorted((one.number, one.state, list(one.selectors)) for one in self.versions if one.login)

    def served_in(self, labels: Mapping[str, str]) -> LoginVersion:
        return next(one for one in self.served if not one.selectors or matches_any(one.selectors, labels))

    def find(self, fingerprint: str) -> LoginVersion | None:
        return next((version for version in self.versions if version.fingerprint == fingerprint), None)

    def introduce(self, registry: Registry, login: Login, actor: str, *, followed: bool) -> LoginVersion:
        """Makes the login the head: in the first stage if the Registry has stages, and otherwise everywhere."""
        before, version = self.head, self._version_of(login, actor)
        version.login, version.destination = json.dumps([login.username, login.password]), destination_of(registry)
        version.password_expires = getattr(registry, "password_expires", "")
        renewed = any(other.expires_at for other in self.versions if other is not version)
        expiry = expiry_of(login, version.password_expires, version.created_at, followed=followed, renewed=renewed)
        version.expires_at, version.expiring_at = expiry.expires_at, expiry.expiring_at
        # An older login must not be sent to an address that was given after it.
        moved = [one for one in self.versions if one.destination != version.destination and one.login]
        if version is not before or self.current in moved:
            stages = [] if self.current in moved or expiry.short_lived else stages_of(registry.rollout)
            self._make_head(version, stages)
        for other in moved:
            other.login = other.login if other.state == VersionState.REVOKED else ""
        return version

    def _make_head(self, version: LoginVersion, stages: list[Stage]) -> None:
        before, current = self.head, self.current
        for other in self.versions:
            if other.state in (VersionState.PREVIOUS, VersionState.ROLLED_BACK) and not other.selectors:
                other.login = version.login if other is version else ""
        version.rejected = False
        if stages and current and current is not version:
            if before is not current and before:
                before.state = VersionState.PREVIOUS
            version.state, version.rank = VersionState.ROLLING_OUT, max(one.rank for one in self.versions) + 1
            self._restart(version, version.selectors or [stages[0].cluster_selector])
            current.due_at = None
        else:
            self.make_current(version)

    def start(self, selector: str) -> None:
        assert self.rolling
        self._restart(self.rolling, [*self.rolling.selectors, selector])

    def make_current(self, version: LoginVersion | None) -> None:
        """Gives it to every cluster, and keeps the version that it replaces to go back to. None gives them no login."""
        for other in self.versions:
            if other.state == VersionState.PREVIOUS and other is not version:
                other.login = ""
        for other in (one for one in self.served if one is not version):
            if other.state != VersionState.CURRENT or version is None:
                other.login = ""
            other.state, other.selectors, other.replaced_at = VersionState.PREVIOUS, [], timezone.now()
        if version:
            version.state, version.replaced_at, version.rejected = VersionState.CURRENT, None, False
            self._restart(version, [])

    def roll_back(self) -> None:
        """The head keeps its password until the next login comes, so that a revocation can still check it."""
        head, fallback = self.head, self.fallback
        assert head
        assert fallback
        login = head.login
        self.make_current(fallback)
        head.state, head.login = VersionState.ROLLED_BACK, login

    def revoke(self, version: LoginVersion, *, checked: bool) -> None:
        """The current version gives way to the head, and the head to the fallback. `checked` keeps the password."""
        login = version.login
        if version is self.head:
            self.roll_back()
        elif version is self.current:
            self.make_current(self.head)
        elif version in self.served:
            self.withdraw(version)
        version.state, version.selectors = VersionState.REVOKED, []
        version.login, version.due_at = login if checked and not version.rejected else "", None

    def withdraw(self, version: LoginVersion) -> None:
        """Takes a superseded version out of its stages. It keeps its password, so that a revocation can check it."""
        version.selectors, version.replaced_at = [], timezone.now()

    def end(self) -> None:
        """For a Registry that is deleted, or has no login of its own any more."""
        self.make_current(None)
        for version in self.versions:
            version.login = ""

    def save(self) -> None:
        for version in self.versions:
            if not version.number:
                highest = LoginVersion.objects.filter(registry=self.registry).aggregate(n=Max("number"))["n"]
                version.number = (highest or 0) + 1
            version.save()

    def _restart(self, version: LoginVersion, selectors: list[str]) -> None:
        version.selectors, version.held_at, version.due_at = selectors, None, None
        version.reason = version.message = ""
        for other in self.versions:
            if other is not version and other.selectors and set(other.selectors) <= set(selectors):
                self.withdraw(other)

    def _version_of(self, login: Login, actor: str) -> LoginVersion:
        fingerprints = Fingerprints()
        if known := self.find(fingerprints.of(login)):
            return known
        version = LoginVersion(
            registry=self.registry,
            number=0,
            username="" if usernames.is_secret(login) else login.username,
            fingerprint=fingerprints.of(login),
            secret_fingerprint=fingerprints.of_secret_part(login),
            actor=actor,
        )
        self.versions.append(version)
        return version


def revoked_as(login: Login) -> LoginVersion | None:
    """The revoked version, of any Registry, that has this password."""
    revoked = LoginVersion.objects.filter(state=VersionState.REVOKED).defer("login")
    return revoked.filter(secret_fingerprint=Fingerprints().of_secret_part(login)).first() if revoked.exists() else None
