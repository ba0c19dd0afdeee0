"""The scheduled scan of whole clusters, and its metrics."""

from datetime import timedelta

import pytest
from django_q.models import OrmQ

from bindings.inventory.jobs import scan_due_clusters
from tests.controlplane.admin.browser import Browser
from tests.controlplane.api.caller import make_user
from tests.controlplane.monitoring.test_monitoring import scrape
from tests.support.clocks import HOUR, clock_off_by, scheduled_chores
from tests.support.proxy import Proxy
from tests.support.watching import cluster, token_for

__all__ = ["scrape"]


@pytest.fixture
def proxy(fleet, control_plane, kube, here, registry_login):
    kube.pod(here, "app", registry_login.image)
    with Proxy(control_plane) as proxy:
        fleet.apply(cluster(proxy.kubeconfig(token_for(control_plane)), scan=True))
        yield proxy


def tick():
    """Whether the chores queue a scan, which is then run."""
    OrmQ.objects.all().delete()
    scheduled_chores()
    queued = any(job.task["func"].endswith("scan_due_clusters") for job in OrmQ.objects.all())
    if queued:
        scan_due_clusters()
    return queued


def test_a_cluster_is_scanned_only_if_it_asks_for_it(fleet):
    assert not tick()


def test_a_cluster_is_scanned_once_in_each_period(fleet, proxy, here, settings, scrape):
    settings.SCAN_MINUTES = 60 * 24 * 30

    assert (tick(), tick()) == (True, False)

    assert [row["pull"] for row in fleet.get("workloads", "--namespace", here)] == ["fails"]
    failing = fleet.get("workloads", "--pull", "fails")
    assert sum(scrape("workload_containers", cluster="main", pull="fails")) == len(failing)
    assert scrape("scan_overdue_seconds") == [0]
    settings.SCAN_MINUTES = 60
    with clock_off_by(2 * HOUR):
        assert scrape("scan_overdue_seconds")[0] >= 3600
        assert tick()


def test_a_cluster_that_cannot_be_read_keeps_its_rows_and_is_tried_again(fleet, proxy, here, settings):
    settings.SCAN_MINUTES = 60 * 24 * 30
    tick()
    rows = fleet.get("workloads", "--namespace", here)
    proxy.refuse()

    assert "main: could not be read" in fleet("scan", status=1).out

    assert fleet.get("workloads", "--namespace", here) == rows
    assert "The last scan failed" in Browser(make_user(superuser=True)).text("/admin/inventory/")
    assert not tick()
    proxy.resume()
    with clock_off_by(timedelta(minutes=11)):
        assert tick()
    assert "The last scan failed" not in Browser(make_user(superuser=True)).text("/admin/inventory/")


def test_a_deleted_clusters_rows_go_with_it(fleet, proxy):
    tick()
    fleet("delete", "cluster", "main", "--gone")
    fleet.run("sync")

    assert fleet.get("workloads") == fleet.get("pull-secrets") == []
