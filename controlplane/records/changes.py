"""A field's change in a few words, for plans and lists of events. `saving.differences` makes the changes."""

import json
from typing import Any

from controlplane.records.rotating import listed

LONGEST_VALUE = 120
ITEMS_NAMED = 20


def value_in_words(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}... ({len(text):,} characters)"


def change_in_words(change: Any) -> str:
    """A long list or map shows what leaves and what joins it, which would otherwise be cut off."""
    if not isinstance(change, dict):
        return "changed"
    before, after = sides = change["before"], change["after"]
    if all(isinstance(side, list | dict) for side in sides) and any(
        len(json.dumps(side)) > LONGEST_VALUE for side in sides
    ):
        old, new = (
            dict.fromkeys(map(value_in_words, side.items() if isinstance(side, dict) else side)) for side in sides
        )
        parts = ("remove", [one for one in old if one not in new]), ("add", [one for one in new if one not in old])
        if moves := [f"{verb} {listed(items, ITEMS_NAMED)}" for verb, items in parts if items]:
            return "; ".join(moves)
    return f"{value_in_words(before)} -> {value_in_words(after)}"
