"""The scan's metrics. No label holds a namespace, a workload or an image, so their number follows the clusters."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Case, Count, Value, When
from django.utils import timezone

from bindings.inventory.managers import A_BINDING, NOBODY
from bindings.models import PullSecret, Scan, Workload
from controlplane.models import Cluster
from controlplane.monitoring.metrics import Sheet

MANAGER = Case(*(When(managed_by=one, then=Value(one)) for one in (A_BINDING, NOBODY, "")), default=Value("other"))


def fill(sheet: Sheet) -> None:
    for cluster, pull, reason, count in Workload.objects.values_list("cluster__name", "pull", "reason").annotate(
        n=Count("*")
    ):
        sheet.add("workload_containers", count, cluster=cluster, pull=pull, reason=reason)
    secrets = PullSecret.objects.annotate(manager=MANAGER).values_list("cluster__name", "login", "reason", "manager")
    for cluster, login, reason, manager, count in secrets.annotate(n=Count("*")):
        sheet.add("pull_secret_logins", count, cluster=cluster, login=login, reason=reason, managed_by=manager)
    scanned, now = dict(Scan.objects.values_list("cluster", "scanned_at")), timezone.now()
    for pk, name, saved_at in Cluster.objects.filter(scan=True, deletion="").values_list("pk", "name", "updated_at"):
        due_at = last + timedelta(minutes=settings.SCAN_MINUTES) if (last := scanned.get(pk)) else saved_at
        sheet.add("scan_overdue_seconds", max(0, (now - due_at).total_seconds()), cluster=name)
