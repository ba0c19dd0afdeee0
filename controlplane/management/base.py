"""The base of the commands: their exit statuses, and errors printed as a sentence rather than a traceback."""

import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import DatabaseError, InterfaceError, OperationalError

from controlplane.errors import InputError, Refusal, SetupError, Unavailable
from controlplane.management import startup, tables
from controlplane.management.local import Local
from controlplane.records.kinds import Draft

if TYPE_CHECKING:
    from controlplane.management.remote import Remote

FAILED = 1
BAD_INPUT = 2


class Command(BaseCommand):
    requires_system_checks: Any = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }
    needs_database = True

    def run(self, **options: Any) -> int | None:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            if self.needs_database:
                require_database()
            status = self.run(**options)
        except (InputError, Refusal, SetupError) as error:
            for line in str(error).splitlines():
                self.stderr.write(f"Error: {line}")
            status = BAD_INPUT
        except Unavailable as error:
            self.stderr.write(f"Error: {error}")
            status = FAILED
        except (OperationalError, InterfaceError) as error:
            self.stderr.write(f"Error: the database is not available: {' '.join(str(error).split())}")
            status = FAILED
        if status:
            sys.exit(status)

    def warn(self, message: str) -> None:
        self.stderr.write(f"Warning: {message}", self.style.WARNING)

    def table(self, columns: Mapping[str, str], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
        """A pipe or a file gets every column, whole times, and one line for each row."""
        if self.stdout.isatty() and rows:
            return tables.terminal_table(columns, rows, shutil.get_terminal_size().columns)
        return tables.table(columns, rows)

    def tell_saved(self, drafts: Sequence[Draft[Any]], suffix: str = "") -> None:
        for draft in drafts:
            self.stdout.write(f"{draft} {draft.outcome}{suffix}")
            for warning in draft.warnings:
                self.warn(f"{draft}: {warning}")


class PortableCommand(Command):
    """A command that also works against a remote Pullplane, through its API."""

    @property
    def needs_database(self) -> bool:  # type: ignore[override]
        return not settings.SERVER

    @property
    def remote(self) -> "Remote | None":
        """For a command whose route is not among the backend's."""
        return None if isinstance(self.backend, Local) else self.backend

    @cached_property
    def backend(self) -> "Local | Remote":
        if settings.SERVER:
            from controlplane.management.remote import Remote

            return Remote(settings.SERVER)
        return Local()


def require_database() -> None:
    try:
        startup.require_database()
    except OperationalError:
        raise
    except DatabaseError as error:
        cause = " ".join(str(error).split())
        raise SetupError(f"The database cannot be used: {cause}. Check PULLPLANE_DATABASE_URL.") from None


def subcommands(parser: ArgumentParser) -> Any:
    return parser.add_subparsers(dest="action", required=True)
