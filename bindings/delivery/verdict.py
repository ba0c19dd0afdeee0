"""The one judgement of a target. Every view of a target's state, and every count of targets, comes from here.

A pass stores what it saw. That alone can mislead: the credential may have been rejected since, or the cluster may be
out of reach. `Facts` lays what is known of the records over the stored row, and the worst finding leads.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import models
from django.db.models import Case, Count, F, Q, Value, When
from django.utils import timezone

from bindings.models import PullSecretBinding, Registry, State, Target, TargetReason
from bindings.scope.grants import granted_registries, granted_server
from bindings.versions.history import History
from controlplane.engine import presence
from controlplane.models import Catalog, Cluster, Phase

WORST_FIRST = (State.ERROR, State.CONFLICT, State.WAITING, State.READY)
BINDING_COLUMNS = ("suspended", "revision", "registries", "harbor_server", "harbor_access", "team")
# The columns of a cluster that `doubt_about` reads.
CLUSTER_COLUMNS = ("name", "phase", "failures", "suspended", "last_pass_at", "updated_at")


@dataclass(frozen=True)
class Finding:
    """One fact about a target, with what to do about it."""

    state: str
    reason: str
    message: str
    fix: str = ""
    # No pass is looking at the target, so its stored row may be out of date.
    stale: bool = False

    @property
    def text(self) -> str:
        return f"{self.message} {self.fix}".strip()

    def outranks(self, state: str) -> bool:
        return state in self.lesser_states

    @property
    def lesser_states(self) -> Sequence[str]:
        return WORST_FIRST[WORST_FIRST.index(State(self.state)) + 1 :]


def _stale(reason: str, message: str, fix: str) -> Finding:
    return Finding(State.WAITING, reason, f"{message}, so what was last seen is stale.", fix, stale=True)


NEW_LOGIN = "Give the Registry a working credential."
RUN_A_PASS = "Run `pullplane sync`, and see that the jobs are running."
OUTDATED = Finding(State.WAITING, TargetReason.ROLLOUT_PENDING, "The latest change has not reached it yet.")
NOT_GRANTED = Finding(
    State.ERROR, TargetReason.NOT_GRANTED, "The team has no grant for this login.", "Have the platform team grant it."
)
BINDING_SUSPENDED = _stale(TargetReason.SUSPENDED, "The binding is suspended", "Resume the binding.")
CLUSTER_SUSPENDED = _stale(TargetReason.SUSPENDED, "The cluster is suspended", "Resume the cluster.")
CLUSTER_FAILING = _stale(TargetReason.CLUSTER_UNAVAILABLE, "Passes over the cluster fail", "Mend the cluster.")
CLUSTER_UNSEEN = _stale(TargetReason.STALE, "No pass has seen the cluster lately", RUN_A_PASS)
CLUSTER_DOUBTS = (CLUSTER_SUSPENDED, CLUSTER_FAILING, CLUSTER_UNSEEN)


def doubt_about(cluster: Cluster) -> Finding | None:
    """Why the cluster's targets may no longer be as they were stored."""
    if cluster.suspended:
        return CLUSTER_SUSPENDED
    if cluster.failing:
        return CLUSTER_FAILING
    return CLUSTER_UNSEEN if presence.is_stale(cluster) else None


@dataclass(frozen=True)
class _Rule:
    """A finding, and the ids of the bindings or else the clusters that it holds for."""

    finding: Finding
    bindings: frozenset[int] = frozenset()
    clusters: frozenset[int] = frozenset()
    # The clusters where it does not hold for those bindings.
    spared: frozenset[int] = frozenset()

    def holds(self, binding: int, cluster: int) -> bool:
        return (binding in self.bindings and cluster not in self.spared) or cluster in self.clusters

    @property
    def rows(self) -> Q:
        elsewhere = ~Q(cluster__in=self.spared) if self.spared else Q()
        return Q(binding__in=self.bindings) & elsewhere if self.bindings else Q(cluster__in=self.clusters)


class Facts:
    """What is known of the records now. Pass the bindings and the clusters if they are at hand."""

    def __init__(
        self,
        bindings: Iterable[PullSecretBinding] | None = None,
        clusters: Iterable[Cluster] | None = None,
        catalog: Catalog | None = None,
    ) -> None:
        catalog = catalog or Catalog()
        slim = PullSecretBinding.objects.only(*BINDING_COLUMNS)
        self._bindings = {binding.pk: binding for binding in (slim if bindings is None else bindings)}
        known = Cluster.objects.only(*CLUSTER_COLUMNS) if clusters is None else clusters
        doubts = {cluster.pk: doubt_about(cluster) for cluster in known}
        rules = [
            _Rule(NOT_GRANTED, frozenset(pk for pk, one in self._bindings.items() if _has_no_source(one, catalog))),
            *_dead_logins(self._bindings.values(), catalog),
            _Rule(BINDING_SUSPENDED, frozenset(pk for pk, binding in self._bindings.items() if binding.suspended)),
            *(_Rule(one, clusters=frozenset(pk for pk in doubts if doubts[pk] is one)) for one in CLUSTER_DOUBTS),
        ]
        # Worst first.
        self._rules = [rule for rule in rules if rule.bindings or rule.clusters]

    def about(self, binding: int, cluster: int) -> list[Finding]:
        """What holds for every target of the binding in the cluster, worst first."""
        return [rule.finding for rule in self._rules if rule.holds(binding, cluster)]

    def state_of(self, binding: int, cluster: int, stored: str, revision: int) -> str:
        outdated = [OUTDATED] if revision < self._bindings[binding].revision else []
        return next((one.state for one in (*self.about(binding, cluster), *outdated) if one.outranks(stored)), stored)

    def columns(self) -> dict[str, Any]:
        """`state_of` as annotations on targets, with the reason and the message, so that lists can filter by them."""
        rules = [(rule.rows, rule.finding) for rule in self._rules]
        rules.append((Q(revision__lt=F("binding__revision")), OUTDATED))

        def shown(stored: str, part: str) -> Case:
            cases = (When(rows, state__in=one.lesser_states, then=Value(getattr(one, part))) for rows, one in rules)
            return Case(*cases, default=F(stored), output_field=models.TextField())

        return {
            "shown_state": shown("state", "state"),
            "shown_reason": shown("reason", "reason"),
            "shown_message": shown("message", "text"),
            "stale": Case(*(When(rows, then=True) for rows, one in rules if one.stale), default=Value(False)),
        }

    def count(self, only: Collection[int] | None = None) -> dict[tuple[int, int], Counter[str]]:
        """The targets in each state, by the ids of the binding and the cluster."""
        return self._count(only, F("cluster"))

    def totals(self, only: Collection[int] | None = None) -> dict[int, Counter[str]]:
        """As `count`, by binding alone. The clusters that are in no doubt are summed up by the database."""
        doubted = [pk for rule in self._rules for pk in rule.clusters | rule.spared]
        place = Case(When(cluster__in=doubted, then=F("cluster")), default=0, output_field=models.BigIntegerField())
        totals: dict[int, Counter[str]] = defaultdict(Counter)
        for (binding, _), counts in self._count(only, place if doubted else Value(0)).items():
            totals[binding] += counts
        return totals

    def _count(self, only: Collection[int] | None, place: Any) -> dict[tuple[int, int], Counter[str]]:
        counts: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
        rows = Target.objects.all() if only is None else Target.objects.filter(binding__in=only)
        groups = rows.annotate(place=place).values_list("binding", "state", "revision", "place")
        for binding, stored, revision, cluster, number in groups.annotate(n=Count("*")):
            if binding in self._bindings:
                counts[binding, cluster][self.state_of(binding, cluster, stored, revision)] += number
        return counts


def _has_no_source(binding: PullSecretBinding, catalog: Catalog) -> bool:
    return not (granted_registries(binding, catalog) or granted_server(binding, catalog))


def _dead_logins(bindings: Collection[PullSecretBinding], catalog: Catalog) -> Iterator[_Rule]:
    """A Registry is in error when its login is refused, has expired or could never be had."""
    dead = Registry.objects.filter(Q(phase=Phase.ERROR) | Q(expires_at__lte=timezone.now()))
    # One that takes per-account tokens has no login of its own.
    for name, phase, reason in dead.exclude(auth="service_account").values_list("name", "phase", "reason"):
        users = (b.pk for b in bindings if name in b.registries and name in granted_registries(b, catalog))
        message, fix = f"The login of the Registry {name} does not work.", NEW_LOGIN
        if phase != Phase.ERROR:
            reason, message, fix = TargetReason.CREDENTIAL_MISSING, f"The token of {name} has expired.", RUN_A_PASS
        yield _Rule(Finding(State.ERROR, reason, message, fix), frozenset(users), spared=_still_served(name))


def _still_served(registry: str) -> frozenset[int]:
    """The clusters that wait for a rollout, with an older login that works."""
    history = History.of(registry)
    clusters = Cluster.objects.values_list("pk", "labels") if history.rolling else ()
    served = ((pk, history.served_in(labels)) for pk, labels in clusters)
    return frozenset(pk for pk, version in served if version is not history.head and not version.rejected)
