"""The base of the admin pages. Each `Kind` decides who may see and do what, as it does for the API."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import path, reverse
from django.utils.http import urlencode
from django.utils.text import capfirst

from controlplane.access.actor import Actor
from controlplane.access.audit import record_refusal
from controlplane.admin.actions import Action
from controlplane.models import Door, EncryptedField
from controlplane.records.kinds import Kind, RecordKind

ONE_SAVE_BUTTON = {"show_save_and_continue": False, "show_save_and_add_another": False}
NO_ACTION = [("", "Choose…")]
# The filters whose values pages join with slashes.
PATH = ("cluster", "namespace", "secret")


def actor_of(request: Any) -> Actor:
    if not hasattr(request, "actor"):
        request.actor = Actor(request.user.get_username(), Door.ADMIN, request.user)
    actor: Actor = request.actor
    return actor


def history_of(kind: str, row: Any) -> HttpResponse:
    return redirect(f"{reverse('admin:controlplane_event_changelist')}?{urlencode({'kind': kind, 'name': str(row)})}")


def audited(routes: list[Any], subject: str) -> list[Any]:
    """Wraps these routes so that each denied POST is written to the event log."""

    def wrapped(view: Any) -> Any:
        @functools.wraps(view)
        def recording(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                return view(request, *args, **kwargs)
            except (PermissionDenied, Http404):
                if request.method == "POST" and request.user.is_authenticated:
                    record_refusal(actor_of(request), subject, "", f"A post to {request.path} was not allowed.")
                raise

        return recording

    for route in routes:
        route.callback = wrapped(route.callback)
    return routes


class KindAdmin(admin.ModelAdmin):
    kind: ClassVar[Kind]
    row_actions: Sequence[Action] = ()
    change_form_template = "admin/pullplane/change_form.html"
    # Templates for inside the status card and beneath it. Both get the context that `details` returns.
    summary_template = ""
    details_template = ""
    # The text to show while the list has no rows.
    when_empty = ""
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return self.kind.visible(actor_of(request))

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        """Refuses filters on encrypted columns, with which a reader could guess a value character by character."""
        encrypted = {field.name for field in self.opts.fields if isinstance(field, EncryptedField)}
        # PostgreSQL refuses a NUL in a query. The list's own filters see to that themselves.
        if "\0" in value and lookup not in (getattr(one, "parameter_name", "") for one in self.list_filter):
            return False
        return lookup.partition("__")[0] not in encrypted and super().lookup_allowed(lookup, value, request)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        """Also finds a row by a path, as pages write it: namespace/name, or cluster/namespace."""
        found, duplicates = super().get_search_results(request, queryset, search_term)
        parts = search_term.strip().split("/")
        if 1 < len(parts) <= len(PATH) and search_term.isprintable() and not isinstance(self.kind, RecordKind):
            columns = [column.lstrip("=^") for column in self.get_search_fields(request)]
            columns += [self.kind.filters[name] for name in PATH if name in self.kind.filters]
            matches = (Q(*((f"{column}__icontains", part) for column in columns), _connector=Q.OR) for part in parts)
            found |= queryset.filter(*matches)
        return found, duplicates

    def _allows(self, request: HttpRequest, action: str, row: Any = None) -> bool:
        actor, writable = actor_of(request), isinstance(self.kind, RecordKind)
        return (action == "view" or writable) and self.kind.in_full(actor) and self.kind.allows(actor, action, row)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_authenticated and self._allows(request, "view")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._allows(request, "view")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self._allows(request, "add")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._allows(request, "change", obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._allows(request, "delete", obj)

    def require_view(self, request: HttpRequest) -> None:
        """Team members get 404 and not 403, so that they cannot tell what exists outside their teams."""
        if not self.has_view_permission(request):
            raise Http404 if actor_of(request).teams else PermissionDenied

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view(request)
        return super().changelist_view(request, {"title": self.list_title(request)})

    def list_title(self, request: HttpRequest) -> str:
        """Adds the namespace when a link has filtered the list by one, since no visible filter shows that."""
        title, namespace = str(capfirst(self.opts.verbose_name_plural)), request.GET.get("namespace")
        return f"{title} in {namespace}" if namespace else title

    def found(self, request: HttpRequest, object_id: str) -> Any:
        self.require_view(request)
        row = self.get_object(request, object_id) if object_id.isascii() and object_id.isdigit() else None
        if row is None:
            raise Http404
        return row

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        if object_id is not None:
            row = self.found(request, object_id)
            offered = [action for action in self.actions_for(request, row) if action.offered(row)]
            extra_context = {"row_actions": offered, **self._status(request, row), **self.page_context(request, row)}
        extra_context = {"is_record": isinstance(self.kind, RecordKind), **ONE_SAVE_BUTTON, **(extra_context or {})}
        # Bypass Django's transaction, which would hold the write lock while a credential is checked over the network.
        return self._changeform_view(request, object_id, form_url, extra_context)  # type: ignore[attr-defined]

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """Template context for the static part of a row's page, which live.js does not refresh."""
        return {}

    def headline(self, row: Any) -> tuple[str, str, str]:
        """The row's state, reason and message."""
        return getattr(row, "phase", ""), getattr(row, "reason", ""), row.message

    def facts(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}

    def details(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}

    def _status(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {
            **dict(zip(("state", "reason", "message"), self.headline(row), strict=True)),
            "facts": self.facts(request, row),
            "summary_template": self.summary_template,
            "details_template": self.details_template,
            **self.details(request, row),
        }

    def live_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        row = self.found(request, str(object_id))
        return TemplateResponse(request, "admin/pullplane/live.html", {"original": row, **self._status(request, row)})

    def actions_for(self, request: HttpRequest, row: Any = None) -> Sequence[Action]:
        return self.row_actions if self.kind.allows(actor_of(request), "change", row) else ()

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        def on_each(action: Action) -> Any:
            def run(model_admin: Any, request: HttpRequest, rows: QuerySet[Any]) -> None:
                for row in rows:
                    action.perform(request, row, actor_of(request))

            return run, action.name, action.label

        return {action.name: on_each(action) for action in self.actions_for(request) if not action.question}

    def get_action_choices(self, request: HttpRequest, default_choices: Any = None) -> Any:
        return super().get_action_choices(request, NO_ACTION)

    def get_urls(self) -> list[Any]:
        name, view = f"{self.opts.app_label}_{self.opts.model_name}", self.admin_site.admin_view
        own = [
            path("<int:object_id>/do/<slug:name>/", view(self.act_view), name=f"{name}_act"),
            path("<int:object_id>/live/", view(self.live_view), name=f"{name}_live"),
        ]
        return audited([*own, *super().get_urls()], self.kind.name)

    def act_view(self, request: HttpRequest, object_id: int, name: str) -> HttpResponse:
        row = self.found(request, str(object_id))
        action = next((action for action in self.actions_for(request, row) if action.name == name), None)
        if action is None:
            raise PermissionDenied
        page = reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", args=[row.pk])
        if request.method == "POST":
            action.perform(request, row, actor_of(request))
            page = self.page_after(action, row) or page
        elif action.question:
            context = {"title": f"{action.label}: {row}", "opts": self.opts, "action": action, "back": page}
            context = self.admin_site.each_context(request) | context | {"facts": self.facts(request, row)}
            context |= {"seen": action.state(row), "warnings": action.warnings(row, actor_of(request))}
            return TemplateResponse(request, "admin/pullplane/confirm.html", context)
        return redirect(page)

    def page_after(self, action: Action, row: Any) -> str:
        return ""

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        return history_of(self.kind.name, self.found(request, object_id))
