"""The lists of versions and holdings."""

from typing import Any

from django.db import models
from django.db.models import Case, Count, F, OuterRef, Q, Subquery, When
from django.db.models.functions import Coalesce

from bindings.models import Holding, LoginVersion, PullSecretBinding, Route
from controlplane.access.actor import Actor
from controlplane.access.scope import owned_rows
from controlplane.documents import quoted
from controlplane.errors import NotFound
from controlplane.records.kinds import Kind, bound_of, number_of, titled

# A listed holding's id is that of its row times this, plus its delivery's sequence.
SEQUENCES = 10**7


class VersionKind(Kind):
    name = "Version"
    route = "versions"
    singular = "version"
    model = LoginVersion
    serializer_path = "bindings.api.serializers.VersionSerializer"
    columns = titled(
        "registry", "number", "username", "fingerprint", "state", "created_at", "actor", "targets", "message"
    )
    filters = {name: name for name in ("registry", "number", "username", "fingerprint", "state", "actor")} | {
        "login_version": "number"
    }

    def rows(self) -> models.QuerySet[Any]:
        # With a join in its place, SQLite reads every open holding for each version.
        routes = Route.objects.filter(registry=OuterRef(OuterRef("registry")))
        held = Holding.objects.filter(route__in=routes, version=OuterRef("number"), ended_at=None)
        count = Subquery(held.values("version").annotate(n=Count("pk")).values("n"))
        return LoginVersion.objects.annotate(targets=Coalesce(count, 0)).order_by("registry", "number")

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        if self.filters[name] == "number":
            return rows.filter(number=number_of(name, value))
        return super().narrow(rows, name, value)


class HoldingKind(Kind):
    name = "Holding"
    route = "holdings"
    singular = "holding"
    model = Holding
    serializer_path = "bindings.api.serializers.HoldingSerializer"
    columns = titled(
        "registry", "login_version", "binding", "cluster", "namespace", "secret", "held_from", "held_until"
    )
    filters = {name: name for name in (*list(columns.values())[:6], "since", "until")}

    def rows(self) -> models.QuerySet[Any]:
        """A row for each delivery that a stored holding spans."""
        sequence = F("route__deliveries__sequence")
        spanned = Q(route__deliveries__sequence__gte=F("first"), route__deliveries__sequence__lte=F("last"))
        rows = Holding.objects.filter(spanned).annotate(
            registry=F("route__registry"),
            binding=F("route__binding"),
            cluster=F("route__cluster"),
            sequence=sequence,
            login_version=F("route__deliveries__version"),
        )
        return rows.annotate(
            key=F("pk") * SEQUENCES + F("sequence"),
            held_from=Case(When(first=F("sequence"), then="began_at"), default="route__deliveries__began_at"),
            held_until=Case(When(last=F("sequence"), then="ended_at"), default="route__deliveries__ended_at"),
        ).order_by("pk", "sequence")

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        """A binding may have served other namespaces before it was the team's."""
        own = PullSecretBinding.objects.filter(team__in=actor.teams).values("name")
        return self.rows().filter(owned_rows(actor.teams.values(), "route__cluster"), route__binding__in=own)

    def find(self, actor: Actor, key: str) -> Any:
        self.require(actor, "view")
        pk, sequence = divmod(int(key), SEQUENCES) if key.isascii() and key.isdigit() and len(key) < 18 else (0, 0)
        if found := self.visible(actor).filter(pk=pk, sequence=sequence).first():
            return found
        raise NotFound(f"There is no holding {quoted(key)}.")

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        if name == "since":
            return rows.filter(Q(held_until=None) | Q(held_until__gte=bound_of(name, value)))
        if name == "until":
            return rows.filter(held_from__lte=bound_of(name, value))
        return rows.filter(**{name: number_of(name, value) if name == "login_version" else value})


VERSIONS, HOLDINGS = VersionKind(), HoldingKind()
