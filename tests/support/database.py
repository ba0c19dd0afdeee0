"""A pytest plugin: after each test, the database goes back to the rows that migrating left in it.

Django's own way flushes it, and then makes every content type, permission and group again. That takes longer than most
tests do.
"""

import pytest
from django.db import connection, transaction
from django.test import TransactionTestCase


@pytest.fixture(scope="session")
def django_db_keepdb():
    """It goes with the run's home folder. Dropping it first would fail under a live server's open connection."""
    return True


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock(), connection.cursor() as cursor:
        tables = map(connection.ops.quote_name, connection.introspection.django_table_names(only_existing=True))
        migrated = {table: cursor.execute(f"SELECT * FROM {table}").fetchall() for table in tables}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda test: _restore(migrated))
        yield


def _restore(tables):
    # Foreign keys are checked at the commit, so the order of the tables does not matter.
    with transaction.atomic(), connection.cursor() as cursor:
        for table, rows in tables.items():
            cursor.execute(f"DELETE FROM {table}")
            if rows:
                cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(rows[0]))})", rows)
