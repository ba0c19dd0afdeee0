"""What a binding's status says of its robots. Each kind of fault is said once, however many robots have it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from bindings.harbor.client import UNUSABLE, HarborReason
from bindings.harbor.states import MOVED, RobotState, state_in_sql
from bindings.models import BindingReason, Defect, Life, Placement, Revocation, Robot, TargetReason
from bindings.models.binding import Access
from controlplane.engine.plan import Failure
from controlplane.models import Phase
from controlplane.records.rotating import CLUSTER_BLOCKED, cluster_waits, listed

WARN_BEFORE_EXPIRY = timedelta(days=7)


class Row(NamedTuple):
    """A robot that needs a word. The names are those of the query."""

    binding_id: int
    project: str
    name: str
    access: str
    life: str
    state: str
    trouble: str
    expires_at: datetime | None
    replace_because: str
    binding__suspended: bool
    cluster__name: str
    cluster__suspended: bool
    cluster_blocked: bool
    server__name: str
    server__phase: str
    server__reason: str


def server_wait(name: str, reason: str) -> str:
    """What must happen before the server can be used, to follow "until"."""
    events: dict[str, str] = {
        HarborReason.READ_ONLY: "leaves read-only mode",
        HarborReason.UNREACHABLE: "is available again",
        HarborReason.UNHEALTHY: "is healthy again",
    }
    return f"the Harbor server {name} {events.get(reason, 'passes its check')}"


def faults_of_robots(ids: Collection[int] | None) -> Iterator[tuple[int, Failure]]:
    """With each fault, its binding's id. A binding's worst comes first."""
    only = Q() if ids is None else Q(binding_id__in=ids)
    soon = timezone.now() + WARN_BEFORE_EXPIRY
    # Each save and pass comes here, and building a large query takes far longer than asking whether it is needed.
    by_binding = _ailing(only, soon) if Robot.objects.exists() else {}
    for binding_id, robots in by_binding.items():
        yield from ((binding_id, fault) for fault in _revoked(robots))
    if Revocation.objects.exists():
        yield from _unreplaced(only)
    for binding_id, robots in by_binding.items():
        yield from ((binding_id, fault) for fault in _others(robots, soon))


def _ailing(only: Q, soon: datetime) -> dict[int, list[Row]]:
    """By binding id."""
    held_up = CLUSTER_BLOCKED | Q(binding__suspended=True) | Q(server__phase__in=(Phase.ERROR, Phase.PENDING))
    ailing = Q(disabled=True) | ~Q(defect="") | Q(expires_at__lt=soon) | ((~Q(replace_because="") | MOVED) & held_up)
    found = Robot.objects.filter(only, Q(revoked=True) | ~Q(trouble="") | (Q(life=Life.ACTIVE) & ailing))
    if not found.exists():
        return {}
    rows = found.annotate(state=state_in_sql(), cluster_blocked=CLUSTER_BLOCKED).order_by("pk")
    by_binding = defaultdict(list)
    for row in map(Row._make, rows.values_list(*Row._fields)):
        by_binding[row.binding_id].append(row)
    return by_binding


def _revoked(robots: Sequence[Row]) -> Iterator[Failure]:
    if revoked := [row for row in robots if row.state == RobotState.REVOKED]:
        servers = {row.server__name: row.server__reason for row in revoked if row.server__reason in UNUSABLE}
        until = " and ".join(server_wait(*server) for server in servers.items()) or "Harbor accepts the deletion"
        trouble = next((row.trouble for row in revoked if row.trouble), "")
        actions = "pull and push" if any(row.access == Access.PUSH for row in revoked) else "pull"
        message = f"A revocation waits until {until}. {_named(revoked)} can still {actions}. {trouble}"
        yield Failure(BindingReason.REVOCATION_PENDING, message.strip())


def _unreplaced(only: Q) -> Iterator[tuple[int, Failure]]:
    """The clusters whose Secrets hold revoked robots, and which no pass can write to."""
    behind = Placement.objects.filter(
        binding=OuterRef("binding"), cluster=OuterRef("cluster"), revision__lt=OuterRef("revision")
    )
    rows = Revocation.objects.filter(only, CLUSTER_BLOCKED, Exists(behind))
    clusters: dict[int, dict[str, bool]] = defaultdict(dict)
    for binding_id, name, suspended in rows.values_list("binding", "cluster__name", "cluster__suspended"):
        clusters[binding_id][name] = suspended
    for binding_id, blocked in clusters.items():
        message = f"Secrets hold revoked robots, and get new ones only when {' and '.join(cluster_waits(blocked))}."
        yield binding_id, Failure(BindingReason.REVOCATION_PENDING, message)


def _others(robots: Sequence[Row], soon: datetime) -> Iterator[Failure]:
    if dead := [row for row in robots if row.state in Defect.values]:
        waits = _waits(dead)
        fix = f"It is replaced when {waits}." if waits else dead[0].trouble or "A new one is being minted."
        why = Defect(dead[0].state).label
        yield Failure(TargetReason.ROBOT_MISSING, f"{_named(dead)} cannot pull: {why}. {fix}")
    if disabled := [row for row in robots if row.state == RobotState.DISABLED]:
        fix = "" if all(row.replace_because for row in disabled) else " Enable it in Harbor, or rotate to replace it."
        yield Failure(BindingReason.ROBOT_DISABLED, f"A Harbor admin disabled {_named(disabled, 'the')}.{fix}")
    rest = [row for row in robots if row.state not in (RobotState.REVOKED, *Defect.values)]
    working = [row for row in rest if row.life == Life.ACTIVE]
    expiring = (row for row in working if row.expires_at and row.expires_at < soon)
    if first := sorted(expiring, key=lambda row: row.expires_at or soon):
        message = f"{_named(first[:1])} expires at {first[0].expires_at:%Y-%m-%d %H:%M} UTC."
        more = f" {len(first) - 1:,} more expire within {WARN_BEFORE_EXPIRY.days} days." if first[1:] else ""
        yield Failure(BindingReason.ROBOT_EXPIRING, message + more)
    asked = [row for row in working if row.replace_because or row.state == RobotState.MOVED]
    if waits := _waits(asked):
        yield Failure(BindingReason.ROTATION_PENDING, f"A rotation waits until {waits}.")
    for verb, active in ("replaced", True), ("deleted", False):
        failed = [row for row in rest if row.trouble and (row.life == Life.ACTIVE) == active]
        if failed := [row for row in failed if not (active and row.replace_because and _waits([row]))]:
            yield Failure(BindingReason.ROTATION_FAILED, f"{_named(failed)} could not be {verb}. {failed[0].trouble}")


def _waits(robots: Sequence[Row]) -> str:
    """All that must happen before these robots can be replaced."""
    ill = {row.server__name: row.server__reason for row in robots if row.server__phase in (Phase.ERROR, Phase.PENDING)}
    waits = [server_wait(*server) for server in ill.items()]
    waits += cluster_waits({row.cluster__name: row.cluster__suspended for row in robots if row.cluster_blocked})
    waits += ["the binding is resumed"] if any(row.binding__suspended for row in robots) else []
    return " and ".join(waits)


def _named(robots: Sequence[Row], article: str = "The") -> str:
    names = listed([f"{row.project}+{row.name}" for row in robots], most=1)
    return f"{article} robot {names}"
