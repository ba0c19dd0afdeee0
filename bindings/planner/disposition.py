"""Step 1: what happens to a binding's objects. Suspension, revocation, deletion and lost grants are decided here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from bindings.models.states import TargetReason
from bindings.planner.desired import Binding, Unavailable, WantedSecret
from bindings.planner.observed import NamespaceState
from controlplane.engine.plan import Options
from controlplane.runtime.clock import SKEW

NAMESPACE_MISSING = Unavailable(TargetReason.NAMESPACE_MISSING, "The namespace does not exist yet.", waiting=True)


class Mode(Enum):
    DELIVER = auto()
    # Write nothing, and leave the objects as they are.
    HOLD = auto()
    REMOVE = auto()
    # Take our labels off the objects, and leave them in place.
    RELEASE = auto()


class Cause(StrEnum):
    """Plans and events show the text as the reason for a removal."""

    NOT_COVERED = "the binding no longer covers it"
    CLUSTER_NOT_COVERED = "the binding no longer covers this cluster"
    BINDING_DELETED = "the binding was deleted"
    CLUSTER_DELETED = "the cluster was deleted"
    LOST_GRANT = "its team has lost a grant"
    REVOKED = "it holds a revoked login"
    PLATFORM_WANTS_NAME = "the platform wants its name"
    SUSPENDED = "the binding is suspended"
    NO_RECORD = "no record explains it"


class Disposition(NamedTuple):
    binding: Binding
    mode: Mode
    # With DELIVER, this is why any Secret goes that the binding no longer wants.
    cause: Cause = Cause.NOT_COVERED
    lingers_until: float = 0
    # With DELIVER: why the Secrets may be kept but not written.
    obstacle: Unavailable | None = None

    @property
    def suspended(self) -> bool:
        return self.binding.suspended and self.mode in (Mode.DELIVER, Mode.HOLD)


def in_cluster(binding: Binding) -> Disposition:
    """What the records alone decide. `in_namespace` refines DELIVER and HOLD."""
    paused = binding.suspended and not binding.revoking
    deleted = Cause.BINDING_DELETED if binding.deleted else Cause.CLUSTER_DELETED
    if binding.orphaned:
        return Disposition(binding, Mode.RELEASE, deleted)
    # A suspended binding cannot write its Secrets again without the lost login, so they go whole.
    if not binding.granted or (paused and binding.lost_registry):
        return Disposition(binding, Mode.REMOVE, Cause.LOST_GRANT)
    if binding.deleted or binding.cluster_deleted:
        return Disposition(binding, Mode.REMOVE, deleted)
    if paused:
        return Disposition(binding, Mode.HOLD, Cause.SUSPENDED)
    if not binding.selects_cluster and not binding.revoking:
        return Disposition(binding, Mode.REMOVE, Cause.CLUSTER_NOT_COVERED)
    return Disposition(binding, Mode.DELIVER)


def in_namespace(default: Disposition, covered: Disposition | None, state: NamespaceState) -> Disposition:
    """`default` is the answer of `in_cluster`. `covered` is there if the binding covers this namespace now."""
    binding = default.binding
    if default.mode in (Mode.REMOVE, Mode.RELEASE):
        return default
    # A revocation sets a suspension aside, but only where the revoked credential still is.
    if binding.suspended and not (binding.revoking and _holds_revoked(binding, state)):
        if has_lost_grant(binding, state):
            return Disposition(binding, Mode.REMOVE, Cause.LOST_GRANT)
        return Disposition(binding, Mode.HOLD, Cause.SUSPENDED)
    if covered and binding.holds_revoked_login(state):
        return covered._replace(cause=Cause.REVOKED)
    return covered or Disposition(binding, Mode.REMOVE, Cause.NOT_COVERED)


def _holds_revoked(binding: Binding, state: NamespaceState) -> bool:
    return binding.supply.holds_revoked(binding, state) or binding.holds_revoked_login(state)


def under_condition(
    covered: Disposition, state: NamespaceState, holds: bool | Unavailable, now: datetime
) -> Disposition | None:
    """For a binding with a `when`, which `holds` here or not, or could not be looked up. None ends its coverage."""
    binding = covered.binding
    if holds is True:
        return covered
    rows = [row for (name, _), row in state.targets.items() if name == binding.name and row.secret_uid]
    if isinstance(holds, Unavailable):
        # If the list fails, keep labelled Secrets, but update only those that have a Target row.
        return covered if rows else covered._replace(obstacle=holds) if state.held_by(binding.name) else None
    # A wait with more left than `linger` allows, as when a fast clock began it, starts again.
    afresh = (now + binding.linger).timestamp()
    begun = (row.lingers_until for row in rows if 0 < row.lingers_until <= afresh + SKEW.total_seconds())
    until = min(begun, default=afresh)
    return covered._replace(lingers_until=until) if rows and until > now.timestamp() else None


def has_lost_grant(binding: Binding, state: NamespaceState) -> bool:
    team, namespace = binding.coverage.team, state.namespace
    if team is None or namespace is None:
        return False
    return not team.owns(namespace.name, namespace.labels) or _holds_ungranted(binding, state)


def holds_lost_credential(binding: Binding, state: NamespaceState) -> bool:
    """One that was revoked, or whose grant the team has lost. It goes even if nothing can take its place."""
    return _holds_ungranted(binding, state) or binding.holds_revoked_login(state)


def _holds_ungranted(binding: Binding, state: NamespaceState) -> bool:
    held = state.held_by(binding.name) if binding.forfeited else ()
    return binding.lost_registry or any(binding.forfeited & found.contents.credentials for found in held)


@dataclass(frozen=True, slots=True)
class Decisions:
    state: NamespaceState
    now: datetime
    options: Options
    # For every binding that covers the namespace or has anything in it.
    by_binding: Mapping[str, Disposition]
    # Oldest binding first.
    wanted: Sequence[WantedSecret]

    def acting(self, binding: str) -> Disposition | None:
        """None if this pass must not write for the binding: it is on hold, or the pass is for other bindings."""
        disposition = self.by_binding[binding]
        return disposition if disposition.mode is not Mode.HOLD and self.options.covers(binding) else None


def decide(
    defaults: Mapping[str, Disposition],
    covering: Sequence[Disposition],
    state: NamespaceState,
    now: datetime,
    options: Options,
) -> Decisions:
    covered = {disposition.binding.name: disposition for disposition in covering}
    decided = {}
    for name in dict.fromkeys([*covered, *state.present(), *state.labelled().values(), *(b for b, _ in state.targets)]):
        if name in defaults:
            decided[name] = in_namespace(defaults[name], covered.get(name), state)
        else:
            mode = Mode.REMOVE if options.prune_orphans else Mode.HOLD
            decided[name] = Disposition(Binding(name), mode, Cause.NO_RECORD)
    wanted = [secret for one in decided.values() if one.mode is Mode.DELIVER for secret in _wanted(one, state, now)]
    # Suspending is no way for a team to keep a Secret name that a platform binding wants.
    for name, one in decided.items():
        if one.mode is Mode.HOLD and one.binding.coverage.team and state.namespace:
            held = {found.name for found in state.held_by(name)}
            if any(secret.name in held and secret.binding.coverage.team is None for secret in wanted):
                decided[name] = Disposition(one.binding, Mode.REMOVE, Cause.PLATFORM_WANTS_NAME)
    return Decisions(state, now, options, decided, wanted)


def _wanted(disposition: Disposition, state: NamespaceState, now: datetime) -> Iterator[WantedSecret]:
    binding = disposition.binding
    if state.namespace is None:
        yield WantedSecret(binding, binding.secret_name, binding.shape, content=NAMESPACE_MISSING)
        return
    for name, account in binding.secret_names(state.accounts):
        wanted = WantedSecret(binding, name, binding.shape, account, disposition.lingers_until)
        wanted = binding.supply.fill(wanted, state, now)
        withdrawn = isinstance(wanted.content, Unavailable) and wanted.content.withdrawn
        yield wanted._replace(content=disposition.obstacle) if disposition.obstacle and not withdrawn else wanted
