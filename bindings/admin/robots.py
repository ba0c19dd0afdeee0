from collections.abc import Mapping
from typing import Any

from django.contrib import admin
from django.db.models import Count
from django.http import HttpRequest

from bindings.admin.targets import BindingFilter
from bindings.harbor.states import RobotState, describe
from bindings.models import Robot
from bindings.records.harbor_servers import HARBOR_SERVERS
from bindings.records.robots import ROBOTS
from controlplane.access.actor import Actor
from controlplane.admin.base import KindAdmin, actor_of
from controlplane.admin.columns import link, list_of, page_of, state_column, text_column
from controlplane.admin.filters import ChoiceFilter, ClusterFilter, KindFilter
from controlplane.templatetags.pullplane import relative


def robots_link(actor: Actor, **filters: str) -> str:
    """The robots of a binding or a server, counted by state. It links to their list if the actor may see that."""
    rows = ROBOTS.filtered(actor, ROBOTS.rows(), filters).order_by()
    counts: Mapping[str, int] = dict(rows.values_list("state").annotate(Count("pk")))
    words = ", ".join(f"{counts[state]:,} {state}" for state in RobotState.values if state in counts)
    return link(words, list_of(Robot, **filters)) if words and ROBOTS.allows(actor, "view") else words


class StateFilter(ChoiceFilter):
    title = parameter_name = "state"
    values = RobotState.values


class ServerFilter(KindFilter):
    title, parameter_name = "Harbor server", "harbor_server"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return [(name, name) for name in HARBOR_SERVERS.visible(actor_of(request)).values_list("name", flat=True)]


@admin.register(Robot)
class RobotAdmin(KindAdmin):
    kind = ROBOTS
    when_empty = "A robot is a login to a Harbor project. They appear once a binding with a Harbor server has a target."
    # The page shows `facts`. Django would otherwise load every column for a form, the secret included.
    fields = ("name",)
    list_display = (
        "robot",
        state_column("state", "State"),
        "project",
        text_column("cluster_name", "Cluster"),
        text_column("binding_name", "Binding"),
        "expires",
        "goes",
    )
    list_filter = (StateFilter, ClusterFilter, BindingFilter, ServerFilter)
    search_fields = ("username", "project")
    search_help_text = "Part of a robot's or a project's name."

    @admin.display(description="Name", ordering="name")
    def robot(self, robot: Any) -> str:
        return str(robot.name)

    @admin.display(ordering="expires_at")
    def expires(self, robot: Any) -> str:
        return relative(robot.expires_at) if robot.expires_at else ""

    @admin.display(ordering="goes_at")
    def goes(self, robot: Any) -> str:
        if robot.goes_at is None:
            return ""
        return relative(robot.goes_at) if robot.goes_at == robot.delete_at else "when Harbor accepts it"

    def headline(self, robot: Any) -> tuple[str, str, str]:
        return robot.state, "", describe(robot, robot.state)

    def facts(self, request: HttpRequest, robot: Any) -> dict[str, Any]:
        return {
            "Name in Harbor": robot.username,
            "Binding": link(robot.binding_name, page_of(robot.binding)),
            "Harbor server": robot.server_name,
            "Project": robot.project,
            "May": " and ".join(robot.actions),
            "Cluster": robot.cluster_name,
            "Minted": relative(robot.created_at),
            "Expires": self.expires(robot),
            "Goes": self.goes(robot),
        }
