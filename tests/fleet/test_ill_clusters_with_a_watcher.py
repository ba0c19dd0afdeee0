"""A watcher sets an ill cluster aside, serves the others meanwhile, and takes it back."""

import logging

import pytest

from controlplane.engine.presence import WATCHED_BY, watched_clusters
from controlplane.models import Cluster, Lease
from controlplane.watch import cluster as cluster_module
from tests.fleet.illnesses import BRIEF, ENDLESS, each_illness
from tests.fleet.scene import names, password_in, serve_new_namespace, wait_until_linked
from tests.support.waiting import eventually
from tests.support.watching import watching


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(cluster_module, "ASIDE_SECONDS", (0.1, 0.1))
    # Far longer than the brief deadline, so that no request waits the pause out, whenever it starts.
    monkeypatch.setattr("controlplane.kube.client.LONGEST_PAUSE_SECONDS", 3)
    monkeypatch.setattr("controlplane.engine.execution.FIRST_PROBE_SECONDS", 0.1)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@each_illness
def test_an_ill_cluster_shows_as_failing_is_set_aside_and_is_taken_back(scene, deadlines, caplog, fall_ill, reason):
    ill, healthy = scene.deliver(2)
    with scene.watched():
        deadlines[ill.name] = BRIEF
        fall_ill(ill)
        scene.change_password("second-password")

        eventually(lambda: scene.states() == {ill.name: ("error", reason), healthy.name: ("ready", "")})
        scene.wait_for_password("second-password", [healthy])
        ill.add_namespace("team-new")
        serve_new_namespace([healthy], "team-new")
        scene.change_password("third-password")
        scene.wait_for_password("third-password", [healthy])
        assert scene.pullplane.status("binding", "pull")["phase"] != "ready"

        del deadlines[ill.name]
        ill.heal()

        wait_until_linked(ill, "team-new")
        eventually(lambda: password_in(ill) == password_in(ill, namespace="team-new") == "third-password")
        serve_new_namespace([ill], "team-newer")
        eventually(lambda: scene.is_ready() and watched_clusters() == {ill.name, healthy.name})
    (warning,) = warnings(caplog)
    assert warning.startswith(f"{ill.name} is set aside")


def test_a_cluster_that_is_silent_from_the_start_is_reported_and_later_watched(scene, deadlines):
    ill, healthy = scene.deliver(2)
    deadlines[ill.name] = BRIEF
    ill.silence()
    with watching():
        serve_new_namespace([healthy], "team-new")
        eventually(lambda: scene.state(ill) == ("error", "Unreachable") and watched_clusters() == {healthy.name})

        del deadlines[ill.name]
        ill.heal()

        eventually(lambda: scene.is_ready() and watched_clusters() == {ill.name, healthy.name})
        serve_new_namespace([ill], "team-new")


def test_a_cluster_that_is_set_aside_is_left_alone_until_its_retry_or_a_request(scene, deadlines, monkeypatch):
    monkeypatch.setattr(cluster_module, "ASIDE_SECONDS", (ENDLESS, ENDLESS))
    ill, healthy = scene.deliver(2)
    with scene.watched() as watcher:
        deadlines[ill.name] = BRIEF
        ill.silence()
        scene.change_password("second-password")
        eventually(lambda: scene.state(ill) == ("error", "Unreachable") and watcher.share.watchers[ill.name].idle)
        del deadlines[ill.name]
        ill.heal()
        scene.simulator.reset()

        ill.add_namespace("team-new")
        scene.change_password("third-password")
        scene.wait_for_password("third-password", [healthy])
        serve_new_namespace([healthy], "team-new")
        assert scene.asked() == {healthy.name}

        scene.pullplane.apply(ill.record(labels={"mended": "yes"}))
        wait_until_linked(ill, "team-new")
        eventually(lambda: password_in(ill) == "third-password" and scene.is_ready())


def test_while_passes_hang_the_others_are_served_and_the_leases_are_renewed(scene, deadlines):
    *ill, healthy = scene.deliver(4)
    with scene.watched():
        deadlines |= dict.fromkeys(names(ill), ENDLESS)
        for cluster in ill:
            cluster.silence()
        try:
            scene.change_password("second-password")
            eventually(lambda: all(cluster.load().in_flight for cluster in ill))
            first = dict(Lease.objects.filter(name__contains="watch").values_list("name", "expires_at"))

            scene.change_password("third-password")
            scene.wait_for_password("third-password", [healthy])
            serve_new_namespace([healthy], "team-new")

            assert {WATCHED_BY + cluster.name for cluster in ill} < first.keys()
            eventually(lambda: all(Lease.objects.get(name=name).expires_at > first[name] for name in first))
            # The write, and the probe that tells a slow write from a silent cluster.
            assert all(1 <= cluster.load().peak_in_flight <= 2 for cluster in ill)
        finally:
            for cluster in ill:
                cluster.heal()
        scene.wait_for_password("third-password")


def test_a_cluster_whose_pass_is_stuck_is_let_go_until_that_pass_ends(scene, deadlines, monkeypatch):
    ill, healthy = scene.deliver(2)
    with scene.watched() as watcher:
        deadlines[ill.name] = ENDLESS
        ill.silence()
        try:
            scene.change_password("second-password")
            scene.wait_for_password("second-password", [healthy])
            eventually(lambda: ill.load().in_flight == 2 and watcher.share.watchers[healthy.name].idle)
            monkeypatch.setattr(cluster_module, "STUCK_SECONDS", 0.5)

            eventually(lambda: Lease.holders(WATCHED_BY).keys() == watched_clusters() == {healthy.name})
            assert watcher.why_stuck() == "a pass has stopped moving"
        finally:
            ill.heal()

        serve_new_namespace([ill], "team-new")
        eventually(lambda: watched_clusters() == {ill.name, healthy.name} and not watcher.why_stuck())


def test_clusters_whose_writes_hang_leave_threads_for_another(scene, deadlines):
    *ill, healthy = scene.deliver(21)
    with scene.watched():
        deadlines |= dict.fromkeys(names(ill), ENDLESS)
        for cluster in ill:
            cluster.slow(ENDLESS, writes_only=True)
        try:
            for burst in range(4):
                for cluster in ill:
                    cluster.add_namespace(f"team-hanging-{burst}")
                eventually(lambda: all(cluster.load().in_flight for cluster in ill))
                serve_new_namespace([healthy], f"team-new-{burst}")

            scene.change_password("second-password")
            eventually(lambda: password_in(healthy) == "second-password")
        finally:
            for cluster in ill:
                cluster.heal()


def test_a_failure_that_only_another_process_met_is_retried_by_the_watcher(scene):
    (cluster,) = scene.deliver(1)
    with scene.watched():
        Cluster.objects.update(phase="error", reason="Unreachable", failures=1)

        eventually(lambda: scene.state(cluster) == ("ready", ""))
        assert scene.live_reads()[cluster.name]
