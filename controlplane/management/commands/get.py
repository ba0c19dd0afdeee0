import json
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

import yaml

from controlplane import registration
from controlplane.documents.spreadsheets import csv_lines
from controlplane.management import base, fleet_table
from controlplane.records.clusters import CLUSTERS


def filter_names() -> list[str]:
    return sorted({name for kind in registration.kinds() for name in kind.filters})


def _paths(serializer: Any, prefix: str = "") -> Iterator[str]:
    """Of every field that an answer has."""
    for name, field in serializer.fields.items():
        if hasattr(field, "fields"):
            yield from _paths(field, f"{prefix}{name}.")
        elif not field.write_only:
            yield prefix + name


class Command(base.PortableCommand):
    help = "Show records, or one of the read-only lists."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("what", metavar="KIND", help=", ".join(kind.route for kind in registration.kinds()))
        parser.add_argument("which", metavar="NAME", nargs="?", help="one record's name, or one row's id")
        parser.add_argument("-o", "--output", choices=("table", "json", "yaml", "csv"), default="table")
        parser.add_argument("--all", action="store_true", help="at a terminal, list every cluster of a large fleet")
        for name in filter_names():
            parser.add_argument(f"--{name.replace('_', '-')}", help=f"only rows with this {name}")

    def run(self, **options: Any) -> None:
        kind = registration.find_kind(options["what"])
        filters = {name: options[name] for name in filter_names() if options[name] is not None}
        key = options["which"]
        rows = self.backend.list(kind, filters) if key is None else [self.backend.get(kind, key)]
        for_a_person = self.stdout.isatty() and not (filters or options["all"])
        if options["output"] == "json":
            self.stdout.write(json.dumps(rows if key is None else rows[0], indent=2))
        elif options["output"] == "yaml":
            dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
            self.stdout.write(yaml.dump_all(rows, Dumper=dumper, sort_keys=False), ending="")
        elif options["output"] == "csv":
            self.stdout.write("".join(csv_lines(list(_paths(kind.serializer())), rows)), ending="")
        elif for_a_person and kind is CLUSTERS and len(rows) > fleet_table.FITS:
            self.stdout.write("\n".join(fleet_table.summary(rows)))
        elif rows:
            self.stdout.write("\n".join(self.table(kind.columns, list(map(kind.for_table, rows)))))
        else:
            self.stderr.write(f"No {kind.route} found.", self.style.NOTICE)
