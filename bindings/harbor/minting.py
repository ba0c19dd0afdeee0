"""Minting a robot. Each step is recorded first, so a crash at any point leaves something that can be finished."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from bindings.harbor import names, projects, servers
from bindings.harbor.client import Harbor, HarborError, HarborReason, Json
from bindings.models import HarborServer, Life, PullSecretBinding, Robot
from bindings.models.binding import Access
from bindings.registry.dockerconfig import Login
from controlplane.access.actor import Actor
from controlplane.documents import parse_duration
from controlplane.engine.commits import commit, refresh_statuses
from controlplane.engine.history import note_name
from controlplane.engine.plan import Change
from controlplane.engine.writer import Outdated, Writer
from controlplane.models import Cluster, Installation, awaited_lease, writing

# Short, because passes wait this long for a minter that is frozen, or has died on another machine.
LEASE_LIFE = timedelta(seconds=15)
MARGIN_DAYS = 14


def lease_name(binding_id: int, cluster_id: int, project: str) -> str:
    return f"robot:{binding_id}:{cluster_id}:{project}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Mint(Change):
    """`name` is the Harbor project. The ids are None only in a preview, which is never applied."""

    binding_id: int | None
    cluster_id: int | None
    templated: bool
    replacing: int | None
    access: str

    def apply(self, writer: Writer) -> None:
        assert self.binding_id is not None
        assert self.cluster_id is not None
        robot = _mint(self, self.binding_id, self.cluster_id, writer.actor)
        if robot is None:
            raise Outdated
        note_name(writer.result, self, str(robot))


def _mint(planned: Mint, binding_id: int, cluster_id: int, actor: Actor) -> Robot | None:
    """None if the records or the robots have changed since the plan, so that nothing was minted."""
    project, replacing = planned.name, planned.replacing
    with awaited_lease(lease_name(binding_id, cluster_id, project), LEASE_LIFE) as renew:
        if not renew:
            raise HarborError(HarborReason.BUSY, "Another worker is still minting it.")
        binding = PullSecretBinding.objects.filter(pk=binding_id, deletion="", harbor_access=planned.access).first()
        server = HarborServer.objects.filter(name=binding.harbor_server).first() if binding else None
        if binding is None or server is None or not server.can_mint:
            return None
        siblings = Robot.objects.filter(binding=binding, cluster_id=cluster_id, server=server, project=project)
        if siblings.filter(life=Life.ACTIVE).values_list("pk", flat=True).first() != replacing:
            return None
        harbor = Harbor(server)
        try:
            for unfinished in siblings.filter(life=Life.MINTING):
                destroy(harbor, unfinished)
            project_id = projects.ensure(harbor, server, binding, project, templated=planned.templated, actor=actor)
            robot = Robot(binding=binding, cluster_id=cluster_id, server=server, project=project, project_id=project_id)
            robot.access = planned.access
            _create(harbor, robot)
        except HarborError as error:
            _note_trouble(replacing, error)
            servers.report(server, error, actor)
            raise
        with writing():
            # Whoever took the lease meanwhile may have deleted this robot as unfinished.
            if not renew():
                return None
            with commit(cluster_id=cluster_id, quiet=True):
                siblings.filter(life=Life.ACTIVE).update(life=Life.SUPERSEDED, superseded_at=timezone.now(), trouble="")
                siblings.filter(pk=robot.pk, life=Life.MINTING).update(life=Life.ACTIVE)
        return robot


def _create(harbor: Harbor, robot: Robot) -> None:
    binding = robot.binding
    owner = (
        Installation.current_name(),
        binding.name,
        Cluster.objects.values_list("name", flat=True).get(pk=robot.cluster_id),
    )
    robot.name, robot.url = names.new_robot_name(*owner), harbor.url
    robot.save()
    life = 2 * parse_duration(binding.rotate_every) + parse_duration(binding.overlap)
    days = math.ceil(life / timedelta(days=1)) + MARGIN_DAYS
    try:
        answer = harbor.create_robot(robot.project, robot.name, names.mark(*owner), days, robot.actions)
    except HarborError as error:
        if 400 <= error.status < 500:
            robot.delete()
        if error.status == 403:
            error.message += f" The login must be allowed to create robots in the project {robot.project}."
            if robot.access == Access.PUSH:
                error.message += " A system robot also needs repository push there, to pass it on."
        raise
    robot.harbor_id, robot.username, robot.secret = answer["id"], answer["name"], answer["secret"]
    robot.expires_at = expiry_of(answer)
    answered = {name: getattr(robot, name) for name in ("harbor_id", "username", "secret", "expires_at")}
    if not Robot.objects.filter(pk=robot.pk).update(**answered):
        # Another worker deleted the row as unfinished, and looked in Harbor before the robot existed.
        harbor.delete_robot(answer["id"])
        raise HarborError(HarborReason.BUSY, "Another worker has taken over minting it.")
    if not harbor.allows(Login(robot.username, robot.secret), robot.project, robot.actions):
        destroy(harbor, robot)
        message = f"Harbor's token service does not let the new robot {' and '.join(robot.actions)} {robot.project}."
        raise HarborError(HarborReason.ROBOT_REJECTED, message)


def _note_trouble(replacing: int | None, error: HarborError) -> None:
    if replacing:
        with writing():
            Robot.objects.filter(pk=replacing).update(trouble=error.message)
            refresh_statuses()


def expiry_of(answer: Json) -> datetime | None:
    seconds = answer.get("expires_at")
    return datetime.fromtimestamp(seconds, UTC) if isinstance(seconds, int) and 0 < seconds < 2**37 else None


def find(harbor: Harbor, robot: Robot) -> Json | None:
    """By name as well as id, because a Harbor that was installed anew gives the same ids to other robots."""
    try:
        if robot.harbor_id is not None:
            candidates = [found] if (found := harbor.robot(robot.harbor_id)) else []
        else:
            candidates = list(harbor.robots(robot.project_id)) if harbor.project_exists(robot.project) else []
    except HarborError as error:
        # In another Harbor, the id may be that of a robot which the login may not see.
        if error.status != 403 or not robot.has_moved(harbor.url):
            raise
        return None
    return next((found for found in candidates if names.own_part(found.get("name", "")) == robot.name), None)


def destroy(harbor: Harbor, robot: Robot) -> bool:
    """Drops the row. Returns whether this Harbor had the robot."""
    if found := find(harbor, robot):
        harbor.delete_robot(found["id"])
    Robot.objects.filter(pk=robot.pk).delete()
    return found is not None
