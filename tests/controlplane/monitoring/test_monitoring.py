import time
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from controlplane.engine import jobs
from controlplane.models import Cluster
from controlplane.watch import fleet as watch
from tests.certs.conftest import scene
from tests.support.product import binding, real_registry
from tests.support.watching import bind, watching

__all__ = ["scene"]


def token_of(pullplane, *groups):
    User.objects.create_user(name := f"user-{len(groups)}").groups.set(Group.objects.filter(name__in=groups))
    return {"Authorization": f"Bearer {pullplane('token', 'create', name, '--read-only').out.strip()}"}


@pytest.fixture
def scrape(pullplane, client):
    headers = token_of(pullplane, "Auditors") | {"Host": "10.0.0.7:8000"}

    def values(name, /, **labels):
        families = text_string_to_metric_families(client.get("/metrics", headers=headers).content.decode())
        samples = [sample for family in families for sample in family.samples if sample.name == f"pullplane_{name}"]
        return [sample.value for sample in samples if labels.items() <= sample.labels.items()]

    return values


def test_metrics_need_an_auditors_token(pullplane, client):
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers=token_of(pullplane)).status_code == 403


def test_metrics_tell_of_targets_passes_checks_and_errors(fleet, kube, registry_login, scrape):
    _, taken, refusing = kube.namespace("a"), kube.namespace("b"), kube.namespace("c")
    kube.create_secret(taken, "pull")
    fleet.apply(real_registry(registry_login), binding(kube))
    with kube.refuse_writes(refusing):
        fleet.sync(status=1)

    assert [scrape("targets", binding="pull", state=s) for s in ("ready", "waiting", "conflict", "error")] == [
        [1],
        [0],
        [1],
        [1],
    ]
    assert scrape("record_phase", name="pull", phase="degraded") == [1]
    assert scrape("pass_duration_seconds_count", cluster="main") == [1]
    assert scrape("api_errors_total", cluster="main", reason="Forbidden")[0] >= 1
    assert scrape("credential_checks_total", name="reg", result="accepted")[0] >= 2
    Cluster.objects.update(last_pass_at=timezone.now() - timedelta(hours=1))
    assert 3600 <= scrape("cluster_last_pass_age_seconds")[0] < 4000


def test_metrics_tell_when_robots_and_tokens_expire(pullplane, kube, kubeconfig_with, harbor, scrape):
    kube.namespace("a")
    pullplane.apply(
        {"kind": "Cluster", "name": "main", "kubeconfig": kubeconfig_with("--account-tokens")},
        {"kind": "Registry", "name": "reg", "auth": "service_account", "cluster": "main", "server": "reg.example.com"},
        harbor.record(),
        binding(kube),
        binding(kube, "robot", registries=[], harbor_server="harbor", harbor_projects=[harbor.project("p")]),
    )
    pullplane.sync()

    now = time.time()
    assert scrape("expiry_timestamp_seconds", kind="token", name="pull") == [pytest.approx(now + 3600, abs=300)]
    assert scrape("renewal_timestamp_seconds", kind="robot") == [pytest.approx(now + 30 * 86400, abs=300)]
    assert scrape("expiry_timestamp_seconds", kind="robot")[0] > now + 60 * 86400


def test_metrics_tell_when_leaves_and_authorities_expire(scene, scrape):
    scene.served(lifetime="30d", ca_lifetime="90d")

    now = time.time()
    assert scrape("expiry_timestamp_seconds", kind="leaf") == [pytest.approx(now + 30 * 86400, abs=300)]
    assert scrape("renewal_timestamp_seconds", kind="ca") == [pytest.approx(now + 60 * 86400, abs=300)]
    assert scrape("certificates", phase="ready") == [1]


def test_a_service_in_conflict_gets_a_kubernetes_event(scene, kube):
    scene.service()
    kube.create_secret(scene.namespace, "web-tls")
    scene.authority()

    scene.sync(status=1)

    (event,) = kube.our_events(scene.namespace)
    assert (event["reason"], event["involvedObject"]["name"]) == ("ForeignSecret", "web")


def test_the_loop_route_notices_a_missing_worker_and_an_overdue_pass(fleet, client):
    assert client.get("/healthz/loop").content == b"no worker has reported lately\n"
    jobs.tick()
    fleet.sync()
    assert client.get("/healthz/loop").status_code == 200

    Cluster.objects.update(last_pass_at=timezone.now() - timedelta(hours=1))

    assert client.get("/healthz/loop").status_code == 503


def test_a_watcher_whose_loop_has_stopped_says_so(monkeypatch):
    watcher = watch.FleetWatcher()
    assert watcher.why_stuck() == ""

    monkeypatch.setattr(watch, "STUCK_SECONDS", -1)

    assert watcher.why_stuck() == "the loop has stopped turning"


def test_a_secret_in_conflict_gets_one_kubernetes_event(fleet, kube):
    namespace = kube.namespace("a")
    foreign = kube.create_secret(namespace, "pull")
    fleet.apply(binding(kube))

    fleet.sync(status=1)
    fleet.sync(status=1)

    (event,) = kube.our_events(namespace)
    assert (event["reason"], event["involvedObject"]["uid"]) == ("ForeignSecret", foreign["metadata"]["uid"])


def test_pages_allow_no_script_from_elsewhere_and_none_inline(pullplane, client):
    policy = client.get("/admin/login/").headers["Content-Security-Policy"]

    assert policy.startswith("default-src 'self';")
    assert "unsafe" not in policy


def test_a_watcher_that_ends_its_own_watches_counts_no_error(fleet, kube, scrape):
    with watching():
        bind(fleet, kube)
    fleet.sync()

    assert scrape("api_errors_total", cluster="main", reason="Unreachable") == []
