"""Lays what the versions say over a Registry's own status, which is that of its last check."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from django.utils import timezone

from bindings.models import LoginVersion, Registry, Scan, VersionState
from bindings.versions.copies import copies_of
from bindings.versions.history import History
from bindings.versions.stages import called
from controlplane.models import Phase, writing
from controlplane.records.phases import rank


class VersionReason(StrEnum):
    """None of them degrades a binding, whose Secrets work all the same."""

    ROLLING_OUT = "RollingOut"
    AWAITING_PROMOTION = "AwaitingPromotion"
    ROLLOUT_HELD = "RolloutHeld"
    ROLLOUT_HALTED = "RolloutHalted"
    PASSWORD_EXPIRING = "PasswordExpiring"
    PASSWORD_EXPIRED = "PasswordExpired"
    REVOKED_STILL_VALID = "RevokedStillValid"


PHASES: dict[str, Phase] = {VersionReason.ROLLING_OUT: Phase.PENDING, VersionReason.AWAITING_PROMOTION: Phase.READY}


class Status(NamedTuple):
    phase: str
    reason: str
    message: str


def own_status(registry: Registry) -> Status:
    shown = Status(registry.phase, registry.reason, registry.message)
    return Status(*registry.overlay["own"]) if registry.overlay.get("shown") == list(shown) else shown


def refresh_status(registry: Registry, history: History) -> None:
    """Updates the row and the record, unless the row's status has changed since the record was read."""
    own, before = own_status(registry), Status(registry.phase, registry.reason, registry.message)
    shown = own
    # A failed check leads alone: bindings repeat its message to their teams.
    if own.phase in (Phase.READY, Phase.PENDING) and (
        notes := sorted(_notes(history), key=lambda one: rank(one.phase))
    ):
        lead = notes[0] if notes[0].reason else own
        shown = lead._replace(message=" ".join(filter(None, (one.message for one in [*notes, own]))))
    if shown != before:
        values = shown._asdict() | {"overlay": {} if shown == own else {"own": list(own), "shown": list(shown)}}
        with writing():
            if Registry.objects.filter(pk=registry.pk, **before._asdict()).update(**values):
                vars(registry).update(values)


def _notes(history: History) -> Iterator[Status]:
    for version in history.versions:
        if version.state == VersionState.REVOKED and version.login:
            message = f"Version {version.number} is revoked, but the registry has not rejected it yet. End it there."
            yield Status(Phase.DEGRADED, VersionReason.REVOKED_STILL_VALID, message)
    if rolling := history.rolling:
        reason = rolling.reason or VersionReason.ROLLING_OUT
        message = rolling.message or f"Version {rolling.number} is rolling out to {called(rolling.selectors[-1])}."
        yield Status(PHASES.get(reason, Phase.DEGRADED), reason, message)
    elif (previous := history.fallback) and not previous.rejected and Scan.objects.exclude(scanned_at=None).exists():
        yield Status(Phase.READY, "", copies_of([previous])[0].in_words(previous))
    # The versions that a rollout is replacing count too, since it can wait for days.
    yield from filter(None, map(_expiry, history.served))


def is_expiring(version: LoginVersion) -> bool:
    return version.expiring_at is not None and version.expiring_at <= timezone.now()


def _expiry(version: LoginVersion) -> Status | None:
    if not (version.expires_at and is_expiring(version)):
        return None
    over = version.expires_at <= timezone.now()
    when = f"{'expired' if over else 'expires'} at {timezone.localtime(version.expires_at):%Y-%m-%d %H:%M} UTC"
    reason = VersionReason.PASSWORD_EXPIRED if over else VersionReason.PASSWORD_EXPIRING
    return Status(Phase.DEGRADED, reason, f"The password of version {version.number} {when}. Replace it.")
