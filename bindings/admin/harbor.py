from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from bindings.admin.robots import robots_link
from bindings.harbor.auditing import audit_now
from bindings.harbor.servers import ServerLogin
from bindings.models import HarborServer, Life, Robot
from bindings.records.harbor_servers import HARBOR_SERVERS
from controlplane.access.actor import Actor
from controlplane.admin.actions import Action
from controlplane.admin.base import actor_of
from controlplane.admin.columns import message, state_column, time_column
from controlplane.admin.records import RecordAdmin
from controlplane.engine.chores import ChoreRun
from controlplane.engine.plan import Options
from controlplane.errors import Unavailable
from controlplane.models import Catalog
from controlplane.records.rotating import Caution
from controlplane.templatetags.pullplane import relative


def check_connection(server: HarborServer, actor: Actor) -> list[str]:
    """Audits the robots too. The chores do that with each check, and this check puts their next one off."""
    HARBOR_SERVERS.require(actor, "change")
    ServerLogin(server, Catalog()).refresh(ChoreRun(actor, Options(ignore_backoff=True)))
    audit_now(server, actor)
    server.refresh_from_db()
    if not server.can_mint:
        raise Unavailable(server.message)
    notes = [Caution(server.message) if server.reason else server.message]
    robots = Robot.objects.filter(server=server, life=Life.ACTIVE)
    if dead := robots.exclude(defect="").count():
        notes.append(Caution(f"Robots that no longer work, and are to be replaced: {dead:,}."))
    if disabled := robots.filter(disabled=True).count():
        notes.append(Caution(f"Robots that a Harbor admin disabled, and that stay until you rotate: {disabled:,}."))
    return notes


@admin.register(HarborServer)
class HarborServerAdmin(RecordAdmin):
    kind = HARBOR_SERVERS
    when_empty = "With a Harbor server, bindings get robots, which Pullplane creates and rotates."
    list_display = ("name", state_column(), "url", "version", time_column("checked_at", "Last check"), message)
    row_actions = (Action("test", "Test connection", check_connection),)
    sections = {
        "Server": ("name", "url", "aliases"),
        "Login": ("username", "password", "source_secret"),
        "Check": ("ca_bundle", "insecure_skip_verify", "unverified"),
    }

    def facts(self, request: HttpRequest, server: HarborServer) -> dict[str, Any]:
        return {
            "Version": server.version,
            "Registry host": server.registry_host,
            "Robots": robots_link(actor_of(request), harbor_server=server.name) or "None",
            "Last check": relative(server.checked_at),
        }
