"""The lists of versions and holdings."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.urls import path
from django.utils.html import format_html

from bindings.models import Holding, LoginVersion, PullSecret, Registry, VersionState
from bindings.records.registries import REGISTRIES
from bindings.records.versions import HOLDINGS, VERSIONS
from bindings.rollouts.revoking import revoke
from bindings.versions.copies import describe
from controlplane.access.actor import Actor
from controlplane.admin.actions import Action
from controlplane.admin.base import KindAdmin, actor_of
from controlplane.admin.columns import link, list_of, page_of, state_column, text_column, time_column
from controlplane.admin.filters import ChoiceFilter, ClusterFilter, RecordFilter, typed_filter
from controlplane.documents.spreadsheets import csv_lines
from controlplane.templatetags.pullplane import relative


def _revoke(version: LoginVersion, actor: Actor) -> list[str]:
    return revoke(REGISTRIES.find(actor, version.registry), actor, version.number)


REVOKE = Action(
    "revoke",
    "Revoke",
    _revoke,
    lambda version: version.state != VersionState.REVOKED,
    "This login leaves every Secret of Pullplane's at once, and is refused from then on. That cannot be undone.",
)


class RegistryFilter(RecordFilter):
    title = parameter_name = "registry"


class StateFilter(ChoiceFilter):
    title = parameter_name = "state"
    values = VersionState.values


@admin.register(LoginVersion)
class VersionAdmin(KindAdmin):
    kind = VERSIONS
    when_empty = "Each login that a Registry is given, or follows, is a numbered version."
    list_display = (
        "__str__",
        state_column("state", "State"),
        "username",
        text_column("targets", "Targets"),
        time_column("created_at", "Created"),
        text_column("actor", "By"),
    )
    list_filter = (StateFilter, RegistryFilter)
    search_fields = ("=fingerprint", "username")
    search_help_text = "Part of a user name, or a whole fingerprint."

    def actions_for(self, request: HttpRequest, row: Any = None) -> Sequence[Action]:
        return (REVOKE,) if REGISTRIES.allows(actor_of(request), "change") else ()

    def headline(self, version: Any) -> tuple[str, str, str]:
        return version.state, "", describe([version])[version.pk].message

    def facts(self, request: HttpRequest, version: Any) -> dict[str, Any]:
        registry = Registry.objects.filter(name=version.registry).first()
        holdings = list_of(Holding, registry=version.registry, login_version=version.number)
        return {
            "Registry": link(registry.name, page_of(registry)) if registry else version.registry,
            "User name": version.username,
            "Fingerprint": link(version.fingerprint, list_of(PullSecret, fingerprint=version.fingerprint)),
            "Created": format_html("{} by {}", relative(version.created_at), version.actor),
            "Expires": version.expires_at and relative(version.expires_at),
            "Targets": format_html("{} {}", version.targets, link("(who held it)", holdings)),
        }


@admin.register(Holding)
class HoldingAdmin(KindAdmin):
    kind = HOLDINGS
    when_empty = "Each Secret of a binding is listed here, with the version that it held and for how long."
    change_list_template = "admin/bindings/holdings.html"
    list_display = (
        "namespace",
        text_column("cluster", "Cluster"),
        "secret",
        text_column("registry", "Registry"),
        text_column("login_version", "Version"),
        text_column("binding", "Binding"),
        "start",
        "end",
    )
    list_display_links = None
    list_filter = (RegistryFilter, ClusterFilter, *map(typed_filter, ("login_version", "binding", "since", "until")))
    search_fields = ("namespace",)
    search_help_text = "Part of a namespace's name."

    @admin.display(description="From", ordering="held_from")
    def start(self, row: Any) -> str:
        return f"{row.held_from:%Y-%m-%d %H:%M:%S}"

    @admin.display(description="Until", ordering="held_until")
    def end(self, row: Any) -> str:
        return f"{row.held_until:%Y-%m-%d %H:%M:%S}" if row.held_until else "Still held"

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        """A stored holding is several rows of the list. Its page shows the last."""
        return self.get_queryset(request).filter(pk=object_id).last() if len(object_id) < 18 else None

    def headline(self, row: Any) -> tuple[str, str, str]:
        return "", "", f"Version {row.login_version} of {row.registry}, from {self.start(row)}. Until: {self.end(row)}."

    def get_urls(self) -> list[Any]:
        return [
            path("csv/", self.admin_site.admin_view(self.csv_view), name="bindings_holding_csv"),
            *super().get_urls(),
        ]

    def csv_view(self, request: HttpRequest) -> HttpResponse | StreamingHttpResponse:
        self.require_view(request)
        rows: QuerySet[Any] = self.get_changelist_instance(request).queryset
        shown = map(HOLDINGS.serializer().to_representation, rows.iterator())
        headers = {"Content-Disposition": 'attachment; filename="holdings.csv"'}
        return StreamingHttpResponse(csv_lines(list(HOLDINGS.columns.values()), shown), "text/csv", headers=headers)
