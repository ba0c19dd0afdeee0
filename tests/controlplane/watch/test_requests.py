"""What the watcher asks of the API server, and how fast."""

import threading
import time
from collections import Counter
from datetime import timedelta

import pytest

from controlplane.engine.backoff import FREE_REPAIRS
from tests.support.product import binding, registry
from tests.support.proxy import Answer, once
from tests.support.waiting import eventually
from tests.support.watching import bind, wait_until_served, watching


def asked(proxy):
    return [(request.method, request.path) for request in proxy.requests if not request.is_watch]


def test_a_new_namespace_costs_two_writes_a_repair_one_and_their_echoes_nothing(proxied, proxy, kube):
    with watching():
        bind(proxied, kube)
        proxy.requests.clear()
        namespace = kube.namespace("a")
        wait_until_served(kube, namespace)
        kube.delete_secret(namespace, "pull")
        wait_until_served(kube, namespace)
        kube.patch_account(namespace, "default", {"imagePullSecrets": None})
        wait_until_served(kube, namespace)
        # The same watches bring this, so by now the echoes have come and gone.
        last = kube.namespace("last")
        wait_until_served(kube, last)
        requests = asked(proxy)

    def serve(name):
        path = f"/api/v1/namespaces/{name}"
        return [("POST", f"{path}/secrets"), ("PATCH", f"{path}/serviceaccounts/default")]

    assert requests == serve(namespace) + serve(namespace) + serve(last)


def test_a_rollout_is_bounded_reuses_connections_and_lets_a_new_namespace_by(proxied, proxy, kube, settings):
    settings.WRITE_CONCURRENCY = 4
    bulk, newcomer = kube.namespaces(16), kube.name("new")
    go_on, held, lines = threading.Event(), [], set()

    def hold_half_way(request):
        if request.is_write:
            lines.add(threading.current_thread())  # The proxy has one thread for each connection.
            if request.path.split("/")[4] in bulk[8:]:
                held.append(request)
                go_on.wait(30)

    proxy.hook = hold_half_way
    proxy.requests.clear()
    with watching():
        try:
            proxied.apply(binding(kube))
            eventually(lambda: len(held) >= 3)
            wait_until_served(kube, kube.namespace("new"))
            assert set(kube.secrets("pull")) == {*bulk[:8], newcomer}
        finally:
            go_on.set()
        eventually(lambda: proxied.status("binding", "pull")["message"] == "17 ready.")
        proxied.apply(registry(password="second-password"))
        eventually(lambda: proxied.status("binding", "pull")["phase"] == "ready")
    assert proxy.most_concurrent_writes == 4
    assert Counter(method for method, path in asked(proxy) if method != "GET") == {"POST": 17, "PATCH": 34}
    assert len(lines) <= 8


def test_repairs_in_many_namespaces_share_one_bound(proxied, proxy, kube, settings):
    settings.WRITE_CONCURRENCY = 2
    namespaces, go_on = kube.namespaces(6), threading.Event()
    with watching():
        bind(proxied, kube)
        proxy.most_concurrent_writes = 0
        proxy.hook = lambda request: None if not request.is_write or go_on.wait(30) else Answer(500)
        for namespace in namespaces:
            kube.delete_secret(namespace, "pull")
        eventually(lambda: proxy.most_concurrent_writes >= 2)
        go_on.set()
        eventually(lambda: len(kube.secrets("pull")) == 6)
    assert proxy.most_concurrent_writes == 2


def test_after_a_429_nothing_is_written_until_retry_after_has_passed(proxied, proxy, kube):
    moments = []
    throttle = once(lambda request: request.is_write, lambda: Answer(429, headers={"Retry-After": "2"}))

    def hook(request):
        moments.extend([time.monotonic()] * request.is_write)
        return throttle(request)

    with watching():
        bind(proxied, kube)
        proxy.hook = hook
        wait_until_served(kube, kube.namespace("a"))
    # A lower bound, which a slow machine cannot break.
    assert moments[1] - moments[0] >= 2
    assert len(moments) == 3


@pytest.fixture
def long_hold(monkeypatch):
    """A repair is held back for long enough that a slow machine sees it too."""
    monkeypatch.setattr("controlplane.engine.backoff.delay", lambda count: timedelta(seconds=6))


def fight(operator, kube, namespace, undo):
    """Returns the target, once Pullplane holds a repair back."""
    for _ in range(FREE_REPAIRS):
        undo()
        eventually(lambda: "pull" in kube.pull_secrets_of(namespace))
    undo()
    return eventually(lambda: (target := operator.targets("pull")[namespace])["state"] == "error" and target)


def test_a_controller_that_undoes_a_link_is_slowed_and_named_until_it_stops(proxied, proxy, kube, long_hold):
    namespace = kube.namespace("a")
    account = f"/api/v1/namespaces/{namespace}/serviceaccounts/default"

    def undo():
        body = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        path = f"{account}?fieldManager=argocd-controller&force=true"
        theirs = {"imagePullSecrets": [{"name": "theirs"}]}
        kube.request("PATCH", path, body | theirs, content_type="application/apply-patch+yaml")

    with watching():
        bind(proxied, kube)
        proxy.requests.clear()
        target = fight(proxied, kube, namespace, undo)
        assert target["reason"] == "Contested"
        assert target["message"].startswith("argocd-controller keeps undoing")
        assert asked(proxy).count(("PATCH", account)) == FREE_REPAIRS

        eventually(lambda: proxied.targets("pull")[namespace]["reason"] == "")
    assert kube.pull_secrets_of(namespace) == ["theirs", "pull"]
    assert asked(proxy).count(("PATCH", account)) == FREE_REPAIRS + 1


def test_a_rival_that_leaves_no_managed_fields_is_named_by_its_annotation(fleet, kube, long_hold):
    namespace = kube.namespace("a")
    reset = {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "app"}}, "imagePullSecrets": None}
    with watching():
        bind(fleet, kube)
        target = fight(fleet, kube, namespace, lambda: kube.patch_account(namespace, "default", reset))
    assert target["message"].startswith("Argo CD keeps undoing")
