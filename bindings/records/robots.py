from typing import Any

from django.db import models
from django.db.models import Case, F, Value, When
from django.utils import timezone

from bindings.harbor.states import state_in_sql
from bindings.models import Robot
from controlplane.access.actor import Actor
from controlplane.records.kinds import Kind, titled


class RobotKind(Kind):
    name = "Robot"
    route = "robots"
    singular = "robot"
    model = Robot
    serializer_path = "bindings.api.serializers.RobotSerializer"
    columns = titled("id", "name", "binding", "project", "cluster", "state", "expires_at", "goes_at", "message")
    filters = {
        "binding": "binding__name",
        "cluster": "cluster__name",
        "project": "project",
        "harbor_server": "server__name",
        "state": "state",
        "access": "access",
    }

    def rows(self) -> models.QuerySet[Any]:
        now = timezone.now()
        rows = Robot.objects.defer("secret").annotate(
            binding_name=F("binding__name"),
            cluster_name=F("cluster__name"),
            server_name=F("server__name"),
            state=state_in_sql(),
            # A deletion that is overdue happens as soon as Harbor accepts it.
            goes_at=Case(When(delete_at__lt=now, then=Value(now)), default=F("delete_at")),
        )
        return rows.order_by("binding_id", "cluster_id", "project", "-id")

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        return self.rows().filter(binding__team__in=actor.teams)


ROBOTS = RobotKind()
