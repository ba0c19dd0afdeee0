"""The items under "Needs attention" on the overview. Many with one cause are shown as one."""

from collections.abc import Iterable
from dataclasses import dataclass

from controlplane.models import Phase

WORST_FIRST = (Phase.ERROR, "conflict", Phase.DEGRADED, Phase.DELETING, Phase.SUSPENDED, Phase.PENDING)
# Up to this many like concerns are shown one by one.
APART = 3
# How many of its records a group names.
NAMED = 6


@dataclass(frozen=True)
class Group:
    # What the records are, in the plural.
    noun: str
    reason: str
    # A list of them all.
    url: str


@dataclass(frozen=True)
class Concern:
    state: str
    title: str
    cause: str
    url: str
    fix: str
    # Concerns with an equal state and group are alike. `name` is how the group lists this one.
    group: Group | None = None
    name: str = ""


@dataclass(frozen=True)
class Item:
    """A concern as the page shows it. For a group, `named` holds its first members, and `more` counts the rest."""

    concern: Concern
    named: tuple[Concern, ...] = ()
    more: int = 0


def items_of(concerns: Iterable[Concern]) -> list[Item]:
    """Worst first. Within a state the order is kept, so a cluster comes before the bindings that it holds up."""
    alike: dict[object, list[Concern]] = {}
    for index, concern in enumerate(sorted(concerns, key=lambda concern: WORST_FIRST.index(concern.state))):
        alike.setdefault((concern.state, concern.group) if concern.group else index, []).append(concern)
    items = []
    for members in alike.values():
        first, group = members[0], members[0].group
        if group is None or len(members) <= APART:
            items += [Item(member) for member in members]
            continue
        same = all(member.cause == first.cause for member in members)
        title = f"{len(members):,} {group.noun}: {group.reason}"
        cause = first.cause if same else f"For example, {first.name}: {first.cause}"
        summary = Concern(first.state, title, cause, group.url, "See them all")
        items.append(Item(summary, tuple(members[:NAMED]), len(members[NAMED:])))
    return items
