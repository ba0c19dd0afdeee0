"""The scan's two lists. A member sees the rows of the team's namespaces, without the names of other teams' records."""

from collections.abc import Mapping
from typing import Any

from django.db import models
from django.db.models import Case, F, Q, Value, When
from django.db.models.functions import Concat

from bindings.models import LoginState, LoginVersion, PullSecret, PullState, Workload
from bindings.records.bindings import BINDINGS
from bindings.records.registries import REGISTRIES
from bindings.records.versions import VERSIONS
from bindings.shapes.base import NO_SERVER
from controlplane.access.actor import Actor
from controlplane.access.scope import owned_rows
from controlplane.errors import Invalid
from controlplane.records.clusters import CLUSTERS
from controlplane.records.kinds import Kind, bound_of, number_of, titled

# The reasons of a pull Secret that someone should mend.
BROKEN_SECRETS = {
    "LoginRejected": "The registry rejects the login.",
    "LoginRevoked": "It holds a login that was revoked, and that the registry has not rejected yet.",
    "SecretMissing": "An account or a workload refers to a Secret that does not exist.",
    "SecretUndecodable": "The kubelet cannot decode it, which breaks every pull of a pod that refers to it.",
    "SecretWrongType": "An account or a workload refers to a Secret of a type that the kubelet passes over.",
}
NUMBERS = ("login_version", "accounts", "workloads")
CHOICES = {"pull": PullState.values, "login": LoginState.values}
SCAN_AGAIN = "The namespace has changed teams since. Scan it again."
TEXT = models.TextField()


def _filters(names: str, shown: str) -> Mapping[str, str]:
    """A filter goes by what the asker is shown, or it would let a member test guesses of what is hidden."""
    own = {name: name for name in names.split()} | {name: f"shown_{name}" for name in shown.split()}
    return {"cluster": "cluster__name", "namespace": "namespace", **own, "scanned_at": "observed_at"}


class InventoryKind(Kind):
    order: tuple[str, ...]

    def shown_to(self, member: Actor | None) -> dict[str, Any]:
        """The annotations that differ for a member."""
        raise NotImplementedError

    def rows(self, member: Actor | None = None) -> models.QuerySet[Any]:
        rows = self.model._default_manager.annotate(cluster_name=F("cluster__name"), **self.shown_to(member))
        # The join leaves out the rows of a cluster that has been deleted.
        return rows.filter(cluster__name__gt="").order_by("cluster_id", "namespace", *self.order)

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        return self.rows(actor).filter(owned_rows(actor.teams.values(), "cluster__name"))

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        if name in NUMBERS:
            return rows.filter(**{self.filters[name]: number_of(name, value)})
        if value not in CHOICES.get(name, [value]):
            raise Invalid(f"The filter {name} takes one of {', '.join(CHOICES[name])}.")
        if name == "scanned_at":
            return rows.filter(observed_at=bound_of(name, value))
        return super().narrow(rows, name, value)


class PullSecretKind(InventoryKind):
    name = "PullSecret"
    route = "pull-secrets"
    singular = "pull-secret"
    model = PullSecret
    serializer_path = "bindings.api.serializers.PullSecretSerializer"
    columns = titled(
        *("id", "cluster", "namespace", "secret", "server", "username", "fingerprint", "managed_by", "registry"),
        *("login", "accounts", "workloads", "reason"),
    )
    filters = _filters(
        "secret server username fingerprint login accounts workloads reason", "managed_by registry login_version"
    )
    order = ("secret", "server", "fingerprint")

    def shown_to(self, member: Actor | None) -> dict[str, Any]:
        binding, registry = ~Q(binding=""), ~Q(registry="")
        if member:
            binding = Q(binding__in=BINDINGS.visible(member).values("name"))
            registry = Q(registry__in=REGISTRIES.visible(member).values("name"))
        named = Concat("managed_by", Value("/"), "binding", output_field=TEXT)
        return {
            "shown_managed_by": Case(When(binding, then=named), default=F("managed_by"), output_field=TEXT),
            "shown_registry": Case(When(registry, then="registry"), default=Value(""), output_field=TEXT),
            "shown_login_version": Case(When(registry, then="login_version")),
        }

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        # Such a row exists only if its password is known elsewhere, so it would confirm a guess.
        unexplained = Q(server=NO_SERVER, shown_registry="", binding="")
        return super().for_members(actor).exclude(unexplained)

    def filtered(self, actor: Actor, rows: models.QuerySet[Any], filters: Mapping[str, str]) -> models.QuerySet[Any]:
        """For staff, a Registry and a version select that version's password, whatever host or Registry a row names."""
        rest = dict(filters)
        if self.is_staff(actor, "view") and {"registry", "login_version"} <= rest.keys():
            version = {"registry": rest.pop("registry"), "login_version": rest.pop("login_version")}
            passwords = VERSIONS.filtered(actor, LoginVersion.objects.all(), version).values("secret_fingerprint")
            rows = rows.filter(secret_fingerprint__in=passwords)
        return super().filtered(actor, rows, rest)

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        if name == "managed_by":
            return rows.filter(Q(shown_managed_by=value) | Q(managed_by=value))
        return super().narrow(rows, name, value)


class WorkloadKind(InventoryKind):
    name = "Workload"
    route = "workloads"
    singular = "workload"
    model = Workload
    serializer_path = "bindings.api.serializers.WorkloadSerializer"
    columns = titled("id", "cluster", "namespace", "kind", "name", "container", "image", "pull", "secret", "reason")
    filters = _filters("kind name container image pull secret", "reason message fix")
    order = ("kind", "name", "container", "image")

    def shown_to(self, member: Actor | None) -> dict[str, Any]:
        def shown(part: str) -> Any:
            if member is None:
                return F(part)
            own = Case(When(member_reason="", then=part), default=F(f"member_{part}"), output_field=TEXT)
            theirs = When(~Q(member_team__in=["", *member.teams]), then=Value(SCAN_AGAIN))
            return own if part == "reason" else Case(theirs, default=own, output_field=TEXT)

        return {f"shown_{part}": shown(part) for part in ("reason", "message", "fix")}


PULL_SECRETS, WORKLOADS = PullSecretKind(), WorkloadKind()


def is_scanning_staff(actor: Actor) -> bool:
    return CLUSTERS.is_staff(actor, "change") and all(
        kind.is_staff(actor, "view") for kind in (PULL_SECRETS, WORKLOADS)
    )


def may_scan(actor: Actor) -> bool:
    return not actor.read_only and (is_scanning_staff(actor) or bool(actor.teams))
