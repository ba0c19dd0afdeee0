"""What bindings put on the front page."""

from collections import Counter
from typing import Any

from django.db.models import F, Min
from django.urls import reverse
from django.utils.http import urlencode

from bindings.admin import spread
from bindings.admin.findings import note_findings
from bindings.harbor.loading import rotation_time
from bindings.models import BindingReason, Life, PullSecretBinding, Registry, Robot, State, StuckPod, Target
from bindings.records.bindings import BINDINGS
from bindings.records.harbor_servers import HARBOR_SERVERS
from bindings.records.registries import REGISTRIES
from bindings.records.targets import TARGETS
from bindings.versions.history import History
from bindings.versions.status import VersionReason
from controlplane.admin.columns import list_of, page_of
from controlplane.admin.concerns import Group
from controlplane.admin.dashboard import FEW_CLUSTERS, Board, Concern, Moment, Step, by_phase
from controlplane.models import Cluster, Phase
from controlplane.records.clusters import CLUSTERS
from controlplane.records.phases import rank

GRID_ROWS = 25
SUMMARY_ROWS = 8
# For each state that is a fault: the binding's reason, the words for its targets, and the text of the link.
FAULTS = {
    State.ERROR: (BindingReason.TARGETS_FAILED, "failed", "See what failed"),
    State.CONFLICT: (BindingReason.CONFLICT, "in conflict", "Resolve the conflicts"),
}


def fill(board: Board) -> None:
    registries, servers, bindings = board.records(REGISTRIES), board.records(HARBOR_SERVERS), board.records(BINDINGS)
    if REGISTRIES.is_staff(board.actor, "add"):
        text = "Give its address and a login. Pullplane checks the login as you save."
        board.steps.append(
            Step("Add a registry", text, reverse("admin:bindings_registry_add"), bool(registries or servers))
        )
    if BINDINGS.allows(board.actor, "add"):
        text = "Say which namespaces get the Secret. Pullplane keeps it there from then on."
        board.steps.append(Step("Add a binding", text, reverse("admin:bindings_pullsecretbinding_add"), bool(bindings)))
    for registry in registries:
        board.note_if_troubled("Registry", registry, "Check its credential")
        if registry.expires_at and registry.due_at:
            healthy = not registry.failures
            moment = registry.due_at if healthy else registry.expires_at
            board.moments.append(
                Moment(moment, f"The token of {registry.name}", "renews" if healthy else "expires", page_of(registry))
            )
    _note_versions(board, registries)
    for server in servers:
        board.note_if_troubled("Harbor server", server, "Check the server")
    _note_bindings(board, bindings)
    _note_stuck_pods(board, bindings)
    note_findings(board)
    _note_robots(board, bindings)
    if bindings:
        clusters = list(CLUSTERS.visible(board.actor).only("name", "phase", "labels", "failures"))
        worst_first = sorted(bindings, key=_rank)
        if len(clusters) <= FEW_CLUSTERS and len(bindings) <= GRID_ROWS:
            board.panels["admin/bindings/grid.html"] = _grid(worst_first, clusters)
        else:
            board.panels["admin/bindings/summary.html"] = _summary(worst_first, clusters)
    if registries or servers:
        sources = [(r, page_of(r), r.server or "in its cluster") for r in registries] + [
            (s, page_of(s), s.url) for s in servers
        ]
        sources.sort(key=lambda source: source[0].phase == Phase.READY)
        board.panels["admin/bindings/sources.html"] = {"sources": sources[:GRID_ROWS], "more": len(sources[GRID_ROWS:])}


def _note_versions(board: Board, registries: list[Registry]) -> None:
    histories = History.of_all() if registries else {}
    for registry in (registry for registry in registries if registry.name in histories):
        for version in histories[registry.name].served:
            if version.expires_at:
                title = f"The password of {registry.name}, version {version.number},"
                board.moments.append(Moment(version.expires_at, title, "expires", page_of(registry)))
        if registry.reason == VersionReason.AWAITING_PROMOTION:
            title = f"Registry {registry.name}"
            board.concerns.append(Concern(Phase.PENDING, title, registry.message, page_of(registry), "See the rollout"))


def _note_bindings(board: Board, bindings: list[PullSecretBinding]) -> None:
    """Targets are noted by their counts, since a failing cluster takes the reason of every binding that selects it."""
    troubled = [binding.pk for binding in bindings if _faults(binding)]
    # These are the faults that passes have found. A dead login is noted once, for its Registry and for the binding.
    faulty = Target.objects.filter(binding__in=troubled, state__in=FAULTS)
    firsts = faulty.values("binding", "state").annotate(first=Min("pk")).values("first")
    examples = {
        (target.binding_id, target.state): f" {target.cluster_name}/{target.namespace}: {target.shown_message}"
        for target in TARGETS.visible(board.actor).filter(pk__in=firsts)
    }
    may_see_targets = TARGETS.allows(board.actor, "view")
    for binding in bindings:
        if all(binding.reason != FAULTS[state][0] for state in _faults(binding)):
            board.note_if_troubled("Binding", binding, "Open the binding")
        for state in (state for state in _faults(binding) if (binding.pk, state) in examples or not may_see_targets):
            reason, words, fix = FAULTS[state]
            cause = f"{binding.counts[state]:,} of {binding.counts['total']:,} targets {words}."
            cause += examples.get((binding.pk, state), "")
            url = f"{page_of(binding)}?state={state}#targets"
            group = Group("bindings", reason, list_of(Target, state=state))
            board.concerns.append(Concern(state, f"Binding {binding.name}", cause, url, fix, group, binding.name))


def _faults(binding: PullSecretBinding) -> list[State]:
    settled = binding.phase in (Phase.ERROR, Phase.DEGRADED)
    return [state for state in FAULTS if settled and binding.counts.get(state)]


def _rank(binding: PullSecretBinding) -> tuple[int, bool]:
    return rank(binding.phase), not _faults(binding)


def _note_stuck_pods(board: Board, bindings: list[PullSecretBinding]) -> None:
    stuck = StuckPod.objects.filter(evicted_at=None, binding__in=[binding.name for binding in bindings])
    for pod in stuck.annotate(cluster_name=F("cluster__name")).order_by("-id")[:5]:
        query = urlencode({"cluster": pod.cluster_name, "namespace": pod.namespace, "pod": pod.name})
        board.concerns.append(
            Concern(Phase.ERROR, f"Pod {pod}", pod.message, f"{reverse('admin:explain')}?{query}", "Explain")
        )


def _note_robots(board: Board, bindings: list[PullSecretBinding]) -> None:
    by_id = {binding.pk: binding for binding in bindings}
    active = Robot.objects.filter(life=Life.ACTIVE, binding__in=by_id).values_list("binding")
    for pk, created_at, expires_at in active.annotate(Min("created_at"), Min("expires_at")):
        binding = by_id[pk]
        title, page = f"A robot of {binding.name}", page_of(binding)
        if not binding.suspended:
            board.moments.append(
                Moment(rotation_time(created_at, expires_at, binding.rotate_every), title, "rotates", page)
            )
        if expires_at and binding.phase != Phase.READY:
            board.moments.append(Moment(expires_at, title, "expires", page))


def _grid(bindings: list[PullSecretBinding], clusters: list[Cluster]) -> dict[str, Any]:
    """A row for each binding, and a column for each cluster."""
    standings = spread.standings(bindings, clusters)

    def cells(binding: PullSecretBinding) -> list[spread.Standing | None]:
        by_cluster = {standing.cluster: standing for standing in standings[binding.name]}
        return [by_cluster.get(cluster) for cluster in clusters]

    return {"clusters": clusters, "rows": [(binding, page_of(binding), cells(binding)) for binding in bindings]}


def _summary(bindings: list[PullSecretBinding], clusters: list[Cluster]) -> dict[str, Any]:
    """For a fleet too large for the grid: the worst bindings, each with its clusters summed up, and then the rest."""
    fit = len(bindings) <= SUMMARY_ROWS
    shown = [binding for binding in bindings if fit or binding.phase != Phase.READY][:SUMMARY_ROWS]
    rest, standings = bindings[len(shown) :], spread.standings(shown, clusters)
    rows = [
        {
            "binding": binding,
            "page": page_of(binding),
            "clusters": len(standings[binding.name]),
            "failing": sum(standing.failing for standing in standings[binding.name]),
            "stale": sum(bool(standing.doubt) for standing in standings[binding.name]),
            "tallies": spread.tallies(Counter(binding.counts), binding=binding.name),
        }
        for binding in shown
    ]
    return {
        "rows": rows,
        "rest": len(rest),
        "rest_targets": sum(binding.counts.get("total", 0) for binding in rest),
        "rest_phases": by_phase(PullSecretBinding, rest),
    }
