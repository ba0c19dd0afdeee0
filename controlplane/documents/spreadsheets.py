"""Rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

# A spreadsheet runs a cell that starts with one of these, in either width.
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """A column is a dotted path into a row."""
    yield _line(columns)
    for row in rows:
        yield _line([_cell(row, path) for path in columns])


def _line(cells: Sequence[str]) -> str:
    # Every cell is quoted, because some spreadsheets also split an unquoted one at a semicolon or a tab.
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _cell(value: Any, path: str) -> str:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    text = "".join(character if character.isprintable() else " " for character in text)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
