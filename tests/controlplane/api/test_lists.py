import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from tests.controlplane.api import crowd
from tests.controlplane.api.caller import Caller


@pytest.mark.slow
def test_every_list_costs_as_many_queries_with_10_000_targets_as_with_two(pullplane):
    crowd.add_people()
    callers = {user.username: Caller.of(pullplane, user) for user in User.objects.all()}

    def queries():
        counts = {}
        for who, caller in callers.items():
            # A token's first use is written down.
            caller("GET", "tokens/")
            for route in crowd.lists():
                with CaptureQueriesContext(connection) as made:
                    rows = caller("GET", route)["results"]
                assert rows or (who, route) in crowd.ALWAYS_EMPTY, f"{route} is empty for {who}"
                counts[who, route] = len(made)
        return counts

    crowd.add_rows(range(2), each=1)
    few = queries()
    with transaction.atomic():
        crowd.add_rows(range(2, 22), each=500)

    assert queries() == few
    assert callers["staff"]("GET", "targets/")["count"] == 10_002
    assert max(few.values()) <= 12
