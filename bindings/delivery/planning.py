"""Plans a cluster, or some of its namespaces: the planner's three steps for each, and then the robots. No I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from bindings.delivery import forecast
from bindings.harbor.planning import LiveRobot, RobotPlanner
from bindings.models.states import KIND, State, TargetReason
from bindings.planner.desired import MintingWrite, Unavailable
from bindings.planner.diff import NamespacePlan, diff
from bindings.planner.disposition import decide
from bindings.planner.ownership import assign
from bindings.planner.survey import BindingSet, Observation, Surveyed
from controlplane.engine.plan import Notice, Options, Orphan, Plan, Problem, Unit, independent_units, keep_earliest


@dataclass(frozen=True, kw_only=True)
class ClusterBindings(BindingSet):
    cluster: str
    cluster_id: int | None
    robots: Sequence[LiveRobot] = ()


@dataclass
class Summary:
    """What the reconciler stores once a pass has covered the whole cluster."""

    # The bindings that have something in the cluster.
    present: set[str] = field(default_factory=set)
    # The robots that no Secret needs, and the ids of those that none holds either.
    unwanted: list[LiveRobot] = field(default_factory=list)
    retirable: list[int] = field(default_factory=list)
    # By binding: why the objects of its `when` could not be listed.
    troubles: dict[str, str] = field(default_factory=dict)
    # By binding: when its first token is due for renewal.
    renewals: dict[str, datetime] = field(default_factory=dict)


def plan(
    records: ClusterBindings, observed: Observation, surveyed: Iterable[Surveyed], now: datetime, options: Options
) -> Plan:
    if not options.dry_run:
        return _round(records, observed, surveyed, now, options)
    surveyed = list(surveyed)
    last = _round(records, observed, surveyed, now, options)
    if first := forecast.groundwork(last):
        bindings, robots = forecast.after_minting(records.bindings, records.robots, first, now)
        later = replace(records, bindings=bindings, robots=robots)
        last = _round(later, observed, forecast.after_creating(surveyed, bindings, first), now, options)
    before = [Unit(change.namespace, [change]) for change in first]
    return replace(last, units=[*before, *last.units, *forecast.retirements(last.summary.unwanted)])


def _round(
    records: ClusterBindings, observed: Observation, surveyed: Iterable[Surveyed], now: datetime, options: Options
) -> Plan:
    units: list[Unit] = []
    problems: list[Problem] = []
    orphans: list[Orphan] = []
    notices: list[Notice] = []
    due: dict[str, datetime] = {}
    summary, robots, renaming = Summary(), RobotPlanner(), False
    for state, covering in surveyed:
        decisions = decide(records.dispositions, covering, state, now, options)
        if not decisions.by_binding:
            continue
        here = diff(decisions, assign(decisions))
        units += independent_units(state.name, here.changes, robots.note(here))
        problems += _problems(here)
        orphans += here.secrets.orphans
        notices += _notices(here)
        summary.present |= state.present()
        served = here.secrets.served
        keep_earliest(summary.renewals, ((one.binding.name, one.renew_at) for one in served.values() if one.renew_at))
        keep_earliest(due, ((state.name, moment) for moment in _next_visits(here) if moment > now))
        # Once the write under the new name succeeds, another round removes the Secret under the former one.
        if any(one.renamed_to in served for one in served.values()):
            renaming = True
            keep_earliest(due, [(state.name, now + timedelta(seconds=10))])

    for name, binding in records.bindings.items():
        if binding.when and options.covers(name) and isinstance(why := observed.conditions[binding.when], Unavailable):
            summary.troubles[name] = why.message
            problems.append(Problem(KIND, name, "", TargetReason.LIST_FAILED, why.message))
        # A watcher may mint a token between two full passes, and only a full pass tells the jobs when to come back.
        if observed.scope is None and (period := binding.supply.renewal_period):
            keep_earliest(due, [("", now + period)])
    # Nothing watches other people's Secrets, so a conflict is looked at again: soon, unless there are very many.
    again = now + timedelta(seconds=10 + len(problems) / 10)
    keep_earliest(due, ((problem.namespace, again) for problem in problems))

    began = options.began or now
    keep_earliest(due, robots.rotations(began))
    summary.unwanted = unwanted = list(robots.unwanted(records.robots, records.dispositions, options))
    summary.retirable = [one.id for one in unwanted if robots.may_retire(one, records.bindings[one.binding], now)]
    units = [*robots.mints(records.cluster_id, began), *_smallest_first(units)]
    return Plan(units, problems, orphans, due, bool(unwanted) or renaming, summary, notices)


def _next_visits(here: NamespacePlan) -> Iterator[datetime]:
    """When a token is due or a Secret has lingered enough. A token that is being minted reports its own time."""
    for wanted in here.secrets.served.values():
        if wanted.renew_at and not isinstance(wanted.content, MintingWrite):
            yield wanted.renew_at
    for row in here.secrets.outcomes.values():
        if row.lingers_until:
            yield datetime.fromtimestamp(row.lingers_until, UTC)


def _problems(here: NamespacePlan) -> Iterator[Problem]:
    for (binding, _), row in here.secrets.outcomes.items():
        if row.state in (State.CONFLICT, State.ERROR):
            yield Problem(KIND, binding, here.secrets.state.name, row.reason, row.message)


def _notices(here: NamespacePlan) -> Iterator[Notice]:
    for subject, _, name, before, after, _ in here.statuses:
        new = after and after.state == State.CONFLICT and not (before and before.state == State.CONFLICT)
        if after and new and (found := here.secrets.state.secrets.get(name)):
            message = f"The Pullplane binding {subject.record} wants a Secret of this name. {after.message}"
            yield Notice("Secret", found, after.reason, message)


def _smallest_first(units: list[Unit]) -> list[Unit]:
    """So that a binding for one namespace does not wait behind another's rollout to thousands."""
    sizes = Counter(status.subject.record for unit in units for status in unit.statuses)
    return sorted(units, key=lambda unit: min((sizes[status.subject.record] for status in unit.statuses), default=0))
