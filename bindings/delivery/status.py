"""A binding's status, derived from its targets, its clusters and its credentials."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils.text import capfirst

from bindings.delivery.expiry import expiring_tokens
from bindings.delivery.verdict import CLUSTER_COLUMNS, CLUSTER_UNSEEN, Facts, doubt_about
from bindings.harbor.loading import robot_faults
from bindings.models import BindingReason, HarborServer, Placement, PullSecretBinding, Registry, State, Target
from bindings.scope.coverage import cluster_matcher
from bindings.scope.grants import granted_registries, granted_server, missing_grants, team_of, ungranted_globs
from bindings.sources.verdicts import is_faulty
from bindings.sources.vetting import UNPROVED
from controlplane.engine import statuses
from controlplane.engine.plan import Failure
from controlplane.models import Catalog, Cluster, Deletion, Phase, Record
from controlplane.records.rotating import listed

# A status names this many clusters or faults, and counts the rest.
NAMED = 3
# In place of a Registry's message that names the images of every team.
FOR_TEAMS = {UNPROVED: "Its source's new login is held back. The last good credential stays in place."}
# By binding id and cluster id: a placement's revision and trouble.
Placed = Mapping[tuple[int, int], tuple[int, str]]


# Faults under which the Secrets still work. Any other fault leads the status.
LESSER = (
    BindingReason.ROBOT_EXPIRING,
    BindingReason.ROTATION_FAILED,
    BindingReason.ROTATION_PENDING,
    BindingReason.TOKENS_EXPIRING,
)


@dataclass
class Standing:
    """Everything that a binding's phase is judged from."""

    counts: Counter[str] = field(default_factory=Counter)
    # Whether any Secret is in place. It is looked up only if the counts do not tell, as under a dead login.
    delivered: bool = False
    # The clusters where the binding has or wants objects, and those of them that no pass has brought up to date.
    clusters: list[Cluster] = field(default_factory=list)
    awaited: list[Cluster] = field(default_factory=list)
    rolled_out: bool = True
    # Those of the clusters that work, as far as is known, but have had no pass lately.
    unseen: list[Cluster] = field(default_factory=list)
    faults: list[Failure] = field(default_factory=list)
    # Registries and Harbor servers that are in trouble, but whose logins are not known to be dead.
    warnings: list[Failure] = field(default_factory=list)


def users_of(registry: Registry) -> list[int]:
    rows = PullSecretBinding.objects.values_list("pk", "registries")
    return [pk for pk, names in rows if registry.name in names]


def outdate(ids: Iterable[int], revision: int) -> None:
    """From now on a target of these bindings is ready only once a pass has confirmed it again."""
    rows = PullSecretBinding.objects.filter(pk__in=list(ids))
    # A suspended binding that is in no cluster has nothing to roll out, and `apply --wait` would fail on it at once.
    idle = Q(suspended=True) & ~Exists(Placement.objects.filter(binding=OuterRef("pk")))
    # The whole status is judged after the commit. Until then, nobody may read `ready` or `rolled_out`.
    rows.update(revision=revision, rolled_out=idle)
    rows.filter(phase=Phase.READY).update(phase=Phase.PENDING, reason=BindingReason.ROLLING_OUT, message="Rolling out.")


def outdate_logins(registry: Registry, revision: int) -> None:
    ids = users_of(registry)
    PullSecretBinding.objects.filter(pk__in=ids).update(login_revision=revision)
    outdate(ids, revision)


def refresh(ids: Collection[int] | None = None) -> None:
    """Writes the statuses that differ. Inside a transaction, ask for it with `statuses.request`."""
    statuses.store(lambda: _verdicts(ids))


def _verdicts(ids: Collection[int] | None) -> Iterator[statuses.Verdict]:
    only: dict[str, Any] = {} if ids is None else {"binding_id__in": ids}
    bindings = list(PullSecretBinding.objects.all() if ids is None else PullSecretBinding.objects.filter(pk__in=ids))
    if not bindings:
        return
    known = Cluster.objects.exclude(deletion=Deletion.GONE)
    clusters = list(known.only(*CLUSTER_COLUMNS, "labels", "deletion", "message"))
    unseen = {cluster.pk for cluster in clusters if doubt_about(cluster) is CLUSTER_UNSEEN}
    # Placements are read before targets, so that a pass which counts as finished has all its targets counted.
    placements = Placement.objects.filter(**only).values_list("binding", "cluster", "revision", "trouble")
    placed, catalog = {(row[0], row[1]): row[2:] for row in placements}, Catalog()
    totals = Facts(bindings, clusters, catalog).totals(ids)
    registries, servers, of_robots = _troubled(Registry), _troubled(HarborServer), robot_faults(ids)
    for binding in bindings:
        standing, team = Standing(totals[binding.pk]), team_of(binding, catalog)
        missing = (*missing_grants(binding, team), *ungranted_globs(binding, team)) if team else ()
        standing.faults += [Failure(BindingReason.NOT_GRANTED, message) for _, message in missing]
        server = servers.get(granted_server(binding, catalog))
        sources = [server, *map(registries.get, granted_registries(binding, catalog))]
        for phase, fault in filter(None, sources):
            (standing.warnings if phase == Phase.DEGRADED else standing.faults).append(fault)
        if standing.counts[State.ERROR] and any(sources):
            standing.delivered = Target.objects.filter(binding=binding, state=State.READY).exists()
        standing.faults += of_robots.get(binding.pk, ())
        if binding.suspended:
            notes = expiring_tokens(binding, catalog)
            standing.faults += [Failure(BindingReason.TOKENS_EXPIRING, note) for note in notes]
        _note_clusters(standing, binding, clusters, placed, catalog)
        standing.unseen = [cluster for cluster in standing.clusters if cluster.pk in unseen] if unseen else []
        values = _status(binding, standing)
        if any(getattr(binding, name) != value for name, value in values.items()):
            yield PullSecretBinding.objects.filter(pk=binding.pk, revision=binding.revision), values


def _troubled(model: type[Record]) -> dict[str, tuple[str, Failure]]:
    """By name: the phase, and the fault to show in the bindings that use the record."""
    return {
        name: (phase, Failure(reason, f"{capfirst(model._meta.verbose_name)} {name}: {FOR_TEAMS.get(reason, message)}"))
        for name, phase, reason, message in model._default_manager.values_list("name", "phase", "reason", "message")
        if (is_faulty(phase, reason) if model is Registry else phase != Phase.READY)
    }


def _note_clusters(
    standing: Standing, binding: PullSecretBinding, clusters: Sequence[Cluster], placed: Placed, catalog: Catalog
) -> None:
    delivers = not binding.deletion and bool(binding.harbor_server or granted_registries(binding, catalog))
    selects = cluster_matcher(binding, catalog)
    for cluster in clusters:
        revision, trouble = placed.get((binding.pk, cluster.pk), (None, ""))
        wanted = delivers and not cluster.deletion and selects(cluster)
        if wanted or revision is not None:
            standing.clusters.append(cluster)
            if not wanted or revision is None or revision < binding.revision:
                standing.awaited.append(cluster)
                # Suspending a binding advances its revision too, and leaves nothing to deliver.
                if not (binding.suspended and wanted and (revision is None or revision >= binding.login_revision)):
                    standing.rolled_out = False
        if trouble:
            standing.faults.append(Failure(BindingReason.LIST_FAILED, f"Cluster {cluster.name}: {trouble}"))


def _status(binding: PullSecretBinding, standing: Standing) -> dict[str, Any]:
    phase, reason, message = judge(binding, standing)
    counts = {state: standing.counts[state] for state in State.values} | {"total": standing.counts.total()}
    seen = not any(_is_working(cluster) for cluster in standing.awaited) and not binding.deletion
    return {
        "phase": phase,
        "reason": reason,
        "message": message,
        "counts": counts,
        "rolled_out": standing.rolled_out,
        "observed_generation": binding.generation if seen else binding.observed_generation,
    }


def _is_working(cluster: Cluster) -> bool:
    return not cluster.failing and not cluster.suspended


def _listed(clusters: Sequence[Cluster]) -> str:
    return listed([cluster.name for cluster in clusters], NAMED)


def _faults(standing: Standing) -> list[Failure]:
    """Worst first, and a revoked credential that still works is the worst.

    A suspended cluster is a fault if work waits for it, or if the binding has no other.
    """
    counts, alone = standing.counts, all(cluster.suspended for cluster in standing.clusters)
    faults = standing.faults + [
        Failure(BindingReason.CLUSTER_UNAVAILABLE, f"Cluster {cluster.name}: {cluster.message}")
        for cluster in standing.clusters
        if cluster.failing or (cluster.suspended and (alone or cluster in standing.awaited))
    ]
    for state, reason, words in (
        (State.ERROR, BindingReason.TARGETS_FAILED, "failed"),
        (State.CONFLICT, BindingReason.CONFLICT, "in conflict"),
    ):
        if counts[state]:
            faults.append(Failure(reason, f"{counts[state]:,} of {counts.total():,} targets {words}."))
    faults.sort(key=lambda fault: (fault.reason != BindingReason.REVOCATION_PENDING, fault.reason in LESSER))
    return faults + standing.warnings


def judge(binding: PullSecretBinding, standing: Standing) -> tuple[str, str, str]:
    counts, awaited, faults = standing.counts, standing.awaited, _faults(standing)
    trouble = " ".join(fault.message for fault in faults[:NAMED])
    if len(faults) > NAMED:
        trouble += f" {len(faults) - NAMED:,} more not shown."
    if binding.deletion:
        places = _listed(awaited) or "Harbor, or admission policies"
        return Phase.DELETING, BindingReason.DELETING, f"Cleaning up in {places}. {trouble}".strip()
    if binding.suspended:
        behind = "" if standing.rolled_out else ", so its Secrets lack the latest changes"
        return Phase.SUSPENDED, BindingReason.SUSPENDED, f"Nothing is written for it{behind}. {trouble}".strip()
    if not standing.clusters and faults and faults[0].reason == BindingReason.NOT_GRANTED:
        return Phase.ERROR, BindingReason.NOT_GRANTED, trouble
    if not standing.clusters:
        return Phase.PENDING, BindingReason.NO_CLUSTERS, "It matches no registered cluster."
    if rolling := [cluster for cluster in awaited if _is_working(cluster)]:
        return Phase.PENDING, BindingReason.ROLLING_OUT, f"Rolling out to {_listed(rolling)}. {trouble}".strip()
    if faults:
        serving = counts[State.READY] or counts[State.WAITING] or standing.delivered
        return Phase.DEGRADED if serving else Phase.ERROR, faults[0].reason, trouble
    if standing.unseen:
        return Phase.PENDING, BindingReason.STALE, f"No pass has seen {_listed(standing.unseen)} lately."
    suspended = [cluster for cluster in standing.clusters if cluster.suspended]
    stale = f" Suspended, and so stale: {_listed(suspended)}." if suspended else ""
    if not counts.total():
        return Phase.READY, BindingReason.NO_TARGETS, f"No namespace matches yet.{stale}"
    waiting = f", {counts[State.WAITING]:,} waiting" if counts[State.WAITING] else ""
    return Phase.READY, "", f"{counts[State.READY]:,} ready{waiting}.{stale}"
