from argparse import ArgumentParser
from typing import Any

import yaml

from controlplane import registration
from controlplane.errors import Refusal, SetupError, Unavailable
from controlplane.kube import check_dns_label, check_dns_subdomain
from controlplane.kube.rbac import READ, Rule, manifests
from controlplane.management import base, startup


def features() -> dict[str, str]:
    return {name: purpose for app in registration.apps() for name, purpose in app.features.items()}


class Command(base.PortableCommand):
    help = "Print the ServiceAccount, ClusterRole and binding for the stored records, and for the features named."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--name", default="pullplane", help="of all three (default: %(default)s)")
        parser.add_argument("--namespace", default="kube-system", help="of the account (default: %(default)s)")
        for name, purpose in features().items():
            parser.add_argument(f"--{name}", action="store_true", help=f"add the rights {purpose}")
        parser.add_argument(
            "--watch", action="append", default=[], metavar="RESOURCE.GROUP", help="add the rights for a `when` on it"
        )
        parser.add_argument("--no-records", action="store_true", help="go by the flags alone")
        parser.add_argument("--all", action="store_true", help="add the rights of every optional feature")

    def run(self, **options: Any) -> None:
        check_dns_label(options["name"])
        check_dns_label(options["namespace"])
        chosen = {"", *(name for name in features() if options["all"] or options[name.replace("-", "_")])}
        rules = [rule for app in registration.apps() for rule in app.rules if rule.feature in chosen]
        rules += [] if options["no_records"] else self._rules_in_use()
        for resource in options["watch"]:
            check_dns_subdomain(resource)
            plural, _, group = resource.partition(".")
            rules.append(Rule(group, plural, READ))
        documents = manifests(rules, options["name"], options["namespace"])
        self.stdout.write(yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None), ending="")

    def _rules_in_use(self) -> list[Rule]:
        try:
            if self.remote:
                return [Rule(**rule) for rule in self.remote.read("rbac/", {})["rules"]]
        except (Refusal, SetupError, Unavailable) as error:
            self.warn(f"This goes by the flags alone, since the records cannot be read. {error}")
            return []
        return [rule for app in registration.apps() for rule in app.rules_in_use()] if startup.is_set_up() else []
