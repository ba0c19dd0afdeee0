import json
import time
from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from controlplane.documents import parse_duration
from controlplane.errors import InputError, Refusal, SetupError, Unavailable
from controlplane.management import base, plans
from controlplane.management.tables import printable
from controlplane.management.waiting import Waiter
from controlplane.records import applying, manifests

HAS_CHANGES = 3


class Command(base.PortableCommand):
    help = "Create or update the records of a manifest: all of them, or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "-f",
            "--file",
            required=True,
            action="append",
            help="YAML or JSON, or a folder of them; - is standard input",
        )
        parser.add_argument("-o", "--output", choices=("text", "json", "markdown"), default="text")
        parser.add_argument("--dry-run", action="store_true", help="save nothing, and print the plan")
        parser.add_argument("--exit-code", action="store_true", help="with --dry-run: exit 3 if there are changes")
        parser.add_argument("--skip-secrets", action="store_true", help="with --dry-run: read no _env or _file")
        parser.add_argument("--unverified", action="store_true", help="skip the credential check, this once")
        parser.add_argument(
            "--yes", action="store_true", help="confirm a large removal, or a login that fails its proof"
        )
        parser.add_argument("--wait", metavar="DURATION", help="until the records and their bindings are ready or fail")
        parser.add_argument("--owner", default="", help="mark the records as this owner's")
        parser.add_argument("--prune", action="store_true", help="delete the owner's records that are not in the input")

    def run(self, **options: Any) -> int:
        dry_run, output = options["dry_run"], options["output"]
        if (options["exit_code"] or options["skip_secrets"]) and not dry_run:
            raise InputError("--exit-code and --skip-secrets are for a plan. Add --dry-run.")
        patience = parse_duration(options["wait"]) if options["wait"] else None
        answer = self._apply(options)
        for entry in answer["records"]:
            label = f"{entry['kind']} {entry['name']}"
            if output == "text":
                self.stdout.write(f"{label} {entry['outcome']}{' (dry run)' if dry_run else ''}")
                for line in plans.field_lines(entry) if dry_run else ():
                    self.stdout.write(f"    {line}")
            for warning in entry["warnings"]:
                self.warn(printable(f"{label}: {warning}"))
        succeeded = dry_run or patience is None or self._wait(answer, patience, output)
        if output == "json":
            self.stdout.write(json.dumps(answer, indent=2))
        elif output == "markdown":
            self.stdout.write(plans.markdown(answer, dry_run=dry_run))
        elif answer["plan"]:
            details = [*(f"To confirm: {one}" for one in plans.to_confirm(answer)), *answer["plan"]["lines"]]
            self.stdout.write("\n".join([*plans.summary_lines(answer), *map(printable, details)]))
        if options["exit_code"] and answer.get("changed", True):
            return HAS_CHANGES
        # A check for drift must not pass on a conflict, or when a cluster was not looked at or may not be seen.
        summary = answer.get("summary") or {}
        if options["exit_code"] and any(map(summary.get, ("problems", "unknown", "hidden"))):
            return base.FAILED
        return 0 if succeeded else base.FAILED

    def _apply(self, options: dict[str, Any]) -> dict[str, Any]:
        try:
            skip = options["skip_secrets"]
            documents = [document for path in options["file"] for document in manifests.load(path, skip_secrets=skip)]
            how = (options[name] for name in ("dry_run", "unverified", "yes", "owner", "prune", "skip_secrets"))
            return self.backend.apply(applying.Request(documents, *how))
        except (InputError, Refusal, SetupError, Unavailable) as error:
            # A pull request's comment must not go on showing the plan of an earlier commit.
            if options["output"] == "markdown":
                self.stdout.write(f"### Pullplane: failed\n\n{plans.code_block(str(error).splitlines())}")
            raise

    def _wait(self, answer: dict[str, Any], patience: timedelta, output: str) -> bool:
        answer["waited"] = []
        say = self.stdout.write if output == "text" else answer["waited"].append
        waiter = Waiter(self.backend, time.monotonic() + patience.total_seconds(), say, self.warn)
        return waiter.succeeds(answer["records"])
