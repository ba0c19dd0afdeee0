from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from controlplane.access import former_names
from controlplane.admin.base import KindAdmin, actor_of
from controlplane.admin.columns import text_column, time_column
from controlplane.admin.filters import ChoiceFilter, KindFilter, typed_filter
from controlplane.models import Action, Event
from controlplane.models.event import record_of
from controlplane.records.events import EVENTS
from controlplane.templatetags.pullplane import relative, what_happened


class ActionFilter(ChoiceFilter):
    title = parameter_name = "action"
    values = sorted(Action)


class NameFilter(KindFilter):
    """Set by a History link, and not shown. A user's or a group's history follows it through renamings."""

    title = parameter_name = "name"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return ()

    def choices(self, changelist: Any) -> Any:
        return ()

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        kind, name = request.GET.get("kind", ""), self.value()
        if name and name.isprintable() and former_names.is_in_use(kind, name):
            return queryset.filter(former_names.events_about(kind, name))
        return super().queryset(request, queryset)


class TimeFilter(admin.DateFieldListFilter):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.title = "when"


@admin.register(Event)
class EventAdmin(KindAdmin):
    kind = EVENTS
    when_empty = "Each change to a record or in a cluster is listed here, with who or what made it."
    list_display = (time_column("at", "When"), "record", "what", "place", text_column("actor", "Who"))
    list_filter = (("at", TimeFilter), "door", ActionFilter, NameFilter, typed_filter("since"), typed_filter("until"))
    search_fields = ("=name", "=actor", "=namespace")
    search_help_text = "The whole name of a record, an actor or a namespace, or cluster/namespace."
    details_template = "admin/pullplane/event.html"

    def list_title(self, request: HttpRequest) -> str:
        kind, name = request.GET.get("kind"), request.GET.get("name")
        return f"History: {record_of(kind, name)}" if kind and name else super().list_title(request)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        """Also finds what a user did, and what was done to a user or a group, under a former name."""
        found, duplicates = super().get_search_results(request, queryset, search_term)
        for name in ("actor", "name") if search_term.strip() else ():
            found |= self.kind.filtered(actor_of(request), queryset, {name: search_term.strip()})
        return found, duplicates

    def record(self, event: Event) -> str:
        return record_of(event.kind, event.name)

    @admin.display(description="Where")
    def place(self, event: Event) -> str:
        return "/".join(filter(None, (event.cluster, event.namespace)))

    def what(self, event: Event) -> str:
        return what_happened(event)

    def facts(self, request: HttpRequest, event: Event) -> dict[str, Any]:
        who = f"{event.actor}, through {event.get_door_display()}"
        when = format_html("{} ({})", f"{event.at:%Y-%m-%d %H:%M:%S} UTC", relative(event.at))
        return {"When": when, "Who": who, "Where": self.place(event), "Team": event.team}

    def details(self, request: HttpRequest, event: Event) -> dict[str, Any]:
        """A changed secret is stored without its values, and is passed to the template as None."""
        return {"changes": [(name, c if isinstance(c, dict) else None) for name, c in event.changes.items()]}
