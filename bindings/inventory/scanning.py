"""One scan over some clusters: read each, ask the registries, and store the rows. Nothing is written to a cluster."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from django.utils import timezone

from bindings.inventory import rows, snapshot
from bindings.inventory.emitting import Emitter
from bindings.inventory.logins import LoginJudge
from bindings.inventory.node_logins import NodeLogins
from bindings.inventory.pulls import PullJudge
from bindings.inventory.report import ClusterReport, ScanReport
from bindings.models import Scan
from bindings.pods.context import ClusterContext
from bindings.sources.endpoints import Endpoint, Endpoints
from bindings.sources.limits import LimitedChecker
from bindings.versions.fingerprints import Fingerprints
from controlplane.engine.cluster_status import trusted_client
from controlplane.engine.namespaces import Namespace
from controlplane.kube import KubeError
from controlplane.kube.client import Client
from controlplane.models import Catalog, Cluster, writing
from controlplane.runtime.pool import acquire
from controlplane.runtime.threads import parallel_map

logger = logging.getLogger(__name__)

# This many clusters are held in memory at a time.
CLUSTERS_AT_ONCE = 4
# Chooses the namespaces of a cluster. None is all of them.
Wanted = Callable[[Namespace], bool] | None


@dataclass
class Scanner:
    wanted: Callable[[str], Wanted] = lambda cluster: None
    # The hosts that may be contacted beside those on record.
    named: Sequence[Endpoint] = ()
    emit_records: bool = False
    # Whether the report may name every record, and say why a cluster failed.
    staff: bool = True
    # No cluster is begun after this time, by `time.monotonic`.
    deadline: float = float("inf")
    _judging: threading.Lock = field(default_factory=threading.Lock)

    def run(self, names: Sequence[str]) -> ScanReport:
        self._fingerprints, catalog = Fingerprints(), Catalog()
        self._emitter = Emitter(catalog) if self.emit_records else None
        with LimitedChecker(Endpoints(catalog, self.named)) as self._checker:
            reports = [report for report in parallel_map(self._cluster, names, CLUSTERS_AT_ONCE) if report]
        unread = [report.cluster for report in reports if report.error]
        return ScanReport(reports, self._emitter.text(unread) if self._emitter else None)

    def _cluster(self, name: str) -> ClusterReport | None:
        cluster = Catalog().fetch(Cluster, name) if time.monotonic() < self.deadline else None
        if cluster is None:
            return None
        started, client = timezone.now(), None
        try:
            client = trusted_client(cluster)
            return self._scan(cluster, client)
        except KubeError as error:
            cause = error.message
        except Exception:
            logger.exception("%s: the scan failed", name)
            cause = "The scan failed. See the log."
        finally:
            if client:
                client.close_idle()
        # The last rows stay, since not knowing is not absence.
        if self.wanted(name) is None:
            _note(cluster, attempted_at=started, error=cause)
        return ClusterReport(name, cause if self.staff else "Ask the platform team to look at the cluster.")

    def _scan(self, cluster: Cluster, client: Client) -> ClusterReport:
        # The records are read after the cluster, as in a pass, and anew for each cluster, since a scan can take long.
        catalog = Catalog()
        found = snapshot.take(client, catalog.installation, self.wanted(cluster.name))
        scope = None if found.whole else found.namespaces
        known = Scan.objects.filter(cluster=cluster).values_list("node_logins", flat=True).first() or ()
        # One cluster at a time, so that its logins are tried while no other's images are being asked for.
        acquire(self._judging)
        try:
            context = ClusterContext(catalog, cluster, found.secrets, self._checker, scope)
            logins = LoginJudge(context, found, self._fingerprints)
            logins.try_logins(self._checker)
            nodes = NodeLogins(cluster, found, self._checker, known)
            pulls = PullJudge(context, found, nodes)
            workloads = pulls.rows()
            secrets = logins.rows(pulls.uses)
            if self._emitter:
                self._emitter.add(context, found, logins)
        finally:
            self._judging.release()
        rows.store(cluster, scope, found.taken_at, workloads, secrets)
        if found.whole:
            times = dict.fromkeys(("attempted_at", "scanned_at"), found.taken_at)
            _note(cluster, **times, error="", left_out=found.left_out, node_logins=nodes.projects)
        report = ClusterReport(cluster.name, left_out=found.left_out, namespaces=len(found.namespaces))
        report.add(workloads, secrets, staff=self.staff)
        return report


def _note(cluster: Cluster, **status: object) -> None:
    with writing():
        Scan.objects.update_or_create(status, cluster=cluster)
