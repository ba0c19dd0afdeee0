"""Stores checked drafts, all or none, together with their events and the job that carries them out."""

from collections.abc import Sequence
from typing import Any

from django.db import IntegrityError
from django.utils import timezone

from controlplane.engine.commits import commit
from controlplane.errors import Conflict
from controlplane.models import Catalog, Cluster, Tombstone
from controlplane.records import fields
from controlplane.records.drafts import check_referents
from controlplane.records.kinds import Draft
from controlplane.runtime import counters


def save(drafts: Sequence[Draft[Any]]) -> None:
    pending = [draft for draft in drafts if draft.modified or draft.findings]
    if not pending:
        return
    # A cluster that a record no longer names is outside its reach, and must be woken too.
    named = [Cluster(name=name) for one in pending if one.stored for name in one.kind.named_clusters(one.stored)]
    with commit(*(draft.record for draft in pending), also=named) as revision:
        for draft in pending:
            _store(draft)
        catalog = Catalog()
        for draft in pending:
            # A record that the draft names may have been deleted during the network checks.
            check_referents(draft, catalog)
            if draft.faults:
                raise Conflict(draft.faults)
            draft.kind.saved(draft)
            draft.kind.changed(draft.record, revision)
    counters.flush()


def _store(draft: Draft[Any]) -> None:
    kind, record, stored = draft.kind, draft.record, draft.stored
    rows = kind.model._default_manager.filter(name=record.name)
    current = rows.values_list("pk", "generation").first()
    if current and not stored:
        raise Conflict(f"{draft.title} already exists. Change that one, or choose another name.")
    if stored and current != (stored.pk, stored.generation):
        raise Conflict(f"{draft.title} was changed by someone else just now. Look at it, and try again.")
    if draft.modified:
        draft.actor.event(kind.name, record.name, draft.outcome, changes=differences(draft), team=_team(draft)).save()
        record.updated_at = timezone.now()
        record.generation = stored.generation + 1 if stored else 1
    try:
        if stored:
            names = [*draft.changed("owner", *(field.name for field in kind.stored_fields)), *draft.findings]
            record.save(update_fields=[*map(kind.column_of, names), "generation", "updated_at"])
        else:
            record.save()
            Tombstone.objects.filter(kind=kind.name, name=record.name).delete()
    except IntegrityError:
        raise Conflict(f"{draft.title} stands for the same thing as another {kind.noun}. Keep one of them.") from None


def _team(draft: Draft[Any]) -> str:
    """The team that may see the event. None after a move, which would show one team's values to the other."""
    moved = draft.kind.for_teams and draft.stored and draft.changed("team")
    return str(draft.record.team) if draft.kind.for_teams and not moved else ""


def differences(draft: Draft[Any]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for field in draft.kind.stored_fields:
        if not draft.changed(field.name):
            continue
        versions = filter(None, (draft.stored, draft.record))
        if isinstance(field, fields.Secret) or any(draft.kind.is_confidential(one, field) for one in versions):
            changes[field.name] = "changed"
        else:
            before = getattr(draft.stored, field.name) if draft.stored else None
            changes[field.name] = {"before": before, "after": getattr(draft.record, field.name)}
    if draft.changed("owner"):
        changes["owner"] = {"before": draft.stored.owner if draft.stored else None, "after": draft.record.owner}
    return changes
