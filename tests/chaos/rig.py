"""Everything that a run consists of: two clusters behind proxies, PostgreSQL, a Harbor, AWS and six processes."""

import itertools
import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import django
import psycopg
import urllib3

from controlplane.sandbox.client import AdminClient
from controlplane.sandbox.process import LOOPBACK, free_port, is_listening
from controlplane.sandbox.rights import grant
from tests.chaos import clocks
from tests.chaos.aws import Aws
from tests.harbor.server import StandIn
from tests.harbor.state import ADMIN
from tests.support.cluster import LocalCluster
from tests.support.harbor import Harbor
from tests.support.postgres import LocalPostgres
from tests.support.processes import CHECKOUT, Installed
from tests.support.proxy import Proxy
from tests.support.registry import LocalRegistry
from tests.support.waiting import eventually

ROLES = ("serve", "qcluster", "watch")
# Shorter than the defaults, so that a run of minutes sees the periodic work overlap the watchers'.
SETTINGS = {"PULLPLANE_RESYNC_MINUTES": "1", "PULLPLANE_WATCH_SECONDS": "5", "PULLPLANE_WORKERS": "2"}


class Site:
    """A cluster. `admin` reaches it directly, and Pullplane through `proxy`."""

    def __init__(self, name, admin, proxy):
        self.name, self.admin, self.proxy = name, admin, proxy
        self.token = grant(admin, "--certificates", "--account-tokens", "--admission")
        self.as_pullplane = AdminClient(admin.url, admin.ca_pem, self.token)
        self.busy, self.illness_lock = threading.Lock(), threading.Lock()


class Replica:
    """Whoever holds `busy` may kill or freeze it."""

    def __init__(self, rig, role):
        self.rig, self.role = rig, role
        self.port = free_port()
        self.busy, self.clock_lock = threading.Lock(), threading.Lock()
        self.start()

    def start(self):
        bind = ["--bind", f"{LOOPBACK}:{self.port}"] if self.role == "serve" else []
        self.running = self.rig.product.start(self.role, *bind, wait=False)

    def signal(self, number):
        os.killpg(self.running.pid, number)

    @property
    def at_work(self):
        pid = self.running.pid
        if not self.running.alive:
            return False
        if self.role == "watch":
            return pid in self.rig.lease_holders("alive:watch:").values()
        with suppress(OSError):
            forked = Path(f"/proc/{pid}/task/{pid}/children").read_text()
            return bool(forked) and (self.role != "serve" or is_listening(self.port))
        return False


class Rig:
    def __init__(self, folder, cleanup):
        self.folder = folder
        self.postgres = LocalPostgres(folder / "postgres", durable=False)
        clusters = {name: LocalCluster(folder / name) for name in ("east", "west")}
        with ThreadPoolExecutor() as pool:
            starting = [pool.submit(cleanup.enter_context, cluster) for cluster in clusters.values()]
            self._install(cleanup)
            for started in starting:
                started.result()
        self.sites = [Site(name, admin, cleanup.enter_context(Proxy(admin))) for name, admin in clusters.items()]
        storage = cleanup.enter_context(LocalRegistry(folder / "registry"))
        self.stand_in = cleanup.enter_context(StandIn(storage.address, lock_seconds=0))
        self.harbor = Harbor(self.stand_in.url, ADMIN, "chaos")
        self.replicas = [Replica(self, role) for role in ROLES for _ in range(2)]
        self.own_exits, self.clock_was_fast = 0, False
        self.api_answers = Counter()
        self._turns = itertools.cycle(self.of("serve"))
        self._stopping = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()
        cleanup.callback(self.stop_pullplane)
        self.wait_until_at_work()

    def _install(self, cleanup):
        cleanup.enter_context(self.postgres)
        self.database_url = self.postgres.create_database("pullplane")
        # For `grant`, which runs a command in this process.
        os.environ |= {"PULLPLANE_HOME": str(self.folder / "own"), "DJANGO_SETTINGS_MODULE": "controlplane.settings"}
        django.setup()
        self.aws = cleanup.enter_context(Aws())
        self.product = Installed(self.folder, clocks.command(self.folder))
        self.product.env = self.aws.environment(self.product.env) | {"PYTHONPATH": str(CHECKOUT)}
        self.product.env |= {**SETTINGS, "PULLPLANE_DATABASE_URL": self.database_url}
        self.product("migrate")
        self._token = self.product.admin_token()

    def of(self, role):
        return [replica for replica in self.replicas if replica.role == role]

    def wait_until_at_work(self):
        eventually(lambda: all(replica.at_work for replica in self.replicas), 120, "Not every process is at work")

    def lease_holders(self, prefix):
        """The process id behind each unexpired lease. Empty while the database is away."""
        query = "SELECT name, holder FROM controlplane_lease WHERE starts_with(name, %s) AND expires_at > now()"
        with suppress(psycopg.OperationalError):
            return {name: int(holder.split("/")[1]) for name, holder in self.sql(query, [prefix])}
        return {}

    def sql(self, query, values=None):
        with psycopg.connect(self.database_url, autocommit=True) as database:
            return database.execute(query, values).fetchall()

    def api(self, method, path, body=None, *, accept=()):
        """As a client behind a load balancer: the replicas in turn, until one gives a definite answer."""
        deadline, last = time.monotonic() + 120, None
        while time.monotonic() < deadline:
            try:
                reply = next(self._turns).running.request(method, f"/api/v1/{path}", token=self._token, json=body)
            except urllib3.exceptions.HTTPError as error:
                last = error
            else:
                self.api_answers[reply.status] += 1
                if reply.status < 300 or reply.status in accept:
                    return reply.json() if reply.data else None
                last = f"{reply.status} {reply.data.decode()}"
                if reply.status < 500 and reply.status not in (409, 429):
                    break
            time.sleep(0.2)
        raise AssertionError(f"{method} {path}: {last}")

    def _supervise(self):
        """As a kubelet would. A process that starts while the database is away ends by itself."""
        while not self._stopping.wait(0.5):
            for replica in self.replicas:
                if replica.busy.acquire(blocking=False):
                    if not replica.running.alive:
                        self.own_exits += 1
                        replica.running.kill()
                        replica.start()
                    replica.busy.release()

    @property
    def is_running(self):
        return not self._stopping.is_set()

    def stop_pullplane(self):
        self._stopping.set()
        self._supervisor.join()
        for replica in self.replicas:
            with suppress(ProcessLookupError):
                replica.signal(signal.SIGKILL)
            replica.running.process.wait()

    def logs(self):
        return {running.log_path.name: running.log for running in self.product.started}
