"""The stuck pods' part in a pass: it hands them to the triage, and remembers and reports what that finds."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from bindings.delivery.loading import load_bindings
from bindings.models import KIND, PullSecretBinding, StuckPod
from bindings.planner.disposition import Mode
from bindings.pods.evictions import REMEMBERED_FOR, evicted_within
from bindings.pods.keys import keys_of
from bindings.pods.objects import STUCK_PODS
from bindings.pods.triage import Finding, Triage, TriageInputs
from controlplane.access.actor import JOB
from controlplane.engine.feeds import Feed
from controlplane.engine.plan import Options, Plan, Problem, Result, Unit
from controlplane.engine.reconciler import Reconciler
from controlplane.engine.views import View
from controlplane.models import Action, Catalog, Cluster, writing
from controlplane.models.bulk import select


class Gone(NamedTuple):
    uids: frozenset[str]


class StuckPodReconciler(Reconciler[TriageInputs]):
    kind = "Pod"
    targeted = True

    def read(self, cluster: Cluster, catalog: Catalog) -> TriageInputs | None:
        bindings = catalog.all(PullSecretBinding)
        every = load_bindings(cluster, catalog).dispositions.values()
        active = [one.binding for one in every if one.mode is Mode.DELIVER and not one.suspended]
        keyed = [(binding, keys_of(bindings[binding.name], catalog)) for binding in active if binding.serves_pulls]
        if not keyed and not StuckPod.objects.filter(cluster=cluster.pk, evicted_at=None).exists():
            return None
        return TriageInputs(catalog.installation, cluster.name, cluster.pk, cluster.restart_stuck_pods, keyed)

    def feeds(self, records: TriageInputs) -> Sequence[Feed[Any]]:
        return [STUCK_PODS]

    def plan(self, records: TriageInputs, view: View, now: datetime, options: Options) -> Plan:
        if failure := view.failures.get(STUCK_PODS):
            message = f"Pods cannot be listed. {failure.message}"
            problem = Problem("Cluster", records.cluster, "", failure.reason, message)
            return Plan(problems=[problem] if records.restart else [])
        pods = [pod for by_name in view.objects(STUCK_PODS).values() for pod in by_name.values()]
        stored = {uid for (uid,) in select(StuckPod, ["uid"], records.cluster_id, view.scope)}
        if not pods and not stored:
            return Plan()
        triage = Triage(records, view.client, now)
        units = list(triage.units(pods))
        # Drop the rows of pods that are no longer stuck, except evictions that are recent enough to count.
        if gone := {uid for uid in stored - triage.stuck if uid not in triage.rows or not triage.rows[uid].evicted_at}:
            units.append(Unit("", (), [Gone(frozenset(gone))]))
        return Plan(units, due=triage.due)

    def begin(self, records: TriageInputs, plan: Plan) -> None:
        with writing():
            for unit in plan.units:
                for found in (found for found in unit.statuses if isinstance(found, Finding)):
                    self._note(records, found, evicting=bool(unit.changes))

    def _note(self, records: TriageInputs, found: Finding, *, evicting: bool) -> None:
        pod = found.pod
        said = {"binding": found.binding, "message": found.message, "eviction_failed": False}
        _, new = StuckPod.objects.update_or_create(
            {} if evicting else said,
            said | {"name": pod.name, "owner_uid": pod.owner.uid if pod.owner else ""},
            cluster_id=records.cluster_id,
            namespace=pod.namespace,
            uid=pod.uid,
        )
        if new and not evicting:
            message = f"Pod {pod.name}: {found.message}"
            JOB.event(
                KIND, found.binding, Action.STUCK, message, cluster=records.cluster, namespace=pod.namespace
            ).save()

    def record(self, records: TriageInputs, results: Sequence[Result]) -> None:
        rows = StuckPod.objects.filter(cluster_id=records.cluster_id)
        for result in results:
            for found in result.unit.statuses:
                if isinstance(found, Gone):
                    rows.filter(uid__in=found.uids).exclude(evicted_within(REMEMBERED_FOR, timezone.now())).delete()
                elif failure := next(iter(result.failures.values()), None):
                    rows.filter(uid=found.pod.uid).update(message=failure.message, eviction_failed=True)
