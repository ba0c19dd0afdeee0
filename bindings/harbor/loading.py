"""A cluster's robots, as values for the planner and as warnings for a binding's status."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta

from django.db.models import F, QuerySet

from bindings.harbor.faults import faults_of_robots, server_wait
from bindings.harbor.planning import LiveRobot, RobotSupply
from bindings.models import Defect, HarborServer, Life, PullSecretBinding, Robot, TargetReason
from bindings.models.binding import Access
from bindings.planner.desired import Supply, Unavailable
from bindings.registry.dockerconfig import Login
from bindings.scope.grants import project_grants, team_of
from bindings.tokens.waits import token_faults
from controlplane.documents import parse_duration
from controlplane.engine.plan import Failure
from controlplane.kube import Patterns
from controlplane.models import Catalog, Cluster

ROTATE_BEFORE_EXPIRY = timedelta(days=10)
NOTED = 20


def rotation_time(created_at: datetime, expires_at: datetime | None, rotate_every: str) -> datetime:
    planned = created_at + parse_duration(rotate_every)
    # An expiry before the creation means that our clock is far ahead of Harbor's, so each new robot would be due too.
    return min(planned, expires_at - ROTATE_BEFORE_EXPIRY) if expires_at and expires_at > created_at else planned


def live_robots(cluster: Cluster, catalog: Catalog) -> Iterator[LiveRobot]:
    if not (urls := {server.pk: server.url for server in catalog.all(HarborServer).values()}):
        return
    bindings = {binding.pk: binding for binding in catalog.all(PullSecretBinding).values()}
    live = Robot.objects.filter(cluster=cluster.pk, life__in=(Life.ACTIVE, Life.SUPERSEDED))
    # In a preview, the catalog has the server's unsaved URL, and an empty `url` still stands for the stored one.
    for robot in live.annotate(stored_url=F("server__url")).order_by("pk"):
        if binding := bindings.get(robot.binding_id):
            url = robot.url or robot.stored_url
            former_url = "" if url == urls.get(robot.server_id, url) else url
            yield LiveRobot(
                robot.pk,
                binding.name,
                robot.server_id,
                robot.project,
                Login(robot.username, robot.secret),
                # A Harbor admin disabled the robot for a reason, and a scheduled rotation must not undo that.
                None if robot.disabled else rotation_time(robot.created_at, robot.expires_at, binding.rotate_every),
                robot.replace_because,
                robot.superseded_at,
                robot.expires_at if robot.expires_at and robot.expires_at > robot.created_at else None,
                robot.disabled,
                _defect(robot, former_url, binding.harbor_access),
                former_url,
                robot.access,
            )


def _defect(robot: Robot, former_url: str, access: str) -> str:
    if robot.defect:
        return Defect(robot.defect).label
    if robot.access != access:
        return f"it was minted to {robot.access}, and harbor_access is now {access}"
    return "its Harbor server has a new URL" if former_url else ""


def forfeited(binding: PullSecretBinding, robots: Sequence[LiveRobot], catalog: Catalog) -> frozenset[str]:
    """The robots whose project or access the binding's team has lost, whether or not the binding still asks for it."""
    team = team_of(binding, catalog)
    if team is None or not robots:
        return frozenset()
    servers = catalog.all(HarborServer).values()
    granted = {(one.pk, access): project_grants(team, one.name, access) for one in servers for access in Access.values}
    lost = (one for one in robots if not granted.get((one.server_id, one.access), Patterns()).matches(one.project))
    return frozenset(robot.credential for robot in lost)


def with_robots(
    supply: Supply, binding: PullSecretBinding, cluster: Cluster, robots: Sequence[LiveRobot], catalog: Catalog
) -> Supply:
    server, team = catalog.get(HarborServer, binding.harbor_server), team_of(binding, catalog)
    if server is None:
        return supply
    message = f"No robot is minted until {server_wait(server.name, server.reason)} ({server.reason}). See its status."
    return RobotSupply(
        supply.logins,
        server_id=server.pk,
        cluster=cluster.name,
        templates=tuple(binding.harbor_projects),
        hosts=server.hosts,
        access=binding.harbor_access,
        obstacle=None if server.can_mint else Unavailable(TargetReason.HARBOR_UNHEALTHY, message),
        granted=project_grants(team, server.name, binding.harbor_access) if team else None,
        robots=robots,
    )


def robot_faults(ids: Collection[int] | None) -> dict[int, list[Failure]]:
    """By binding id, worst first: what is wrong with its robots, and what its rotations and revocations wait for."""
    faults = defaultdict(list)
    for binding_id, fault in (*token_faults(ids), *faults_of_robots(ids)):
        faults[binding_id].append(fault)
    return faults


def expiry_notes(robots: QuerySet[Robot]) -> list[str]:
    """When each robot expires, for a deletion that leaves them behind with nothing to rotate them."""
    left = robots.filter(life=Life.ACTIVE).exclude(expires_at=None).defer("secret").order_by("expires_at")
    notes = [f"The robot {robot} expires at {robot.expires_at:%Y-%m-%d %H:%M} UTC." for robot in left]
    return notes if len(notes) <= NOTED else [*notes[:NOTED], f"{len(notes) - NOTED:,} more expire after these."]
