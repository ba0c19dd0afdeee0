"""Sums a plan up across the fleet, with the losses apart."""

from collections import Counter
from typing import Any

from controlplane.engine.fleet import FleetReport
from controlplane.engine.report import Entry, counted
from controlplane.models import Action

LOSSES = (Action.DELETE, Action.UNLINK, Action.REPLACE, Action.EVICT)
# For a Secret that stays, but loses a login or gets another user's.
LOSES_LOGIN = "remove or swap a login in"


def _loss(entry: Entry) -> str:
    return entry.action if entry.action in LOSSES else LOSES_LOGIN if entry.removes else ""


def summary_of(plan: FleetReport) -> dict[str, Any]:
    later = _entries(plan.later_stages) if plan.later_stages else []
    # An object that changes now and again in a later stage counts once, as what it comes to.
    again = {(cluster, entry.subject) for cluster, entry in later}
    entries = [*((cluster, one) for cluster, one in _entries(plan) if (cluster, one.subject) not in again), *later]
    losses = Counter((_loss(entry), entry.kind) for _, entry in entries if _loss(entry))
    others = Counter((entry.action, entry.kind) for _, entry in entries if not _loss(entry))
    return {
        "losses": _phrases(losses),
        "others": _phrases(others),
        "lost": [f"{cluster}: {entry}" for cluster, entry in entries if _loss(entry)],
        "workloads": len({workload for _, entry in entries for workload in entry.dependents or ()}),
        "clusters": len({cluster for cluster, _ in entries} - {plan.elsewhere.cluster}),
        "problems": sum(len(report.problems) for report in plan.reports),
        "unknown": [report.cluster for report in plan.clusters if report.failure or report.skipped],
        "hidden": plan.hidden,
    }


def _entries(plan: FleetReport) -> list[tuple[str, Entry]]:
    return [(report.cluster, entry) for report in plan.reports for entry in report.entries]


def _phrases(counts: Counter[tuple[str, str]]) -> list[str]:
    return [f"{action} {counted(count, kind)}" for (action, kind), count in counts.most_common()]
