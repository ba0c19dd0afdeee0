from django.contrib import admin

from controlplane.admin.records import RecordAdmin
from controlplane.models import Team
from controlplane.records.teams import TEAMS, grants


@admin.register(Team)
class TeamAdmin(RecordAdmin):
    kind = TEAMS
    when_empty = "A team lets its members write their own bindings, for the namespaces and registries granted to it."
    list_display = ("name", "people", "owns", "may_use")
    list_filter = ()
    sections = {
        "Team": ("name", "members", "groups"),
        "Owns": ("clusters", "namespaces", "namespace_selector"),
        "May use": tuple(spec.name for spec in grants()),
    }

    def headline(self, team: Team) -> tuple[str, str, str]:
        return "", "", ""

    def people(self, team: Team) -> str:
        return ", ".join([*team.members, *(f"group {name}" for name in team.groups)])

    def owns(self, team: Team) -> str:
        namespaces = " with ".join(filter(None, (", ".join(team.namespaces), team.namespace_selector)))
        clusters = "every cluster" if "*" in team.clusters else ", ".join(team.clusters)
        return f"{namespaces} in {clusters}" if namespaces and clusters else "Nothing"

    def may_use(self, team: Team) -> str:
        return ", ".join(dict.fromkeys(item for spec in grants() for item in getattr(team, spec.name))) or "Nothing"
