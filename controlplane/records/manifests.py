"""Reads a manifest into drafts. Only a manifest can take a secret from a file (`_file`) or a variable (`_env`)."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.documents import decode_text, load_documents, quoted, read_file
from controlplane.errors import Fault, InputError, Invalid
from controlplane.records import drafts, fields
from controlplane.records.folders import files_under

Document = dict[str, Any]


def load(path: str, *, skip_secrets: bool = False) -> list[Document]:
    """The documents of a file or a folder, with their secrets filled in. Relative paths start at each file's folder."""
    place = os.path.expanduser(path) if path.isprintable() else ""  # noqa: PTH111 - pathlib raises for an unknown ~user.
    if path != "-" and os.path.isdir(place):  # noqa: PTH112 - pathlib raises for one that may not be entered.
        found = _read_folder(Path(place))
    else:
        found = [("Document", Path() if path == "-" else Path(place).parent, _read(path))]
    documents, faults = [], []
    for title, folder, its in found:
        for number, document in enumerate(its, start=1):
            try:
                documents.append(_resolve(document, folder, skip_secrets=skip_secrets))
            except InputError as error:
                faults.append(Fault("", str(error), f"{title} {number}"))
    if faults:
        raise Invalid(faults)
    if not documents:
        raise InputError("There is no record in the input. A record starts with `kind:` and `name:`.")
    return documents


def _read(path: str) -> list[object]:
    found: list[object] = []
    for document in load_documents(decode_text(read_file(path))):
        found.extend(document if isinstance(document, list) else [document])
    return found


def _read_folder(folder: Path) -> list[tuple[str, Path, list[object]]]:
    """A file that a record names, such as a kubeconfig or a Google key, is no manifest, whatever its own name."""
    read, errors = {}, {}
    for path in files_under(folder):
        try:
            read[path] = _read(str(path))
        except InputError as error:
            errors[path] = str(error)
    named = {
        os.path.realpath(path.parent / value): str(key)
        for path, documents in read.items()
        for document in documents
        for key, value in (document.items() if isinstance(document, Mapping) else ())
        if str(key).endswith(("_file", "kubeconfig_path")) and isinstance(value, str) and value.isprintable()
    }
    # A link to a folder of secrets may be broken where a plan is made, which reads none of them.
    # A real apply reads each `_file` and fails there, but may never open a `kubeconfig_path`.
    secrets = [Path(path) for path, key in named.items() if key.endswith("_file")]
    spared = {*named, *(str(parent) for path in secrets for parent in path.parents)}
    if faults := [Fault("", why, _shown(path)) for path, why in errors.items() if os.path.realpath(path) not in spared]:
        raise Invalid(faults)
    return [
        (f"{_shown(path)}, document", path.parent, its)
        for path, its in read.items()
        if os.path.realpath(path) not in named
    ]


def _shown(path: Path) -> str:
    return quoted(str(path), limit=300)


def _resolve(document: object, folder: Path, *, skip_secrets: bool) -> Document:
    if not isinstance(document, Mapping) or not isinstance(document.get("kind"), str):
        raise InputError("A record is a map with a `kind`, such as `kind: Registry`.")
    resolved = dict(document)
    for field in registration.find_record_kind(document["kind"].strip()).fields:
        if not isinstance(field, fields.Secret):
            continue
        forms = [key for key in (field.name, f"{field.name}_file", f"{field.name}_env") if key in resolved]
        if len(forms) > 1:
            raise InputError(f"{' and '.join(forms)} are both given. Keep one.")
        if forms and forms[0] != field.name and skip_secrets:
            # The value may be a secret that was pasted by mistake, and the server has no use for it.
            resolved[forms[0]] = ""
        elif forms and forms[0] != field.name:
            try:
                resolved[field.name] = fetch(forms[0], fields.as_text(resolved.pop(forms[0]), 4096), folder)
            except InputError as error:
                raise InputError(f"{forms[0]}: {error}") from None
    if not resolved.get("name"):
        # Later errors name the record, and only here is its file known.
        raise InputError("name: A name is required.")
    if isinstance(path := resolved.get("kubeconfig_path"), str) and path.strip():
        resolved["kubeconfig_path"] = os.path.join(folder, os.path.expanduser(path.strip()))  # noqa: PTH111, PTH118
    return resolved


def fetch(key: str, place: str, folder: Path) -> str:
    """The text in the file or the variable that a key such as `password_file` or `password_env` names."""
    if key.endswith("_file"):
        return decode_text(read_file(place if place.startswith("~") else str(folder / place)))
    if not os.environ.get(place):
        # The value may be the secret itself, pasted by mistake, so quote it only if it looks like a variable's name.
        shown = f"The variable {place}" if place.isidentifier() and place.isupper() else "The variable that it names"
        raise InputError(f"{shown} is not set, or is empty. Export it first.")
    return os.environ[place]


def as_drafts(
    documents: list[Document], actor: Actor, *, unverified: bool = False, skip_secrets: bool = False
) -> list[drafts.Draft[Any]]:
    result: dict[str, drafts.Draft[Any]] = {}
    for number, document in enumerate(documents, start=1):
        if not isinstance(document, Mapping) or not isinstance(document.get("kind"), str):
            raise Invalid([Fault("kind", "A record is a map with a `kind`.", f"Document {number}")])
        kind = registration.find_record_kind(document["kind"].strip())
        name = str(document.get("name")).strip()
        stored = kind.visible(actor).filter(name=name).first() if name.isprintable() else None
        secrets = [spec for spec in kind.fields if isinstance(spec, fields.Secret)] if skip_secrets else []
        skipped = {f"{spec.name}_{form}": spec for spec in secrets for form in ("env", "file")}
        given = {key: value for key, value in document.items() if key not in skipped}
        draft = drafts.read(kind, given, actor, stored, unverified=unverified)
        for key in document.keys() & skipped.keys():
            drafts.skip_secret(draft, skipped[key])
        key = str(draft) if draft.record.name else str(number)
        if key in result:
            raise Invalid([Fault("name", "It is in the input twice. Keep one.", key)])
        result[key] = draft
    return list(result.values())
