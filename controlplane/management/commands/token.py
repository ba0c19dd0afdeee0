from argparse import ArgumentParser
from typing import Any

from controlplane.access import tokens
from controlplane.access.actor import Actor
from controlplane.documents import parse_duration
from controlplane.errors import InputError
from controlplane.management import base
from controlplane.models import ApiToken

COLUMNS = {
    "ID": "id",
    "USER": "user",
    "NAME": "name",
    "READ-ONLY": "read_only",
    "EXPIRES": "expires_at",
    "LAST USED": "last_used_at",
    "STATE": "state",
    "PLAN-ONLY": "plan_only",
}
NEW = ("user", "name", "expires", "read_only", "plan_only")


class Command(base.PortableCommand):
    help = "Create, list or revoke API tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = base.subcommands(parser)
        create = actions.add_parser("create", help="print a new token, this once")
        create.add_argument("user", metavar="USER")
        create.add_argument("--name", default="token", help="what it is for")
        create.add_argument("--expires", default=tokens.DEFAULT_LIFE, help="its life (default: %(default)s)")
        create.add_argument("--read-only", action="store_true", help="it can read, and change nothing")
        create.add_argument("--plan-only", action="store_true", help="it can also make dry runs, as for a pull request")
        actions.add_parser("list", help="show tokens").add_argument("user", metavar="USER", nargs="?")
        revoke = actions.add_parser("revoke", help="end a token now")
        revoke.add_argument("token", metavar="ID", help="its id, or its name if no other has that name")

    def run(self, **options: Any) -> None:
        if options["action"] == "create":
            self.stdout.write(self._create({name: options[name] for name in NEW}))
        elif options["action"] == "list":
            self.stdout.write("\n".join(self.table(COLUMNS, self._list(options["user"]))))
        else:
            every, key = self._list(None), options["token"]
            found = [one for one in every if str(one["id"]) == key] or [one for one in every if one["name"] == key]
            if len(found) != 1:
                raise InputError(f"{len(found)} tokens match. Give an id from `pullplane token list`.")
            if self.remote:
                self.remote.remove(f"tokens/{found[0]['id']}/")
            else:
                tokens.revoke(Actor.operator(), ApiToken.objects.get(pk=found[0]["id"]))
            self.stdout.write(f"Token {found[0]['name']} revoked")

    def _create(self, given: dict[str, Any]) -> str:
        if self.remote:
            return str(self.remote.post("tokens/", given)["token"])
        actor, life = Actor.operator(), parse_duration(given["expires"])
        rights = {name: given[name] for name in ("read_only", "plan_only")}
        return tokens.mint(actor, tokens.user_for(actor, given["user"]), given["name"], life, **rights)[1]

    def _list(self, user: str | None) -> list[dict[str, Any]]:
        if self.remote:
            return [row for row in self.remote.pages("tokens/", {}) if user in (None, row["user"])]
        rows = tokens.visible(actor := Actor.operator())
        rows = rows.filter(user=tokens.user_for(actor, user, even_deactivated=True)) if user else rows
        return [vars(token) | {"user": token.user.username, "state": token.state} for token in rows]
