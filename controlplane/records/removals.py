"""Requires confirmation for a change that removes many Secrets, in case a selector or a manifest has a mistake."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from django.conf import settings

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.engine.report import Entry, tally
from controlplane.errors import Unconfirmed
from controlplane.models import Action, Cluster, Door, Record
from controlplane.records import previews
from controlplane.records.kinds import Draft


def require_confirmation(actor: Actor, drafts: Sequence[Draft[Any]], pruned: Sequence[Record] = ()) -> None:
    """Raises with everything that needs confirming, since one confirmation covers it all."""
    if questions := to_confirm(actor, drafts, pruned):
        how = "Tick the box on the form" if actor.door == Door.ADMIN else "Add --yes or ?confirm=true"
        raise Unconfirmed(f"{' '.join(questions)} {how} to confirm.")


def to_confirm(actor: Actor, drafts: Sequence[Draft[Any]], pruned: Sequence[Record] = ()) -> list[str]:
    """The sentences with which the save is refused until it is confirmed."""
    asked = [question for draft in drafts for question in draft.questions] if actor.door == Door.ADMIN else []
    objections = [f"{draft.title}: {objection}" for draft in drafts for objection in draft.objections]
    return [*objections, *asked, *large_removal(actor, drafts, pruned)]


def large_removal(actor: Actor, drafts: Sequence[Draft[Any]], pruned: Sequence[Record] = ()) -> Iterator[str]:
    """Runs a dry run to count the removals, but only if the records have more Secrets than the limit."""
    narrowed = [draft.record for draft in drafts if _may_remove(draft)]
    at_stake: Counter[str] = Counter()
    for app in registration.apps():
        at_stake.update(app.secrets_of([*narrowed, *pruned]) if narrowed or pruned else {})
    for record in (draft.record for draft in drafts):
        # Only a plan may not try a new connection. The real apply looks at the cluster, and counts what it finds.
        if isinstance(record, Cluster) and not (record.contactable or record.suspended):
            del at_stake[record.name]
    if at_stake.total() <= settings.REMOVAL_LIMIT:
        return
    count, unknown, planned = 0, [], []
    for report in previews.of_drafts(drafts, pruned, clusters=at_stake).clusters:
        planned += report.entries
        if report.failure or report.skipped:
            count += at_stake[report.cluster]
            unknown.append(report.cluster)
        else:
            count += sum(map(_removes_secret, report.entries))
    if count > settings.REMOVAL_LIMIT:
        doubt = f" That counts all of those in {', '.join(unknown)}, which cannot be looked at now." if unknown else ""
        yield f"This would remove {count:,} Secrets, and more than {settings.REMOVAL_LIMIT:,} must be confirmed.{doubt}"
        yield from [f"{'Elsewhere' if unknown else 'In all'} it would {tally(planned)}."] if planned else ()


def _removes_secret(entry: Entry) -> bool:
    return entry.kind == "Secret" and (entry.action == Action.DELETE or entry.unreadable)


def _may_remove(draft: Draft[Any]) -> bool:
    """Suspending alone never counts: it is the emergency stop, and must work even when no cluster answers."""
    changed = draft.changed(*draft.kind.narrowing) if draft.stored else []
    return bool(changed) and not (changed == ["suspended"] and draft.record.suspended)
