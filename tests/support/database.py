"""A pytest plugin: after each test, the database goes back to the rows that migrating left in it.

Django's own way flushes it, and then makes every content type, permission and group again. That takes longer than most
tests do.
"""

import pytest
from django.test import TransactionTestCase

from tests.support import dumps


@pytest.fixture(scope="session")
def django_db_keepdb():
    """It goes with the run's home folder. Dropping it first would fail under a live server's open connection."""
    return True


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        migrated = dumps.dump()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda test: dumps.load(migrated))
        yield
