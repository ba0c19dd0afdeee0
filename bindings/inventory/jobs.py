"""The scheduled scan. It runs on a worker of its own, so that no pass and no chore waits for it."""

import time
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.utils import timezone

from bindings.models import PullSecret, Scan, Workload
from controlplane.access.actor import JOB
from controlplane.engine.chores import ChoreRun
from controlplane.engine.queue import enqueue_long
from controlplane.models import Cluster, Lease, awaited_lease, writing
from controlplane.runtime.clock import horizon

LEASE = "scan"
LEASE_LIFE = timedelta(minutes=1)
# A job begins no cluster after this long, and leaves the rest to the next.
BEGIN_SECONDS = 30 * 60
# A cluster that could not be read is tried again this soon, rather than in the next period.
RETRY = timedelta(minutes=10)


def queue_scan(run: ChoreRun) -> None:
    """A chore. Only the jobs queue the job: `sync` and `watch` may run where no worker would take it."""
    if run.actor is JOB and run.opening and due_clusters() and not Lease.alive(LEASE):
        enqueue_long(f"{__name__}.scan_due_clusters")


def scan_due_clusters() -> None:
    from bindings.inventory.scanning import Scanner

    with awaited_lease(LEASE, LEASE_LIFE, patience=0) as held:
        if held:
            Scanner(deadline=time.monotonic() + BEGIN_SECONDS).run(due_clusters())
            _forget_deleted_clusters()


def due_clusters() -> list[str]:
    """Those that have waited longest come first.

    Periods begin at the same time for all, so that one job takes the fleet, and asks for each image once.
    """
    enabled = dict(Cluster.objects.filter(scan=True, deletion="").values_list("pk", "name"))
    if not enabled:
        return []
    now, period = timezone.now(), settings.SCAN_MINUTES * 60
    began = datetime.fromtimestamp(now.timestamp() // period * period, UTC)
    last = {}
    for pk, attempted_at, error in Scan.objects.values_list("cluster", "attempted_at", "error"):
        if began <= attempted_at <= horizon() and not (error and attempted_at < now - RETRY):
            enabled.pop(pk, None)
        last[pk] = attempted_at.timestamp()
    return [enabled[pk] for pk in sorted(enabled, key=lambda pk: last.get(pk, 0))]


def _forget_deleted_clusters() -> None:
    """A cluster that is deleted during its scan, or by an earlier release, leaves rows that no list shows."""
    for model in (Scan, PullSecret, Workload):
        if (orphans := model.objects.exclude(cluster__in=Cluster.objects.values("pk"))).exists():
            with writing():
                orphans.delete()
