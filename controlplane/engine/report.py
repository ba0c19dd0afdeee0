"""What a pass did or would do, as text and as JSON. Object contents are never included."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from controlplane.engine.plan import Change, Failure, Orphan, Problem, Subject
from controlplane.models import Action

SIGNS: dict[str, str] = {Action.CREATE: "+", Action.LINK: "+", Action.MINT: "+", Action.DELETE: "-", Action.UNLINK: "-"}


class Entry(NamedTuple):
    namespace: str
    kind: str
    name: str
    action: str
    why: str
    records: tuple[str, ...]
    # As for a `Change`.
    removes: tuple[str, ...] = ()
    # In a dry run: the workloads that depend on what goes. None if nothing goes, or if they are not known.
    dependents: frozenset[str] | None = None
    unreadable: bool = False

    @classmethod
    def of(cls, change: Change, subjects: Iterable[Subject]) -> "Entry":
        records = tuple(dict.fromkeys(subject.record for subject in subjects))
        what = change.namespace, change.kind, change.name, change.action, change.why
        return cls(*what, records, change.removes, unreadable=change.unreadable)

    @property
    def place(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def subject(self) -> tuple[str, str]:
        return self.kind, self.place

    def __str__(self) -> str:
        why = f": {self.why}" if self.why else ""
        why += "" if self.dependents is None else f" ({depending(len(self.dependents))} on it, as of the last scan)"
        return f"{SIGNS.get(self.action, '~')} {self.action} {self.kind} {self.place}{why} [{', '.join(self.records)}]"

    def as_json(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("namespace", "kind", "name", "action", "why")}
        counts = {} if self.dependents is None else {"workloads": len(self.dependents)}
        return plain | {"records": list(self.records)} | counts


def counted(count: int, kind: str) -> str:
    plural = f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"
    return f"{count:,} {kind if count == 1 else plural}"


def depending(count: int) -> str:
    return f"{counted(count, 'workload') if count else 'no workload'} depend{'s' * (count <= 1)}"


def dependents_of(entries: Iterable[Entry]) -> str:
    """Empty unless a scan has found a workload that depends on what these entries remove."""
    workloads = {workload for entry in entries for workload in entry.dependents or ()}
    return f"{depending(len(workloads))} on what goes, as of the last scan" if workloads else ""


def tally(entries: Iterable[Entry]) -> str:
    """Such as "delete 3 Secrets, unlink 1 ServiceAccount"."""
    entries = list(entries)
    counts = Counter((entry.action, entry.kind) for entry in entries)
    changes = ", ".join(f"{action} {counted(count, kind)}" for (action, kind), count in counts.items())
    return "; ".join(filter(None, (changes, dependents_of(entries))))


@dataclass
class Report:
    cluster: str
    dry_run: bool = False
    entries: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    orphans: list[Orphan] = field(default_factory=list)
    due: dict[str, datetime] = field(default_factory=dict)
    # In a dry run: what the apps would store.
    statuses: list[Any] = field(default_factory=list)
    failure: Failure | None = None
    skipped: str = ""
    # The pass ran out of time or was told to stop. The next pass continues its work.
    interrupted: bool = False

    @property
    def healthy(self) -> bool:
        return not (self.failure or self.problems or self.interrupted)

    def as_json(self) -> dict[str, Any]:
        return {
            "cluster": self.cluster,
            "changes": [entry.as_json() for entry in self._sorted()],
            "problems": [problem._asdict() for problem in sorted(self.problems)],
            "orphans": [orphan._asdict() for orphan in sorted(self.orphans)],
            "error": self.failure._asdict() if self.failure else None,
            "skipped": self.skipped,
        }

    def lines(self) -> Iterator[str]:
        yield f"{self.cluster}: {self._summary()}"
        if self.dry_run:
            yield from (f"  {entry}" for entry in self._sorted())
        for problem in sorted(self.problems):
            place = " in ".join(filter(None, (problem.record, problem.namespace)))
            yield f"  ! {problem.reason}: {place}: {problem.message}"
        for orphan in sorted(self.orphans):
            yield (
                f'  ? orphan {orphan.kind} {orphan.namespace}/{orphan.name} is marked for "{orphan.record}", '
                "but no record explains it here, as with another tool's copy. `sync --prune-orphans` removes it."
            )

    def _sorted(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: entry.namespace)

    def _summary(self) -> str:
        if self.skipped:
            return f"skipped, because it is {self.skipped}"
        done = f"{'would' if self.dry_run else 'done:'} {tally(self.entries)}" if self.entries else ""
        if self.failure:
            return "; ".join(filter(None, (done, f"{self.failure.reason}: {self.failure.message}")))
        return done or ("nothing changed" if self.problems and not self.dry_run else "nothing to change")
