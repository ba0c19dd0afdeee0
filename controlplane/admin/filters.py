"""List filters that offer only what the person may see. Django's own would name every related row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from controlplane import registration
from controlplane.admin.base import actor_of
from controlplane.errors import Invalid
from controlplane.models import Phase
from controlplane.records.phases import rank


class CountingFilter(admin.SimpleListFilter):
    """Offers the values that the listed rows have, with their counts, and so also sums the list up."""

    parameter_name: str

    def count(self, rows: QuerySet[Any]) -> Mapping[str, int]:
        """The rows by value, in the order to show."""
        raise NotImplementedError

    def label(self, value: str) -> str:
        return value

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return ()

    def has_output(self) -> bool:
        return True

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        value = self.value()
        return queryset if value is None else self.narrow(queryset, value) if value.isprintable() else queryset.none()

    def narrow(self, rows: QuerySet[Any], value: str) -> QuerySet[Any]:
        return rows.filter(**{self.parameter_name: value})

    def choices(self, changelist: Any) -> Iterator[Any]:
        name, chosen = self.parameter_name, self.value()
        counts = dict(self.count(changelist.get_queryset(self.request, exclude_parameters=[name]).order_by()))
        if chosen is not None:
            counts.setdefault(chosen, 0)
        if counts:
            everything = changelist.get_query_string(remove=[name])
            yield {"selected": chosen is None, "query_string": everything, "display": "All"}
        for value, count in counts.items():
            only = changelist.get_query_string({name: value})
            yield {"selected": value == chosen, "query_string": only, "display": f"{self.label(value)} ({count:,})"}


class PhaseFilter(CountingFilter):
    title, parameter_name = "status", "phase__exact"

    def count(self, rows: QuerySet[Any]) -> Mapping[str, int]:
        return dict(sorted(rows.values_list("phase").annotate(Count("pk")), key=lambda pair: rank(pair[0])))

    def label(self, value: str) -> str:
        return value.capitalize()


class ReasonFilter(CountingFilter):
    title = parameter_name = "reason"

    def count(self, rows: QuerySet[Any]) -> Mapping[str, int]:
        troubled = rows.exclude(phase=Phase.READY).exclude(reason="")
        return dict(troubled.values_list("reason").annotate(n=Count("pk")).order_by("-n", "reason"))


class StatusFilter(admin.ChoicesFieldListFilter):
    """A filter on the phase, titled "status" to match the column."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.title = "status"


class KindFilter(admin.SimpleListFilter):
    """Applies one of `Kind.filters`, so that it means the same as in the API."""

    def __init__(self, request: HttpRequest, params: Any, model: Any, model_admin: Any) -> None:
        self.kind = model_admin.kind
        super().__init__(request, params, model, model_admin)

    def has_output(self) -> bool:
        return len(self.lookup_choices) > 1 or self.value() is not None

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        chosen = {} if self.value() is None else {self.parameter_name: self.value()}
        try:
            narrowed: QuerySet[Any] = self.kind.filtered(actor_of(request), queryset, chosen)
        except Invalid as error:
            # A page applies its filters several times.
            if str(error) not in (told := vars(request).setdefault("bad_filters", set())):
                told.add(str(error))
                messages.error(request, str(error))
            return queryset.none()
        return narrowed


class RecordFilter(KindFilter):
    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        visible = registration.find_kind(self.parameter_name or "").visible(actor_of(request))
        return [(name, name) for name in visible.values_list("name", flat=True)]


class ClusterFilter(RecordFilter):
    title = parameter_name = "cluster"


class ChoiceFilter(KindFilter):
    values: Sequence[str]

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(value, value.replace("_", " ").capitalize()) for value in self.values]


class TypedFilter(KindFilter):
    """Its value comes from a link or an input, so it offers no choices."""

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return ()

    def choices(self, changelist: Any) -> Any:
        return ()

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return super().queryset(request, queryset) if self.value() else queryset


def typed_filter(name: str) -> type[TypedFilter]:
    return type("Filter", (TypedFilter,), {"title": name, "parameter_name": name})
