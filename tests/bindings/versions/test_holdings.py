"""Which namespace held which version, from when until when."""

import csv
import io
import random
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from bindings.models import Delivery, Holding, PullSecretBinding, Route, Target
from bindings.records.versions import HOLDINGS
from bindings.versions import holdings
from controlplane.documents.spreadsheets import csv_lines
from controlplane.models import Cluster
from controlplane.runtime.clock import horizon
from tests.controlplane.access.people import listed, member_of, team
from tests.support.clocks import DAY, YEAR, clock_off_by
from tests.support.product import binding


@pytest.fixture
def scene(single):
    single.begin()
    return single


def spans(scene, *filters):
    rows = scene.pullplane.get("holdings", *filters)
    return [(row["namespace"].rpartition("-")[2], row["login_version"], row["held_until"] is None) for row in rows]


def test_they_follow_each_secret_and_outlive_its_binding(scene):
    scene.give(2)
    scene.settle()
    between = timezone.now().isoformat()
    scene.kube.namespace("late")
    scene.settle()
    scene.give(3)
    scene.settle()
    here = [("here", 1, False), ("here", 2, False), ("here", 3, True)]

    assert spans(scene) == [*here, ("late", 2, False), ("late", 3, True)]
    assert spans(scene, "--login-version", "1") == here[:1]
    assert spans(scene, "--until", between) == here[:2]
    assert spans(scene, "--since", between, "--namespace", scene.here) == here[1:]
    rows = scene.pullplane.get("holdings", "--namespace", scene.here)
    assert [row["held_until"] for row in rows[:2]] == [row["held_from"] for row in rows[1:]]
    assert scene.pullplane.get("holding", rows[1]["id"]) == rows[1]

    scene.pullplane("delete", "binding", "pull")
    scene.pullplane.sync()
    assert [held for *_, held in spans(scene, "--binding", "pull")] == [False] * 5
    with clock_off_by(YEAR + DAY):
        scene.tick()
    assert spans(scene) == list(Route.objects.all()) == []


def test_a_secret_that_could_not_be_written_goes_on_holding_the_old_version(scene):
    scene.kube.namespace("fine")
    scene.settle()
    with scene.kube.refuse_writes(scene.here):
        scene.give(2)
        scene.settle()
        assert [span for span in spans(scene) if span[2]] == [("here", 1, True), ("fine", 2, True)]
    scene.settle()
    assert [version for _, version, held in spans(scene) if held] == [2, 2]


def test_a_pass_whose_target_lost_to_a_newer_observation_does_not_move_the_holding(scene):
    Target.objects.update(observed_at=horizon())
    scene.give(2)
    assert scene.settle() == [2]

    assert list(Target.objects.values_list("holds", flat=True)) == ["reg:1"]
    assert spans(scene) == [("here", 1, True)]


def test_a_secret_that_cannot_be_removed_stays_with_its_own_registry_where_two_have_the_login(scene):
    scene.pullplane.apply(scene.record(1, "twin"), binding(scene.kube, "second", registries=["twin"]))
    scene.pullplane.sync()
    with scene.kube.refuse_writes(scene.here):
        scene.pullplane("delete", "binding", "second")
        scene.settle()

        rows = scene.pullplane.get("holdings", "--binding", "second")
        assert [(row["registry"], row["held_until"]) for row in rows] == [("twin", None)]


def test_they_end_when_the_cluster_is_gone(scene):
    scene.pullplane("delete", "cluster", "main", "--gone")
    scene.pullplane.run("sync")
    scene.tick()

    assert spans(scene) == [("here", 1, False)]


def test_a_member_sees_only_the_teams_own(scene):
    scene.kube.namespace("other")
    scene.pullplane.apply(
        team("shop", namespaces=[scene.here]), binding(scene.kube, "shop-own", team="shop", namespaces=[scene.here])
    )
    scene.pullplane.sync()
    member = member_of(scene.pullplane, "shop")

    assert listed(member, "holdings/", "binding") == ["shop-own"]
    assert listed(member, "versions/", "number") == []


def test_time_filters_take_ages_and_dates_and_name_what_they_cannot_read(scene):
    today = f"{timezone.now():%Y-%m-%d}"
    for kind in "holdings", "events":
        assert scene.pullplane.get(kind, "--since", "1h", "--until", today)
        assert scene.pullplane.get(kind, "--until", "1h") == []
        assert "is not a time" in scene.pullplane("get", kind, "--since", "yesterday", status=2).err
    assert scene.pullplane.get("events", "--since", "2999-01-01") == []


def test_csv_has_every_field_and_no_cell_is_a_formula(scene):
    (row,) = csv.DictReader(io.StringIO(scene.pullplane("get", "holdings", "-o", "csv").out))
    assert (row["namespace"], row["login_version"], row["held_until"]) == (scene.here, "1", "")
    assert "password" not in scene.pullplane("get", "registries", "-o", "csv").out.replace('"password"', "", 1).split(
        ","
    )

    cells = ["=1+1", " +1", "\t-1", "@SUM(A1)", "\r=1", 'a",=1', "a\n=1"]
    _, *rows = csv.reader(csv_lines(["x"], ({"x": cell} for cell in cells)))
    assert rows == [["'=1+1"], ["' +1"], ["' -1"], ["'@SUM(A1)"], ["' =1"], ['a",=1'], ["a =1"]]


class Recorder:
    """Stores targets as passes do, with no cluster."""

    def __init__(self):
        self.cluster, self.binding = Cluster.objects.create(name="c"), PullSecretBinding.objects.create(name="b")

    def set(self, versions):
        place = {"cluster": self.cluster, "binding": self.binding, "secret": "s"}
        Target.objects.filter(namespace__in=versions).delete()
        Target.objects.bulk_create(
            Target(namespace=name, holds=f"reg:{version}", revision=0, observed_at=timezone.now(), **place)
            for name, version in versions.items()
            if version
        )
        holdings.record("c", {("b", name, "s"): f"reg:{number}" if number else "" for name, number in versions.items()})


def test_rows_grow_with_secrets_plus_versions_and_not_with_their_product(db):
    recorder, names = Recorder(), [f"n{n}" for n in range(40)]
    for version in range(1, 21):
        for batch in names[:25], names[25:]:
            recorder.set(dict.fromkeys(batch, version))

    assert (Holding.objects.count(), Delivery.objects.count(), HOLDINGS.rows().count()) == (40, 20, 800)


@pytest.mark.parametrize("seed", range(5))
def test_the_list_has_every_true_span_to_within_five_minutes_and_never_a_shorter_one(db, seed):
    choose, recorder, truth = random.Random(seed), Recorder(), {f"n{n}": [] for n in range(5)}
    with time_machine.travel(timezone.now(), tick=False) as clock:
        for _ in range(40):
            clock.shift(timedelta(seconds=choose.choice([1, 100, 400])))
            version = choose.choice([None, 1, 2, 2, 3])
            chosen = choose.sample(sorted(truth), choose.randint(1, 5))
            recorder.set(dict.fromkeys(chosen, version))
            for its in (truth[name] for name in chosen):
                held = its[-1] if its and its[-1][2] is None else None
                if held and held[0] != version:
                    held[2] = timezone.now()
                if version and not (held and held[0] == version):
                    its.append([version, timezone.now(), None])

    for name, its in truth.items():
        for row, (version, start, end) in zip(HOLDINGS.rows().filter(namespace=name), its, strict=True):
            assert (row.login_version, row.held_until is None) == (version, end is None)
            assert start - holdings.TOGETHER <= row.held_from <= start
            assert end is None or end <= row.held_until <= end + holdings.TOGETHER
