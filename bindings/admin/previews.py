"""The plan of saving a binding, for its form: who gains and loses the Secret, and then every change."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from bindings.models import State, TargetReason
from bindings.planner.diff import Status
from controlplane.admin.dashboard import FEW_CLUSTERS
from controlplane.admin.plans import PLACES_NAMED, groups_of
from controlplane.engine.report import Report
from controlplane.models import Action
from controlplane.records import previews
from controlplane.records.kinds import Draft


class Headline(StrEnum):
    GAINS = "gain{s} the Secret"
    LOSES = "lose{s} the Secret"
    NO_NAMESPACE = "would be waited for"
    NO_ACCOUNT = "would wait for a ServiceAccount that does not exist"

    def words(self, count: int) -> str:
        return self.format(s="s" * (count == 1))


def preview_of(draft: Draft[Any]) -> dict[str, Any]:
    plan, name = previews.of_drafts([draft]), draft.record.name
    now, later = (
        one and _fleet(one.clusters, name) | {"elsewhere": groups_of(one.elsewhere)} for one in (plan, plan.on_resuming)
    )
    return {"warnings": draft.warnings, "now": now, "on_resuming": later, "hidden": plan.hidden}


def _fleet(reports: Sequence[Report], binding: str) -> dict[str, Any]:
    """The clusters that would change, then those that could not be asked. Of a large fleet, the rest are counted."""
    clusters = [_cluster(report, binding) for report in reports]
    if len(clusters) <= FEW_CLUSTERS:
        return {"clusters": clusters}
    changing = [cluster for cluster in clusters if cluster["changes"]]
    changing.sort(key=lambda cluster: all(group.tone != State.ERROR for group in cluster["groups"]))
    unknown = [cluster for cluster in clusters if cluster["unknown"] and not cluster["changes"]]
    totals: Counter[Headline] = Counter()
    for cluster in changing:
        totals.update({headline: count for headline, _, count, *_ in cluster["headlines"]})
    notable = changing + unknown
    return {
        "totals": [(one.words(totals[one]), totals[one]) for one in Headline if totals[one]],
        "all_groups": groups_of(*reports),
        "changing": len(changing),
        "unknown": len(unknown),
        "unchanged": len(clusters) - len(notable),
        "clusters": notable[:FEW_CLUSTERS],
        "folded": notable[FEW_CLUSTERS:],
    }


def _cluster(report: Report, binding: str) -> dict[str, Any]:
    unknown = report.failure.message if report.failure else f"it is {report.skipped}." if report.skipped else ""
    headlines = [
        (one, one.words(len(names)), len(names), sorted(names)[:PLACES_NAMED], max(0, len(names) - PLACES_NAMED))
        for one, names in _namespaces(report, binding).items()
        if names
    ]
    groups = groups_of(report)
    changes = bool(headlines or groups)
    return {"name": report.cluster, "unknown": unknown, "headlines": headlines, "groups": groups, "changes": changes}


def _namespaces(report: Report, binding: str) -> dict[Headline, set[str]]:
    """A namespace whose Secret is only renamed neither gains nor loses it."""
    own = [entry for entry in report.entries if entry.kind == "Secret" and binding in entry.records]
    written = {entry.namespace for entry in own if entry.action in (Action.CREATE, Action.ADOPT)}
    deleted = {entry.namespace for entry in own if entry.action == Action.DELETE}
    statuses = [one for one in report.statuses if isinstance(one, Status) and one.subject.record == binding]
    reasons = {(one.namespace, one.after.reason) for one in statuses if one.after}
    return {
        Headline.GAINS: written - deleted,
        Headline.LOSES: deleted - written,
        Headline.NO_NAMESPACE: {name for name, reason in reasons if reason == TargetReason.NAMESPACE_MISSING},
        Headline.NO_ACCOUNT: {name for name, reason in reasons if reason == TargetReason.ACCOUNT_MISSING},
    }
