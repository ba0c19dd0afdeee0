"""`watch`, `qcluster` and `sync` at once, judged by the API server's own history of the Secrets."""

import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.follower import Follower
from tests.support.product import binding, registry
from tests.support.pull_secrets import auths_of, password_of
from tests.support.waiting import eventually
from tests.support.watching import cluster

NAMESPACES = 20
CHANGES = 12


def number_in(secret):
    return int(password_of(*auths_of(secret).values()).removeprefix("password-"))


@pytest.fixture
def stored(kube):
    """Each namespace's passwords, in the order that they are stored.

    The watch runs from the start, because the API server may no longer have the history afterwards.
    """
    numbers, finished = defaultdict(list), threading.Event()

    def note(old, new):
        if (old or new)["metadata"]["name"] == kube.prefix:
            assert new, "A Secret was deleted"
            numbers[new["metadata"]["namespace"]].append(number_in(new))

    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(Follower(kube.control_plane, "/api/v1/secrets", note).run, finished)
        yield numbers
        finished.set()
        following.result()


def test_no_secret_goes_back_to_an_older_password(installed, kube, kubeconfig, stored):
    namespaces = kube.namespaces(NAMESPACES)
    installed.apply(cluster(kubeconfig), registry(password="password-0"), binding(kube, secret_name=kube.prefix))
    daemons = [installed.start("qcluster"), installed.start("watch")]
    finished, syncs = threading.Event(), []

    def keep_syncing():
        while not finished.is_set():
            syncs.append(installed.run("sync"))

    with ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(keep_syncing)
        try:
            eventually(lambda: kube.secrets(kube.prefix), timeout=60)
            change_passwords(installed)
        finally:
            finished.set()
        syncing.result()

    eventually(lambda: [number_in(s) for s in kube.secrets(kube.prefix).values()] == [CHANGES] * NAMESPACES)
    eventually(lambda: [numbers[-1:] for numbers in list(stored.values())] == [[CHANGES]] * NAMESPACES)
    assert sorted(stored) == sorted(namespaces)
    for namespace, numbers in stored.items():
        assert numbers == sorted(set(numbers)), namespace
    assert max(map(len, stored.values())) > 2
    assert all(daemon.alive for daemon in daemons)
    assert "Traceback" not in "".join([daemon.log for daemon in daemons] + [ran.err for ran in syncs])


def change_passwords(installed):
    """In one process, so that each change lands while the last is being rolled out. Each makes a job due as well."""
    script = f"""
import time
from datetime import timedelta
from django.core.management import call_command
from django.utils import timezone
from controlplane.models import Cluster

for number in range(1, {CHANGES + 1}):
    with open("password.json", "w") as manifest:
        manifest.write({json.dumps(registry(password="password-%d"))!r} % number)
    Cluster.objects.update(last_pass_at=timezone.now() - timedelta(hours=1))
    call_command("apply", "-f", "password.json")
    time.sleep(0.1 * (number % 5))
"""
    installed("shell", "-c", script)
