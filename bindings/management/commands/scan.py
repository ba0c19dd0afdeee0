import json
from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from bindings.inventory.requests import Request, scan
from controlplane.access.actor import Actor
from controlplane.management import base
from controlplane.management.tables import printable


class Command(base.PortableCommand):
    help = "Find every pull Secret, and every workload that could not pull if it were restarted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--cluster", default="", help="only this cluster")
        parser.add_argument("--namespace", default="", help="only this namespace")
        parser.add_argument(
            "--check-host", action="append", default=[], metavar="HOST", help="also ask this registry, not on record"
        )
        parser.add_argument(
            "--emit-records", action="store_true", help="print records that adopt the hand-made Secrets"
        )
        parser.add_argument("-o", "--output", choices=("table", "json"), default="table")

    def run(self, **options: Any) -> int:
        request = Request(*(options[name] for name in ("cluster", "namespace", "check_host", "emit_records")))
        report = self.remote.post("scan/", asdict(request)) if self.remote else scan(Actor.operator(), request)
        lines = "\n".join(map(printable, report.pop("lines")))
        if options["output"] == "json":
            self.stdout.write(json.dumps(report, indent=2))
        elif request.emit_records:
            self.stderr.write(lines, str)
            self.stdout.write(report["records"], ending="")
        else:
            self.stdout.write(lines)
        return 0 if report["healthy"] else base.FAILED
