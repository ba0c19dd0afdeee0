"""A whole `scan` process beside the bare lists and HEADs, and then delivery while the scheduled scan runs."""

import json
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from statistics import median

from tests.benchmarks.contenders import LONGEST_SECONDS, race
from tests.benchmarks.fleet import BINDING, FOREIGN, FOREIGN_MEGABYTES
from tests.benchmarks.references.wire import Wire
from tests.benchmarks.stopwatch import Stopwatch
from tests.benchmarks.table import Row
from tests.benchmarks.workloads import BOUND_USER, MISSING_SHARE, USERS, StillCluster, Workloads, password_of
from tests.support.registry import LocalRegistry
from tests.support.waiting import eventually

NAMESPACES = 1_000
IMAGES = 200
ROUNDS = 3
GAP_SECONDS = 0.1
# The allowance for "no delay", as for the healthy clusters beside ill ones.
SLOWDOWN = 1.25


def measure(bench):
    with (
        bench.own_fleet("scan", bench.scaled(NAMESPACES, least=10), StillCluster) as fleet,
        LocalRegistry(bench.folder / "scan-storage", users=USERS) as storage,
        closing(sqlite3.connect(fleet.pullplane.database, timeout=60, isolation_level=None)) as database,
    ):
        workloads = Workloads(fleet, storage, bench.scaled(IMAGES, least=MISSING_SHARE))
        workloads.create()
        size, megabytes = len(workloads.all), bench.scaled(FOREIGN_MEGABYTES)
        yield _time_row(f"Scan of {size:,} workloads with no pods", _race(fleet, storage, workloads, pods=0))

        workloads.start_pods()
        alone = _race(fleet, storage, workloads, pods=size)
        yield _time_row("The same with a running pod each", alone)
        yield Row("Scan memory, peak with those pods", "under 200 MB", f"{_peak(alone):.0f} MB", _peak(alone) < 200)

        fleet.add_foreign_secrets(megabytes)
        beside = _race(fleet, storage, workloads, pods=size)
        what, more = f"with {megabytes} MB of other people's Secrets", _peak(beside) - _peak(alone)
        yield _time_row(f"Scan time {what}", beside)
        yield Row(f"Scan memory {what}", "under 10 MB more", f"{more:+.1f} MB", more < 10)

        fleet.cluster.request("DELETE", FOREIGN)
        scheduled = ScheduledScan(fleet, workloads, database)
        yield _password_changes(fleet, storage, workloads, scheduled)
        yield _new_namespaces(fleet, scheduled)


def _race(fleet, storage, workloads, pods):
    """The scan and the bare scan of each round, with the findings of both checked."""
    heads, rounds = fleet.pullplane.folder / "heads.json", []
    heads.write_text(json.dumps(workloads.heads()))
    for _ in range(ROUNDS):
        before = _heads_served(storage)
        ours, bare = fleet.command("scan", "-o", "json", status=1), fleet.reference("scanning", storage.address, heads)
        rounds.append(race(ours, bare))
        workloads.check_report(json.loads(ours.output))
        seen = json.loads(bare.output)
        assert (seen["workloads"], seen["pods"], seen["secrets"]) == (len(workloads.all), pods, 2 * fleet.size), seen
        assert seen["heads"] == workloads.head_statuses(), seen
        served = _heads_served(storage) - before
        assert served == 2 * len(workloads.heads()), f"The scan and the bare scan sent {served} HEADs in all"
    return rounds


def _heads_served(storage):
    return (storage.folder / "registry.log").read_text().count('"HEAD /v2/')


def _time_row(what, rounds):
    ours, bare = sorted(rounds, key=lambda pair: pair[0].seconds / pair[1].seconds)[len(rounds) // 2]
    result = (
        f"{ours.seconds / bare.seconds:.2f} x: {ours.seconds:.1f} s against {bare.seconds:.1f} s "
        f"(CPU {ours.cpu_seconds:.1f} s against {bare.cpu_seconds:.1f} s)"
    )
    return Row(what, "3 x the bare lists and HEADs or less", result, ours.seconds <= 3 * bare.seconds)


def _peak(rounds):
    return max(ours.peak_megabytes for ours, _ in rounds)


class ScheduledScan:
    """Has a running `qcluster` begin its scan on demand, and follows the scan in the database."""

    def __init__(self, fleet, workloads, database):
        self._fleet, self._workloads, self._database = fleet, workloads, database

    def value(self, query):
        return self._database.execute(query).fetchall()[0][0]

    @property
    def is_running(self):
        return bool(self.value("SELECT count(*) FROM controlplane_lease WHERE name = 'scan'"))

    def wait_for_idle_jobs(self):
        eventually(lambda: not self.value("SELECT count(*) FROM django_q_ormq"), LONGEST_SECONDS, "Jobs are queued")

    @contextmanager
    def running(self):
        """`scan` is on for one scan only, so that the top of the hour starts none while none is wanted."""
        self._database.execute("DELETE FROM bindings_workload")
        self._database.execute("DELETE FROM bindings_scan")
        self._fleet.pullplane.apply({"kind": "Cluster", "name": "main", "scan": True})
        eventually(lambda: self.is_running, 120, "No scan began")
        yield
        self.wait_for_idle_jobs()
        self._database.execute("UPDATE controlplane_cluster SET scan = FALSE")
        stored = dict(self._database.execute("SELECT pull, count(*) FROM bindings_workload GROUP BY pull"))
        assert stored == Counter("fails" if one.failure else "ok" for one in self._workloads.all), stored


@contextmanager
def _jobs(fleet, scheduled):
    jobs = fleet.pullplane.start("qcluster")
    eventually(lambda: scheduled.value("SELECT count(*) FROM controlplane_lease"), 120, "No job ran")
    scheduled.wait_for_idle_jobs()
    yield
    jobs.stop()
    assert "Traceback" not in jobs.log, jobs.log


def _password_changes(fleet, storage, workloads, scheduled):
    users, alone, during, overtaken = (f"{BOUND_USER}-{number}" for number in count()), [], [], 0

    def change():
        """To a new user, so that the old login stays good and the scan's findings stay the same."""
        storage.set_user(user := next(users), password_of(user))
        return _time_change(fleet, scheduled, workloads.registry_record(user))

    with _jobs(fleet, scheduled):
        for _ in range(ROUNDS):
            alone.append(change())
            scheduled.wait_for_idle_jobs()
            with scheduled.running():
                during.append(change())
                overtaken += scheduled.is_running
    ratio = median(during) / median(alone)
    result = (
        f"{ratio:.2f} x: {median(during):.1f} s against {median(alone):.1f} s; "
        f"{overtaken} of {ROUNDS} ended before the scan"
    )
    what = f"Password change in {fleet.size:,} namespaces during a scheduled scan, with `qcluster` alone"
    return Row(what, f"{SLOWDOWN} x that with no scan, or less", result, ratio <= SLOWDOWN)


def _time_change(fleet, scheduled, record):
    """From the save's commit until a watch has seen the new password in every namespace."""
    cluster, revision = fleet.cluster, "SELECT revision FROM controlplane_installation"
    before, waiting = scheduled.value(revision), set(fleet.names)
    with closing(Wire(cluster.url, cluster.ca_pem, cluster.admin_token, timeout=120)) as wire:
        version = json.loads(wire.send("GET", "/api/v1/secrets?limit=1"))["metadata"]["resourceVersion"]
        events = wire.watch("/api/v1/secrets", version)
        with ThreadPoolExecutor(1) as pool:
            saving = pool.submit(fleet.pullplane.apply, record)
            eventually(lambda: scheduled.value(revision) != before or (saving.done() and saving.result()), 120)
            started = time.perf_counter()
            while waiting:
                _, secret = next(events)
                if fleet.password_in(secret) == record["password"]:
                    waiting.discard(secret["metadata"]["namespace"])
            return time.perf_counter() - started


def _new_namespaces(fleet, scheduled):
    names, alone, during = (f"new-{number}" for number in count()), [], []

    def sample():
        time.sleep(GAP_SECONDS)
        with Stopwatch(fleet.cluster, next(names), BINDING) as stopwatch:
            return stopwatch.create_namespace() * 1000

    with fleet.watcher() as watcher, _jobs(fleet, scheduled):
        for _ in range(ROUNDS):
            with scheduled.running():
                while scheduled.is_running:
                    during.append(sample())
            watcher.wait_until_quiet(0.1)
            alone += [sample() for _ in range(len(during) - len(alone))]
    ratio = median(during) / median(alone)
    result = (
        f"{ratio:.2f} x: median {median(during):.1f} ms against {median(alone):.1f} ms; "
        f"worst of {len(during)}: {max(during):.0f} ms against {max(alone):.0f} ms"
    )
    what, target = "New namespace during a scheduled scan, with `watch`", f"median {SLOWDOWN} x that with no scan"
    return Row(what, f"{target}, or less; worst under 1 s", result, ratio <= SLOWDOWN and max(during) < 1000)
