"""Applies a whole manifest atomically, for the `apply` command and its API route."""

from dataclasses import dataclass
from typing import Any

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.errors import Fault, InputError, Invalid
from controlplane.kube import check_dns_subdomain
from controlplane.models import Deletion, Record, writing
from controlplane.records import deleting, drafts, manifests, previews, removals, saving
from controlplane.records.kinds import RecordKind
from controlplane.records.summary import summary_of


@dataclass(frozen=True)
class Request:
    documents: list[manifests.Document]
    dry_run: bool = False
    unverified: bool = False
    confirm: bool = False
    owner: str = ""
    prune: bool = False
    skip_secrets: bool = False


def apply(actor: Actor, request: Request) -> dict[str, Any]:
    if not request.documents:
        raise Invalid("There is no record in the input.")
    if request.prune and not request.owner:
        raise Invalid("Pruning needs an owner, which says whose records may go. Add --owner.")
    if request.skip_secrets and not request.dry_run:
        raise Invalid([Fault("skip_secrets", "This is for a dry run.")])
    actor = actor.for_dry_run() if request.dry_run else actor
    batch = manifests.as_drafts(
        request.documents, actor, unverified=request.unverified, skip_secrets=request.skip_secrets
    )
    if request.owner:
        try:
            check_dns_subdomain(request.owner)
        except InputError as error:
            raise Invalid([Fault("owner", str(error))]) from None
        for draft in batch:
            _claim(draft, request.owner)
    drafts.check(batch, dry_run=request.dry_run)
    pruned = _left_out(actor, request.owner, batch) if request.prune else []
    together = {f"{kind.name} {record.name}" for kind, record in pruned}
    for kind, record in pruned:
        deleting.check_deletion(kind, record, actor, Deletion.REMOVE, together, [draft.record for draft in batch])
    records = [
        _entry(draft.kind, draft.record, draft.outcome, draft.warnings) | {"changes": saving.differences(draft)}
        for draft in batch
    ]
    records += [
        _entry(kind, record, "pruned", deleting.notes_on(kind, record, Deletion.REMOVE)) for kind, record in pruned
    ]
    changed = any(entry["outcome"] != "unchanged" for entry in records)
    going = [record for _, record in pruned]
    if request.dry_run:
        plan = previews.of_drafts(batch, going)
        summary = summary_of(plan)
        summary["to_confirm"] = [] if request.confirm else removals.to_confirm(actor, batch, going)
        changed = changed or bool(summary["losses"] or summary["others"])
        return {"records": records, "changed": changed, "summary": summary, "plan": plan.as_json()}
    if not request.confirm:
        removals.require_confirmation(actor, batch, going)
    with writing():
        saving.save(batch)
        for kind, record in pruned:
            deleting.delete(kind, record, actor, together=together)
    return {"records": records, "changed": changed, "summary": None, "plan": None}


def _claim(draft: drafts.Draft[Any], owner: str) -> None:
    if draft.record.owner != owner:
        if draft.record.owner:
            draft.warn(f'It belonged to the owner "{draft.record.owner}" until now.')
        draft.record.owner = owner


def _left_out(actor: Actor, owner: str, batch: list[drafts.Draft[Any]]) -> list[tuple[RecordKind[Any], Record]]:
    kept = {(draft.kind.name, draft.record.name) for draft in batch}
    return [
        (kind, record)
        for kind in reversed(registration.record_kinds())
        for record in kind.visible(actor).filter(owner=owner, deletion="")
        if (kind.name, record.name) not in kept and (kind.is_staff(actor, "view") or kind.for_teams)
    ]


def _entry(kind: RecordKind[Any], record: Record, outcome: str, warnings: list[str]) -> dict[str, Any]:
    return {"kind": kind.name, "name": record.name, "outcome": outcome, "warnings": warnings, "changes": {}}
