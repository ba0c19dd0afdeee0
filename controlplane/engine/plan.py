"""The types of a plan. A dry run prints the same value that a pass applies, so the two cannot disagree."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from controlplane.kube import Observed

FEW_CHANGES = 4
# Limits a pass to the records of one kind with these names. None means all records.
Only = tuple[str, frozenset[str]] | None


class Subject(NamedTuple):
    """The record and place that a change is for. When a change fails, the subject's later changes are skipped."""

    kind: str
    record: str
    namespace: str
    item: str = ""
    # A fingerprint of the desired state. Back-off starts afresh when it changes.
    inputs: str = ""
    # The subject was already correct for these inputs, so a write now repairs drift, and counts towards Contested.
    settled: bool = False
    # The planner has another course for when this subject fails, so a failure has the namespace planned again at once.
    has_fallback: bool = False


class Failure(NamedTuple):
    reason: str
    message: str


class ChangeFailed(Exception):
    """For a change that fails outside the cluster, such as minting a credential."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    action: str
    kind: str
    namespace: str
    name: str
    why: str = ""
    subjects: tuple[Subject, ...]
    # A destructive change is applied only if it was planned from live reads, never from the cache.
    destructive: bool = False
    # The subjects for which this removes what an earlier change replaces. It waits if the replacement is `unusable`.
    superseded: tuple[Subject, ...] = ()
    # The resourceVersion that the change was planned against.
    over: str = ""
    # The parts of the object that its users lose, in the app's own terms. See `App.dependents`.
    removes: tuple[str, ...] = ()
    # The object stays, in a format that those who used it cannot read.
    unreadable: bool = False

    def apply(self, writer: Any) -> None:
        """Makes the change through an `engine.writer.Writer`."""
        raise NotImplementedError

    def why_for(self, record: str) -> str:
        """The reason for this record's events. Override it so that a shared change reveals no other record's part."""
        return self.why


@dataclass(frozen=True, slots=True)
class Unit:
    """Changes that must be applied in order. Different units are applied concurrently."""

    namespace: str
    changes: Sequence[Change]
    # The app's planned statuses, which `Reconciler.record` stores once the changes have been tried.
    statuses: Sequence[Any] = ()


class Problem(NamedTuple):
    kind: str
    record: str
    namespace: str
    reason: str
    message: str


class Orphan(NamedTuple):
    kind: str
    namespace: str
    name: str
    record: str


class Notice(NamedTuple):
    """A Kubernetes Event to post on an object that has just come into conflict."""

    kind: str
    found: Observed
    reason: str
    message: str


@dataclass(frozen=True)
class Plan:
    units: Sequence[Unit] = ()
    problems: Sequence[Problem] = ()
    orphans: Sequence[Orphan] = ()
    # By namespace: when to requeue it even if nothing changes there.
    due: Mapping[str, datetime] = field(default_factory=dict)
    # The plan would declare something gone, which first needs a live read of the whole cluster with nothing left to do.
    needs_confirmation: bool = False
    # Anything that the app wants to have back in `Reconciler.finish`.
    summary: Any = None
    notices: Sequence[Notice] = ()


@dataclass(frozen=True)
class Options:
    dry_run: bool = False
    ignore_backoff: bool = False
    prune_orphans: bool = False
    only: Only = None
    # When the pass began. Work that falls due later is left to the next pass, or a short period could keep it running.
    began: datetime | None = None

    def covers(self, record: str) -> bool:
        return self.only is None or record in self.only[1]


@dataclass(slots=True)
class Result:
    """The result of applying one unit."""

    unit: Unit
    observed_at: datetime
    done: list[tuple[Change, tuple[Subject, ...]]] = field(default_factory=list)
    failures: dict[Subject, Failure] = field(default_factory=dict)
    # Subjects whose objects changed after they were read. They are planned again, and get no status from this round.
    stale: set[Subject] = field(default_factory=set)
    # Subjects that were applied, but whose status should carry a warning.
    remarks: dict[Subject, Failure] = field(default_factory=dict)
    # The UID of each object that was written, by kind and name.
    uids: dict[tuple[str, str], str] = field(default_factory=dict)
    # Values generated while applying, such as a certificate's serial number, by object name.
    minted: dict[str, Any] = field(default_factory=dict)
    # When a minted credential needs renewal, which is not known until it has been minted.
    due: datetime | None = None
    unreachable: Failure | None = None
    # Subjects with a write that the API server stored differently. They fail only when the unit ends, so that a policy
    # about one object or label does not withhold the rest.
    altered: dict[Subject, Failure] = field(default_factory=dict)
    # Those of them whose data or reference was not stored, as opposed to a label or an annotation.
    unusable: set[Subject] = field(default_factory=set)

    def blocked(self, subject: Subject) -> bool:
        return subject in self.failures or subject in self.stale


def keep_earliest(earliest: dict[str, datetime], moments: Iterable[tuple[str, datetime]]) -> None:
    for key, moment in moments:
        earliest[key] = min(moment, earliest.get(key, moment))


def independent_units(namespace: str, changes: Sequence[Change], statuses: Sequence[Any]) -> list[Unit]:
    """Splits changes into units that share no subject. Each status joins the unit of its `subject`."""
    if len(changes) <= FEW_CHANGES:
        return [Unit(namespace, changes, statuses)] if changes or statuses else []
    leaders: dict[Subject, Subject] = {}

    def leader(subject: Subject) -> Subject:
        while (above := leaders.setdefault(subject, subject)) != subject:
            leaders[subject] = leaders[above]
            subject = above
        return subject

    for change in changes:
        for subject in change.subjects[1:]:
            leaders[leader(subject)] = leader(change.subjects[0])
    groups: dict[Subject, tuple[list[Change], list[Any]]] = {}
    for change in changes:
        groups.setdefault(leader(change.subjects[0]), ([], []))[0].append(change)
    for status in statuses:
        groups.setdefault(leader(status.subject), ([], []))[1].append(status)
    return [Unit(namespace, *group) for group in groups.values()]
