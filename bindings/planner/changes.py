"""The write that creates, updates, adopts, deletes or releases one Secret."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bindings.planner.desired import MANAGED_KEYS, Content, WantedSecret
from bindings.planner.logins import (
    assuming_unchanged,
    describe_change,
    describe_keys,
    other_spellings,
    servers_losing,
    servers_unserved,
)
from bindings.planner.observed import OWNERSHIP_LABELS, Secret
from bindings.planner.owners import MARKS, warn_of_owners
from bindings.shapes import SHAPES
from controlplane.engine.feeds import Feed
from controlplane.engine.plan import Change, Subject
from controlplane.engine.writer import Create, Delete, Patch, Replace, about, located
from controlplane.models.event import Action

# Marks a Secret that was taken over. The references to it then count as ours as well.
ADOPTED = "pullplane/adopted"
PARTS = ("labels", "annotations")


def body_of(wanted: WantedSecret, content: Content) -> dict[str, Any]:
    return {"metadata": metadata_of(wanted, content), "type": wanted.shape.type, **content.patch}


def create(feed: Feed[Secret], wanted: WantedSecret, content: Content, subject: Subject) -> Change:
    why, place = "it was deleted" if subject.settled else "", located(feed, subject.namespace, wanted.name)
    return Create(action=Action.CREATE, why=why, subjects=(subject,), content=body_of(wanted, content), **place)


def update(
    feed: Feed[Secret], wanted: WantedSecret, content: Content, subject: Subject, found: Secret
) -> Change | None:
    """None if the Secret is as it should be."""
    metadata, retyped = _metadata_patch(wanted, content, found), found.type != wanted.shape.type
    former = found.contents.former_shapes(wanted.shape)
    if not retyped and not former and content.digest in found.contents.digests:
        if not metadata:
            return None
        # An immutable Secret's labels and annotations can be patched too.
        why, patch = "its labels or annotations differ", {"metadata": metadata}
        return Patch(action=Action.UPDATE, why=why, subjects=(subject,), patch=patch, **about(feed, found))
    logins = describe_change(found.contents.logins, content.logins, adopting=False, minted=wanted.credentials)
    if ADOPTED not in found.annotations and wanted.shape.pulls:
        logins = [*logins, *describe_keys(other_spellings(found.contents.keys, content.servers), "goes")]
    removes = servers_losing(found.contents.logins, content.logins, wanted.credentials)
    if unserved := servers_unserved(found.contents.logins, content.servers, wanted.shape):
        logins, removes = [*logins, f"the login for {unserved[0]} goes"], (*removes, *unserved)
    unreadable = found.contents.loses_readers_as(wanted.shape)
    removes = tuple(sorted(found.contents.servers)) if unreadable else removes
    if any(shape.pulls for shape in former) and not wanted.shape.pulls:
        logins = ["pods can no longer pull with it", *logins]
    if former and not retyped:
        logins = [f"it changes from {former[0].name} to {wanted.shape.name}", *logins]
    data_patch = _data_patch(wanted, content, found)
    effect: dict[str, Any] = {"removes": removes, "unreadable": unreadable, **about(feed, found)}
    if retyped or found.immutable:
        pull_keys = (key for shape in SHAPES.values() if shape.pulls for key in shape.keys)
        data = dict.fromkeys(pull_keys) | data_patch["data"]
        return Replace(
            action=Action.REPLACE,
            why="; ".join(["its type changes" if retyped else "it is immutable, and its content differs", *logins]),
            subjects=(subject,),
            patch={"metadata": metadata, "type": wanted.shape.type, "data": data},
            destructive=True,
            **effect,
        )
    why = "; ".join(logins) or "its content differs"
    patch = {"metadata": metadata, **data_patch} if metadata else data_patch
    return Patch(action=Action.UPDATE, why=why, subjects=(subject,), patch=patch, **effect)


def _data_patch(wanted: WantedSecret, content: Content, found: Secret) -> dict[str, Any]:
    """Sets the data, and removes the keys of a former shape, which may hold a login. Keys that others added stay."""
    former = [key for shape in found.contents.former_shapes(wanted.shape) for key in shape.keys]
    return {"data": dict.fromkeys(former) | content.patch["data"]} if former else content.patch


def metadata_of(wanted: WantedSecret, content: Content) -> dict[str, Any]:
    """The binding's labels and annotations, and those that the Secret's shape needs."""
    return wanted.binding.metadata_with(content.marks) if content.marks else wanted.binding.metadata


def _metadata_patch(wanted: WantedSecret, content: Content, found: Secret) -> dict[str, Any]:
    """Only what differs, so empty for a Secret that is as it should be."""
    patch, ours, stale = {}, metadata_of(wanted, content), stale_marks(wanted, content, found)
    for part, present in zip(PARTS, (found.labels, found.annotations), strict=True):
        if edits := {key: value for key, value in ours[part].items() if present.get(key) != value} | stale[part]:
            patch[part] = edits
    return patch


def stale_marks(wanted: WantedSecret, content: Content, found: Secret | None) -> dict[str, dict[str, None]]:
    """As a patch: the keys to remove, which came from the binding or belong to a shape, and are no longer wanted."""
    stale: dict[str, dict[str, None]] = {part: {} for part in PARTS}
    if found is None:
        return stale
    shapes = (wanted.shape, *found.contents.former_shapes(wanted.shape))
    prefixes, managed = tuple(prefix for shape in shapes for prefix in shape.own_marks), _managed_keys(found)
    if prefixes or managed:
        ours = metadata_of(wanted, content)
        for part, present in zip(PARTS, (found.labels, found.annotations), strict=True):
            unwanted = (key for key in present if key not in ours[part])
            stale[part] = {key: None for key in unwanted if key.startswith(prefixes) or key in managed.get(part, ())}
    return stale


def _managed_keys(found: Secret) -> Mapping[str, list[str]]:
    if MANAGED_KEYS not in found.annotations:
        return {}
    try:
        keys = json.loads(found.annotations[MANAGED_KEYS])
        labels, annotations = ([str(key) for key in keys[part]] for part in PARTS)
    except (ValueError, KeyError, TypeError, RecursionError):
        labels, annotations = [], []
    return {"labels": labels, "annotations": [*annotations, MANAGED_KEYS]}


def adopt(feed: Feed[Secret], wanted: WantedSecret, content: Content, subject: Subject, found: Secret) -> Change:
    metadata: dict[str, Any] = {"ownerReferences": None}
    ours, stale = metadata_of(wanted, content), stale_marks(wanted, content, found)
    for part, present in ("labels", found.labels), ("annotations", found.annotations):
        theirs = dict.fromkeys(key for key in present if key.startswith(MARKS))
        metadata[part] = theirs | stale[part] | ours[part]
    metadata["annotations"][ADOPTED] = "true"
    patch = {"metadata": metadata, **_data_patch(wanted, content, found)}
    logins = describe_change(found.contents.logins, content.logins, adopting=True)
    kept = describe_keys(other_spellings(found.contents.keys, content.servers), "is kept in this Secret only")
    why = "; ".join([*logins, *kept, *warn_of_owners(found)])
    # The scan counts pulls by server. Other tools' logins are named so that they match none of its counts.
    prefix = "" if wanted.shape.pulls else f"{wanted.shape.name} for "
    removes = tuple(prefix + server for server in servers_losing(found.contents.logins, content.logins))
    return Patch(
        action=Action.ADOPT,
        why=why,
        subjects=(subject,),
        patch=patch,
        destructive=True,
        removes=removes,
        **about(feed, found),
    )


def with_unread_logins(
    feed: Feed[Secret], wanted: WantedSecret, content: Content, subject: Subject, found: Secret, *, adopting: bool
) -> Change | None:
    """For a dry run with placeholders: the write that is certain, or else an entry that says what is not known."""
    logins, doubt = assuming_unchanged(found.contents.logins, content.logins, content.unread)
    content = replace(content, logins=logins)
    if doubt and not describe_change(found.contents.logins, logins, adopting=True):
        content = replace(content, digest=min(found.contents.digests))
    change = (adopt if adopting else update)(feed, wanted, content, subject, found)
    if change is None:
        place: dict[str, Any] = {"kind": "Secret", "namespace": found.namespace, "name": found.name}
        return Change(action=Action.COMPARE, why=doubt, subjects=(subject,), **place) if doubt else None
    return replace(change, why="; ".join(filter(None, (change.why, doubt))))


def delete(feed: Feed[Any], why: str, subject: Subject, found: Any, *, superseded: bool = False) -> Change:
    details: dict[str, Any] = {"subjects": (subject,), "superseded": (subject,) if superseded else ()}
    return Delete(action=Action.DELETE, why=why, destructive=True, **details, **about(feed, found))


def release(feed: Feed[Secret], why: str, subject: Subject, found: Secret) -> Change:
    ours = [key for key in found.annotations if key.startswith("pullplane/")]
    patch = {"metadata": {"labels": dict.fromkeys(OWNERSHIP_LABELS), "annotations": dict.fromkeys(ours)}}
    return Patch(action=Action.RELEASE, why=why, subjects=(subject,), patch=patch, **about(feed, found))
