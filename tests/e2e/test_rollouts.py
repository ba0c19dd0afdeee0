"""A login's life on three real clusters: a rollout that is killed, a client that keeps pulling, and the leak drill."""

import csv
import re
import shlex
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest
import yaml

from controlplane.engine.presence import WORKER
from controlplane.sandbox.rights import grant
from tests.bindings.inventory.scene import Workloads
from tests.bindings.versions.scene import STAGES, Scene
from tests.support.crane import crane_pull
from tests.support.own_clusters import three_clusters
from tests.support.processes import CHECKOUT
from tests.support.product import binding
from tests.support.proxy import Answer, Proxy
from tests.support.pull_secrets import auths_of, password_of
from tests.support.waiting import eventually
from tests.support.watching import cluster, watching

__all__ = ["three_clusters"]

ENVIRONMENTS = ("dev", "staging", "prod")


@pytest.fixture(scope="module")
def planes(three_clusters):
    """By name: the control plane, and a token with the rights that `rbac --scan` prints."""
    found = (kube.control_plane for kube in three_clusters.values())
    return {name: (plane, grant(plane, "--scan")) for name, plane in zip(ENVIRONMENTS, found, strict=True)}


@pytest.fixture
def new_scene(planes, registry_login):
    def make(operator, **kubeconfigs):
        prefix = Workloads(planes["dev"][0]).prefix
        kubes = {name: Workloads(plane, prefix) for name, (plane, _) in planes.items()}
        kubeconfigs = {name: plane.kubeconfig(token) for name, (plane, token) in planes.items()} | kubeconfigs
        clusters = {name: cluster(text, name, labels={"env": name}) for name, text in kubeconfigs.items()}
        for kube in kubes.values():
            kube.namespace("here")
        operator.apply(*clusters.values())
        return Scene(operator, clusters, kubes, registry_login)

    return make


class Killer:
    """Runs `qcluster`, and kills it in the middle of a write to a cluster. It notes each write that comes too early."""

    def __init__(self, installed, proxies):
        self.installed, self.open_stages, self.too_early = installed, set(), []
        self._ambush, self._killed = None, threading.Event()
        for name, proxy in proxies.items():
            proxy.hook = partial(self._meet, name)

    def _meet(self, name, request):
        if not (request.is_write and "/secrets" in request.path):
            return None
        if name not in self.open_stages:
            self.too_early.append(f"{name}: {request.method} {request.path}")
        if not self._ambush or self._ambush[0] != name:
            return None
        (_, lands), self._ambush = self._ambush, None
        self.installed.started[-1].kill()
        self._killed.set()
        return None if lands else Answer(500)

    def kill_at_write(self, name, *, lands):
        self._killed.clear()
        self._ambush = name, lands
        jobs = self.installed.start("qcluster")
        assert self._killed.wait(45), f"Nothing was written to {name}.\n{jobs.log}"
        eventually(lambda: jobs.reaped)

    def kill_at_rest(self, words):
        """Once the Registry's message has the words, and the jobs that start with `qcluster` have all run."""
        abandoned = set(self.sql("SELECT id FROM django_q_ormq WHERE lock > datetime('now')"))
        self.sql("DELETE FROM controlplane_lease WHERE name = ?", WORKER)
        jobs = self.installed.start("qcluster")

        def at_rest():
            assert self.sql("SELECT 1 FROM controlplane_lease WHERE name = ?", WORKER)
            assert words in self.sql("SELECT phase || ': ' || message FROM bindings_registry")[0][0]
            return abandoned.issuperset(self.sql("SELECT id FROM django_q_ormq"))

        eventually(at_rest, 45)
        jobs.kill()
        eventually(lambda: jobs.reaped)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.installed.database, timeout=30)) as database, database:
            return database.execute(statement, values).fetchall()


def test_a_rollout_that_is_killed_at_each_step_resumes_and_no_cluster_is_early(installed, planes, new_scene):
    with ExitStack() as running:
        proxies = {name: running.enter_context(Proxy(plane)) for name, (plane, _) in planes.items()}
        scene = new_scene(installed, **{name: proxy.kubeconfig(planes[name][1]) for name, proxy in proxies.items()})
        stages = [{"cluster_selector": "env=dev", "wait": "1h"}, STAGES[1]]
        scene.begin(rollout=stages)
        installed.env["PULLPLANE_WORKERS"] = "2"
        killer = Killer(installed, proxies)

        def deliver(name, held):
            """Killed before the write is made, and again after it is made and before it is recorded."""
            before = scene.held()
            killer.open_stages.add(name)
            killer.kill_at_write(name, lands=False)
            assert scene.held() == before
            killer.kill_at_write(name, lands=True)
            eventually(lambda: scene.held() == held)

        installed.apply(scene.record(2, rollout=stages))
        deliver("dev", [2, 1, 1])
        for _ in "the wait begins", "a restart does not end it":
            killer.kill_at_rest("goes to the stage env=staging at")
        killer.sql("UPDATE bindings_loginversion SET held_at = datetime(held_at, '-1 hour')")
        deliver("staging", [2, 2, 1])
        killer.kill_at_rest("waits for promotion")
        scene("promote")
        deliver("prod", [2, 2, 2])
        killer.kill_at_rest("ready: ")

    assert (killer.too_early, scene.states()) == ([], ["previous", "current"])
    held = [(row["cluster"], row["login_version"], row["held_until"] is None) for row in installed.get("holdings")]
    assert sorted(held) == [(name, number, number == 2) for name in sorted(planes) for number in (1, 2)]
    assert not [jobs.log for jobs in installed.started if "Traceback" in jobs.log]


@contextmanager
def pulling_throughout(scene):
    """A client keeps reading each cluster's Secret and pulling with it. Yields a wait for the logins that it uses."""
    finished, pulled_with = threading.Event(), {}

    def keep_pulling():
        while not finished.is_set():
            for name, kube in scene.kubes.items():
                (reference,) = kube.pull_secrets_of(scene.here)
                secret = kube.secret(scene.here, reference)
                pulled = crane_pull(secret, scene.login.image)
                assert pulled.returncode == 0, f"{name}: {pulled.stderr}"
                pulled_with[name] = int(auths_of(secret)[scene.login.server]["username"].rpartition("-")[2])

    def until_pulled_with(*numbers):
        eventually(lambda: client.done() or tuple(map(pulled_with.get, scene.kubes)) == numbers, 60, str(numbers))
        if client.done():
            client.result()

    with ThreadPoolExecutor(1) as pool:
        client = pool.submit(keep_pulling)
        try:
            yield until_pulled_with
        finally:
            finished.set()
        client.result()


def test_a_client_that_reads_its_secret_again_never_fails_through_rollout_and_rollback(pullplane, new_scene):
    scene = new_scene(pullplane)
    scene.begin(rollout=[{"cluster_selector": "env=dev"}, STAGES[1]])

    with watching(), pulling_throughout(scene) as until_pulled_with:
        until_pulled_with(1, 1, 1)
        scene.give(2)
        until_pulled_with(2, 2, 1)
        scene("promote")
        until_pulled_with(2, 2, 2)
        scene("rollback")
        until_pulled_with(1, 1, 1)
        scene.end(2)
        scene.give(3)
        until_pulled_with(3, 3, 1)
        scene("rollback")
        until_pulled_with(1, 1, 1)


def drill_blocks():
    """The commands of each block, as their arguments."""
    section = (CHECKOUT / "docs/security.md").read_text().partition("### A leaked Registry password")[2]
    blocks = re.findall(r"```sh\n(.*?)```", section.partition("\n## ")[0], re.DOTALL)
    return [[shlex.split(line.removeprefix("pullplane ")) for line in block.splitlines()] for block in blocks]


def test_the_leak_drill_leaves_no_copy_and_refuses_the_stale_pipeline(pullplane, new_scene, tmp_path, monkeypatch):
    scene = new_scene(pullplane)
    kubes, here, server, leaked = scene.kubes, scene.here, scene.login.server, scene.credentials(1)
    stale, paused = scene.record(1, "ghcr", rollout=STAGES), binding(scene.kube, "paused", registries=["ghcr"])
    pullplane.apply(stale, binding(scene.kube, registries=["ghcr"]), paused)
    pullplane.sync()
    pullplane.apply(paused | {"suspended": True})
    for name in "dev", "prod":
        kubes[name].login_secret(here, "by-hand", server, **leaked)
    kubes["prod"].workload(here, "shop", scene.login.image, own=["by-hand"])
    monkeypatch.chdir(tmp_path)
    give, find, confirm = drill_blocks()

    def follow(block):
        return [pullplane(*command).out for command in block]

    def copies():
        return sorted(
            (name, secret["metadata"]["name"])
            for name, kube in kubes.items()
            for secret in kube.request("GET", "/api/v1/secrets")["items"]
            if leaked["password"] in map(password_of, auths_of(secret).values())
        )

    assert len(copies()) == 8
    (tmp_path / "registry.yaml").write_text(yaml.safe_dump(scene.record(2, "ghcr", rollout=STAGES)))
    follow(give)
    assert copies() == [("dev", "by-hand"), ("prod", "by-hand")]
    assert pullplane.status("registry", "ghcr")["reason"] == "RevokedStillValid"

    listed = follow(find)[-1].splitlines()[1:]
    assert [tuple(line.split()[1:4]) for line in listed] == [(name, here, secret) for name, secret in copies()]

    scene.end(1)
    kubes["dev"].delete_secret(here, "by-hand")
    pullplane.apply(
        binding(scene.kube, "shop", registries=["ghcr"], clusters=["prod"], secret_name="by-hand", adopt=True)
    )
    *_, left, holdings = follow(confirm)

    assert (copies(), here in left) == ([], False)
    assert crane_pull(kubes["prod"].secret(here, "by-hand"), scene.login.image).returncode == 0
    ended = {(row["cluster"], row["secret"]) for row in csv.DictReader(holdings.splitlines()) if row["held_until"]}
    assert ended == {(name, secret) for name in kubes for secret in ("pull", "paused")}
    assert (pullplane.get("versions")[0]["safe_to_end"], pullplane.status("registry", "ghcr")["phase"]) == (
        True,
        "ready",
    )
    assert "was revoked" in pullplane.apply(stale, status=2).err
    pullplane.sync()
    assert copies() == []
