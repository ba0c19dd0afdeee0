"""A plan's entries and problems, grouped for a page. Nothing is left out: what is not named is counted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from controlplane.engine.report import Entry, Report, counted, dependents_of
from controlplane.models import Action

PLACES_NAMED = 40
REASONS_NAMED = 8
# The badge's colour, and the words for one object and for several. Losses come first.
WORDS: Mapping[str, tuple[str, str, str]] = {
    Action.DELETE: ("error", "is deleted", "are deleted"),
    Action.UNLINK: ("error", "loses a reference", "lose a reference"),
    Action.EVICT: ("error", "is evicted", "are evicted"),
    Action.REPLACE: ("conflict", "is deleted and made again", "are deleted and made again"),
    Action.ADOPT: ("conflict", "is adopted", "are adopted"),
    Action.UPDATE: ("waiting", "is updated", "are updated"),
    Action.CREATE: ("ready", "is created", "are created"),
    Action.MINT: ("ready", "is minted", "are minted"),
    Action.LINK: ("ready", "gains a reference", "gain a reference"),
    Action.RELEASE: ("", "stays, no longer managed", "stay, no longer managed"),
    Action.KEEP: ("", "stays", "stay"),
}


class Line(NamedTuple):
    why: str
    places: Sequence[str]
    more: int


class Group(NamedTuple):
    tone: str
    words: str
    lines: Sequence[Line]
    # The objects whose reasons are not among the lines.
    more: int
    # How many workloads depend on what goes, in words.
    dependents: str = ""


def groups_of(*reports: Report) -> list[Group]:
    """With several reports, each place starts with its cluster's name."""
    changes: dict[tuple[str, str], list[tuple[str, str]]] = {}
    problems: dict[str, list[tuple[str, str]]] = {}
    entries: dict[tuple[str, str], list[Entry]] = {}
    for report in reports:
        prefix = f"{report.cluster}/" if len(reports) > 1 else ""
        for entry in report.entries:
            changes.setdefault((entry.action, entry.kind), []).append((entry.why, prefix + entry.place))
            entries.setdefault((entry.action, entry.kind), []).append(entry)
        for problem in report.problems:
            place = prefix + (problem.namespace or problem.record)
            problems.setdefault(problem.reason, []).append((problem.message, place))
    order = {action: rank for rank, action in enumerate(WORDS)}
    return [
        *(
            _group("conflict", f"{len(found):,} would not be served: {reason}", found)
            for reason, found in problems.items()
        ),
        *(
            _change(*key, changes[key])._replace(dependents=dependents_of(entries[key]))
            for key in sorted(changes, key=lambda key: (order.get(key[0], len(order)), key))
        ),
    ]


def groups_of_entries(entries: Iterable[Entry]) -> list[Group]:
    return groups_of(Report("", entries=list(entries)))


def _change(action: str, kind: str, found: Sequence[tuple[str, str]]) -> Group:
    tone, one, several = WORDS.get(action, ("waiting", f"({action})", f"({action})"))
    return _group(tone, f"{counted(len(found), kind)} {one if len(found) == 1 else several}", found)


def _group(tone: str, words: str, found: Sequence[tuple[str, str]]) -> Group:
    lines = list(_lines(found))
    return Group(tone, words, lines[:REASONS_NAMED], sum(len(one.places) + one.more for one in lines[REASONS_NAMED:]))


def _lines(found: Sequence[tuple[str, str]]) -> Iterator[Line]:
    by_reason: dict[str, list[str]] = {}
    for why, place in sorted(found):
        by_reason.setdefault(why, []).append(place)
    for why, places in by_reason.items():
        yield Line(why, places[:PLACES_NAMED], len(places[PLACES_NAMED:]))
