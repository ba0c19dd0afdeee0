"""All that this app gives the control plane."""

from bindings.delivery import status
from bindings.delivery.dependents import with_dependents
from bindings.delivery.expiry import expiring_in
from bindings.delivery.footprint import footprint, harbor_entries, harbor_waits, secrets_of
from bindings.delivery.reconciler import BindingReconciler
from bindings.harbor.retiring import end_forfeited
from bindings.harbor.upkeep import keep_harbor
from bindings.inventory.jobs import queue_scan
from bindings.management import rbac
from bindings.models import Admission, Placement, PullSecretBinding, Robot
from bindings.pods.admission import AdmissionReconciler, look_for_policies
from bindings.pods.stuck import StuckPodReconciler
from bindings.records.bindings import BINDINGS
from bindings.records.harbor_servers import HARBOR_SERVERS
from bindings.records.inventory import PULL_SECRETS, WORKLOADS
from bindings.records.registries import REGISTRIES
from bindings.records.robots import ROBOTS
from bindings.records.targets import TARGETS
from bindings.records.versions import HOLDINGS, VERSIONS
from bindings.rollouts.advancing import advance_rollouts
from bindings.scope.grants import GRANTS
from bindings.sources import SOURCES
from bindings.sources.chores import refresh_registries
from controlplane.models import Cluster, Deletion, Team
from controlplane.registration import App, Page


def leftovers(cluster: Cluster) -> list[str]:
    robots = list(Robot.objects.filter(cluster=cluster).values_list("name", flat=True))
    if cluster.deletion == Deletion.GONE:
        return robots
    policies = ["admission policies"] if Admission.objects.filter(cluster=cluster).exists() else []
    return [*policies, *Placement.objects.filter(cluster=cluster).values_list("binding__name", flat=True), *robots]


def team_changed(team: Team, revision: int) -> None:
    status.outdate(PullSecretBinding.objects.filter(team=team.name).values_list("pk", flat=True), revision)
    end_forfeited()


APP = App(
    kinds=[REGISTRIES, HARBOR_SERVERS, BINDINGS, TARGETS, ROBOTS, VERSIONS, HOLDINGS, PULL_SECRETS, WORKLOADS],
    reconcilers=[BindingReconciler(), AdmissionReconciler(), StuckPodReconciler()],
    chores=[refresh_registries, advance_rollouts, keep_harbor, queue_scan],
    triggers=lambda cluster, catalog: [feed for one in SOURCES.values() for feed in one.triggers(cluster, catalog)],
    rules=rbac.RULES,
    features=rbac.FEATURES,
    rules_in_use=rbac.needed_by_records,
    refresh=status.refresh,
    refresh_needs_lock=False,
    leftovers=leftovers,
    expiring=expiring_in,
    team_changed=team_changed,
    restored=look_for_policies,
    secrets_of=secrets_of,
    footprint=footprint,
    dependents=with_dependents,
    parting_entries=harbor_entries,
    waits=harbor_waits,
    grants=GRANTS,
    metric_families={
        "targets": ("gauge", "Targets, by state."),
        "stale_targets": ("gauge", "Targets that no pass is looking at."),
        "stuck_pods": ("gauge", "Pods that cannot pull for want of a reference."),
        "credential_checks": ("counter", "Checks of a login against a registry or a Harbor server."),
        "workload_containers": ("gauge", "Containers at the last scan, by whether their next pull would work."),
        "pull_secret_logins": ("gauge", "Logins in pull Secrets at the last scan, by whether the registry takes them."),
        "password_expiring": ("gauge", "1 if a Registry's password is about to expire, or has."),
        "scan_overdue_seconds": ("gauge", "How late the scheduled scan of a cluster is. 0 while it is on time."),
    },
    metrics="bindings.metrics.fill",
    dashboard="bindings.admin.dashboard.fill",
    pages=[
        Page("namespace", "Find a namespace", "bindings.admin.namespaces.namespace_page", about="targets"),
        Page("explain", "Explain a pull", "bindings.admin.explain.explain_page", about="targets"),
        Page("inventory", "Inventory", "bindings.admin.inventory.inventory_page", about="pull-secrets"),
    ],
    routes="bindings.api.routes",
    demo="bindings.management.demo.examples",
)
