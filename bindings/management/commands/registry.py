from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from bindings.records.importing import Request, import_logins
from bindings.records.registries import REGISTRIES
from bindings.rollouts import requests, revoking
from controlplane.access.actor import Actor
from controlplane.access.audit import recording_refusals
from controlplane.documents import decode_text, read_file
from controlplane.errors import InputError
from controlplane.kube import check_dns_label
from controlplane.management import base
from controlplane.management.tables import printable


class Command(base.PortableCommand):
    help = "Import logins from a Docker config, or promote, roll back or revoke a Registry's login."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = base.subcommands(parser)
        importing = actions.add_parser(
            "import", help="make a Registry for each entry of a Docker config or pull Secret"
        )
        importing.add_argument("file", metavar="FILE", help="- is standard input")
        importing.add_argument("--unverified", action="store_true", help="skip the credential check, this once")
        importing.add_argument("--plain-http", action="store_true", help="reach these registries without TLS")
        promote = actions.add_parser("promote", help="start the next stage of a rollout")
        rollback = actions.add_parser("rollback", help="put the previous login back everywhere")
        revoke = actions.add_parser("revoke", help="end a version in every Secret of ours, for good")
        for action in promote, rollback, revoke:
            action.add_argument("name", metavar="NAME")
        for action in importing, promote, rollback:
            action.add_argument(
                "--yes", action="store_true", help="confirm, although the login may not pull all images"
            )
        promote.add_argument("--all", action="store_true", help="start every stage that remains")
        revoke.add_argument("login_version", metavar="VERSION", type=int, help="as `get versions` numbers it")

    def run(self, **options: Any) -> int:
        if options["action"] == "import":
            return self._import(options)
        check_dns_label(options["name"])
        if not 0 < options.get("login_version", 1) < 10**9:
            raise InputError("Versions are numbered from 1. See `pullplane get versions`.")
        for note in self._ask_server(self.remote, options) if self.remote else self._change(options):
            self.stdout.write(printable(note))
        return 0

    def _import(self, options: dict[str, Any]) -> int:
        text = decode_text(read_file(options["file"]))
        request = Request(text, options["unverified"], options["plain_http"], options["yes"])
        answer = (
            self.remote.post("import/", asdict(request)) if self.remote else import_logins(Actor.operator(), request)
        )
        for line in answer["saved"]:
            self.stdout.write(line)
        for warning in answer["warnings"]:
            self.warn(warning)
        for error in answer["errors"]:
            self.stderr.write(f"Error: {error}")
        return base.BAD_INPUT if not answer["saved"] else base.FAILED if answer["errors"] else 0

    def _ask_server(self, remote: Any, options: dict[str, Any]) -> list[str]:
        names = {"yes": "confirm", "all": "all", "login_version": "login_version"}
        body = {field: options[option] for option, field in names.items() if option in options}
        return list(remote.post(f"registries/{options['name']}/{options['action']}/", body)["warnings"])

    def _change(self, options: dict[str, Any]) -> list[str]:
        actor = Actor.operator()
        with recording_refusals(actor, REGISTRIES.name, options["name"]):
            registry = REGISTRIES.find(actor, options["name"])
            if options["action"] == "promote":
                return requests.promote(registry, actor, to_all=options["all"], confirm=options["yes"])
            if options["action"] == "rollback":
                return requests.roll_back(registry, actor, confirm=options["yes"])
            return revoking.revoke(registry, actor, options["login_version"])
