"""The Inventory page: each login with its copies across the fleet, what would fail, and how fresh all that is."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count, Max, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from bindings.admin.findings import failing_by_cause
from bindings.inventory import requests
from bindings.inventory.managers import NOBODY
from bindings.inventory.report import left_out_in_words
from bindings.models import LoginState, PullSecret, PullState, Scan, Workload
from bindings.records.inventory import PULL_SECRETS, WORKLOADS, may_scan
from controlplane.access.actor import Actor
from controlplane.access.audit import record_refusal
from controlplane.admin.base import actor_of
from controlplane.admin.columns import list_of
from controlplane.admin.inputs import Lines, Name
from controlplane.errors import InputError, Refusal
from controlplane.records.clusters import CLUSTERS

LOGINS_PER_PAGE = 50
CLUSTERS_SHOWN = 12
REPORT_LINES = 300


class ScanForm(forms.Form):
    cluster = Name(required=False)
    namespace = forms.CharField(required=False, help_text="If left empty, every namespace.")
    check_hosts = Lines(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="Registries to ask that are not on record, one a line. Each is sent the logins meant for it.",
    )
    emit_records = forms.BooleanField(required=False, help_text="Also write records that adopt the hand-made Secrets.")

    def __init__(self, actor: Actor, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        clusters: Any = self.fields["cluster"]
        clusters.choices = [("", "Every cluster"), *((name, name) for name in CLUSTERS.choices(actor))]
        if not actor.superuser:
            del self.fields["check_hosts"], self.fields["emit_records"]


def inventory_page(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    if not PULL_SECRETS.allows(actor, "view") or (request.method == "POST" and not may_scan(actor)):
        raise PermissionDenied
    form = ScanForm(actor, request.POST if request.method == "POST" else None, initial=request.GET.dict())
    context: dict[str, Any] = {"title": "Inventory", "form": form if may_scan(actor) else None}
    if form.is_valid():
        try:
            report = requests.scan(actor, requests.Request(**form.cleaned_data))
            lines = report["lines"]
            context |= {"report": lines[:REPORT_LINES], "more": len(lines[REPORT_LINES:]), "records": report["records"]}
        except (InputError, Refusal) as error:
            record_refusal(actor, "Scan", "", str(error))
            form.add_error(None, str(error))
    context |= _logins(actor, request.GET.get("page")) | _clusters(actor)
    if WORKLOADS.allows(actor, "view"):
        counts = dict(WORKLOADS.visible(actor).order_by().values_list("pull").annotate(Count("pk")))
        context["pulls"] = [
            (one, counts[one], list_of(Workload, pull=one)) for one in PullState.values if one in counts
        ]
        context["failing"] = failing_by_cause(actor)
    return TemplateResponse(request, "admin/bindings/inventory.html", admin.site.each_context(request) | context)


def _logins(actor: Actor, page: str | None) -> dict[str, Any]:
    """Rejected logins come first, and then those with the most copies that nobody manages."""
    groups = (
        PULL_SECRETS.visible(actor)
        .exclude(fingerprint="")
        .values("fingerprint", "server", "username")
        .annotate(
            copies=Count("pk"),
            clusters=Count("cluster", distinct=True),
            unmanaged=Count("pk", filter=Q(managed_by=NOBODY)),
            ours=Count("pk", filter=~Q(binding="")),
            users=Sum("workloads"),
            owner=Max("shown_registry"),
            # Copies are scanned at different times, and only some scans may ask their host.
            rejected=Count("pk", filter=Q(login=LoginState.REJECTED)),
            accepted=Count("pk", filter=Q(login=LoginState.ACCEPTED)),
        )
        .order_by("-rejected", "-unmanaged", "-copies", "server", "fingerprint")
    )
    shown = Paginator(groups, LOGINS_PER_PAGE).get_page(page)
    logins = [
        group
        | {
            "states": [state for state in ("rejected", "accepted") if group[state]] or ["unchecked"],
            "others": group["copies"] - group["unmanaged"] - group["ours"],
            "url": list_of(PullSecret, fingerprint=group["fingerprint"], server=group["server"]),
        }
        for group in shown
    ]
    return {"logins": logins, "page": shown}


def _clusters(actor: Actor) -> dict[str, Any]:
    """Those whose rows are missing, old or incomplete come first."""
    scans, staff = {scan.cluster_id: scan for scan in Scan.objects.all()}, CLUSTERS.in_full(actor)
    rows = []
    for pk, name, scheduled in CLUSTERS.visible(actor).filter(deletion="").values_list("pk", "name", "scan"):
        scan = scans.get(pk, Scan())
        error = scan.error and f"The last scan failed. {scan.error * staff}"
        note = error or left_out_in_words(scan.left_out)
        rows.append({"name": name, "scheduled": scheduled, "scanned_at": scan.scanned_at, "note": note})
    rows.sort(key=lambda row: (not row["note"], row["scanned_at"] is not None))
    return {
        "clusters": rows[:CLUSTERS_SHOWN],
        "folded": rows[CLUSTERS_SHOWN:],
        "total": len(rows),
        "unscanned": sum(row["scanned_at"] is None for row in rows),
    }
