from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from bindings.models import State, Target
from bindings.planner.known import parse_held
from bindings.records.bindings import BINDINGS
from bindings.records.requests import is_adoptable, request_adoption
from bindings.records.targets import TARGETS
from controlplane.admin.actions import Action
from controlplane.admin.base import KindAdmin, actor_of
from controlplane.admin.columns import link, page_of, text_column
from controlplane.admin.filters import ChoiceFilter, ClusterFilter, RecordFilter, typed_filter
from controlplane.templatetags.pullplane import badge, prose, relative

ADOPT = Action(
    "adopt",
    "Adopt this Secret",
    request_adoption,
    is_adoptable,
    "Pullplane will take this one Secret over in place: its login is replaced, the marks of whatever copied it are "
    "dropped, and it goes when the binding does. Nothing happens if a login for another registry would be lost.",
)


class StateFilter(ChoiceFilter):
    title = parameter_name = "state"
    values = State.values


class BindingFilter(RecordFilter):
    title = parameter_name = "binding"


@admin.register(Target)
class TargetAdmin(KindAdmin):
    kind = TARGETS
    when_empty = "A target is a binding's Secret in one namespace. They appear once a binding covers a namespace."
    list_display = (
        "namespace",
        "shown",
        text_column("cluster_name", "Cluster"),
        text_column("binding_name", "Binding"),
        "secret",
        "why",
    )
    list_filter = (StateFilter, ClusterFilter, BindingFilter, typed_filter("registry"))
    search_fields = ("namespace",)
    search_help_text = "Part of a namespace's name."

    @admin.display(description="State", ordering="shown_state")
    def shown(self, target: Any) -> str:
        return format_html("{} {}", badge(target.shown_state), badge("stale") if target.stale else "")

    def why(self, target: Any) -> str:
        return prose(target.shown_message)

    def actions_for(self, request: HttpRequest, row: Any = None) -> Sequence[Action]:
        return (ADOPT,) if BINDINGS.is_staff(actor_of(request), "change") else ()

    def page_after(self, action: Action, target: Any) -> str:
        return page_of(target.binding)

    def headline(self, target: Any) -> tuple[str, str, str]:
        return target.shown_state, target.shown_reason, target.shown_message

    def facts(self, request: HttpRequest, target: Any) -> dict[str, Any]:
        return {
            "Binding": link(target.binding_name, page_of(target.binding)),
            "Cluster": target.cluster_name,
            "Namespace": link(target.namespace, f"{reverse('admin:namespace')}?q={target.namespace}"),
            "Secret": target.secret,
            "Holds": ", ".join(f"version {number} of {name}" for name, number in parse_held(target.holds).items()),
            "Stale": "Yes: no pass is looking at it" if target.stale else "",
            "Last changed": relative(target.observed_at),
        }
