"""The write that creates, updates, adopts, deletes or releases one Secret."""

import json
from collections.abc import Mapping
from typing import Any

from bindings.planner.desired import MANAGED_KEYS, Binding, Content, WantedSecret
from bindings.planner.logins import describe_change, describe_keys, other_spellings, servers_losing
from bindings.planner.observed import OWNERSHIP_LABELS, Secret
from bindings.planner.owners import MARKS, warn_of_owners
from bindings.shapes import SHAPES
from controlplane.engine.feeds import Feed
from controlplane.engine.plan import Change, Subject
from controlplane.engine.writer import Create, Delete, Patch, Replace, about, located
from controlplane.models.event import Action

# Marks a Secret that was taken over. The references to it then count as ours as well.
ADOPTED = "pullplane/adopted"


def body_of(wanted: WantedSecret, content: Content) -> dict[str, Any]:
    return {"metadata": wanted.binding.metadata, "type": wanted.shape.type, **content.patch}


def create(feed: Feed[Secret], wanted: WantedSecret, content: Content, subject: Subject) -> Change:
    why, place = "it was deleted" if subject.settled else "", located(feed, subject.namespace, wanted.name)
    return Create(action=Action.CREATE, why=why, subjects=(subject,), content=body_of(wanted, content), **place)


def update(
    feed: Feed[Secret], wanted: WantedSecret, content: Content, subject: Subject, found: Secret
) -> Change | None:
    """None if the Secret is as it should be."""
    metadata, retyped = _metadata_patch(wanted.binding, found), found.type != wanted.shape.type
    if not retyped and found.contents.digest == content.digest:
        if not metadata:
            return None
        # An immutable Secret's labels and annotations can be patched too.
        why, patch = "its labels or annotations differ", {"metadata": metadata}
        return Patch(action=Action.UPDATE, why=why, subjects=(subject,), patch=patch, **about(feed, found))
    logins = describe_change(found.contents.logins, content.logins, adopting=False, minted=wanted.credentials)
    if ADOPTED not in found.annotations:
        logins = [*logins, *describe_keys(other_spellings(found.contents.keys, content.servers), "goes")]
    removes = servers_losing(found.contents.logins, content.logins, wanted.credentials)
    if retyped or found.immutable:
        data = dict.fromkeys(key for shape in SHAPES.values() for key in shape.keys) | content.patch["data"]
        return Replace(
            action=Action.REPLACE,
            why="; ".join(["its type changes" if retyped else "it is immutable, and its content differs", *logins]),
            subjects=(subject,),
            patch={"metadata": metadata, "type": wanted.shape.type, "data": data},
            destructive=True,
            removes=removes,
            **about(feed, found),
        )
    why = "; ".join(logins) or "its content differs"
    patch = {"metadata": metadata, **content.patch} if metadata else content.patch
    return Patch(action=Action.UPDATE, why=why, subjects=(subject,), patch=patch, removes=removes, **about(feed, found))


def _metadata_patch(binding: Binding, found: Secret) -> dict[str, Any]:
    patch = {}
    managed = _managed_keys(found)
    for part, present in ("labels", found.labels), ("annotations", found.annotations):
        wanted = binding.metadata[part]
        edits: dict[str, str | None] = {key: value for key, value in wanted.items() if present.get(key) != value}
        if managed:
            edits |= {key: None for key in managed[part] if key in present and key not in wanted}
        if edits:
            patch[part] = edits
    return patch


def _managed_keys(found: Secret) -> Mapping[str, list[str]]:
    if MANAGED_KEYS not in found.annotations:
        return {}
    try:
        keys = json.loads(found.annotations[MANAGED_KEYS])
        labels, annotations = ([str(key) for key in keys[part]] for part in ("labels", "annotations"))
    except (ValueError, KeyError, TypeError, RecursionError):
        labels, annotations = [], []
    return {"labels": labels, "annotations": [*annotations, MANAGED_KEYS]}


def adopt(feed: Feed[Secret], wanted: WantedSecret, content: Content, subject: Subject, found: Secret) -> Change:
    metadata: dict[str, Any] = {"ownerReferences": None}
    for part, present in ("labels", found.labels), ("annotations", found.annotations):
        theirs = dict.fromkeys(key for key in present if key.startswith(MARKS))
        metadata[part] = theirs | wanted.binding.metadata[part]
    metadata["annotations"][ADOPTED] = "true"
    patch = {"metadata": metadata, **content.patch}
    logins = describe_change(found.contents.logins, content.logins, adopting=True)
    kept = describe_keys(other_spellings(found.contents.keys, content.servers), "is kept in this Secret only")
    why = "; ".join([*logins, *kept, *warn_of_owners(found)])
    removes = servers_losing(found.contents.logins, content.logins)
    return Patch(
        action=Action.ADOPT,
        why=why,
        subjects=(subject,),
        patch=patch,
        destructive=True,
        removes=removes,
        **about(feed, found),
    )


def delete(feed: Feed[Any], why: str, subject: Subject, found: Any, *, superseded: bool = False) -> Change:
    details: dict[str, Any] = {"subjects": (subject,), "superseded": (subject,) if superseded else ()}
    return Delete(action=Action.DELETE, why=why, destructive=True, **details, **about(feed, found))


def release(feed: Feed[Secret], why: str, subject: Subject, found: Secret) -> Change:
    ours = [key for key in found.annotations if key.startswith("pullplane/")]
    patch = {"metadata": {"labels": dict.fromkeys(OWNERSHIP_LABELS), "annotations": dict.fromkeys(ours)}}
    return Patch(action=Action.RELEASE, why=why, subjects=(subject,), patch=patch, **about(feed, found))
