"""How far a rollout has come: which clusters are in which stage, and which versions their Secrets hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Count

from bindings.delivery.verdict import CLUSTER_COLUMNS
from bindings.models import Placement, PullSecretBinding, Registry, State, Target
from bindings.planner.known import parse_held
from bindings.scope.coverage import cluster_matcher
from bindings.scope.grants import granted_registries
from bindings.versions.history import History
from bindings.versions.stages import Stage, matches_any, stages_of
from controlplane.engine.report import counted
from controlplane.models import Catalog, Cluster, Deletion
from controlplane.runtime.clock import LONG_AGO, horizon


@dataclass
class ClusterProgress:
    cluster: Cluster
    # The number of the version that it is given now.
    version: int
    # Its Secrets by the version that they hold. None is one that is not known.
    holding: Counter[int | None] = field(default_factory=Counter)
    # A pass has yet to bring it `version`.
    behind: bool = False
    # Why its stage cannot end, until someone acts.
    obstacles: list[str] = field(default_factory=list)


class StageProgress(NamedTuple):
    # None for the clusters that match no stage.
    stage: Stage | None
    clusters: list[ClusterProgress]


def by_stage(registry: Registry, clusters: list[ClusterProgress]) -> Iterator[StageProgress]:
    for stage in stages_of(registry.rollout):
        taken = {one.cluster.pk for one in clusters if matches_any([stage.cluster_selector], one.cluster.labels)}
        yield StageProgress(stage, [one for one in clusters if one.cluster.pk in taken])
        clusters = [one for one in clusters if one.cluster.pk not in taken]
    yield StageProgress(None, clusters)


def progress_of(registry: Registry, history: History) -> list[ClusterProgress]:
    """For each cluster that a binding of the Registry selects."""
    catalog = Catalog()
    users = [
        binding
        for binding in catalog.all(PullSecretBinding).values()
        if registry.name in binding.registries and not binding.deletion
        if registry.name in granted_registries(binding, catalog)
    ]
    # Placements are read before targets, so that a pass which counts as finished has all its targets counted.
    placements = Placement.objects.filter(binding__in=users).values_list("binding", "cluster", "revision")
    placed = {(binding, cluster): revision for binding, cluster, revision in placements}
    targets = Target.objects.filter(binding__in=users).exclude(secret_uid="").exclude(state=State.CONFLICT)
    groups = defaultdict(list)
    for binding_id, cluster_id, text, count in targets.values_list("binding", "cluster", "holds").annotate(Count("pk")):
        groups[binding_id, cluster_id].append((parse_held(text).get(registry.name), count))
    matchers, found = [(binding, cluster_matcher(binding, catalog)) for binding in users], []
    for cluster in Cluster.objects.filter(deletion="").only(*CLUSTER_COLUMNS, "labels", "reason", "deletion"):
        progress = ClusterProgress(cluster, history.served_in(cluster.labels).number)
        bindings = [binding for binding, selects in matchers if selects(cluster)]
        for binding in bindings:
            key = binding.pk, cluster.pk
            _add(progress, binding, groups[key], visited=placed.get(key, -1) >= binding.revision)
        # Also where the stored targets hold the version: a restored backup's may be wrong.
        if cluster.suspended or cluster.failing:
            state = "suspended" if cluster.suspended else f"failing ({cluster.reason})"
            progress.obstacles = [f"the cluster {cluster.name} is {state}"]
        found += [progress] if bindings else []
    return found


def _add(
    progress: ClusterProgress, binding: PullSecretBinding, groups: list[tuple[int | None, int]], *, visited: bool
) -> None:
    for version, count in groups:
        progress.holding[version] += count
    lagging = [count for version, count in groups if version != progress.version]
    awaits_first_pass = not (groups or visited or binding.suspended)
    if not (lagging or awaits_first_pass):
        return
    progress.behind = True
    if binding.suspended:
        progress.obstacles.append(f"the binding {binding.name} is suspended")
    elif visited and not _is_edited_since_pass(progress.cluster):
        secrets = counted(sum(lagging), "Secret")
        progress.obstacles.append(f"{secrets} of {binding.name} in {progress.cluster.name} could not be given it")


def _is_edited_since_pass(cluster: Cluster) -> bool:
    """New labels may have moved the cluster to another stage, which advances no binding's revision."""
    return (cluster.last_pass_at or LONG_AGO) < cluster.updated_at <= horizon()


def waiting_clusters(history: History) -> bool:
    """Whether any cluster is yet to be given the head, whether or not a binding selects it now."""
    labels = Cluster.objects.exclude(deletion=Deletion.GONE).values_list("labels", flat=True)
    return any(history.served_in(its) is not history.head for its in labels)
