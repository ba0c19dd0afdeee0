import secrets
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import path, reverse
from django.utils.html import format_html

from controlplane.access import tokens
from controlplane.access.audit import record_refusal
from controlplane.admin.actions import Action
from controlplane.admin.base import actor_of
from controlplane.admin.columns import time_column
from controlplane.documents import parse_duration
from controlplane.errors import InputError, Refusal
from controlplane.models import ApiToken
from controlplane.models.token import TokenState

REVOKE = Action(
    "revoke", "Revoke", lambda token, actor: (), question="Whatever uses this token is refused from now on."
)


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What it is for.")
    expires = forms.CharField(initial=tokens.DEFAULT_LIFE, label="Lifetime", help_text="Such as 12h or 90d.")
    read_only = forms.BooleanField(required=False, help_text="It can read, and change nothing.")
    plan_only = forms.BooleanField(required=False, help_text="It can read and make dry runs, and change nothing.")
    user = forms.CharField(required=False, help_text="Another user's name. Yours, if left empty.")
    # Differs each time that the form is loaded, and so tells a second token from a form that is sent twice.
    nonce = forms.CharField(required=False, initial=secrets.token_hex, widget=forms.HiddenInput)


@admin.register(ApiToken)
class TokenAdmin(admin.ModelAdmin):
    list_display = (
        "name",
        "status",
        "user",
        "may",
        time_column("expires_at", "Expires"),
        time_column("last_used_at", "Last used"),
        "revoke",
    )
    list_display_links = None
    actions = None
    when_empty = "A token lets a script or the command line use the API with your rights."

    def status(self, token: ApiToken) -> str:
        colour = "ready" if token.state is TokenState.ACTIVE else "suspended"
        return format_html('<span class="badge {}">{}</span>', colour, token.state.capitalize())

    def may(self, token: ApiToken) -> str:
        return "Read and plan" if token.plan_only else "Read" if token.read_only else "Read and change"

    def get_queryset(self, request: HttpRequest) -> QuerySet[ApiToken]:
        return tokens.visible(actor_of(request))

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_active

    has_module_permission = has_add_permission = has_view_permission

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": "API tokens"})

    def revoke(self, token: ApiToken) -> str:
        return format_html('<a href="{}">Revoke</a>', reverse("admin:controlplane_apitoken_delete", args=[token.pk]))

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view
        return [
            path("", view(self.changelist_view), name="controlplane_apitoken_changelist"),
            path("add/", view(self.add_view), name="controlplane_apitoken_add"),
            path("<int:object_id>/delete/", view(self.delete_view), name="controlplane_apitoken_delete"),
        ]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        actor, token, text = actor_of(request), None, ""
        form = TokenForm(request.POST if request.method == "POST" else None)
        if not actor.superuser:
            form.fields["user"].widget = forms.HiddenInput()
        if form.is_valid():
            given = form.cleaned_data
            try:
                user, life = tokens.user_for(actor, given["user"] or actor.name), parse_duration(given["expires"])
                token, text = tokens.mint(
                    actor,
                    user,
                    given["name"],
                    life,
                    read_only=given["read_only"],
                    plan_only=given["plan_only"],
                    form=repr(given),
                )
            except (InputError, Refusal) as refusal:
                form.add_error(None, str(refusal))
                record_refusal(actor, "ApiToken", given["name"], str(refusal))
        title = "Your new token" if token else "Add API token"
        return self._page(request, "token.html", title=title, form=form, token=token, text=text)

    def delete_view(self, request: HttpRequest, object_id: Any, extra_context: Any = None) -> HttpResponse:
        token = self.get_object(request, str(object_id))
        if token is None:
            raise Http404
        back = reverse("admin:controlplane_apitoken_changelist")
        if request.method != "POST":
            return self._page(request, "confirm.html", title=f"Revoke the token {token.name}", action=REVOKE, back=back)
        tokens.revoke(actor_of(request), token)
        messages.success(request, f"The token {token.name} was revoked.")
        return redirect(back)

    def _page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        context |= {"opts": self.opts, **self.admin_site.each_context(request)}
        return TemplateResponse(request, f"admin/pullplane/{template}", context)
