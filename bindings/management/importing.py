"""`registry import`: a Registry for each usable entry of a Docker config or a pull Secret."""

import re
from typing import Any

from bindings.models import Registry
from bindings.records.registries import REGISTRIES
from bindings.registry.addresses import canonical
from bindings.registry.dockerconfig import read_docker_config
from bindings.registry.importing import Candidate, plan_import
from controlplane.access.actor import Actor
from controlplane.access.audit import recording_refusals
from controlplane.documents import decode_text, quoted, read_file
from controlplane.errors import InputError, Refusal
from controlplane.management import base
from controlplane.records import drafts, removals, saving


def import_logins(command: base.Command, options: dict[str, Any]) -> int:
    found = plan_import(read_docker_config(decode_text(read_file(options["file"]))))
    for item, why in found.skipped:
        command.warn(f"{item} was skipped: {why}")
    if not found.candidates:
        raise InputError("No entry has a login that a kubelet can use, so nothing was imported.")
    # Two Registries that write one key could not share a binding. One that exists is still brought up to date.
    candidates = [candidate for candidate in found.candidates if not candidate.implied or _stored(candidate)]
    saved = 0
    # Entries with one login share a failed check, since each further one could lock the account.
    shared: dict[Any, Any] = {}
    for candidate in candidates:
        try:
            _import(command, candidate, options, shared)
            saved += 1
        except Refusal as refusal:
            command.stderr.write(f"Error: {refusal}")
            command.warn(f"{candidate.server}{candidate.where} was not imported.")
    return base.BAD_INPUT if not saved else base.FAILED if saved < len(candidates) else 0


def _import(command: base.Command, candidate: Candidate, options: dict[str, Any], shared: dict[Any, Any]) -> None:
    stored = _stored(candidate)
    server, aliases = (stored.server, stored.aliases) if stored else (candidate.server, [])
    document: dict[str, Any] = {
        "name": stored.name if stored else _free_name(server),
        "server": server,
        "aliases": [*aliases, *(alias for alias in candidate.aliases if alias not in (server, *aliases))],
        "docker_config": candidate.docker_config,
    }
    if options["plain_http"]:
        document["plain_http"] = "true"
    draft = drafts.read(REGISTRIES, document, Actor.operator(), stored, partial=True, unverified=options["unverified"])
    draft.shared = shared
    with recording_refusals(draft.actor, draft.kind.name, draft.record.name):
        drafts.check([draft])
        if not options["yes"]:
            removals.require_confirmation(draft.actor, [draft])
        saving.save([draft])
    for key in candidate.unserved:
        draft.warn(f"Its Secrets will not have the key {quoted(key)}. Write {server} in the names of images.")
    command.tell_saved([draft], f" for {candidate.server}{candidate.where}")


def _stored(candidate: Candidate) -> Registry | None:
    """The Registry to update: the one with the same user name. Another user's for this server is left alone."""
    same_user = Registry.objects.filter(auth="password", username=candidate.login.username)
    return next((one for one in same_user if canonical(one.server) == candidate.server), None)


def _free_name(server: str) -> str:
    stem = re.sub("[^a-z0-9]+", "-", server)[:58].strip("-") or "registry"
    taken = set(Registry.objects.values_list("name", flat=True))
    return next(name for name in (stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 3))) if name not in taken)
