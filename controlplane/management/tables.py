import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from controlplane.templatetags.pullplane import in_words

TIMES = ("_at", "held_from", "held_until", "not_after")
# The columns that make room in a narrow terminal, in this order.
MINOR = ("FINGERPRINT", "DOOR", "ID", "ACCOUNTS", "CONTAINER", "USERNAME", "SERVER", "ACTOR", "IMAGE")
# The columns that can hold thousands of names, and are cut short if there is still no room.
LISTS = ("MEMBERS", "GROUPS", "NAMESPACES", "CLUSTERS", "REGISTRIES")
# With less room than this beside the other columns, a message goes on lines of its own.
NARROWEST_MESSAGE = 30


def table(columns: Mapping[str, str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """`columns` maps each title to a dotted path into a row."""
    return _aligned([list(columns), *([_cell(row, path) for path in columns.values()] for row in rows)])


def terminal_table(columns: Mapping[str, str], rows: Sequence[Mapping[str, Any]], width: int) -> Iterator[str]:
    """For a person: times are ages, a column that says nothing is left out, and a long message wraps."""
    cells = {title: [_aged(_cell(row, path), path) for row in rows] for title, path in columns.items()}
    if len(set(cells.get("CLUSTER", ()))) == 1 and len(rows) > 1:
        del cells["CLUSTER"]
    cells = {title: its for title, its in cells.items() if set(its) != {"-"}}
    messages, dropped = cells.pop("MESSAGE", None), []
    for title in (title for title in MINOR if title in cells):
        if _width(cells) > width:
            dropped.append(title)
            del cells[title]
    for title in (title for title in LISTS if title in cells):
        if _width(cells) > width and (room := max(width // 6, len(title))) < max(map(len, cells[title])):
            dropped.append(f"all of {title}")
            cells[title] = [cell if len(cell) <= room else f"{cell[: room - 3]}..." for cell in cells[title]]
    starts = list(_aligned([list(cells), *map(list, zip(*cells.values(), strict=True))]))
    indent = max(map(len, starts)) + 2
    if messages is None:
        yield from starts
    elif width - indent >= min(NARROWEST_MESSAGE, max(map(len, ["MESSAGE", *messages]))):
        for start, message in zip(starts, ["MESSAGE", *messages], strict=True):
            yield from _wrapped(message, width, start.ljust(indent), " " * indent)
    else:
        for start, message in zip(starts, ["-", *messages], strict=True):
            yield start
            yield from () if message == "-" else _wrapped(message, width, "    ", "    ")
    yield from (
        _wrapped(f"(No room for {', '.join(dropped)}. Add `| cat` to see all.)", width, "", "") if dropped else ()
    )


def _width(cells: Mapping[str, Sequence[str]]) -> int:
    return sum(max(map(len, [title, *its])) + 2 for title, its in cells.items()) - 2


def _wrapped(text: str, width: int, first: str, further: str) -> list[str]:
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=further, break_on_hyphens=False) or [
        first
    ]


def _aged(text: str, path: str) -> str:
    return in_words(datetime.fromisoformat(text)) if text != "-" and f"_{path}".endswith(TIMES) else text


def _aligned(cells: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()


def _cell(value: Any, path: str) -> str:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    text = ",".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return printable(text) or "-"


def printable(text: str) -> str:
    """Messages can quote a cluster or a registry, so remove any terminal control characters."""
    return "".join(character if character.isprintable() else " " for character in text)
