"""What a change to the records would do, found without saving it. Every preview, dry run and question starts here."""

import copy
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from operator import is_not
from typing import Any, cast

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.engine.fleet import FleetReport, preview
from controlplane.engine.report import Entry, Report
from controlplane.models import Catalog, Deletion, Record
from controlplane.records.kinds import Draft, RecordKind


def of_drafts(
    drafts: Sequence[Draft[Any]], pruned: Sequence[Record] = (), clusters: Iterable[str] | None = None
) -> FleetReport:
    """The plan of saving these drafts and deleting the `pruned` records."""
    actor, records = drafts[0].actor, [draft.record for draft in drafts]
    plan = _of_saving(actor, records, pruned, clusters)
    if clusters is not None:
        return plan
    unstaged, whole = [draft.kind.after_stages(draft) for draft in drafts], plan
    if any(map(is_not, unstaged, records)):
        whole = _of_saving(actor, unstaged, pruned, None)
        plan = replace(plan, later_stages=_beyond(plan, whole))
    if any(map(_is_suspended, records)):
        plan = replace(plan, on_resuming=_beyond(whole, _of_saving(actor, list(map(resumed, unstaged)), pruned, None)))
    return plan


def _beyond(plan: FleetReport, later: FleetReport) -> FleetReport | None:
    """What the later plan adds."""
    known = {report.cluster: report for report in plan.clusters}
    skipped = {report.cluster for report in plan.clusters if report.skipped}
    news = [_without(report, known.get(report.cluster)) for report in later.clusters]
    news = [one for one in news if one.entries or one.problems or (one.failure and one.cluster in skipped)]
    return FleetReport(news, _without(later.elsewhere, plan.elsewhere)) if news else None


def _of_saving(
    actor: Actor, records: Sequence[Record], pruned: Sequence[Record], clusters: Iterable[str] | None
) -> FleetReport:
    plan = of_records(actor, [*records, *(record.as_deleted(Deletion.REMOVE) for record in pruned)], clusters)
    for record in pruned:
        _add_parting(plan, registration.kind_of(record).parting_entries(record, Deletion.REMOVE))
    return plan


def of_deletion(
    kind: RecordKind[Any], record: Record, actor: Actor, deletion: str, clusters: Iterable[str] | None = None
) -> FleetReport:
    plan = of_records(actor, [record.as_deleted(deletion)], clusters)
    _add_parting(plan, kind.parting_entries(record, deletion))
    return plan


def of_records(actor: Actor, unsaved: Sequence[Record], clusters: Iterable[str] | None = None) -> FleetReport:
    plan, catalog = _in_clusters(actor, unsaved, clusters), Catalog(unsaved)
    planned = [entry for report in plan.clusters for entry in report.entries]
    for kind in registration.record_kinds():
        plan.elsewhere.entries += kind.saving_entries(planned, catalog)
    return plan


def _in_clusters(actor: Actor, unsaved: Sequence[Record], clusters: Iterable[str] | None) -> FleetReport:
    """A kind that writes nothing itself previews every change. Others leave out what other records have pending."""
    kind, own = registration.kind_of(unsaved[0]), {record.name for record in unsaved}
    if not kind.rolls_out or not all(isinstance(record, kind.model) for record in unsaved):
        return preview(actor, unsaved, None, clusters)
    # Plan for the others too: one may take over a Secret that these give up, or link an account that these create.
    only = kind.name, frozenset([*own, *kind.visible(actor).values_list("name", flat=True)])
    plan = preview(actor, unsaved, only, clusters)
    mixed = [report.cluster for report in plan.clusters if _involves_others(report, own)]
    anyway = {report.cluster: report for report in preview(actor, [], only, mixed).clusters} if mixed else {}
    return replace(plan, clusters=[_without(report, anyway.get(report.cluster), own) for report in plan.clusters])


def resumed(record: Record) -> Record:
    """An unsaved copy that is not suspended, to plan with."""
    other: Any = copy.copy(record)
    if _is_suspended(record):
        other.suspended = False
    return cast(Record, other)


def _is_suspended(record: Record) -> bool:
    return bool(getattr(record, "suspended", False))


def _involves_others(report: Report, own: Set[str]) -> bool:
    changes = (own.isdisjoint(entry.records) for entry in report.entries)
    return any(changes) or any(problem.record not in own for problem in report.problems)


def _add_parting(plan: FleetReport, entries: Sequence[Entry]) -> None:
    """These come from the database, so they hold for a cluster that cannot be asked. Each is listed once."""
    listed = {entry.subject for entry in entries}
    for report in plan.reports:
        report.entries = [entry for entry in report.entries if entry.subject not in listed]
    plan.elsewhere.entries += entries


def _without(report: Report, other: Report | None, own: Set[str] = frozenset()) -> Report:
    """The report less what the other has too. What is about the `own` records stays."""
    known = {*other.entries, *other.problems} if other else set()
    return replace(
        report,
        entries=[entry for entry in report.entries if entry not in known or not own.isdisjoint(entry.records)],
        problems=[problem for problem in report.problems if problem not in known or problem.record in own],
    )
