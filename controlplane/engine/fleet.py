"""A full pass over the fleet in the foreground, for `sync` and for dry runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.access.scope import TeamScope
from controlplane.engine.chores import ChoreRun, run_chores
from controlplane.engine.commits import refresh_statuses
from controlplane.engine.passes import Pass
from controlplane.engine.plan import Only, Options
from controlplane.engine.report import Report
from controlplane.engine.snapshot import Catalogs, RecordReader
from controlplane.engine.statuses import Backlog
from controlplane.models import Catalog, Cluster, Record
from controlplane.runtime.threads import parallel_map

ELSEWHERE = "outside the clusters"
# Longer than a job's, since nothing continues a pass that was started by hand.
PASS_SECONDS = 3600
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class FleetReport:
    clusters: list[Report]
    # What the chores did and found, such as robots in Harbor.
    elsewhere: Report
    # In the preview of a suspended record: what more will happen when it is resumed.
    on_resuming: "FleetReport | None" = None
    # The actor may see none of the clusters, or not what a record such as a Registry changes in them.
    hidden: bool = False
    # In the preview of a staged change: what more will happen after its first stage.
    later_stages: "FleetReport | None" = None

    @property
    def reports(self) -> list[Report]:
        return [*self.clusters, self.elsewhere]

    @property
    def healthy(self) -> bool:
        return all(report.healthy for report in self.reports)

    def as_json(self) -> dict[str, Any]:
        elsewhere = self.elsewhere.as_json()
        return {
            "dry_run": self.elsewhere.dry_run,
            "healthy": self.healthy,
            "lines": list(self.lines()),
            "clusters": [report.as_json() for report in self.clusters],
            "later_stages": self.later_stages.as_json() if self.later_stages else None,
            "on_resuming": self.on_resuming.as_json() if self.on_resuming else None,
            **{key: elsewhere[key] for key in ("changes", "problems", "orphans")},
        }

    def lines(self) -> Iterator[str]:
        for report in self.clusters:
            yield from report.lines()
        if self.hidden and self.clusters:
            yield "Only the bindings in the input were looked at. The rest needs the permission to view bindings."
        elif self.hidden:
            yield "No cluster was looked at. That needs the permission to view bindings, or a team that has a cluster."
        elif not self.clusters:
            yield "No cluster is registered. Add one with `pullplane cluster add`."
        if self.elsewhere.entries or self.elsewhere.problems or self.elsewhere.orphans:
            yield from self.elsewhere.lines()
        if self.later_stages:
            yield "Then, in the later stages of the rollout:"
            yield from self.later_stages.lines()
        if self.on_resuming:
            yield "Then, when it is resumed:"
            yield from self.on_resuming.lines()


def sync(
    actor: Actor, options: Options, cluster: str = "", progress: Progress = lambda cluster, done, total: None
) -> FleetReport:
    names = [cluster] if cluster else list(Cluster.objects.values_list("name", flat=True))
    if _is_confined(actor, "view" if options.dry_run else "change"):
        reports = _passes(_granted(actor, names), (), actor, options, progress)
        return FleetReport(reports, Report(ELSEWHERE, options.dry_run), hidden=not reports)
    before = ChoreRun(actor, options, cluster=cluster)
    run_chores(before)
    reports = _passes(names, (), actor, options, progress)
    after = ChoreRun(actor, options, opening=False, cluster=cluster)
    if not options.dry_run:
        run_chores(after)
        refresh_statuses()
    problems = list(dict.fromkeys(before.problems + after.problems))
    entries, orphans = before.entries + after.entries, before.orphans + after.orphans
    return FleetReport(reports, Report(ELSEWHERE, options.dry_run, entries, problems, orphans))


def preview(
    actor: Actor, unsaved: Sequence[Record], only: Only = None, clusters: Iterable[str] | None = None
) -> FleetReport:
    """What a pass would do if these records were saved."""
    names = sorted(Catalog(unsaved).column(Cluster, "name") if clusters is None else clusters)
    hidden = False
    if _is_confined(actor, "view"):
        kind = registration.team_kinds()[0]
        of_other_kinds = not all(isinstance(record, kind.model) for record in unsaved)
        own = frozenset(record.name for record in unsaved if isinstance(record, kind.model))
        own = only[1] if only and only[0] == kind.name else own
        # `clusters` is given to count removals. That count must be complete even for an actor who may only edit teams.
        if clusters is None:
            names, only = _granted(actor, names), (kind.name, own)
            hidden = of_other_kinds or not names
        elif not of_other_kinds:
            only = (kind.name, own)
    reports = _passes(names, unsaved, actor, Options(dry_run=True, only=only), lambda *_: None, followers=True)
    return FleetReport(reports, Report(ELSEWHERE, dry_run=True), hidden=hidden)


def _is_confined(actor: Actor, action: str) -> bool:
    """Whether the actor's rights come only from teams, so that other teams' records must stay hidden."""
    return not any(kind.is_staff(actor, action) for kind in registration.team_kinds())


def _granted(actor: Actor, names: Sequence[str]) -> list[str]:
    scopes = [TeamScope.of(team) for team in actor.teams.values()]
    return [name for name in names if any(scope.clusters.matches(name) for scope in scopes)]


def _passes(
    names: Sequence[str],
    unsaved: Sequence[Record],
    actor: Actor,
    options: Options,
    progress: Progress,
    *,
    followers: bool = False,
) -> list[Report]:
    catalogs, backlog = Catalogs(unsaved), Backlog()

    off_limits = {record.name for record in unsaved if isinstance(record, Cluster) and not record.contactable}

    def run(name: str) -> Report:
        if name in off_limits:
            return Report(name, options.dry_run, skipped="given a new connection, which this plan may not try")
        reader = RecordReader(name, unsaved, dry_run=options.dry_run, shared=catalogs)
        with backlog.collecting():
            report = Pass(
                reader, actor, options, progress=partial(progress, name), seconds=PASS_SECONDS, followers=followers
            ).run()
        for app in registration.apps() if options.dry_run else ():
            report.entries = app.dependents(name, report.entries)
        return report

    try:
        return parallel_map(run, names, workers=16)
    finally:
        backlog.close()
