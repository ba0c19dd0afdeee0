"""Turns the stored records into the planner's values for one cluster. It reports facts, and decides nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from bindings.delivery.planning import ClusterBindings
from bindings.harbor.loading import forfeited, live_robots, with_robots
from bindings.harbor.planning import LiveRobot, RobotSupply
from bindings.models import KIND, Placement, PullSecretBinding, Registry, State, Target, TargetReason, TokenRotation
from bindings.planner.coverage import Coverage
from bindings.planner.desired import Binding, Supply, Unavailable
from bindings.planner.disposition import Mode, in_cluster
from bindings.registry.dockerconfig import Login
from bindings.scope.coverage import coverage_of, selects_cluster
from bindings.scope.grants import granted_registries
from bindings.scope.registries import per_account_registry, servers_of
from bindings.scope.when import feed_for
from bindings.shapes import SHAPES
from bindings.sources.followed import followed_in
from bindings.sources.versioning import known_logins, login_in
from bindings.tokens.minting import TokenRequest
from bindings.tokens.planning import Rotations, TokenSupply
from controlplane.documents import parse_duration
from controlplane.kube import Patterns
from controlplane.models import Catalog, Cluster, Deletion, Tombstone


def load_bindings(cluster: Cluster, catalog: Catalog) -> ClusterBindings:
    bindings = dict(catalog.cached("departed bindings", lambda: _departed(catalog)))
    robots, robots_of = tuple(live_robots(cluster, catalog)), defaultdict(list)
    for robot in robots:
        robots_of[robot.binding].append(robot)
    for record in sorted(catalog.all(PullSecretBinding).values(), key=lambda b: (b.created_at, b.name)):
        bindings[record.name] = _binding(record, cluster, robots_of[record.name], catalog)
    places = followed_in(cluster, catalog)
    followed = {namespace: frozenset(name for at, name in places if at == namespace) for namespace, _ in places}
    return ClusterBindings(
        catalog.installation, bindings, followed, cluster=cluster.name, cluster_id=cluster.pk, robots=robots
    )


def _departed(catalog: Catalog) -> dict[str, Binding]:
    return {
        name: Binding(name, deleted=True, orphaned=deletion == Deletion.ORPHAN)
        for name, deletion in Tombstone.objects.filter(kind=KIND).values_list("name", "deletion")
        if catalog.get(PullSecretBinding, name) is None
    }


def _binding(record: PullSecretBinding, cluster: Cluster, robots: Sequence[LiveRobot], catalog: Catalog) -> Binding:
    coverage, registries = coverage_of(record, catalog), granted_registries(record, catalog)
    team, revocation = coverage.team, _unfinished_revocation(record, cluster) if record.suspended else None
    binding = Binding(
        record.name,
        record.pk,
        deleted=bool(record.deletion),
        cluster_deleted=bool(cluster.deletion),
        orphaned=Deletion.ORPHAN in (record.deletion, cluster.deletion),
        suspended=record.suspended,
        revoking=revocation is not None,
        selects_cluster=selects_cluster(record, cluster, catalog),
        coverage=Coverage(team=team),
        granted=team is None or (team.clusters.matches(cluster.name) and bool(registries or record.harbor_server)),
        lost_registry=registries != record.registries,
        forfeited=forfeited(record, robots, catalog),
    )
    named = tuple((name, one.server) for name in record.registries if (one := catalog.get(Registry, name)))
    if in_cluster(binding).mode is not Mode.DELIVER:
        # A Secret that cannot be removed keeps its versions. What a binding on hold has is not looked at.
        known = replace(known_logins(catalog), revoked=frozenset())
        return replace(binding, known=known, registries=named)
    if registry := per_account_registry(record, catalog):
        supply: Supply = _tokens(record, registry, cluster, revocation or frozenset(), catalog)
    else:
        supply = with_robots(Supply(_logins(registries, cluster, catalog)), record, cluster, robots, catalog)
    return replace(
        binding,
        coverage=coverage,
        when=feed_for(record.when) if record.when else None,
        # A preview shows, and the guard on removals counts, what would go once it had lingered.
        linger=timedelta(0) if catalog.is_unsaved(record) else parse_duration(record.linger),
        revision=record.revision,
        installation=catalog.installation,
        supply=supply,
        registries=named,
        known=known_logins(catalog),
        rotating=len(robots) > (len(supply.active) if isinstance(supply, RobotSupply) else 0),
        accounts=Patterns.of(record.service_accounts),
        create_accounts=record.create_service_accounts,
        link_as=tuple(record.link_as),
        secret_name=record.secret,
        shape=SHAPES[record.secret_type],
        extra_labels=record.secret_labels,
        extra_annotations=record.secret_annotations,
        adopt=record.adopt,
        adoptions=frozenset(record.adoptions),
    )


def _unfinished_revocation(record: PullSecretBinding, cluster: Cluster) -> frozenset[str] | None:
    """None unless a revocation may be unfinished in this cluster. Otherwise the namespaces whose tokens it names."""
    if record.revoked_revision <= 0:
        return None
    requests = TokenRotation.objects.filter(binding=record, cluster__in=("", cluster.name), revoked_revision__gt=0)
    # A pass may have visited these targets, and failed to replace their tokens.
    failing = (
        Target.objects.filter(binding=record, cluster=cluster.pk).exclude(state=State.READY).exclude(secret_uid="")
    )
    names = frozenset(failing.values_list("namespace", flat=True) if requests.exists() else ())
    behind = Placement.objects.filter(binding=record, cluster=cluster.pk, revision__lt=record.revoked_revision).first()
    if behind is None:
        return names or None
    return names.union(requests.filter(revoked_revision__gt=behind.revision).values_list("namespace", flat=True))


def _logins(registries: Sequence[str], cluster: Cluster, catalog: Catalog) -> dict[str, Login] | Unavailable:
    logins: dict[str, Login] = {}
    for name in registries:
        registry = catalog.get(Registry, name)
        login = login_in(cluster, registry, catalog) if registry else None
        if registry is None or login is None:
            message = f"The Registry {name} has no credential yet. See its status."
            return Unavailable(TargetReason.CREDENTIAL_MISSING, message)
        logins |= dict.fromkeys(servers_of(registry), login)
    return logins


def _tokens(
    record: PullSecretBinding, registry: Registry, cluster: Cluster, revoking_in: frozenset[str], catalog: Catalog
) -> TokenSupply:
    rows = TokenRotation.objects.filter(binding=record.pk, cluster__in=("", cluster.name)).order_by("pk")
    lifetime = None if registry.token_type == "long_lived" else parse_duration(registry.token_lifetime)
    return TokenSupply(
        _why_no_tokens(registry, catalog) or {},
        request=TokenRequest(registry.name, tuple(servers_of(registry)), lifetime),
        rotations=[Rotations(*row) for row in rows.values_list("namespace", "revision", "revoked_revision")],
        revoking_in=revoking_in,
    )


def _why_no_tokens(registry: Registry, catalog: Catalog) -> Unavailable | None:
    if registry.addresses is None:
        # The Services are looked up after saving, so a preview goes ahead without them.
        message = f"The Services of {registry.name} have not been read yet."
        unknown = Unavailable(TargetReason.ADDRESSES_UNKNOWN, message, waiting=True)
        return None if catalog.is_unsaved(registry) else unknown
    message = f"The Registry {registry.name} has no Service and no server yet."
    return None if servers_of(registry) else Unavailable(TargetReason.NO_ADDRESS, message, waiting=True)
