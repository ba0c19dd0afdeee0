"""A Registry's page: its rollout, its versions, and the buttons that change them."""

from collections import Counter
from functools import partial
from typing import Any

from bindings.models import LoginVersion, Registry
from bindings.records.versions import VERSIONS
from bindings.rollouts import requests
from bindings.rollouts.progress import StageProgress, by_stage, progress_of
from bindings.versions.copies import describe
from bindings.versions.history import History
from bindings.versions.stages import called, next_stage, stages_of
from bindings.versions.status import VersionReason
from controlplane.access.actor import Actor
from controlplane.admin.actions import Action
from controlplane.admin.columns import list_of
from controlplane.engine.report import counted
from controlplane.errors import Refusal

VERSIONS_SHOWN = 5
CLUSTERS_SHOWN = 8


def _position(registry: Registry) -> str:
    return str((History.of(registry.name).position, requests.is_held_back(registry)))


def _what_is_next(registry: Registry, actor: Actor) -> list[str]:
    if not (head := History.of(registry.name).rolling):
        return [registry.message]
    stage = next_stage(stages_of(registry.rollout), head.selectors)
    halt = [head.message] if head.reason == VersionReason.ROLLOUT_HALTED else []
    return [*halt, f"Version {head.number} will go to {called(stage.cluster_selector if stage else None)}."]


def _what_is_overruled(registry: Registry, actor: Actor) -> list[str]:
    """A held-back login comes first, as in `requests.promote`."""
    if not requests.is_held_back(registry):
        return _what_is_next(registry, actor)
    # The source is read again when the login is taken, so its lifetime is not known here.
    stages = " It starts at the first stage, but a token that lives for a week or less goes to every cluster at once."
    return [registry.message, f"This takes the source's login.{stages if registry.rollout else ''}"]


def _is_stopped(registry: Registry) -> bool:
    head = History.of(registry.name).rolling
    return requests.is_held_back(registry) or bool(head and head.reason == VersionReason.ROLLOUT_HALTED)


def _rollback_warnings(registry: Registry, actor: Actor) -> list[str]:
    try:
        _, questions, doubts = requests.rollback_doubts(registry, History.of(registry.name))
    except Refusal as refusal:
        return [str(refusal)]
    return [*questions, *doubts]


ACTIONS = (
    Action(
        "promote",
        "Promote",
        requests.promote,
        lambda registry: History.of(registry.name).rolling is not None,
        "The login is checked and proved first.",
        _what_is_next,
        _position,
    ),
    Action(
        "promote-anyway",
        "Promote anyway",
        partial(requests.promote, confirm=True),
        _is_stopped,
        "Pods that need what this login cannot pull will fail to start.",
        _what_is_overruled,
        _position,
    ),
    Action(
        "rollback",
        "Roll back",
        partial(requests.roll_back, confirm=True),
        lambda registry: History.of(registry.name).fallback is not None,
        "The previous login goes back to every cluster at once. Applying the newer one again will need confirming.",
        _rollback_warnings,
        _position,
    ),
)


def rollout_context(registry: Registry, actor: Actor) -> dict[str, Any]:
    history = History.of(registry.name)
    if history.head is None:
        return {}
    stages = by_stage(registry, progress_of(registry, history)) if registry.rollout or history.rolling else ()
    context: dict[str, Any] = {"stages": [_drawn(one, history) for one in stages if one.stage or one.clusters]}
    if VERSIONS.allows(actor, "view"):
        versions = list(VERSIONS.visible(actor).filter(registry=registry.name).order_by("-number")[:VERSIONS_SHOWN])
        notes = describe(versions)
        context["versions"] = [(version, notes[version.pk].message) for version in versions]
        context["all_versions"] = list_of(LoginVersion, registry=registry.name)
    return context


def _drawn(progress: StageProgress, history: History) -> dict[str, Any]:
    stage, rolling = progress.stage, history.rolling
    state = "ready"
    if rolling and not (stage and stage.cluster_selector in rolling.selectors):
        state = "waiting"
    elif any(one.behind for one in progress.clusters):
        state = "held" if any(one.obstacles for one in progress.clusters) else "rolling_out"
    clusters = sorted(progress.clusters, key=lambda one: (not one.obstacles, not one.behind))
    rest = sum((one.holding for one in clusters[CLUSTERS_SHOWN:]), Counter[int | None]())
    return {
        "stage": stage,
        "state": state,
        "clusters": [(one, _holding(one.holding)) for one in clusters[:CLUSTERS_SHOWN]],
        "more": len(clusters[CLUSTERS_SHOWN:]),
        "rest": _holding(rest),
    }


def _holding(counts: Counter[int | None]) -> str:
    parts = (
        f"{counted(count, 'Secret')} on {f'version {number}' if number else 'another login'}"
        for number, count in counts.most_common()
    )
    return ", ".join(parts) or "no Secret yet"
