from collections.abc import Mapping
from typing import Any

from django.db import models
from django.db.models import Q

from controlplane import registration
from controlplane.access import former_names
from controlplane.access.actor import Actor
from controlplane.access.scope import owned_rows
from controlplane.models import Action, Event
from controlplane.records.changes import change_in_words
from controlplane.records.kinds import Kind, bound_of, titled


class EventKind(Kind):
    name = "Event"
    route = "events"
    singular = "event"
    model = Event
    serializer_path = "controlplane.api.serializers.EventSerializer"
    columns = titled("at", "actor", "door", "kind", "name", "action", "namespace", "cluster", "message")

    @property
    def filters(self) -> Mapping[str, str]:  # type: ignore[override]
        own: tuple[str, ...] = ("kind", "name", "action", "actor", "door", "cluster", "namespace", "team")
        own += ("since", "until")
        return {name: name for name in own} | {kind.singular: "name" for kind in registration.team_kinds()}

    def for_table(self, row: dict[str, Any]) -> dict[str, Any]:
        """An edit has no message of its own, so its changes stand in."""
        changes = row["changes"].items() if row["action"] == Action.UPDATED else ()
        edits = "; ".join(f"{name}: {change_in_words(change)}" for name, change in changes)
        made = f"Set {', '.join(row['changes'])}." if row["action"] == Action.CREATED and row["changes"] else ""
        return row | {"message": row["message"] or edits or made}

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        kinds = [kind.name for kind in registration.record_kinds() if kind.events_by_namespace]
        in_namespaces = Q(kind__in=kinds) & owned_rows(actor.teams.values(), "cluster")
        # Events outlive their team, so a new team must not see those of an earlier team with the same name.
        own = (Q(team=name, at__gte=team.created_at) for name, team in actor.teams.items())
        return self.rows().filter(Q(in_namespaces, *own, _connector=Q.OR))

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        if name in ("since", "until"):
            return rows.filter(**{"at__gte" if name == "since" else "at__lte": bound_of(name, value)})
        if name == "actor":
            return rows.filter(Q(actor=value) | former_names.events_by(value))
        if name == "name":
            renamed = (former_names.events_about(kind, value) for kind in former_names.RENAMEABLE)
            return rows.filter(Q(Q(name=value), *renamed, _connector=Q.OR))
        rows = super().narrow(rows, name, value)
        kinds = {kind.singular: kind.name for kind in registration.team_kinds()}
        return rows.filter(kind=kinds[name]) if name in kinds else rows


def who_asked_to_delete(kind: str, name: str) -> Actor | None:
    """For the event that ends a deletion, which a job writes once the clean-up is done."""
    asked = Event.objects.filter(kind=kind, name=name, action=Action.DELETING).first()
    return Actor(asked.actor, asked.door) if asked else None


EVENTS = EventKind()
