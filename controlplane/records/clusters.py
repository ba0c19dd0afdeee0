"""Validation and life cycle of Cluster records."""

from typing import Any

from django.db.models import QuerySet

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.access.scope import TeamScope
from controlplane.clouds.errors import CloudError
from controlplane.engine import restores
from controlplane.engine.report import Entry
from controlplane.kube import KubeError, KubeReason, names
from controlplane.models import Backoff, Catalog, Cluster, Deletion, Phase, Reason
from controlplane.records import cluster_logins, fields, rights
from controlplane.records.drafts import NOT_CHECKED
from controlplane.records.kinds import Draft, RecordKind, titled
from controlplane.records.waits import Wait

CONNECTION = tuple(spec.name for spec in cluster_logins.FIELDS)


class ClusterKind(RecordKind[Cluster]):
    name = "Cluster"
    route = "clusters"
    singular = "cluster"
    model = Cluster
    serializer_path = "controlplane.api.serializers.ClusterSerializer"
    columns = titled("name", "status.phase", "status.server", "status.last_pass_at", "status.message")
    example = {"name": "prod", "kubeconfig": "apiVersion: v1\nkind: Config\n...", "labels": {"env": "prod"}}
    names_alone = True
    narrowing = ("labels", "suspended")
    deletions = (Deletion.ORPHAN, Deletion.GONE)
    # A deletion can be stuck on an expired login or a suspension, which only an edit can fix.
    editable_while_deleting = True
    fields = (
        *cluster_logins.FIELDS,
        fields.TextMap("labels", names.check_label_key, names.check_label_value),
        fields.Text("dns_suffix", names.check_dns_subdomain, limit=100),
        fields.Flag("admission"),
        fields.Flag("restart_stuck_pods"),
        fields.Flag("scan"),
        fields.TextList("ignore_images", names.check_image_pattern),
        fields.Flag("suspended", sticky=True),
    )

    def for_members(self, actor: Actor) -> QuerySet[Any]:
        scopes = [TeamScope.of(team) for team in actor.teams.values()]
        known = Cluster.objects.values_list("name", flat=True)
        return self.rows().filter(name__in=[name for name in known if any(s.clusters.matches(name) for s in scopes)])

    def validate(self, draft: Draft[Cluster], catalog: Catalog) -> None:
        cluster = draft.record
        cluster_logins.validate(draft)
        if not cluster.dns_suffix:
            draft.refuse("dns_suffix", "This cannot be empty. Most clusters use cluster.local.")
        if cluster.ahead_revision and not cluster.suspended and not cluster.plan_seen:
            draft.refuse("suspended", f"Read the dry run first: `pullplane sync --dry-run --cluster {cluster.name}`.")
        if cluster.deletion:
            draft.warn("It is being deleted, and saving it does not stop that.")

    def verify(self, draft: Draft[Cluster], catalog: Catalog) -> None:
        from controlplane.kube.client import Client

        cluster = draft.record
        # A kubeconfig file can be edited to point at another cluster. A superuser accepts that by saving again.
        if not (draft.changed(*CONNECTION) or (cluster.reason == Reason.CLUSTER_REPLACED and draft.actor.superuser)):
            return
        field, client = cluster_logins.error_field(cluster), Client(cluster.address)
        draft.note(login_expires_at=None)
        try:
            if cluster.uses_kubeconfig:
                draft.note(server=client.connection.server, login_expires_at=client.connection.login_expires_at)
                for warning in client.connection.warnings:
                    draft.warn(warning)
            identity = None if draft.unverified else client.identity()
            draft.note(version="" if draft.unverified else client.version())
        except KubeError as error:
            if _is_permanent(error) or (draft.stored and draft.stored.phase == Phase.READY):
                draft.refuse(field, f"{error.message} Nothing was saved.")
            else:
                draft.warn(f"{error.message} {draft.saved_to_retry}")
                draft.note(phase=Phase.ERROR, reason=error.reason, message=error.message)
            return
        self._claim(draft, catalog, field, identity)
        if not (draft.unverified or draft.faults) and (lacking := rights.warning_for(client)):
            draft.warn(lacking)

    def assume(self, draft: Draft[Cluster], catalog: Catalog) -> None:
        if draft.changed(*CONNECTION):
            draft.record.contactable = False
            draft.warn(NOT_CHECKED)

    def _claim(self, draft: Draft[Cluster], catalog: Catalog, field: str, identity: str | None) -> None:
        cluster = draft.record
        if identity:
            for other in catalog.all(Cluster).values():
                if other.identity == identity and other.name != cluster.name:
                    draft.refuse(field, f'This cluster is already registered as "{other.name}". Use that record.')
            if cluster.identity not in (None, identity):
                draft.warn("This is another cluster than before. What Pullplane wrote in the old one stays there.")
            draft.note(identity=identity)
        draft.note(phase=Phase.PENDING, reason=Reason.AWAITING_PASS, message="Waiting for its first pass.")

    def changed(self, record: Cluster, revision: int) -> None:
        Backoff.objects.filter(cluster=record).delete()
        row = Cluster.objects.filter(pk=record.pk)
        row.update(failures=0)
        restored = row.filter(ahead_revision__gt=0).exists()
        if restored and row.filter(suspended=False).exists():
            restores.accept(record)
        elif restored and not record.deletion:
            return
        if record.deletion:
            waiting = " It is suspended: resume it, or delete it as gone." if record.suspended else ""
            row.update(phase=Phase.DELETING, reason=Reason.DELETING, message=f"Cleaning up.{waiting}")
        elif record.suspended:
            row.update(phase=Phase.SUSPENDED, reason=Reason.SUSPENDED, message="Nothing is written to this cluster.")
        else:
            resumed = row.filter(phase=Phase.SUSPENDED)
            resumed.update(phase=Phase.PENDING, reason=Reason.AWAITING_PASS, message="Resumed.")

    def cleans_up_in(self, record: Cluster) -> list[Cluster]:
        return [record] if self.leftovers(record) else []

    def waits(self, record: Cluster, deletion: str) -> list[Wait]:
        outside = [wait for app in registration.apps() for wait in app.waits(record)]
        return [*super().waits(record, deletion), *outside]

    def parting_entries(self, record: Cluster, deletion: str) -> list[Entry]:
        return [entry for app in registration.apps() for entry in app.parting_entries(record, deletion)]

    def parting_notes(self, record: Cluster, deletion: str) -> list[str]:
        if deletion == Deletion.GONE and self.leftovers(record):
            return ["Should the cluster still exist, its Secrets and references stay there."]
        if deletion != Deletion.ORPHAN:
            return []
        return [note for app in registration.apps() for note in app.expiring(record)]

    def leftovers(self, record: Cluster) -> list[str]:
        return [what for app in registration.apps() for what in app.leftovers(record)]


def _is_permanent(error: KubeError) -> bool:
    from controlplane.kube.plugins import PluginFailed

    if isinstance(error.__cause__, CloudError | PluginFailed):
        return error.__cause__.final
    return error.reason in (KubeReason.BAD_KUBECONFIG, KubeReason.UNAUTHORIZED, KubeReason.FORBIDDEN)


CLUSTERS = ClusterKind()
