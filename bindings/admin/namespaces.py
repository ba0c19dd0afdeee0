"""The page "Find a namespace": which Secrets a namespace gets, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Min
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.text import capfirst

from bindings.admin import spread
from bindings.admin.bindings import namespaces_of
from bindings.delivery.verdict import WORST_FIRST, Facts, Finding
from bindings.models import PullSecretBinding, State
from bindings.pods.explain import find_namespace
from bindings.records.bindings import BINDINGS
from bindings.records.targets import TARGETS
from bindings.scope.coverage import why_uncovered
from bindings.scope.grants import missing_grants, team_of
from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.admin.base import actor_of
from controlplane.admin.dashboard import FEW_CLUSTERS
from controlplane.engine.namespaces import Namespace
from controlplane.errors import InputError, NotFound, Unavailable
from controlplane.kube import SECRETS, KubeError, check_dns_label, marks
from controlplane.models import Catalog, Cluster
from controlplane.records.clusters import CLUSTERS
from controlplane.runtime.threads import parallel_map

ROWS = 50
SOURCE_FIELDS = ("registries", "harbor_server", "harbor_projects", "harbor_access")
CHANGED = "The Secret has gone or been replaced since the last pass."


class Row(NamedTuple):
    binding: PullSecretBinding
    secret: str
    state: str
    why: str
    stale: bool = False


class Sighting(NamedTuple):
    """What a cluster says now."""

    namespace: Namespace | None = None
    # The UIDs of our Secrets in it.
    secrets: frozenset[str] = frozenset()
    answered: bool = True

    @property
    def note(self) -> str:
        if not self.answered:
            return "The cluster could not be asked, so this is what the last pass found."
        return "" if self.namespace else "The namespace does not exist here."


@dataclass(frozen=True)
class Place:
    cluster: str
    note: str
    rows: Sequence[Row]
    more: int


def namespace_page(request: HttpRequest) -> HttpResponse:
    actor, name = actor_of(request), request.GET.get("q", "").strip().lower()[:100]
    if not TARGETS.allows(actor, "view"):
        raise PermissionDenied
    context: dict[str, Any] = {"title": "Find a namespace", "name": name, **admin.site.each_context(request)}
    if name:
        try:
            check_dns_label(name)
        except InputError as error:
            context["trouble"] = str(error)
        else:
            context |= _answer(actor, name, request.GET.get("cluster", ""))
    return TemplateResponse(request, "admin/bindings/namespace.html", context)


def _answer(actor: Actor, name: str, only: str) -> dict[str, Any]:
    """Describes the first few clusters, worst first, and names the others that have the namespace."""
    catalog, bindings = Catalog(), list(BINDINGS.visible(actor))
    clusters = [catalog.all(Cluster)[known] for known in CLUSTERS.choices(actor) if only in ("", known)]
    visible = TARGETS.visible(actor).filter(namespace=name)
    worst = dict(visible.order_by().values_list("cluster").annotate(worst=Min(spread.worst_first())))
    served = sorted((c for c in clusters if c.pk in worst), key=lambda c: (worst[c.pk], not c.failing))
    unserved = [cluster for cluster in clusters if cluster.pk not in worst]
    # If the targets alone fill the page, do not make it wait for the rest of the fleet.
    asked, unasked = (served[:FEW_CLUSTERS], unserved) if len(served) > FEW_CLUSTERS else (served + unserved, [])
    _ = actor.teams, catalog.installation  # Read here, so that the threads below ask only the clusters.
    sightings = parallel_map(lambda cluster: _look(actor, catalog, cluster, name), asked, workers=16)
    seen = list(zip(asked, sightings, strict=True))
    found = [(cluster, sighting) for cluster, sighting in seen if sighting.namespace or cluster.pk in worst]
    targets = list(visible.filter(cluster__in=[cluster for cluster, *_ in found[:FEW_CLUSTERS]]))
    places = []
    facts = Facts(bindings, clusters, catalog)
    for cluster, sighting in found[:FEW_CLUSTERS]:
        here = [target for target in targets if target.cluster_id == cluster.pk]
        rows = [row for one in bindings for row in _rows(one, here, cluster, sighting, facts, catalog)]
        rows.sort(key=_worst_first)
        places.append(Place(cluster.name, sighting.note, rows[:ROWS], len(rows[ROWS:])))
    others = [*served[FEW_CLUSTERS:], *(cluster for cluster, *_ in found[FEW_CLUSTERS:])]
    similar = (
        TARGETS.visible(actor)
        .filter(namespace__contains=name)
        .order_by("namespace")
        .values_list("namespace", flat=True)
    )
    listed = [kind for kind in registration.kinds() if "namespace" in kind.filters and kind.allows(actor, "view")]
    lists = [
        (kind.route, reverse(f"admin:{kind.model._meta.app_label}_{kind.model._meta.model_name}_changelist"))
        for kind in listed
    ]
    return {
        "places": places,
        "only": only,
        "others": [cluster.name for cluster in others],
        "unasked": [cluster.name for cluster in unasked],
        "silent": [cluster.name for cluster, sighting in seen if not sighting.answered and cluster.pk not in worst],
        "similar": [] if places else list(similar.distinct()[:10]),
        "related": [(f"Its {route}", f"{url}?namespace={name}") for route, url in lists],
    }


def _worst_first(row: Row) -> int:
    """A binding that does not cover the namespace has no state, and comes last."""
    return [*WORST_FIRST, ""].index(row.state)


def _look(actor: Actor, catalog: Catalog, cluster: Cluster, name: str) -> Sighting:
    if cluster.failing:
        return Sighting(answered=False)
    ours = {"labelSelector": f"{marks.INSTALLATION}={catalog.installation}"}
    try:
        _, client, namespace = find_namespace(actor, catalog, cluster.name, name)
        pages = client.pages(SECRETS.path(name), ours, metadata_only=True)
        return Sighting(namespace, frozenset(one["metadata"]["uid"] for page in pages for one in page["items"] or ()))
    except NotFound:
        return Sighting()
    except (Unavailable, KubeError):
        return Sighting(answered=False)


def _rows(
    binding: PullSecretBinding,
    targets: Sequence[Any],
    cluster: Cluster,
    sighting: Sighting,
    facts: Facts,
    catalog: Catalog,
) -> Iterator[Row]:
    own, namespace = [target for target in targets if target.binding_id == binding.pk], sighting.namespace
    why_not = why_uncovered(binding, cluster, namespace, catalog) if namespace else ""
    reasons = [f"its name matches {', '.join(binding.namespaces[:5])}"] if binding.namespaces else []
    reasons += [f"its labels match {binding.namespace_selector}"] if binding.namespace_selector else []
    because = f"Not any more: {why_not}." if why_not else f"{capfirst(' and '.join(reasons))}." if namespace else ""
    team = team_of(binding, catalog)
    lost = " ".join(note for field, note in missing_grants(binding, team) if field in SOURCE_FIELDS) if team else ""
    for target in own:
        state, message = target.shown_state, target.shown_message
        # The cluster's answer is newer than the last pass.
        if state == State.READY and (why_not or target.secret_uid not in sighting.secrets):
            state, message = State.WAITING, CHANGED if sighting.answered and not why_not else ""
        yield Row(binding, target.secret, state, f"{because} {message} {lost}", target.stale or not sighting.answered)
    if namespace and not own and why_not:
        yield Row(binding, "", "", f"{capfirst(why_not)}. It is for {namespaces_of(binding)}.")
    elif namespace and not own:
        wait = "Its `when` does not hold now." if binding.when else "No pass has delivered it yet."
        lead = next(iter(facts.about(binding.pk, cluster.pk)), Finding(State.WAITING, "", wait))
        yield Row(binding, binding.secret, lead.state, f"{because} {lead.text} {lost}", lead.stale)
