"""`get clusters` sums a large fleet up for a person, and gives a script every row."""

import io
import json

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.models import Cluster
from tests.controlplane.admin import large_fleet
from tests.controlplane.admin.large_fleet import THROTTLED, UNREACHABLE, UNWATCHED, make_ill, name_of


class Terminal(io.StringIO):
    def isatty(self):
        return True


def at_a_terminal(*arguments):
    call_command("get", "clusters", *arguments, stdout=(terminal := Terminal()))
    return terminal.getvalue().splitlines()


@pytest.fixture
def large(pullplane):
    large_fleet.build(bindings=0)


def test_a_healthy_fleet_takes_three_lines(large):
    Cluster.objects.filter(name=name_of(7)).update(last_pass_at="2020-01-01T00:00:00Z")

    total, oldest, hint = at_a_terminal()

    assert total == "300 clusters: 300 ready."
    assert oldest.startswith("Of the ready ones, eu-west-007 has the oldest complete pass: ")
    assert oldest.endswith(" y ago.")
    assert "--all" in hint


def test_what_is_wrong_comes_first_and_like_problems_are_cut_short(large):
    make_ill(range(2), UNWATCHED)
    make_ill(range(100, 127), UNREACHABLE)
    make_ill([299], THROTTLED)
    Cluster.objects.filter(name=name_of(299)).update(message="Slow\x1b[2J down.", last_pass_at=None)

    lines = [" ".join(line.split()) for line in at_a_terminal()]

    assert lines[:2] == ["NAME PHASE REASON LAST PASS MESSAGE", "us-east-299 error Throttled never Slow [2J down."]
    assert [line.split()[2] for line in lines[2:7] + lines[8:10]] == ["Unreachable"] * 5 + ["Unwatched"] * 2
    assert lines[7] == "... and 22 more: Unreachable"
    assert lines[11] == "300 clusters: 28 error, 2 degraded, 270 ready."


def test_a_pipe_json_and_the_options_keep_every_row_in_order_of_name(pullplane, large):
    make_ill(range(100, 130), UNREACHABLE)
    names = sorted(map(name_of, range(300)))

    title, *piped = pullplane("get", "clusters").out.splitlines()

    assert title.split() == ["NAME", "PHASE", "SERVER", "LAST", "PASS", "MESSAGE"]
    assert [line.split()[0] for line in piped] == names
    assert [line.split()[0] for line in at_a_terminal("--all")[1:] if not line.startswith(" ")] == names
    assert [row["name"] for row in json.loads("".join(at_a_terminal("-o", "json")))] == names
    assert sum(line.split()[1] == "error" for line in at_a_terminal("--phase", "error")) == 30


def test_a_small_fleet_is_listed_in_full_and_costs_as_many_queries(pullplane):
    large_fleet.build(clusters=20, bindings=0)
    with CaptureQueriesContext(connection) as made:
        assert len(at_a_terminal()) == 21
    few = len(made)
    large_fleet.add_clusters(range(20, 300))

    with CaptureQueriesContext(connection) as made:
        at_a_terminal()

    assert len(made) == few
