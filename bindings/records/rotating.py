"""Asking for a binding's new robots or tokens, and saying what the request waits for."""

from collections.abc import Iterator, Sequence

from django.utils import timezone

from bindings.harbor import names, servers
from bindings.harbor.client import UNUSABLE
from bindings.harbor.faults import server_wait
from bindings.models import HarborServer, Life, PullSecretBinding, Revocation, Robot, State, Target, TokenRotation
from bindings.models.binding import Access
from bindings.models.states import TargetReason
from bindings.scope.registries import per_account_registry, servers_of
from bindings.sources.backoff import without_next_try
from controlplane.errors import Invalid
from controlplane.models import Catalog, Cluster
from controlplane.records.kinds import Rotation
from controlplane.records.rotating import blocked_now, cluster_waits, listed

# A target that fails for one of these says nothing of whether its Secret can be written.
OF_THE_ROBOT = (TargetReason.ROBOT_DISABLED, TargetReason.ROBOT_MISSING, TargetReason.HARBOR_UNHEALTHY)
NO_SUCCESSOR = "Nothing can take the old robots' place"


def warnings_for(binding: PullSecretBinding, request: Rotation) -> list[str]:
    """What the request would wait for, and what it would break."""
    if binding.harbor_server:
        warnings = list(_robot_warnings(binding, request))
    else:
        warnings = list(_token_warnings(binding, request))
    if binding.suspended and not request.revoke:
        warnings.append("It is suspended, so this waits until it is resumed.")
    return warnings


def _robot_warnings(binding: PullSecretBinding, request: Rotation) -> Iterator[str]:
    if not (robots := _chosen(binding, request)):
        return
    for server in HarborServer.objects.filter(pk__in={robot.server_id for robot in robots}):
        yield from _server_warnings(server, binding, request)
        urls = sorted({robot.url for robot in robots if robot.server_id == server.pk and robot.has_moved(server.url)})
        if urls and request.revoke:
            yield f"Robots were minted at {listed(urls)}. If that is another Harbor, only you can delete them there."
    active = [robot for robot in robots if robot.life == Life.ACTIVE]
    clusters = Cluster.objects.filter(pk__in={robot.cluster_id for robot in active})
    for wait in cluster_waits(blocked_now(clusters)):
        if request.revoke:
            yield f"{NO_SUCCESSOR} until {wait}. Pulls there fail from their deletion until then."
        else:
            yield f"The rotation waits until {wait}. The old robots stay in use there."
    if request.revoke and (stuck := next((robot for robot in active if robot.trouble), None)):
        yield f"{NO_SUCCESSOR} if minting fails again, as it last did for {stuck}. {stuck.trouble}"
    if request.revoke and (failing := _failing_targets(binding, request)):
        yield f"{failing}, and may not get the new robot. Pulls there would fail."


def _server_warnings(server: HarborServer, binding: PullSecretBinding, request: Rotation) -> Iterator[str]:
    health, mints = servers.health_now(server), server.name == binding.harbor_server
    wait = server_wait(server.name, health.reason)
    if request.revoke and health.reason in UNUSABLE:
        cause = without_next_try(health.message)  # The request brings that try forward.
        pushed = Robot.objects.filter(binding=binding, server=server, access=Access.PUSH).exists()
        use = "pull and push" if pushed else "pull"
        yield f"{cause} The revocation waits until {wait}. Until then the old robots can still {use}."
    elif mints and not health.can_mint and request.revoke:
        yield f"{health.message} {NO_SUCCESSOR} until {wait}. Pulls fail from their deletion until then."
    elif mints and not health.can_mint:
        yield f"{health.message} The rotation waits until {wait}."


def _token_warnings(binding: PullSecretBinding, request: Rotation) -> Iterator[str]:
    if (registry := per_account_registry(binding, Catalog())) is None:
        return
    what = "revocation" if request.revoke else "rotation"
    clusters = Cluster.objects.filter(placement__binding=binding)
    for wait in cluster_waits(blocked_now(clusters.filter(name=request.cluster) if request.cluster else clusters)):
        yield f"The {what} waits until {wait}. The old tokens stay valid there."
    if not servers_of(registry):
        yield f"The {what} waits until the Registry {registry.name} has an address. The old tokens stay valid."
    if failing := _failing_targets(binding, request):
        yield f"{failing}. The old tokens stay valid there until their Secrets can be written."


def _failing_targets(binding: PullSecretBinding, request: Rotation) -> str:
    rows = Target.objects.filter(binding=binding, state=State.ERROR).exclude(secret_uid="")
    rows = rows.filter(cluster__name=request.cluster) if request.cluster else rows
    rows = rows.filter(namespace=request.namespace) if request.namespace else rows
    count = rows.exclude(reason__in=OF_THE_ROBOT).count()
    return f"{count:,} of its targets failed at the last pass" if count else ""


def rotate(binding: PullSecretBinding, request: Rotation, revision: int) -> list[str]:
    if binding.harbor_server:
        notes = _rotate_robots(binding, request, revision)
    elif per_account_registry(binding, Catalog()):
        notes = _rotate_tokens(binding, request, revision)
    else:
        raise Invalid(f"{binding.name} mints nothing. To change its credential, change its Registry.")
    if request.revoke:
        PullSecretBinding.objects.filter(pk=binding.pk).update(revoked_revision=revision)
    return notes


def _rotate_tokens(binding: PullSecretBinding, request: Rotation, revision: int) -> list[str]:
    values = {"revision": revision, **({"revoked_revision": revision} if request.revoke else {})}
    TokenRotation.objects.update_or_create(
        values, binding=binding, cluster=request.cluster, namespace=request.namespace
    )
    if request.revoke:
        return ["Its Secrets will be made anew. The API server then accepts an old token for about ten seconds more."]
    return ["Its tokens will be replaced. An old bound token lasts until it expires."]


def _chosen(binding: PullSecretBinding, request: Rotation) -> list[Robot]:
    rows = Robot.objects.filter(binding=binding).select_related("cluster").defer("secret", "cluster__kubeconfig")
    rows = rows.exclude(life=Life.MINTING) if request.revoke else rows.filter(life=Life.ACTIVE)
    rows = rows.filter(cluster__name=request.cluster) if request.cluster else rows
    return [
        robot
        for robot in rows.order_by("pk")
        if not request.namespace
        or any(names.expand(t, request.namespace, robot.cluster.name) == robot.project for t in binding.harbor_projects)
    ]


def _rotate_robots(binding: PullSecretBinding, request: Rotation, revision: int) -> list[str]:
    if not (chosen := _chosen(binding, request)):
        return [f"It has no robot{' there' if request.cluster or request.namespace else ''}, so nothing changes."]
    for server in HarborServer.objects.filter(pk__in={robot.server_id for robot in chosen}):
        if request.revoke and server.reason:
            servers.restart_back_off(server)
        elif not server.can_mint:
            servers.check_soon(server)
    robots = Robot.objects.filter(pk__in=[robot.pk for robot in chosen])
    if not request.revoke:
        robots.update(replace_because="rotation was asked for")
        return [f"{_counted(chosen)} will be replaced. An old one lasts {binding.overlap} longer."]
    robots.update(life=Life.RETIRED, revoked=True, delete_at=timezone.now(), trouble="")
    in_use = {robot.cluster_id for robot in chosen if robot.life != Life.RETIRED}
    Revocation.objects.bulk_create(
        [Revocation(binding=binding, cluster_id=pk, revision=revision) for pk in in_use],
        update_conflicts=True,
        unique_fields=["binding", "cluster"],
        update_fields=["revision"],
    )
    return [
        f"{_counted(chosen)} will be deleted with no overlap, as soon as Harbor accepts that. "
        "Tokens that Harbor has issued by then last up to 30 minutes more."
    ]


def _counted(robots: Sequence[Robot]) -> str:
    named = listed([str(robot) for robot in robots])
    return f"{len(robots):,} robots ({named})" if robots[1:] else f"The robot {named}"
