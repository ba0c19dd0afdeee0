"""A cluster whose Secret a Registry follows is asked only when that is of use, and is woken when it is let go."""

import pytest

from controlplane.engine import jobs
from tests.fleet.scene import NAMESPACE, binding, password_in, run_jobs
from tests.support.kube import Kube
from tests.support.product import registry
from tests.support.waiting import eventually

HOST = "registry.example.com"


def follower(cluster, name="source", namespace="default"):
    """Creates the Secret, and returns a Registry that follows it."""
    Kube(cluster).create_secret(namespace, name, {HOST: {"username": "bot", "password": "followed"}})
    source = {"auth": "secret", "source_secret": f"{cluster.name}/{namespace}/{name}"}
    return {"kind": "Registry", "name": "vendor", "server": HOST, "check_credential": False, **source}


def reads_of_the_source(cluster):
    return sum((request.verb, request.name) == ("get", "source") for request in cluster.requests())


def test_the_jobs_read_it_at_each_tick_and_not_for_a_change_elsewhere(scene):
    source, other = scene.deliver(2)
    scene.pullplane.apply(follower(source))
    scene.catch_up()

    scene.pullplane.apply(binding("new", clusters=[other.name]))
    run_jobs()
    assert scene.asked() == {other.name}

    jobs.tick()
    assert reads_of_the_source(source) == 1


def test_a_watcher_does_not_read_it_for_a_change_elsewhere(scene):
    source, other = scene.deliver(2)
    scene.pullplane.apply(follower(source))
    scene.catch_up()
    with scene.watched() as watcher:
        for number in range(5):
            scene.pullplane.apply(binding(f"new-{number}", clusters=[other.name]))
            eventually(lambda number=number: password_in(other, f"new-{number}"))
            scene.wait_until_idle(watcher)

    # Of the runs that the watcher's first passes asked for, one may still have been under way, and one queued.
    assert reads_of_the_source(source) <= 2


def test_a_cluster_that_gives_no_answer_is_not_asked_again_until_it_is_back(scene, monkeypatch):
    monkeypatch.setattr("controlplane.kube.client.LONGEST_PAUSE_SECONDS", 0)
    (source,) = scene.deliver(1)
    scene.pullplane.apply(follower(source))
    source.throttle()
    scene.pullplane.sync(status=1)
    assert scene.pullplane.status("registry", "vendor")["reason"] == "SourceUnreachable"
    scene.simulator.reset()

    jobs.tick()
    assert not source.requests()

    source.heal()
    scene.pullplane.apply(source.record(labels={"mended": "yes"}))
    run_jobs()
    jobs.react()
    assert scene.pullplane.status("registry", "vendor")["reason"] != "SourceUnreachable"


@pytest.mark.parametrize("how", ["deleted", "moved"])
def test_a_secret_that_is_no_longer_followed_is_adopted_at_once(scene, how):
    old, new = scene.add(2)
    scene.pullplane.apply(registry(), follower(old, "pull", NAMESPACE), binding(adopt=True, clusters=[old.name]))
    run_jobs()
    assert password_in(old) == "followed"

    if how == "deleted":
        scene.pullplane("delete", "registry", "vendor")
    else:
        scene.pullplane.apply(follower(new))
    run_jobs()

    assert password_in(old) == "first-password"
