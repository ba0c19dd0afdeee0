from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from bindings.admin.rollouts import ACTIONS, rollout_context
from bindings.models import Registry
from bindings.records.registries import REGISTRIES
from bindings.sources import SOURCES
from bindings.sources.chores import life_cycle_of
from bindings.versions.status import own_status
from controlplane.access.actor import Actor
from controlplane.admin.actions import Action
from controlplane.admin.base import actor_of
from controlplane.admin.columns import message, state_column, time_column
from controlplane.admin.records import RecordAdmin
from controlplane.engine.chores import ChoreRun
from controlplane.engine.plan import Options
from controlplane.errors import Unavailable
from controlplane.models import Catalog, Phase
from controlplane.templatetags.pullplane import relative

INPUTS = [name for source in SOURCES.values() for name in source.form or (spec.name for spec in source.declared)]


def check_now(registry: Registry, actor: Actor) -> list[str]:
    REGISTRIES.require(actor, "change")
    life_cycle_of(registry, Catalog()).refresh(ChoreRun(actor, Options(ignore_backoff=True)))
    registry.refresh_from_db()
    if (status := own_status(registry)).phase != Phase.READY:
        raise Unavailable(status.message)
    return [status.message]


@admin.register(Registry)
class RegistryAdmin(RecordAdmin):
    kind = REGISTRIES
    when_empty = "A registry is an address and its credential, which bindings deliver to namespaces."
    list_display = ("name", state_column(), "server", "auth", time_column("checked_at", "Last check"), message)
    row_actions = (Action("test", "Test connection", check_now), *ACTIONS)
    details_template = "admin/bindings/rollout.html"
    sections = {
        "Registry": ("name", "server", "aliases"),
        "Credential": ("auth", *INPUTS),
        "Check": ("check_credential", "check_image", "plain_http", "ca_bundle", "unverified"),
        "New logins": ("rollout",),
        "Scan": ("ignore_images",),
    }
    shown_when = (
        {
            name: ("auth", tuple(auth for auth, other in SOURCES.items() if name in other.names))
            for source in SOURCES.values()
            for name in source.names
        }
        | dict.fromkeys(
            ("check_credential", "check_image"), ("auth", tuple(a for a, s in SOURCES.items() if not s.per_account))
        )
        | {"rollout": ("auth", tuple(auth for auth, source in SOURCES.items() if source.versioned))}
    )

    def details(self, request: HttpRequest, registry: Registry) -> dict[str, Any]:
        return rollout_context(registry, actor_of(request))

    def facts(self, request: HttpRequest, registry: Registry) -> dict[str, Any]:
        return {
            "Server": registry.server,
            "Login": registry.fetched_username or registry.username,
            "Last check": relative(registry.checked_at),
            "Token expires": registry.expires_at and relative(registry.expires_at),
        }
