"""Checks before a command runs: the database is migrated, and the encryption keys fit it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from controlplane.errors import SetupError
from controlplane.models import Installation

MIGRATION_LOCK = 0x70756C6C


def require_database() -> None:
    """Migrates an empty database. One with data is never upgraded here, since the operator should back it up first."""
    if _pending():
        with migration_lock():
            if not _applied():
                call_command("migrate", verbosity=0, interactive=False, locked=True)
            elif _pending():
                raise SetupError("The database is older than this Pullplane. Back it up, then run `pullplane migrate`.")
    Installation.ensure()


def is_set_up() -> bool:
    return not _pending()


@contextmanager
def migration_lock() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with Path(f"{settings.DATABASES['default']['NAME']}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])


def _applied() -> set[tuple[str, str]]:
    recorder = MigrationRecorder(connection)
    return set(recorder.migration_qs.values_list("app", "name")) if recorder.has_table() else set()


def _pending() -> set[tuple[str, str]]:
    return _shipped() - _applied()


@cache
def _shipped() -> set[tuple[str, str]]:
    """Finds the migrations by file name, since Django's loader imports them all and would slow every command."""
    return {
        (app.label, path.stem) for app in apps.get_app_configs() for path in Path(app.path).glob("migrations/[0-9]*.py")
    }
