"""The `pullplane` command: Django's manage.py, with the product's commands listed first."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from controlplane import __version__
from controlplane.errors import SetupError
from controlplane.runtime import diagnostics, environment

COMMANDS = {
    "up": "migrate, make the first admin, and run everything",
    "demo": "`up` against a throw-away local cluster, with example records",
    "serve": "the admin site and the API",
    "qcluster": "the scheduled jobs",
    "watch": "acts on each change at once",
    "migrate": "create or upgrade the database",
    "cluster": "add: register a cluster",
    "registry": "import logins from a Docker config; promote, rollback or revoke a login",
    "apply": "create or update records from a manifest",
    "get": "show records, or a read-only list such as targets or events",
    "delete": "delete a record, and what it put in clusters",
    "sync": "run one full pass now",
    "rotate": "ask for new robots, tokens or a new certificate authority",
    "explain": "say why a pull works or fails",
    "scan": "find every pull Secret, and every workload that could not pull",
    "token": "create, list or revoke API tokens",
    "rekey": "re-encrypt stored secrets under the first key",
    "backup": "copy the SQLite database",
    "import_sqlite": "fill a new database from a SQLite one",
    "rbac": "print the rights that Pullplane needs in a cluster",
    "schema": "print a JSON Schema for manifests, for your editor",
}
PORTABLE = (
    "apply",
    "get",
    "delete",
    "sync",
    "rotate",
    "cluster",
    "registry",
    "explain",
    "scan",
    "token",
    "rbac",
    "schema",
)


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
    arguments = diagnostics.set_up(sys.argv[1:])
    if arguments in ([], ["-h"], ["--help"], ["help"]):
        print(_usage())
    elif arguments in (["--version"], ["version"]):
        print(__version__)
    elif arguments[0] == "demo":
        # The demo sets a temporary PULLPLANE_HOME, which must happen before the settings are loaded.
        from controlplane.sandbox.demo import in_throw_away_home

        with _last_resort():
            in_throw_away_home(lambda: _run(arguments))
    else:
        with _last_resort():
            _run(arguments)


@contextmanager
def _last_resort() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if diagnostics.wanted():
            raise
        print(f"Error: Pullplane failed with {diagnostics.describe(error)}. {diagnostics.HINT}", file=sys.stderr)
        # Output that cannot be written, as to a full disk, would fail again at exit.
        try:
            sys.stdout.flush()
        except (OSError, AttributeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)


def _run(arguments: list[str]) -> None:
    # A pass makes millions of short-lived objects and few cycles. By default, GC would take a third of its time.
    gc.set_threshold(20_000, 20, 20)
    # Skip the garbage collection at exit, which would only walk objects that are about to be discarded.
    atexit.register(gc.freeze)
    if arguments[0] == "watch":
        _share_one_heap()

    import django
    from django.core.management import ManagementUtility, get_commands

    try:
        if environment.text("SERVER") and arguments[0] not in PORTABLE:
            raise SetupError(f"With PULLPLANE_SERVER set, only these commands work: {', '.join(PORTABLE)}. Unset it.")
        django.setup()
        gc.freeze()  # Everything loaded so far lives until exit, so exempt it from garbage collection.
        if arguments[0] not in get_commands() and arguments[0] != "help":
            from controlplane.documents import suggest

            hint = suggest(arguments[0], [*COMMANDS, *get_commands()])
            raise SetupError(f"There is no command {arguments[0]!r}.{hint} See `pullplane --help`.")
        ManagementUtility(["pullplane", *arguments]).execute()
        sys.stdout.flush()
    except SetupError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _share_one_heap() -> None:
    """Limits glibc to one malloc arena. Per-thread arenas hold on to freed memory, and gain no speed under the GIL."""
    import ctypes

    m_arena_max = -8
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(m_arena_max, 1)


def _usage() -> str:
    return "\n".join(
        [
            "usage: pullplane COMMAND [options]",
            "",
            *(f"  {name:<15}{summary}" for name, summary in COMMANDS.items()),
            "",
            "`pullplane COMMAND --help` describes one. Django's own commands work too, such as",
            "changepassword, createsuperuser and check; `pullplane help --commands` lists them all.",
        ]
    )
