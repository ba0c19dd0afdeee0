"""The references on a ServiceAccount.

`imagePullSecrets` is replaced whole by every kind of patch. So one patch carries the full list for all bindings,
our annotation of which entries are ours, and the version that was read.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bindings.planner.desired import Binding
from bindings.planner.observed import CREATED_AS, MOUNTABLE, OWNERSHIP_LABELS, Account, links_annotation
from controlplane.engine.plan import Subject
from controlplane.engine.writer import ObjectChange, Unnecessary, Writer, named
from controlplane.models.event import Action


class Edit(NamedTuple):
    # LINK, UNLINK, or RELEASE to keep the reference and drop it from our annotation.
    action: Action
    secret: str
    subject: Subject


@dataclass(frozen=True, slots=True, kw_only=True)
class Link(ObjectChange):
    installation: str
    edits: Sequence[Edit]
    # None for an account to create, which then belongs to the first of `creators` whose Secret was written.
    found: Account | None = field(repr=False)
    creators: Sequence[Binding] = field(default=(), repr=False)
    # An account that we created and that others now use passes to the first of `creators`, or loses our labels.
    disown: bool = False

    def apply(self, writer: Writer) -> None:
        edits = [edit for edit in self.edits if edit.subject in writer.subjects]
        account = self.found or Account(self.namespace, self.name, "", "")
        links = dict(account.links)
        lists = {"imagePullSecrets": [{"name": name} for name in account.references]}
        for action, key, subject in edits:
            name, which = _entry(key)
            entries = lists.setdefault(which, list(map(dict, account.mountable)))
            if action is Action.LINK:
                links[key] = subject.record
                entries += [] if account.lists(key) else [{"name": name}]
            else:
                links.pop(key, None)
                entries[:] = [entry for entry in entries if entry.get("name") != name or action is Action.RELEASE]
        disowning = self.disown and len(edits) == len(self.edits)
        note = self._note(links, released=disowning and not self.creators)
        metadata: dict[str, Any] = {"annotations": {links_annotation(self.installation): note}}
        body = {"metadata": metadata, **{name: entries or None for name, entries in lists.items()}}
        served = {subject.record for subject in writer.subjects}
        if self.found:
            if disowning:
                metadata["labels"] = self.creators[0].ownership if self.creators else dict.fromkeys(OWNERSHIP_LABELS)
            stored = writer.patch(self.feed, self.found, body, {"metadata": metadata})
        elif owners := [one for one in self.creators if one.name in served or one.supply.per_account]:
            metadata["labels"] = owners[0].ownership
            whole = named(self.feed.resource, self.namespace, self.name, body)
            stored = writer.create(self.feed, whole, {"metadata": metadata})
            # A per-account Secret is planned from its account, which only now exists.
            writer.result.stale.update(subject for subject in self.subjects if subject.item)
        else:
            raise Unnecessary
        self._verify(edits, stored, writer)

    def _note(self, links: Mapping[str, str], *, released: bool) -> str | None:
        created_as = self.found.created_as if self.found else (self.namespace, self.name)
        note = {**links, CREATED_AS: created_as} if created_as and not released else links
        return json.dumps(note, sort_keys=True, separators=(",", ":")) if note else None

    def _verify(self, edits: Sequence[Edit], stored: Mapping[str, Any], writer: Writer) -> None:
        """Only our own entries count, each for its own binding: a policy may add or drop other people's."""
        served = set()
        for action, key, subject in edits:
            name, which = _entry(key)
            listed = any(entry.get("name") == name for entry in stored.get(which) or ())
            if action is (Action.UNLINK if listed else Action.LINK):
                writer.note_altered(self.kind, self.name, [f"{which}/{name}"], [subject], unusable=not listed)
            else:
                served.add(subject)
        if self.found and not self.disown:
            writer.note_unserved({edit.subject for edit in edits} - served)

    def why_for(self, record: str) -> str:
        return describe(edit for edit in self.edits if edit.subject.record == record)


def _entry(key: str) -> tuple[str, str]:
    """The Secret that a key of our annotation names, and the account's list that it is in."""
    return key.removeprefix(MOUNTABLE), "secrets" if key.startswith(MOUNTABLE) else "imagePullSecrets"


def describe(edits: Iterable[Edit]) -> str:
    words = {Action.LINK: "add", Action.UNLINK: "remove", Action.RELEASE: "leave"}
    return ", ".join(f"{words[edit.action]} {edit.secret}" for edit in edits)
