"""With no watcher, an ill cluster holds one worker at most, for a bounded time, and shows as failing."""

from datetime import timedelta

from django.utils import timezone

from controlplane.engine import jobs, sweep
from controlplane.engine.queue import wake
from controlplane.models import Cluster, Event, Lease
from tests.fleet.illnesses import BRIEF, ENDLESS, each_illness
from tests.fleet.scene import jobs_held_up_by, names, password_in, run_jobs
from tests.support.waiting import eventually


def end_back_off(*clusters):
    Cluster.objects.filter(name__in=names(clusters)).update(due_at=timezone.now())
    wake()


@each_illness
def test_an_ill_cluster_shows_as_failing_is_set_aside_and_is_taken_back(
    scene, deadlines, monkeypatch, fall_ill, reason
):
    # Far longer than the brief deadline, so that no request waits the pause out, whenever it starts.
    monkeypatch.setattr("controlplane.kube.client.LONGEST_PAUSE_SECONDS", 3)
    ill, healthy = scene.deliver(2)
    deadlines[ill.name], waits = BRIEF, []
    fall_ill(ill)

    for password in "second-password", "third-password":
        scene.change_password(password)
        run_jobs()
        assert password_in(healthy) == password
        assert scene.states() == {ill.name: ("error", reason), healthy.name: ("ready", "")}
        row = Cluster.objects.get(name=ill.name)
        waits.append(row.due_at - row.observed_at)
    assert timedelta(seconds=5) < waits[0] < waits[1] < timedelta(minutes=1)
    assert scene.pullplane.status("binding", "pull")["phase"] != "ready"

    scene.simulator.reset()
    scene.change_password("fourth-password")
    run_jobs()
    assert scene.asked() == {healthy.name}
    assert Cluster.objects.get(name=ill.name).failures == 2

    ill.heal()
    del deadlines[ill.name]
    end_back_off(ill)
    run_jobs()
    assert password_in(ill) == "fourth-password"
    assert scene.is_ready()
    actions = Event.objects.filter(kind="Cluster", action__in=["failed", "recovered"]).order_by("pk")
    assert list(actions.values_list("cluster", "action")) == [(ill.name, "failed"), (ill.name, "recovered")]


def test_editing_a_cluster_that_is_set_aside_ends_its_back_off(scene):
    (ill,) = scene.deliver(1)
    ill.throttle(retry_after=0)
    for password in "second-password", "third-password":
        scene.change_password(password)
        run_jobs()
    assert Cluster.objects.get().failures == 2
    ill.heal()

    scene.pullplane.apply(ill.record(labels={"mended": "yes"}))
    run_jobs()

    assert password_in(ill) == "third-password"


def test_one_worker_serves_change_after_change_while_several_clusters_hang(scene, deadlines):
    *ill, healthy = scene.deliver(4)
    deadlines |= dict.fromkeys(names(ill), ENDLESS)
    ill[0].silence()
    ill[1].trickle(5)
    ill[2].slow(ENDLESS)
    scene.change_password("second-password")

    with jobs_held_up_by(*ill) as worker:
        scene.wait_for_password("second-password", [healthy])
        scene.change_password("third-password")
        scene.wait_for_password("third-password", [healthy])

        assert not worker.done()
        eventually(lambda: [cluster.load().in_flight for cluster in ill] == [1, 1, 1])

    assert [password_in(cluster) for cluster in ill] == ["third-password"] * 3
    assert scene.is_ready()


def test_a_pass_that_hangs_keeps_its_lease_so_no_other_worker_joins_it(scene, deadlines, monkeypatch):
    monkeypatch.setattr(sweep, "RENEWAL_SECONDS", 0)
    (ill,) = scene.deliver(1)
    deadlines[ill.name] = ENDLESS
    ill.silence()
    scene.change_password("second-password")

    with jobs_held_up_by(ill):
        eventually(lambda: ill.load().in_flight)
        first = dict(Lease.objects.values_list("name", "expires_at"))
        assert sorted(name.partition(":")[0] for name in first) == ["pass", "sweep"]
        eventually(lambda: all(lease.expires_at > first[lease.name] for lease in Lease.objects.all()))

        jobs.pass_due_clusters()
        jobs.pass_cluster(ill.name)

        assert len(ill.requests()) == 1
    assert not Lease.objects.exists()


def test_clusters_that_have_failed_share_a_few_threads(scene, deadlines, monkeypatch):
    monkeypatch.setattr(sweep, "THREADS", 3)
    monkeypatch.setattr(sweep, "THREADS_FOR_FAILING", 2)
    monkeypatch.setattr("controlplane.runtime.pool.STALLED_SECONDS", 0.002)
    *ill, healthy = scene.deliver(5)
    deadlines |= dict.fromkeys(names(ill), BRIEF)
    for cluster in ill:
        cluster.silence()
    scene.change_password("second-password")
    run_jobs()
    deadlines |= dict.fromkeys(names(ill), ENDLESS)
    scene.simulator.reset()
    end_back_off(*ill)

    with jobs_held_up_by(*ill):
        eventually(lambda: len(scene.asked()) >= 2)
        scene.change_password("third-password")
        scene.wait_for_password("third-password", [healthy])

        assert len(scene.asked() - {healthy.name}) == 2


def test_a_real_qcluster_serves_the_healthy_and_reports_the_ill(scene, processes):
    throttling, trickling, healthy = scene.deliver(3)
    throttling.throttle(retry_after=60)
    trickling.trickle(1)
    scene.change_password("second-password")

    qcluster = processes.start("qcluster")

    scene.wait_for_password("second-password", [healthy])
    scene.change_password("third-password")
    scene.wait_for_password("third-password", [healthy])
    eventually(lambda: scene.state(trickling) == ("error", "Unreachable"))
    assert scene.state(throttling) == ("error", "Throttled")
    assert scene.state(healthy) == ("ready", "")
    assert "Traceback" not in qcluster.log


def test_bindings_still_name_an_ill_cluster_while_it_is_being_deleted(scene):
    ill, _ = scene.deliver(2)
    ill.throttle(retry_after=60)
    scene.pullplane.sync(status=1)

    scene.pullplane("delete", "cluster", ill.name)
    run_jobs()

    status = scene.pullplane.status("binding", "pull")
    assert (status["phase"], status["reason"]) == ("degraded", "ClusterUnavailable")
    assert status["message"].startswith(f"Cluster {ill.name}: ")
