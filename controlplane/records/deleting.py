"""Deletes a record, which stays in the phase `deleting` until everything that it created is confirmed gone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import F

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.engine.chores import ChoreRun
from controlplane.engine.commits import commit, refresh_statuses
from controlplane.errors import Conflict, Forbidden, Invalid, NotFound
from controlplane.models import Action, Catalog, Cluster, Deletion, Phase, Record, Team, Tombstone, writing
from controlplane.records import fields, waits
from controlplane.records.events import who_asked_to_delete
from controlplane.records.kinds import RecordKind

LEAVING_A_TEAM = (
    "Delete those first. To keep one, narrow its clusters and namespaces before you take it out of the team: "
    "without the team, a glob such as * reaches every namespace."
)


@dataclass(frozen=True)
class DeletionResult:
    finished: bool
    notes: list[str]


def deletion_from(*, orphan: bool, gone: bool) -> str:
    if orphan and gone:
        raise Invalid("Choose orphan or gone: what is gone cannot have our marks taken off.")
    return Deletion.ORPHAN if orphan else Deletion.GONE if gone else Deletion.REMOVE


def check_deletion(
    kind: RecordKind[Any],
    record: Record,
    actor: Actor,
    deletion: str,
    together: Collection[str] = (),
    unsaved: Sequence[Record] = (),
) -> None:
    """Raises unless the record may be deleted. References from the records in `together`, which go too, are ignored."""
    kind.require(actor, "delete", record)
    if deletion == Deletion.ORPHAN and not kind.is_staff(actor, "delete"):
        raise Forbidden("Orphaning puts a credential out of a grant's reach, so it is for platform staff.")
    if deletion != Deletion.REMOVE and deletion not in kind.deletions:
        raise Invalid(f"A {kind.noun} cannot be deleted as {deletion}. Delete it without that option.")
    users = {name: user for name, user in referrers(kind, record, unsaved).items() if name not in together}
    if deletion == Deletion.GONE:
        users = {name: user for name, user in users.items() if not _waits_for_clean_up(*user)}
    if users:
        listed = ", ".join(
            f"{of.noun} {user.name}{' (being deleted)' * bool(user.deletion)}" for of, user in users.values()
        )
        advice = LEAVING_A_TEAM if isinstance(record, Team) else "Change or delete those first."
        raise Conflict(f"{kind.called(record.name)} is used by {listed}. {advice}")


def notes_on(kind: RecordKind[Any], record: Record, deletion: str) -> list[str]:
    """For a dry run: what the deletion would warn of, and wait for."""
    return [*kind.parting_notes(record, deletion), *waits.in_words(kind.waits(record, deletion))]


def _waits_for_clean_up(kind: RecordKind[Any], record: Record) -> bool:
    """Such a record may be waiting for the cluster or server that is gone, so it must not block `--gone`."""
    if record.deletion:
        return True
    users = referrers(kind, record).values()
    return bool(users) and all(_waits_for_clean_up(*user) for user in users)


def delete(
    kind: RecordKind[Any], record: Record, actor: Actor, deletion: str = Deletion.REMOVE, together: Collection[str] = ()
) -> DeletionResult:
    # Before the deletion replaces the record's own status, which may be what it will wait for.
    held_up = waits.in_words(kind.waits(record, deletion))
    with commit(record) as revision:
        check_deletion(kind, record, actor, deletion, together)
        rows = kind.model._default_manager.filter(pk=record.pk)
        if not rows.update(deletion=deletion, phase=Phase.DELETING, generation=F("generation") + 1):
            raise NotFound(f"{kind.called(record.name)} is already gone.")
        record.refresh_from_db()
        notes = kind.parting_notes(record, deletion)
        users = referrers(kind, record).items()
        if holding := [f"{of.noun} {one.name}" for key, (of, one) in users if key not in together and not one.deletion]:
            notes.append(f"Its record stays until you delete {', '.join(holding)}.")
        before = {
            field.name: {"before": getattr(record, field.name), "after": None}
            for field in kind.stored_fields
            if not isinstance(field, fields.Secret) and not kind.is_confidential(record, field)
        }
        actor.event(kind.name, record.name, Action.DELETING, f"{Deletion(deletion).label}.", changes=before).save()
        kind.changed(record, revision)
        finished = _finish(kind, record, actor)
    return DeletionResult(finished, notes if finished else [*notes, *held_up])


def finish_deletions(run: ChoreRun) -> None:
    """Removes each record that is being deleted and has nothing left to clean up."""
    for kind in () if run.options.dry_run else reversed(registration.record_kinds()):
        deleting = kind.model._default_manager.exclude(deletion="")
        # Look before taking the write lock, since a deletion can wait for its clusters through many runs.
        if deleting.exists() and (finished := [record.pk for record in deleting if not _is_needed(kind, record)]):
            with writing():
                if [record for record in deleting.filter(pk__in=finished) if _finish(kind, record, run.actor)]:
                    refresh_statuses()


def _is_needed(kind: RecordKind[Any], record: Record) -> bool:
    return bool(kind.leftovers(record) or referrers(kind, record))


def _finish(kind: RecordKind[Any], record: Record, actor: Actor) -> bool:
    if _is_needed(kind, record):
        return False
    with commit(record, also=[Cluster(name=name) for name in kind.named_clusters(record)], quiet=True):
        Tombstone.objects.update_or_create(kind=kind.name, name=record.name, defaults={"deletion": record.deletion})
        (who_asked_to_delete(kind.name, record.name) or actor).event(kind.name, record.name, Action.DELETED).save()
        kind.model._default_manager.filter(pk=record.pk).delete()
    return True


def referrers(
    kind: RecordKind[Any], record: Record, unsaved: Sequence[Record] = ()
) -> dict[str, tuple[RecordKind[Any], Record]]:
    catalog = Catalog(unsaved)
    return {
        f"{other.name} {candidate.name}": (other, candidate)
        for other in registration.record_kinds()
        if other.model is not Cluster  # A cluster refers to nothing, and reading a fleet would decrypt every login.
        for candidate in catalog.all(other.model).values()
        if any((to.kind, to.name) == (kind.name, record.name) for to in other.referents(candidate))
    }
