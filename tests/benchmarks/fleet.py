"""What the scenarios share: a control plane full of namespaces, and an installation that serves it."""

import base64
import json
import secrets
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import count
from urllib.parse import urlencode

import yaml

from tests.benchmarks.contenders import Contender, race
from tests.benchmarks.references.objects import namespace_names
from tests.support.cluster import LocalCluster
from tests.support.processes import CHECKOUT, Installed
from tests.support.product import registry
from tests.support.pull_secrets import auths_of, password_of
from tests.support.waiting import eventually

NAMESPACES = 10_000
# The plain loop is slow and linear, so it does one namespace in this many.
PLAIN_SHARE = 20
BINDING = "pull"
# Other people's Secrets, which are not pull Secrets.
FOREIGN = "/api/v1/namespaces/default/secrets"
FOREIGN_MEGABYTES = 150
FOREIGN_SECRET_BYTES = 250_000


class Bench:
    """Given to each scenario."""

    def __init__(self, folder, scale, cleanup, databases, pid_folder, idle_seconds):
        self.folder, self.scale, self.cleanup = folder, scale, cleanup
        self.databases, self.pid_folder, self.idle_seconds = databases, pid_folder, idle_seconds
        # Sentences for below the table.
        self.notes = set()

    def scaled(self, number, least=1):
        return max(least, round(number * self.scale))

    @cached_property
    def fleet(self):
        """Shared, and left converged by each scenario. One that would spoil it takes its `own_fleet`."""
        return self.cleanup.enter_context(self.own_fleet("shared", self.scaled(NAMESPACES)))

    @contextmanager
    def own_fleet(self, name, size, cluster_type=LocalCluster):
        folder = self.folder / name
        with cluster_type(folder / "cluster") as cluster, closing(Installed(folder)) as pullplane:
            yield Fleet(cluster, pullplane, size)


class Fleet:
    def __init__(self, cluster, pullplane, size):
        self.cluster, self.pullplane, self.size = cluster, pullplane, size
        self.names = namespace_names(size)
        self.sample = max(10, size // PLAIN_SHARE)
        self.password = "first-password"
        self._logs = count()
        cluster.apply(yaml.safe_load_all(pullplane("rbac").out))
        # The references log in as Pullplane does, so that the server checks and queues their requests alike.
        token = cluster.account_token("kube-system", "pullplane")
        login = json.dumps({"url": cluster.url, "ca": cluster.ca_pem, "token": token})
        self._reference_env = pullplane.env | {"BENCH_LOGIN": login, "PYTHONPATH": str(CHECKOUT)}
        self._fill()
        pullplane.apply({"kind": "Cluster", "name": "main", "kubeconfig": cluster.kubeconfig(token)}, registry())
        pullplane.sync()

    def _fill(self):
        """Each contender links an account of its own, so that none makes another's write stale."""
        self.create(("/api/v1/namespaces", {"metadata": {"name": name}}) for name in self.names)
        for account, names in ("floor", self.names), ("plain", self.names[: self.sample]):
            body = {"metadata": {"name": account}}
            self.create((f"/api/v1/namespaces/{name}/serviceaccounts", body) for name in names)
        eventually(lambda: len(list(self._in_fleet("serviceaccounts", "default"))) == self.size, timeout=300)

    def create(self, paths_and_bodies):
        with ThreadPoolExecutor(8) as pool:
            for _ in pool.map(lambda item: self.cluster.request("POST", *item) and None, paths_and_bodies):
                pass

    def add_foreign_secrets(self, megabytes):
        data = {"blob": base64.b64encode(secrets.token_bytes(FOREIGN_SECRET_BYTES)).decode()}
        numbers = range(megabytes * 1_000_000 // FOREIGN_SECRET_BYTES)
        self.create((FOREIGN, {"metadata": {"name": f"theirs-{number}"}, "data": data}) for number in numbers)

    def command(self, *arguments, status=0):
        return Contender([*self.pullplane.command, *arguments], self._log(arguments[0]), self.pullplane.env, status)

    def reference(self, module, *arguments):
        command = [sys.executable, "-m", f"tests.benchmarks.references.{module}", *arguments]
        return Contender(command, self._log(module), self._reference_env)

    def _log(self, name):
        return self.pullplane.folder / f"{name}-{next(self._logs)}.log"

    def bind(self, names):
        """Also to the namespaces `new-*` and the accounts `app-*`, which a scenario may make."""
        common = {"registries": ["reg"], "namespaces": ["team-*", "new-*"], "service_accounts": ["default", "app-*"]}
        self.pullplane.apply(*({"kind": "PullSecretBinding", "name": name, **common} for name in names))

    def change_password(self):
        self.password = secrets.token_hex(7)
        self.pullplane.apply(registry(password=self.password))

    @cached_property
    def first_rollout(self):
        """It can happen only once, and most scenarios start from its result."""
        self.bind([BINDING])
        return self.race_writers("rollout")

    def converged(self):
        assert self.first_rollout
        return self

    def race_writers(self, work):
        """Pullplane, the floor, and the seconds that the plain loop would take over the whole fleet."""
        (start_up,) = race(self.reference("plain", 0, self.password))
        pullplane, floor, plain = race(
            self.command("sync"),
            self.reference("floor", work, self.size, self.password),
            self.reference("plain", self.sample, self.password),
        )
        self.check(BINDING, "default", self.size)
        self.check("floor", "floor", self.size)
        self.check("plain", "plain", self.sample)
        return pullplane, floor, start_up.seconds + (plain.seconds - start_up.seconds) * self.size / self.sample

    def check(self, secret, account, expected):
        """That the work was really done: each Secret holds the current password, and is linked."""
        passwords = Counter(self.password_in(found) for found in self._in_fleet("secrets", secret))
        assert passwords == {self.password: expected}, f"{secret}: {passwords}, of {expected}"
        accounts = self._in_fleet("serviceaccounts", account)
        linked = sum({"name": secret} in found.get("imagePullSecrets", ()) for found in accounts)
        assert linked == expected, f"{secret}: {linked} links, of {expected}"

    @staticmethod
    def password_in(secret):
        return password_of(next(iter(auths_of(secret).values())))

    def _in_fleet(self, plural, name):
        query = urlencode({"fieldSelector": f"metadata.name={name}"})
        items = self.cluster.request("GET", f"/api/v1/{plural}?{query}")["items"]
        return (item for item in items if item["metadata"]["namespace"].startswith("team-"))

    @contextmanager
    def watcher(self):
        """`pullplane watch`, once it has listed the cluster and ended its first pass."""
        before = self._last_pass()
        with self.command("watch") as watcher:
            watcher.resume()
            watcher.wait_until_quiet(1)
            eventually(lambda: self._last_pass() != before, timeout=300, message="The watcher ended no pass")
            watcher.wait_until_quiet(1)
            yield watcher

    def _last_pass(self):
        return self.pullplane.status("cluster", "main")["last_pass_at"]
