import json
from typing import Any

from controlplane.management import base
from controlplane.records.json_schema import manifest_schema


class Command(base.Command):
    help = "Print a JSON Schema for manifests, with which an editor completes and checks them."
    needs_database = False

    def run(self, **options: Any) -> None:
        self.stdout.write(json.dumps(manifest_schema(), indent=2))
