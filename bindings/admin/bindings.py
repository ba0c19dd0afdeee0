from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Case, Count, Q, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.urls import path
from django.utils.text import Truncator
from django.views.decorators.http import require_POST

from bindings.admin import spread
from bindings.admin.previews import preview_of
from bindings.admin.robots import robots_link
from bindings.models import PullSecretBinding, State
from bindings.records.bindings import BINDINGS, HARBOR_ONLY
from bindings.records.requests import is_adoptable, request_sync
from bindings.records.self_service import STAFF_ONLY
from bindings.records.targets import TARGETS
from bindings.scope.grants import granted_registries, granted_server
from bindings.scope.registries import per_account_registry
from bindings.shapes import SHAPES
from controlplane.access.actor import Actor
from controlplane.admin.actions import SUSPENSION, Action, rotation
from controlplane.admin.base import actor_of
from controlplane.admin.columns import bars, state_column
from controlplane.admin.filters import CountingFilter
from controlplane.admin.records import RecordAdmin
from controlplane.models import Catalog
from controlplane.records.clusters import CLUSTERS
from controlplane.templatetags.pullplane import prose, relative

TARGETS_A_PAGE = 20
CLUSTERS_SHOWN = 8
# In the list. One failing cluster gives the same long message to every binding.
MESSAGE_CHARACTERS = 120
SOURCES = (("registries", "Registries"), ("harbor", "Harbor robots"), ("both", "Both, merged into one Secret"))


def sync_now(binding: PullSecretBinding, actor: Actor) -> list[str]:
    request_sync(binding, actor)
    return ["A pass is on its way."]


def namespaces_of(binding: PullSecretBinding) -> str:
    names = ", ".join(binding.namespaces[:4]) + ", …" * (len(binding.namespaces) > 4)
    return " with ".join(filter(None, (names, binding.namespace_selector)))


def clusters_of(binding: PullSecretBinding, actor: Actor) -> dict[str, Any]:
    """The clusters where something is wrong or unfinished, and the rest counted. Empty if there is only one."""
    clusters = list(CLUSTERS.visible(actor).only("name", "phase", "labels", "message", "failures"))
    standings = spread.standings([binding], clusters)[binding.name]
    if len(standings) < 2:
        return {}
    unsound = sorted((standing for standing in standings if not standing.sound), key=lambda standing: standing.rank)
    empty = sum(standing.sound and not standing.counts for standing in standings)
    return {
        "shown": unsound[:CLUSTERS_SHOWN],
        "more": unsound[CLUSTERS_SHOWN:],
        "ready": len(standings) - len(unsound) - empty,
        "empty": empty,
        "in_full": CLUSTERS.in_full(actor),
    }


def _offer_stored_sources(inputs: Mapping[str, Any], binding: PullSecretBinding) -> None:
    """Keeps a source whose grant was lost among the choices. The browser would otherwise drop it at the next save."""
    if not binding.team or "registries" not in inputs:
        return
    catalog, server = Catalog(), binding.harbor_server
    granted = granted_registries(binding, catalog)
    lost = {
        "registries": [name for name in binding.registries if name not in granted],
        "harbor_server": [server] if server != granted_server(binding, catalog) else [],
    }
    for field, names in lost.items():
        marked = {name: f"{name} (not granted to the team {binding.team})" for name in names}
        inputs[field].choices = list((dict(inputs[field].choices) | marked).items())


class TeamFilter(CountingFilter):
    title = parameter_name = "team"

    def count(self, rows: QuerySet[Any]) -> Mapping[str, int]:
        counts = dict(rows.values_list("team").annotate(Count("pk")).order_by("team"))
        return counts if any(counts) else {}

    def label(self, value: str) -> str:
        return value or "No team"


@admin.register(PullSecretBinding)
class BindingAdmin(RecordAdmin):
    kind = BINDINGS
    list_display = ("name", state_column(), "source", "where", "team", "targets", "why")
    list_filter = (*RecordAdmin.list_filter, TeamFilter)
    when_empty = "A binding says which namespaces get a pull Secret, and from which registries."
    change_form_template = "admin/bindings/binding_form.html"
    summary_template = "admin/bindings/progress.html"
    details_template = "admin/bindings/targets.html"
    row_actions = (
        Action("sync", "Sync now", sync_now, lambda binding: not binding.suspended),
        *rotation(lambda binding: bool(binding.harbor_server or per_account_registry(binding, Catalog()))),
        *SUSPENSION,
    )
    sections = {
        "Binding": ("name", "team"),
        "Credential": ("source", "registries", "harbor_server", *HARBOR_ONLY),
        "Where": ("namespaces", "namespace_selector", "exclude_namespaces", "clusters", "cluster_selector"),
        "Accounts": ("service_accounts", "create_service_accounts", "link_as"),
        "Secret": ("secret_name", "secret_type", "secret_labels", "secret_annotations", "adopt"),
        "When": ("when", "linger", "suspended"),
    }
    shown_when = {
        "registries": ("source", ("registries", "both")),
        **dict.fromkeys(("harbor_server", *HARBOR_ONLY), ("source", ("harbor", "both"))),
    }

    def get_ordering(self, request: HttpRequest) -> Any:
        """Within a phase, those with faulty targets come before those that only share a failing cluster."""
        phase, *rest = super().get_ordering(request)
        return phase, Case(When(Q(counts__error__gt=0) | Q(counts__conflict__gt=0), then=0), default=1).asc(), *rest

    def targets(self, binding: PullSecretBinding) -> str:
        tallies = spread.tallies(Counter(binding.counts), binding=binding.name)
        return render_to_string("admin/bindings/tallies.html", {"tallies": tallies})

    @admin.display(description="Message", ordering="message")
    def why(self, binding: PullSecretBinding) -> str:
        return prose(Truncator(binding.message).chars(MESSAGE_CHARACTERS))

    def source(self, binding: PullSecretBinding) -> str:
        return ", ".join(
            [*binding.registries, *(f"{binding.harbor_server}/{name}" for name in binding.harbor_projects)]
        )

    def where(self, binding: PullSecretBinding) -> str:
        return namespaces_of(binding)

    def hidden_from(self, request: HttpRequest, record: Any) -> Sequence[str]:
        return () if self.kind.is_staff(actor_of(request), "change" if record else "add") else STAFF_ONLY

    def choice_of(self, name: str, record: Any) -> str:
        return "registries" if not (record and record.harbor_server) else "both" if record.registries else "harbor"

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        """A member's new binding must be of one of its teams, and be named after it."""
        form, actor = super().get_form(request, obj, change, **kwargs), actor_of(request)
        if obj is None and not self.kind.is_staff(actor, "add"):
            teams = sorted(actor.teams)
            form.base_fields["team"].choices = [(name, name) for name in teams]
            form.base_fields["name"] = name = deepcopy(form.base_fields["name"])
            name.help_text = f"Start it with the team's name, as in {teams[0]}-pull. {name.help_text}"
        if "secret_type" in form.base_fields and self.hidden_from(request, obj):
            form.base_fields["secret_type"].choices = [(n, n) for n, shape in SHAPES.items() if not shape.staff_only]
        if obj is not None:
            _offer_stored_sources(form.base_fields, obj)
        return form

    def extra_inputs(self, request: HttpRequest, record: Any) -> Mapping[str, Any]:
        chosen = self.choice_of("source", record)
        return {"source": forms.ChoiceField(choices=SOURCES, initial=chosen, required=False)}

    def facts(self, request: HttpRequest, binding: PullSecretBinding) -> dict[str, Any]:
        return {
            "Secret": binding.secret,
            "From": self.source(binding),
            "Namespaces": self.where(binding),
            "Robots": binding.harbor_server and robots_link(actor_of(request), binding=binding.name),
            "Team": binding.team,
            "Changed": relative(binding.updated_at),
        }

    def details(self, request: HttpRequest, binding: PullSecretBinding) -> dict[str, Any]:
        actor, counts = actor_of(request), binding.counts
        total = counts.get("total", 0)
        progress = bars({state: counts[state] for state in State.values}) if total else []
        if not TARGETS.allows(actor, "view"):
            return {"bars": progress}
        by_cluster = clusters_of(binding, actor)
        if not total:
            return {"spread": by_cluster}
        state = request.GET.get("state", "") if request.GET.get("state") in State.values else ""
        rows = TARGETS.filtered(
            actor, TARGETS.visible(actor).filter(binding=binding), {"state": state} if state else {}
        )
        if not state and counts[State.READY] < total:
            rows = rows.order_by(spread.worst_first(), *rows.query.order_by)
        page = Paginator(rows, TARGETS_A_PAGE).get_page(request.GET.get("page"))
        may_adopt = BINDINGS.is_staff(actor, "change") and not per_account_registry(binding, Catalog())
        return {
            "bars": progress,
            "spread": by_cluster,
            "tabs": [("", "All", total), *((value, label, counts[value]) for value, label in State.choices)],
            "shown_state": state,
            "page": page,
            "targets": [(target, may_adopt and is_adoptable(target)) for target in page],
        }

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(require_POST(self.preview_view))
        return [path("<int:object_id>/preview/", view, name="bindings_pullsecretbinding_preview"), *super().get_urls()]

    def preview_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        """Id 0 is a binding that is being added."""
        binding = self.found(request, str(object_id)) if object_id else None
        if not (self.has_change_permission(request, binding) if binding else self.has_add_permission(request)):
            raise PermissionDenied
        form = self.get_form(request, binding)(request.POST, instance=binding, saves=False)
        context: dict[str, Any] = {"title": "Preview", "opts": self.opts}
        if form.is_valid() and binding is None and self.kind.rows().filter(name=form.draft.record.name).exists():
            form.add_error("name", f"{form.draft.title} already exists. Change that one, or choose another name.")
        if form.is_valid():
            context |= preview_of(form.draft)
        else:
            labels = {name: f"{form[name].label}: " for name in form.errors if name in form.fields}
            context["faults"] = [
                labels.get(name, "") + error for name, errors in form.errors.items() for error in errors
            ]
        if "X-Fragment" in request.headers:
            return TemplateResponse(request, "admin/bindings/preview_fragment.html", context)
        return TemplateResponse(request, "admin/bindings/preview.html", self.admin_site.each_context(request) | context)
