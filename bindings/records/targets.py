from typing import Any

from django.db import models
from django.db.models import F

from bindings.delivery.status import users_of
from bindings.delivery.verdict import Facts
from bindings.models import Registry, Target
from controlplane.access.actor import Actor
from controlplane.records.kinds import Kind, titled


class TargetKind(Kind):
    name = "Target"
    route = "targets"
    singular = "target"
    model = Target
    serializer_path = "bindings.api.serializers.TargetSerializer"
    columns = titled("id", "binding", "cluster", "namespace", "secret", "state", "login_version", "message")
    filters = {
        "binding": "binding__name",
        "cluster": "cluster__name",
        "namespace": "namespace",
        "secret": "secret",
        "state": "shown_state",
        "reason": "shown_reason",
        "registry": "binding__registries",
    }

    def rows(self) -> models.QuerySet[Any]:
        rows = Target.objects.annotate(binding_name=F("binding__name"), cluster_name=F("cluster__name"))
        return rows.annotate(**Facts().columns()).order_by("cluster_id", "namespace", "binding_id", "secret")

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        if name == "registry":
            return rows.filter(binding__in=users_of(Registry(name=value)))
        return super().narrow(rows, name, value)

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        return self.rows().filter(binding__team__in=actor.teams)


TARGETS = TargetKind()
