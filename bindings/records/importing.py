"""Makes a Registry for each usable entry of a Docker config or a pull Secret. Each is saved or refused by itself."""

import re
from dataclasses import dataclass, field
from typing import Any

from bindings.models import Registry
from bindings.records.registries import REGISTRIES
from bindings.registry.addresses import canonical
from bindings.registry.dockerconfig import read_docker_config
from bindings.registry.importing import Candidate, plan_import
from controlplane.access.actor import Actor
from controlplane.access.audit import recording_refusals
from controlplane.documents import quoted
from controlplane.errors import Refusal
from controlplane.records import drafts, removals, saving

NOTHING = "No entry has a login that a kubelet can use, so nothing was imported."


@dataclass(frozen=True)
class Request:
    docker_config: str = field(default="", repr=False)
    unverified: bool = False
    plain_http: bool = False
    confirm: bool = False


def import_logins(actor: Actor, request: Request) -> dict[str, list[str]]:
    """Returns a sentence for each Registry that was `saved`, and the `warnings` and `errors`."""
    REGISTRIES.require(actor, "add")
    REGISTRIES.require(actor, "change")
    found = plan_import(read_docker_config(request.docker_config))
    saved, warnings = [], [f"{item} was skipped: {why}" for item, why in found.skipped]
    errors = [] if found.candidates else [NOTHING]
    # Entries with one login share a failed check, since each further one could lock the account.
    shared: dict[Any, Any] = {}
    # Two Registries that write one key could not share a binding. One that exists is still brought up to date.
    for candidate in [candidate for candidate in found.candidates if not candidate.implied or _stored(candidate)]:
        try:
            draft = _import(actor, candidate, request, shared)
        except Refusal as refusal:
            errors.append(str(refusal))
            warnings.append(f"{candidate.server}{candidate.where} was not imported.")
        else:
            saved.append(f"{draft} {draft.outcome} for {candidate.server}{candidate.where}")
            warnings += [f"{draft}: {warning}" for warning in draft.warnings]
    return {"saved": saved, "warnings": warnings, "errors": errors}


def _import(actor: Actor, candidate: Candidate, request: Request, shared: dict[Any, Any]) -> drafts.Draft[Registry]:
    stored = _stored(candidate)
    server, aliases = (stored.server, stored.aliases) if stored else (candidate.server, [])
    document: dict[str, Any] = {
        "name": stored.name if stored else _free_name(server),
        "server": server,
        "aliases": [*aliases, *(alias for alias in candidate.aliases if alias not in (server, *aliases))],
        "docker_config": candidate.docker_config,
    }
    if request.plain_http:
        document["plain_http"] = "true"
    draft = drafts.read(REGISTRIES, document, actor, stored, partial=True, unverified=request.unverified)
    draft.shared = shared
    with recording_refusals(actor, draft.kind.name, draft.record.name):
        drafts.check([draft])
        if not request.confirm:
            removals.require_confirmation(actor, [draft])
        saving.save([draft])
    for key in candidate.unserved:
        draft.warn(f"Its Secrets will not have the key {quoted(key)}. Write {server} in the names of images.")
    return draft


def _stored(candidate: Candidate) -> Registry | None:
    """The Registry to update: the one with the same user name. Another user's for this server is left alone."""
    same_user = Registry.objects.filter(auth="password", username=candidate.login.username)
    return next((one for one in same_user if canonical(one.server) == candidate.server), None)


def _free_name(server: str) -> str:
    stem = re.sub("[^a-z0-9]+", "-", server)[:58].strip("-") or "registry"
    taken = set(Registry.objects.values_list("name", flat=True))
    return next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 3))) if name not in taken)
