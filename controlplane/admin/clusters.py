from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Case, F, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import path, reverse

from controlplane.access.actor import Actor
from controlplane.admin.actions import SUSPENSION, Action
from controlplane.admin.base import actor_of
from controlplane.admin.cluster_problems import problems_of
from controlplane.admin.columns import link, page_of, state_column, time_column
from controlplane.admin.filters import CountingFilter, PhaseFilter
from controlplane.admin.forms import RecordForm
from controlplane.admin.records import BY_NAME, RecordAdmin
from controlplane.engine.cluster_status import verify_identity
from controlplane.engine.commits import commit
from controlplane.engine.fleet import preview
from controlplane.errors import Unavailable
from controlplane.kube import KubeError
from controlplane.kube.client import Client
from controlplane.models import Action as EventAction
from controlplane.models import Backoff, Cluster
from controlplane.models.cluster import KUBECONFIG_AUTH
from controlplane.network.proxies import parse_proxy
from controlplane.records import cluster_logins, rights
from controlplane.records.cloud_logins import AWS, AZURE
from controlplane.records.clusters import CLUSTERS
from controlplane.records.phases import rank_in_sql
from controlplane.templatetags.pullplane import prose, relative

PLAN_LINES = 2000
# An empty input keeps a stored secret, so each that a cluster can do without has a box to remove it.
REMOVABLE = {"proxy_url": "Remove the proxy", "service_account_key": "Remove the key, and use Pullplane's own identity"}
CLOUD_INPUTS = (
    *("server", "ca_bundle", "cluster_name", "region", *AWS.names, *AZURE.names),
    *("service_account_key", "remove_service_account_key", "impersonate"),
)
PROXY_INPUTS = ("proxy_url", "remove_proxy_url")


def try_connection(cluster: Cluster, actor: Actor) -> list[str]:
    CLUSTERS.require(actor, "change")
    client = Client(cluster.address)
    try:
        verify_identity(cluster, client, claim=False)
        server = f"Kubernetes {client.version()} at {client.connection.server}"
    except KubeError as error:
        raise Unavailable(error.message) from None
    if lacking := rights.warning_for(client):
        raise Unavailable(f"{server} answers. {lacking}")
    return [f"{server} accepts the login."]


def request_pass(cluster: Cluster, actor: Actor) -> list[str]:
    CLUSTERS.require(actor, "change")
    with commit(cluster) as revision:
        Backoff.objects.filter(cluster=cluster).delete()
        Cluster.objects.filter(pk=cluster.pk).update(sync_requested=revision, failures=0)
        actor.event(CLUSTERS.name, cluster.name, EventAction.SYNC_REQUESTED, cluster=cluster.name).save()
    return ["A pass is on its way."]


def reasons_by_cluster(rows: QuerySet[Cluster]) -> dict[int, list[str]]:
    """The reasons of each cluster that has a problem, by its id."""
    found = {cluster.pk: [problem.reason for problem in problems_of(cluster)] for cluster in rows.defer("kubeconfig")}
    return {pk: reasons for pk, reasons in found.items() if reasons}


class ProblemFilter(CountingFilter):
    title = parameter_name = "problem"

    def count(self, rows: QuerySet[Any]) -> Mapping[str, int]:
        return dict(Counter(chain.from_iterable(reasons_by_cluster(rows).values())).most_common())

    def narrow(self, rows: QuerySet[Any], value: str) -> QuerySet[Any]:
        return rows.filter(pk__in=[pk for pk, reasons in reasons_by_cluster(rows).items() if value in reasons])


class ClusterInputs(RecordForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.uses_kubeconfig:
            self.initial["server"] = ""

    def _document(self) -> dict[str, Any]:
        document = super()._document()
        if self.cleaned_data["auth"] != KUBECONFIG_AUTH:
            # The form has no input with which to remove these.
            document |= {"kubeconfig_path": None, "in_cluster": None}
        ticked = [name for name in REMOVABLE if self.cleaned_data.get(f"remove_{name}")]
        return document | {name: document.get(name) or "" for name in ticked}


def login_of(cluster: Cluster) -> str:
    if cluster.uses_kubeconfig:
        return "its pod's own account" if cluster.in_cluster else cluster.kubeconfig_path or "an inline kubeconfig"
    login = cluster_logins.CLOUDS[cluster.auth]
    stored = cluster.access_key_id or cluster.client_id or "a stored key"
    who = f"Pullplane's own {login.cloud} identity" if login.is_own_identity(cluster) else stored
    return ", as ".join(filter(None, (who, cluster.role_arn or cluster.impersonate)))


@admin.register(Cluster)
class ClusterAdmin(RecordAdmin):
    kind = CLUSTERS
    when_empty = "Pullplane reaches a cluster by a kubeconfig or a cloud's login, with the rights of `pullplane rbac`."
    list_display = ("name", state_column(), "server", "version", time_column("last_pass_at", "Last pass"), "why")
    list_filter = (PhaseFilter, ProblemFilter)
    details_template = "admin/pullplane/cluster.html"
    row_actions = (
        Action("test", "Test connection", try_connection),
        Action("sync", "Sync now", request_pass, lambda cluster: not cluster.suspended),
        *SUSPENSION,
    )
    sections = {
        "Connection": ("name", "auth", "kubeconfig", "context", *CLOUD_INPUTS, *PROXY_INPUTS, "unverified"),
        "Pods": ("admission", "restart_stuck_pods"),
        "Scan": ("scan", "ignore_images"),
        "Options": ("labels", "dns_suffix", "suspended"),
    }
    shown_when = {name: ("auth", auths) for name, auths in cluster_logins.USED_WITH.items()} | {
        "remove_service_account_key": ("auth", ("gke",))
    }

    def hidden_from(self, request: HttpRequest, record: Cluster | None) -> Sequence[str]:
        superuser = actor_of(request).superuser
        idle = [f"remove_{name}" for name in REMOVABLE if not (superuser and record and getattr(record, name))]
        return idle if superuser else [*idle, "proxy_url"]

    def extra_inputs(self, request: HttpRequest, record: Cluster | None) -> Mapping[str, Any]:
        hidden = self.hidden_from(request, record)
        boxes = {f"remove_{name}": forms.BooleanField(required=False, label=label) for name, label in REMOVABLE.items()}
        return {name: box for name, box in boxes.items() if name not in hidden}

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return type("ClusterForm", (super().get_form(request, obj, change, **kwargs), ClusterInputs), {})

    def get_ordering(self, request: Any) -> Any:
        """Clusters with a problem come first, whatever their phase, and like ones together."""
        # Django asks again for each filter's counts.
        if not hasattr(request, "troubled_clusters"):
            request.troubled_clusters = list(reasons_by_cluster(self.get_queryset(request)))
        troubled = Case(When(pk__in=request.troubled_clusters, then=0), default=1)
        return troubled.asc(), rank_in_sql().asc(), F("reason").asc(), BY_NAME

    @admin.display(description="Message", ordering="message")
    def why(self, cluster: Cluster) -> str:
        return prose(" ".join(dict.fromkeys([cluster.message, *(p.message for p in problems_of(cluster))])).strip())

    def facts(self, request: HttpRequest, cluster: Cluster) -> dict[str, Any]:
        page = reverse("admin:controlplane_cluster_plan", args=[cluster.pk])
        plan = self.has_change_permission(request, cluster) and link("See the plan", page)
        return {
            "Server": cluster.server,
            "Version": cluster.version,
            "Login": login_of(cluster),
            "Proxy": cluster.proxy_url and str(parse_proxy(cluster.proxy_url)),
            "Login expires": cluster.login_expires_at and relative(cluster.login_expires_at),
            "Last complete pass": relative(cluster.last_pass_at),
            "Dry run": plan,
        }

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.plan_view)
        return [path("<int:object_id>/plan/", view, name="controlplane_cluster_plan"), *super().get_urls()]

    def plan_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        cluster = self.found(request, str(object_id))
        if not self.has_change_permission(request, cluster):
            raise PermissionDenied
        lines = list(preview(actor_of(request), [], clusters=[cluster.name]).lines())
        context = {"title": f"What a pass would do in {cluster.name}", "opts": self.opts, "back": page_of(cluster)}
        context |= {"lines": lines[:PLAN_LINES], "more": len(lines[PLAN_LINES:])}
        context |= self.admin_site.each_context(request)
        return TemplateResponse(request, "admin/pullplane/plan.html", context)
