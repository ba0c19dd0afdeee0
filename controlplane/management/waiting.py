"""`apply --wait`: follows the applied records, and those that use them, until they are ready or fail."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache
from typing import Any

from controlplane import registration
from controlplane.errors import NotFound, Refusal
from controlplane.models import Phase, Team
from controlplane.records import dependents

POLL_SECONDS = 0.25


class Need(Flag):
    """What `--wait` asks of a record."""

    # Neither pending nor deleting.
    SETTLED = auto()
    # Neither degraded nor in error.
    HEALTHY = auto()
    ROLLED_OUT = auto()


@dataclass
class Waiter:
    # A `PortableCommand`'s.
    backend: Any
    # By `time.monotonic`.
    deadline: float
    say: Callable[[str], None]
    warn: Callable[[str], None]

    def succeeds(self, entries: list[dict[str, Any]]) -> bool:
        awaited = {(entry["kind"], entry["name"]): Need.SETTLED | Need.HEALTHY for entry in entries}
        listed = cache(lambda kind: self.backend.list(kind, {}))
        for entry in entries:
            kind = registration.find_record_kind(entry["kind"])
            # The faults of a team's own records are the team's, and do not fail whoever changes its grants.
            need = Need.ROLLED_OUT if kind.model is Team else Need.ROLLED_OUT | Need.HEALTHY
            for deliverer in dependents.deliverers(kind):
                try:
                    for name in dependents.users(kind, entry["name"], deliverer, listed(deliverer)):
                        awaited[deliverer.name, name] = awaited.get((deliverer.name, name), need) | need
                except Refusal as refusal:
                    self.warn(f"The {deliverer.route} that use {entry['name']} cannot be waited for. {refusal}")
        # A Registry's stages come first, since each gives its bindings more to roll out.
        order = sorted(awaited, key=lambda key: registration.find_record_kind(key[0]).rolls_out)
        results = [self._wait_for(*key, awaited[key]) for key in order]
        return all(results)

    def _wait_for(self, kind_name: str, name: str, need: Need) -> bool:
        kind = registration.find_record_kind(kind_name)
        while True:
            try:
                status = self.backend.get(kind, name)["status"]
            except NotFound:
                self.say(f"{kind_name} {name} is gone")
                return True
            in_stages = status["reason"] == "RollingOut" and not kind.rolls_out
            pending = status["phase"] == Phase.PENDING and (kind.rolls_out or in_stages)
            moving = pending or status["phase"] == Phase.DELETING
            behind = Need.ROLLED_OUT in need and not status.get("rolled_out", True)
            # A binding that matches no cluster stays pending, with nothing to roll out.
            moving = moving and (behind or Need.SETTLED in need)
            if not moving or time.monotonic() > self.deadline:
                break
            time.sleep(POLL_SECONDS)
        self.say(f"{kind_name} {name} is {'still ' * moving}{status['phase']}. {status['message']}".rstrip())
        if moving and in_stages:
            self.warn("The wait has ended. The rollout goes on for as long as `pullplane qcluster` runs.")
        elif moving:
            self.warn("The wait has ended. Is `pullplane qcluster` or `pullplane watch` running?")
        failed = Need.HEALTHY in need and status["phase"] in (Phase.ERROR, Phase.DEGRADED)
        return not (moving or behind or failed)
