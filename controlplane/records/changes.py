"""A field's change in a few words, for plans and lists of events. `saving.differences` makes the changes."""

import json
from os.path import commonprefix
from typing import Any

from controlplane.records.rotating import listed

LONGEST_VALUE = 120
ITEMS_NAMED = 20
# The characters that are shown before the first difference in a long value.
CONTEXT = 20


def value_in_words(value: Any) -> str:
    return _cut(json.dumps(value, ensure_ascii=False))


def new_value_in_words(value: Any) -> str:
    """For a new record. A long list is cut between its items, and says how many are left out."""
    if isinstance(value, list) and len(json.dumps(value)) > LONGEST_VALUE:
        return listed(list(map(value_in_words, value)), ITEMS_NAMED)
    return value_in_words(value)


def _cut(text: str, start: int = 0) -> str:
    more = f"... ({len(text):,} characters)" if len(text) > start + LONGEST_VALUE else ""
    return f"{'...' if start else ''}{text[start : start + LONGEST_VALUE]}{more}"


def change_in_words(change: Any) -> str:
    """A long list or map shows what leaves and what joins it, which would otherwise be cut off."""
    if not isinstance(change, dict):
        return "changed"
    sides = change["before"], change["after"]
    if all(isinstance(side, list | dict) for side in sides) and any(
        len(json.dumps(side)) > LONGEST_VALUE for side in sides
    ):
        old, new = (
            dict.fromkeys(map(value_in_words, side.items() if isinstance(side, dict) else side)) for side in sides
        )
        parts = ("remove", [one for one in old if one not in new]), ("add", [one for one in new if one not in old])
        if moves := [f"{verb} {listed(items, ITEMS_NAMED)}" for verb, items in parts if items]:
            return "; ".join(moves)
    texts = [json.dumps(side, ensure_ascii=False) for side in sides]
    # Leave out a long start that both sides share, or the cut would hide the difference.
    same = len(commonprefix(texts))  # noqa: RUF071 - these are not paths.
    start = same - CONTEXT if same > LONGEST_VALUE - CONTEXT and max(map(len, texts)) > LONGEST_VALUE else 0
    return " -> ".join(_cut(text, start) for text in texts)
