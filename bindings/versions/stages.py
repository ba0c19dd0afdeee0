"""A Registry's `rollout`: the order in which clusters get a new login."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from controlplane.documents import parse_duration, quoted, suggest
from controlplane.errors import InputError
from controlplane.kube import Selector
from controlplane.records import fields

MANUAL = "manual"
MAX_STAGES = 20
KEYS = ("cluster_selector", "wait")
EXAMPLE = "{cluster_selector: env=dev, wait: 10m}"
_selector = lru_cache(maxsize=256)(Selector.parse)


class Stage(NamedTuple):
    cluster_selector: str
    wait: str

    @property
    def duration(self) -> timedelta | None:
        """None if it waits for a promotion."""
        return None if self.wait == MANUAL else parse_duration(self.wait)


def stages_of(rollout: Iterable[Mapping[str, str]]) -> list[Stage]:
    return [Stage(**stage) for stage in rollout]


def matches_any(selectors: Iterable[str], labels: Mapping[str, str]) -> bool:
    return any(_selector(text).matches(labels) for text in selectors)


def next_stage(stages: Sequence[Stage], started: Sequence[str]) -> Stage | None:
    """None stands for the clusters that match no stage. A stage is known by its selector, so the list may be edited."""
    return next((stage for stage in stages if stage.cluster_selector not in started), None)


def called(selector: str | None) -> str:
    return f"the stage {selector}" if selector else "the remaining clusters"


@dataclass(frozen=True)
class Stages(fields.Field):
    def parse(self, value: object) -> list[dict[str, str]]:
        if not isinstance(value, list):
            raise InputError(f"This must be a list of stages. Write it as [{EXAMPLE}].")
        if len(value) > MAX_STAGES:
            raise InputError(f"This has more than {MAX_STAGES} stages. Join some.")
        stages: list[Stage] = []
        for number, item in enumerate(value, 1):
            try:
                stage = _read(item)
                if any(stage.cluster_selector == other.cluster_selector for other in stages):
                    raise InputError("An earlier stage has this cluster_selector. Keep one of them.")
            except InputError as error:
                raise InputError(f"Stage {number}: {error}") from None
            stages.append(stage)
        return [stage._asdict() for stage in stages]

    def schema(self) -> dict[str, Any]:
        wait = {"type": "string", "pattern": f"^({MANUAL}|{fields.DURATION})$", "examples": [MANUAL, "10m"]}
        parts = {"properties": {"cluster_selector": {"type": "string"}, "wait": wait}, "additionalProperties": False}
        return {"type": ["array"], "items": {"type": "object", "required": ["cluster_selector"], **parts}}


def _read(item: object) -> Stage:
    if not isinstance(item, Mapping):
        raise InputError(f"Write it as {EXAMPLE}.")
    for key in (str(key) for key in item if key not in KEYS):
        raise InputError(f"There is no field {quoted(key)}.{suggest(key, KEYS) or ' Write it as ' + EXAMPLE + '.'}")
    field = fields.LabelSelector("cluster_selector")
    if not (selector := field.parse(item.get("cluster_selector") or "")):
        raise InputError("Give a cluster_selector, such as env=dev. Clusters that match no stage go last.")
    field.check_limits(selector, None)
    stage = Stage(selector, "" if item.get("wait") is None else fields.as_text(item["wait"], 40).strip())
    try:
        parse_duration("0s" if stage.wait in ("", MANUAL) else stage.wait)
    except InputError as error:
        raise InputError(f"wait takes a duration, or {MANUAL}. {error}") from None
    return stage._replace(wait=stage.wait or "0s")
