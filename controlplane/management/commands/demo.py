import secrets
import shlex
import socket
import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command

from controlplane.access.first_admin import ADMIN, make_first_admin
from controlplane.errors import InputError, SetupError
from controlplane.management import base, startup
from controlplane.runtime.listening import DEFAULT_BIND, Bind
from controlplane.sandbox.demo import HOME_PREFIX, require_demo_packages


class Command(base.Command):
    help = "Run Pullplane in a throw-away home, against two real local clusters and a registry, with example records."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--bind", metavar="HOST:PORT", help=f"(default: {DEFAULT_BIND}, or else a free port)")

    def run(self, **options: Any) -> None:
        require_demo_packages()
        from controlplane.sandbox.stage import MEMBER, Stage

        if not settings.HOME.name.startswith(HOME_PREFIX):
            raise SetupError("Start the demo as `pullplane demo`, which gives it a home of its own.")
        # The port is held from now on: starting the cluster takes long enough for another program to take it.
        bind, listener = _listen(options["bind"])
        with listener, ExitStack() as stack:
            self.stderr.write("Starting two local clusters and a registry...", self.style.NOTICE)
            startup.require_database()
            stage = Stage.build(stack)
            password, members = make_first_admin(), secrets.token_urlsafe(18)
            User.objects.create_user(MEMBER, password=members)
            ours = "--all-namespaces -l app.kubernetes.io/managed-by=pullplane"
            self.stdout.write(
                f"\nAdmin site  {bind.url}/admin/\nLogin       {ADMIN} / {password}\nMember      {MEMBER} / {members}\n"
                f"See it      {stage.kubectl} get secrets {ours}\n\n"
                "Things to try, in another terminal:\n\n"
                f"  export PULLPLANE_HOME={shlex.quote(str(settings.HOME))}\n"
            )
            program = shlex.quote(str(Path(sys.argv[0]).absolute()))
            for number, (sentence, commands) in enumerate(stage.tour, 1):
                self.stdout.write(
                    "".join([f"\n  # {number}. {sentence}\n", *(f"  {program} {one}\n" for one in commands)])
                )
            self.stdout.write("\nCtrl-C stops the demo and removes all of it.\n\n")
            call_command("up", bind=str(bind), listener=listener)


def _listen(chosen: str | None) -> tuple[Bind, socket.socket]:
    bind = Bind.parse(chosen or DEFAULT_BIND)
    try:
        return bind, bind.listen()
    except InputError:
        if chosen:
            raise
    listener = Bind(bind.host, 0).listen()
    return Bind(bind.host, listener.getsockname()[1]), listener
