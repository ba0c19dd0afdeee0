import time
from argparse import ArgumentParser
from enum import Flag, auto
from functools import cache
from typing import Any

from controlplane import registration
from controlplane.documents import parse_duration
from controlplane.errors import NotFound, Refusal
from controlplane.management import base
from controlplane.models import Phase, Team
from controlplane.records import applying, dependents, manifests

POLL_SECONDS = 0.25


class Need(Flag):
    """What `--wait` asks of a record."""

    # Neither pending nor deleting.
    SETTLED = auto()
    # Neither degraded nor in error.
    HEALTHY = auto()
    ROLLED_OUT = auto()


class Command(base.PortableCommand):
    help = "Create or update the records of a manifest: all of them, or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("-f", "--file", required=True, action="append", help="YAML or JSON; - is standard input")
        parser.add_argument("--dry-run", action="store_true", help="save nothing, and print the plan")
        parser.add_argument("--unverified", action="store_true", help="skip the credential check, this once")
        parser.add_argument("--yes", action="store_true", help="confirm a large removal, or a doubted login")
        parser.add_argument("--wait", metavar="DURATION", help="until the records and their bindings are ready or fail")
        parser.add_argument("--owner", default="", help="mark the records as this owner's")
        parser.add_argument("--prune", action="store_true", help="delete the owner's records that are not in the input")

    def run(self, **options: Any) -> int:
        patience = parse_duration(options["wait"]) if options["wait"] else None
        documents = [document for path in options["file"] for document in manifests.load(path)]
        how = (options[name] for name in ("dry_run", "unverified", "yes", "owner", "prune"))
        answer = self.backend.apply(applying.Request(documents, *how))
        for entry in answer["records"]:
            label = f"{entry['kind']} {entry['name']}"
            self.stdout.write(f"{label} {entry['outcome']}{' (dry run)' if options['dry_run'] else ''}")
            for warning in entry["warnings"]:
                self.warn(f"{label}: {warning}")
        if answer["plan"]:
            self.stdout.write("\n".join(answer["plan"]["lines"]))
        elif patience is not None:
            return self._wait_for_all(answer["records"], time.monotonic() + patience.total_seconds())
        return 0

    def _wait_for_all(self, entries: list[dict[str, Any]], deadline: float) -> int:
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
        return max([self._wait_for(*key, awaited[key], deadline) for key in order])

    def _wait_for(self, kind_name: str, name: str, need: Need, deadline: float) -> int:
        kind = registration.find_record_kind(kind_name)
        while True:
            try:
                status = self.backend.get(kind, name)["status"]
            except NotFound:
                self.stdout.write(f"{kind_name} {name} is gone")
                return 0
            in_stages = status["reason"] == "RollingOut" and not kind.rolls_out
            pending = status["phase"] == Phase.PENDING and (kind.rolls_out or in_stages)
            moving = pending or status["phase"] == Phase.DELETING
            behind = Need.ROLLED_OUT in need and not status.get("rolled_out", True)
            # A binding that matches no cluster stays pending, with nothing to roll out.
            moving = moving and (behind or Need.SETTLED in need)
            if not moving or time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        self.stdout.write(f"{kind_name} {name} is {'still ' * moving}{status['phase']}. {status['message']}".rstrip())
        if moving and in_stages:
            self.warn("The wait has ended. The rollout goes on for as long as `pullplane qcluster` runs.")
        elif moving:
            self.warn("The wait has ended. Is `pullplane qcluster` or `pullplane watch` running?")
        failed = Need.HEALTHY in need and status["phase"] in (Phase.ERROR, Phase.DEGRADED)
        return base.FAILED if moving or behind or failed else 0
