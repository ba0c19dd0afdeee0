"""The rules for a PullSecretBinding."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Q, QuerySet

from bindings.delivery import reach, status
from bindings.delivery.dependents import depending_on
from bindings.delivery.expiry import expiring_tokens
from bindings.delivery.footprint import harbor_entries, harbor_waits, project_entries
from bindings.harbor.client import HarborReason
from bindings.harbor.loading import expiry_notes
from bindings.harbor.names import check_template
from bindings.models import (
    KIND,
    Admission,
    CreatedProject,
    HarborServer,
    Placement,
    PullSecretBinding,
    Registry,
    Robot,
    State,
)
from bindings.models.binding import Access, AccountList
from bindings.records import rotating, self_service, shaping, spreading
from bindings.scope.coverage import selects_cluster
from bindings.scope.registries import per_account_registry, shared_key
from bindings.scope.when import When
from bindings.shapes import SHAPES
from controlplane.access.actor import Actor
from controlplane.engine.report import Entry
from controlplane.errors import InputError
from controlplane.kube import marks, names
from controlplane.kube.globs import is_glob
from controlplane.models import Catalog, Cluster, Deletion
from controlplane.records import fields
from controlplane.records.kinds import Draft, RecordKind, Rotation, titled
from controlplane.records.waits import Wait

HARBOR_ONLY = ("harbor_projects", "harbor_access", "create_projects", "delete_projects", "rotate_every", "overlap")


def check_own_key(key: str) -> None:
    names.check_label_key(key)
    if key == marks.MANAGED_BY or key.startswith("pullplane/"):
        raise InputError(f"Pullplane itself sets {key}. Choose another key.")


def check_namespace_pattern(text: str) -> None:
    names.check_pattern(text)
    if not is_glob(text):
        names.check_dns_label(text)


class BindingKind(RecordKind[PullSecretBinding]):
    name = KIND
    route = "bindings"
    singular = "binding"
    model = PullSecretBinding
    serializer_path = "bindings.api.serializers.BindingSerializer"
    columns = titled("name", "status.phase", *(f"status.targets.{state}" for state in State.values), "status.message")
    filters = {"phase": "phase", "state": "phase", "team": "team", "cluster": "placement__cluster__name"} | {
        "registry": "registries"
    }
    example = {"name": "ghcr-pull", "registries": ["ghcr"], "namespaces": ["team-*"]}
    rotatable = rolls_out = for_teams = True
    narrowing = (
        *("clusters", "cluster_selector", "namespaces", "namespace_selector", "exclude_namespaces", "service_accounts"),
        *("registries", "harbor_server", "harbor_projects", "secret_name", "when", "suspended", "team"),
        *("harbor_access", "secret_type", "link_as"),
    )
    deletions = (Deletion.ORPHAN,)
    fields = (
        fields.References("registries", names.check_dns_label, to="Registry"),
        fields.Reference("harbor_server", names.check_dns_label, to="HarborServer"),
        fields.TextList("harbor_projects", check_template),
        fields.Choice("harbor_access", Access.values),
        fields.Flag("create_projects"),
        fields.Flag("delete_projects"),
        fields.Duration("rotate_every", minimum="1s"),
        fields.Duration("overlap"),
        fields.TextList("clusters", names.check_pattern),
        fields.LabelSelector("cluster_selector"),
        fields.TextList("namespaces", check_namespace_pattern),
        fields.LabelSelector("namespace_selector"),
        fields.TextList("exclude_namespaces", check_namespace_pattern),
        fields.TextList("service_accounts", names.check_pattern),
        fields.Flag("create_service_accounts"),
        fields.TextList("link_as", fields.Choice("link_as", AccountList.values).parse),
        fields.Text("secret_name", names.check_dns_subdomain),
        fields.Choice("secret_type", tuple(SHAPES)),
        fields.TextMap("secret_labels", check_own_key, names.check_label_value),
        fields.TextMap("secret_annotations", check_own_key),
        When("when"),
        fields.Duration("linger"),
        fields.Flag("adopt"),
        fields.Flag("suspended", sticky=True),
        fields.Reference("team", names.check_dns_label, to="Team"),
    )

    def narrow(self, rows: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        if name == "registry":
            return rows.filter(pk__in=status.users_of(Registry(name=value)))
        return super().narrow(rows, name, value)

    def for_members(self, actor: Actor) -> QuerySet[Any]:
        return self.rows().filter(team__in=actor.teams)

    def why_staff_only(self, row: PullSecretBinding) -> str:
        named = self_service.staff_only_fields(row)
        held = ", ".join(f"{name} {row.secret_type}" if name == "secret_type" else name for name in named)
        return f"{row.name} has {held}, so only platform staff can change or delete it." if held else ""

    def may_name(self, actor: Actor, name: str) -> bool:
        return super().may_name(actor, name) or self_service.has_own_prefix(actor, name)

    def validate(self, draft: Draft[PullSecretBinding], catalog: Catalog) -> None:
        binding = draft.record
        self_service.check(draft, catalog)
        if draft.denials:
            return
        if not binding.harbor_server:
            draft.refuse_unless_default(HARBOR_ONLY, "This needs a harbor_server.")
        elif not binding.harbor_projects:
            draft.refuse("harbor_projects", "Name at least one project, such as library or {namespace}.")
        if not (binding.registries or binding.harbor_server):
            draft.refuse("registries", "Name at least one Registry, or a harbor_server.")
        elif clash := shared_key(binding, catalog):
            draft.refuse("registries", clash)
        shaping.check(draft, catalog)
        if not (binding.namespaces or binding.namespace_selector):
            draft.refuse("namespaces", 'Give namespaces, namespace_selector or both. ["*"] is every namespace.')
        if not binding.clusters:
            draft.refuse("clusters", 'Name at least one cluster. ["*"] is every cluster.')
        clusters = catalog.all(Cluster)
        if not any(selects_cluster(binding, c, catalog) for c in clusters.values()):
            draft.warn("It matches no registered cluster yet.")
        if draft.stored and binding.suspended and set(draft.changed(*self.narrowing)) - {"suspended"}:
            draft.warn("It is suspended, so this change reaches the clusters only when it is resumed.")

    def verify(self, draft: Draft[PullSecretBinding], catalog: Catalog) -> None:
        spreading.ask_on_leaving(draft, catalog)

    def assume(self, draft: Draft[PullSecretBinding], catalog: Catalog) -> None:
        # That check only reads the clusters, as the plan itself does.
        self.verify(draft, catalog)

    def saving_entries(self, planned: Sequence[Entry], catalog: Catalog) -> list[Entry]:
        return project_entries(planned, catalog)

    def outdate(self, record: PullSecretBinding, revision: int) -> None:
        status.outdate([record.pk], revision)

    def reach(self, record: PullSecretBinding, clusters: Sequence[Cluster], catalog: Catalog) -> Iterator[str]:
        return reach.of_bindings(lambda binding: binding.pk == record.pk, clusters, catalog)

    def changed(self, record: PullSecretBinding, revision: int) -> None:
        # The rights that a Harbor login needs depend on its bindings, so check it again.
        HarborServer.objects.filter(name=record.harbor_server, reason=HarborReason.TOO_FEW_RIGHTS).update(due_at=None)

    def rotation_warnings(self, record: PullSecretBinding, request: Rotation) -> list[str]:
        return rotating.warnings_for(record, request)

    def rotate(self, record: PullSecretBinding, request: Rotation, revision: int) -> list[str]:
        return rotating.rotate(record, request, revision)

    def leftovers(self, record: PullSecretBinding) -> list[str]:
        placements = Placement.objects.filter(binding=record).exclude(cluster__deletion=Deletion.GONE)
        left = list(placements.values_list("cluster__name", flat=True))
        policies = Admission.objects.exclude(cluster__deletion=Deletion.GONE).values_list("bindings", flat=True)
        left += ["an admission policy" for names in policies if record.name in names]
        left += Robot.objects.filter(binding=record).values_list("name", flat=True)
        if record.delete_projects and record.deletion == Deletion.REMOVE:
            left += CreatedProject.objects.filter(binding=record).values_list("name", flat=True)
        return left

    def cleans_up_in(self, record: PullSecretBinding) -> QuerySet[Cluster]:
        placed = Placement.objects.filter(binding=record).values("cluster")
        policies = [pk for pk, names in Admission.objects.values_list("cluster", "bindings") if record.name in names]
        return Cluster.objects.filter(Q(pk__in=placed) | Q(pk__in=policies)).defer("kubeconfig")

    def waits(self, record: PullSecretBinding, deletion: str) -> list[Wait]:
        return [*super().waits(record, deletion), *harbor_waits(record, deletion)]

    def parting_entries(self, record: PullSecretBinding, deletion: str) -> list[Entry]:
        return harbor_entries(record, deletion)

    def parting_notes(self, record: PullSecretBinding, deletion: str) -> list[str]:
        if deletion != Deletion.ORPHAN:
            return [f"{users}."] if (users := depending_on(record)) else []
        stay = "Its Secrets stay, and work until their credentials are changed or expire."
        catalog = Catalog()
        if per_account_registry(record, catalog):
            stay = "Its Secrets stay, but the token service refuses the accounts that no other binding covers."
        return [stay, *expiring_tokens(record, catalog), *expiry_notes(Robot.objects.filter(binding=record))]


BINDINGS = BindingKind()
