"""The pages of a record: its form, the preview of a change, and its deletion."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from django.contrib import messages
from django.contrib.admin.utils import flatten_fieldsets
from django.core.exceptions import PermissionDenied
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.admin.base import KindAdmin, actor_of
from controlplane.admin.deletions import delete_page
from controlplane.admin.filters import PhaseFilter, ReasonFilter
from controlplane.admin.forms import form_for
from controlplane.records import fields
from controlplane.records.kinds import RecordKind
from controlplane.records.phases import rank_in_sql

# The last key of a list's order. An expression, so that Django does not mark the list as sorted by name.
BY_NAME = Lower("name").asc()


class RecordAdmin(KindAdmin):
    kind: ClassVar[RecordKind[Any]]
    # Title -> the fields under it.
    sections: ClassVar[dict[str | None, tuple[str, ...]]]
    # Field -> the field that decides whether it is shown, and the values for which it is.
    shown_when: ClassVar[Mapping[str, tuple[str, Sequence[str]]]] = {}
    search_fields = ("name",)
    list_filter: ClassVar[Any] = (PhaseFilter, ReasonFilter)
    ordering: ClassVar[Any] = (rank_in_sql().asc(), BY_NAME)

    @property
    def _sections(self) -> dict[str | None, list[str]]:
        """A field that is listed twice, as one that two sources share is, is shown in the later place."""
        places = [(title, name) for title, names in self.sections.items() for name in names]
        last = sorted({name: index for index, (_, name) in enumerate(places)}.values())
        return {title: [places[index][1] for index in last if places[index][0] == title] for title in self.sections}

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj and not self.has_change_permission(request, obj):
            return []
        hidden = {*self.hidden_from(request, obj), *(["name"] if obj else [])}
        fieldsets: list[Any] = []
        for title, names in self._sections.items():
            shown = [name for name in names if name not in hidden]
            fieldsets += [(title, {"fields": shown})] if shown else []
        if obj:
            # First, so that the checkbox `confirm` appears right under the error that asks for it.
            fieldsets.insert(0, (None, {"fields": ("seen_generation", "confirm")}))
        return fieldsets

    def page_context(self, request: HttpRequest, record: Any) -> dict[str, Any]:
        """Someone who may not change the record gets its values in place of the form."""
        if self.has_change_permission(request, record):
            return {}
        stored = [spec for spec in self.kind.stored_fields if not isinstance(spec, fields.Secret)]
        labels = {spec.name: self.kind.label_for(spec) for spec in stored}
        readable = {name for name in labels if getattr(record, name) and self.applies(name, record)}
        values = {
            title: [(labels[name], getattr(record, name)) for name in names if name in readable]
            for title, names in self._sections.items()
        }
        may_change_others = self.has_change_permission(request)
        return {
            "read_only": True,
            "why_read_only": self.kind.why_not(actor_of(request), "change", record) if may_change_others else "",
            "sections": [(title, rows) for title, rows in values.items() if rows],
        }

    def applies(self, name: str, record: Any) -> bool:
        if name not in self.shown_when:
            return True
        deciding, values = self.shown_when[name]
        return self.choice_of(deciding, record) in values

    def choice_of(self, name: str, record: Any) -> str:
        return str(getattr(record, name))

    def hidden_from(self, request: HttpRequest, record: Any) -> Sequence[str]:
        return ()

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        editing = obj is None or self.has_change_permission(request, obj)
        shown = set(flatten_fieldsets(self.get_fieldsets(request, obj))) if editing else set()
        form = form_for(self.kind, actor_of(request), shown, self.extra_inputs(request, obj) if editing else {})
        form.shown_when = self.shown_when
        for name, (deciding, values) in self.shown_when.items():
            if name in form.base_fields:
                form.base_fields[name].widget.attrs["data-shown-when"] = f"{deciding}:{','.join(values)}"
        return form

    def extra_inputs(self, request: HttpRequest, record: Any) -> Mapping[str, Any]:
        """Inputs that only show or hide other inputs, and are not saved."""
        return {}

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        for warning in form.draft.warnings:
            messages.warning(request, warning)

    def response_post_save_add(self, request: HttpRequest, obj: Any) -> Any:
        """Redirects to the record's page, where its rollout can be watched."""
        if self.kind.rolls_out and self.has_view_permission(request):
            return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", obj.pk)
        return super().response_post_save_add(request, obj)

    response_post_save_change = response_post_save_add

    def construct_change_message(self, request: HttpRequest, form: Any, formsets: Any, add: bool = False) -> Any:
        return []

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        """Skips Django's admin log, because saving already wrote an event."""

    log_change = log_addition

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        record = self.found(request, object_id)
        if not self.has_delete_permission(request, record):
            raise PermissionDenied
        return delete_page(self, request, record)
