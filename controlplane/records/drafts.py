"""Turns documents into checked, unsaved records. The admin, the API and the commands all validate here."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.documents import suggest
from controlplane.errors import Conflict, Forbidden, InputError, Invalid
from controlplane.kube import check_dns_label
from controlplane.models import Catalog, Cluster
from controlplane.records import fields
from controlplane.records.kinds import Draft, R, RecordKind
from controlplane.runtime.threads import parallel_map

# What the API adds to an answer. It is ignored on the way in, so that an answer can be sent back.
READ_ONLY = ("kind", "status", "owner", "generation", "created_at", "updated_at", "warnings")
STAND_IN = "(not read)"
NOT_CHECKED = "This plan has not checked its login or its address. The real apply does."


def read(
    kind: RecordKind[R],
    document: object,
    actor: Actor,
    stored: R | None,
    *,
    partial: bool = False,
    unverified: bool = False,
) -> Draft[R]:
    draft = Draft(kind, actor, copy.copy(stored) if stored else kind.model(), stored, unverified)
    if not isinstance(document, Mapping):
        draft.refuse("", "A record must be a map of fields, such as {name: example}.")
        return draft
    draft.given = frozenset(document)
    _read_name(draft, document)
    known = ["name", *(field.name for field in kind.fields)]
    for key in document:
        if key not in known and key not in (*READ_ONLY, *kind.read_only):
            draft.refuse(ascii(key)[1:-1][:80], f"There is no such field.{suggest(str(key), known)}")
    if str(document.get("kind") or kind.name).strip().lower() not in (kind.name.lower(), kind.route, kind.singular):
        draft.refuse("kind", f"This must be {kind.name}, or left out.")
    for spec in kind.fields:
        if spec.name in document or not partial:
            try:
                _read_field(draft, spec, document.get(spec.name))
            except InputError as error:
                draft.refuse(spec.name, str(error))
    return draft


def _read_name(draft: Draft[Any], document: Mapping[str, Any]) -> None:
    try:
        name = fields.Text("name", check_dns_label).parse(document.get("name") or draft.record.name)
    except InputError as error:
        draft.refuse("name", str(error))
        return
    if not name:
        draft.refuse("name", "A name is required.")
    elif draft.stored and name != draft.stored.name:
        draft.refuse("name", "A record cannot be renamed. Create one with the new name, then delete this one.")
    else:
        draft.record.name = name


def _read_field(draft: Draft[Any], spec: fields.Field, value: object) -> None:
    if isinstance(spec, fields.Secret):
        if value is not None:
            draft.secrets[spec.name] = spec.parse(value)
            if spec.stored:
                setattr(draft.record, spec.name, draft.secrets[spec.name])
    elif value is not None:
        parsed = spec.parse(value)
        spec.check_limits(parsed, getattr(draft.stored, spec.name, None))
        setattr(draft.record, spec.name, parsed)
    elif not (isinstance(spec, fields.Flag) and spec.sticky):
        setattr(draft.record, spec.name, getattr(draft.kind.model(), spec.name))


def skip_secret(draft: Draft[Any], spec: fields.Secret) -> None:
    """For a dry run, as if the document had given the stored value again."""
    stored = getattr(draft.stored, spec.name, "") if spec.stored else ""
    draft.skipped.add(spec.name)
    draft.secrets[spec.name] = stored or STAND_IN
    if spec.stored:
        setattr(draft.record, spec.name, draft.secrets[spec.name])


def check(drafts: Sequence[Draft[Any]], *, dry_run: bool = False) -> Catalog:
    """Raises unless all of the drafts can be saved together. The checks that use the network run last.

    Those are left out for a plan-only token, and where a stored secret stands in for one that was not read: it must not
    be sent to a new address.
    """
    for draft in drafts:
        draft.dry_run, draft.shared = dry_run, drafts[0].shared
        draft.kind.require(draft.actor, "change" if draft.stored else "add", draft.stored)
        if draft.stored and draft.stored.deletion and not draft.kind.editable_while_deleting:
            raise Conflict(f"{draft.title} is being deleted. Wait until it is gone, or run `pullplane sync`.")
    _raise_faults(drafts)
    catalog = Catalog(draft.record for draft in drafts)
    for draft in drafts:
        draft.kind.validate(draft, catalog)
        if not draft.denials:
            check_referents(draft, catalog)
    _raise_faults(drafts)
    if any(draft.actor.plan_only or draft.skipped for draft in drafts):
        # Clusters come first, so that the other kinds see which of them must not be contacted.
        for draft in sorted(drafts, key=lambda draft: (draft.kind.model is not Cluster, draft.kind.rolls_out)):
            draft.kind.assume(draft, catalog)
    else:
        parallel_map(lambda draft: draft.kind.verify(draft, catalog), drafts)
    _raise_faults(drafts)
    return catalog


def check_referents(draft: Draft[Any], catalog: Catalog) -> None:
    for referent in draft.kind.referents(draft.record):
        kind = registration.find_record_kind(referent.kind)
        found = catalog.get(kind.model, referent.name)
        if found is None:
            hint = suggest(referent.name, catalog.all(kind.model)) if kind.is_staff(draft.actor, "view") else ""
            draft.refuse(referent.field, f'There is no {kind.noun} "{referent.name}".{hint or " Create it first."}')
        elif found.deletion:
            draft.refuse(referent.field, f'The {kind.noun} "{referent.name}" is being deleted.')


def _raise_faults(drafts: Sequence[Draft[Any]]) -> None:
    if denials := [fault for draft in drafts for fault in draft.denials]:
        raise Forbidden(denials)
    if faults := [fault for draft in drafts for fault in draft.faults]:
        raise Invalid(faults)
