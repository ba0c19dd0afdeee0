"""Compares our robots with Harbor's: deleted, expired, disabled, renamed, or dated by a wrong clock."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from django.db.models import QuerySet
from django.utils import timezone

from bindings.harbor import minting, names, servers
from bindings.harbor.client import Harbor, HarborError, Json
from bindings.harbor.orphans import Orphans
from bindings.harbor.projects import INTENT_WINDOW
from bindings.models import KIND, Defect, HarborServer, Life, PullSecretBinding, Robot
from bindings.registry.addresses import api_host
from bindings.registry.dockerconfig import Login
from bindings.sources.backoff import Attempts
from controlplane.access.actor import Actor
from controlplane.engine.chores import ChoreRun
from controlplane.engine.commits import commit, refresh_statuses
from controlplane.engine.queue import wake
from controlplane.models import Action, writing
from controlplane.runtime.clock import horizon
from controlplane.runtime.threads import parallel_map

# Someone who has pressed a button waits for the projects of this many robots at most. The chores take on more.
AUDITED_AT_ONCE = 100


def prunes_after_passes(run: ChoreRun) -> bool:
    """Pruning waits for the passes, which notice a restored database. An unknown robot may then be in use."""
    return run.options.prune_orphans and not run.options.dry_run


def audit(server: HarborServer, run: ChoreRun) -> None:
    harbor, by_project = Harbor(server), _by_project(_active(server))
    if run.forced:
        # A robot that outlived its database may be in a project that no binding names any more.
        for project in harbor.all_projects() if run.options.prune_orphans else harbor.projects():
            by_project.setdefault((project["name"], project["project_id"]), [])
    orphans = Orphans(harbor, run) if run.forced and run.opening != prunes_after_passes(run) else None

    def audit_one(key: tuple[str, int]) -> None:
        listed = _audit_project(harbor, key[1], by_project[key], run)
        if orphans:
            orphans.handle(key[0], listed)

    parallel_map(audit_one, list(by_project))
    if not run.options.dry_run:
        # A robot nears its expiry with no write, and a suspended binding has no pass that would update its status.
        refresh_statuses()


def audit_now(server: HarborServer, actor: Actor, binding: PullSecretBinding | None = None) -> None:
    """For Sync now and Test connection. What cannot be compared at once is left to the next run of the chores."""
    rows = _active(server).filter(binding=binding) if binding else _active(server)
    robots = list(rows[: AUDITED_AT_ONCE + 1])
    if server.can_mint and len(robots) <= AUDITED_AT_ONCE:
        harbor, run, by_project = Harbor(server), ChoreRun(actor), _by_project(robots)
        try:
            parallel_map(lambda key: _audit_project(harbor, key[1], by_project[key], run), by_project)
        except HarborError as error:
            servers.report(server, error, actor)
        else:
            return
    with writing():
        servers.check_soon(server)
        wake()


def _active(server: HarborServer) -> QuerySet[Robot]:
    return Robot.objects.filter(server=server, life=Life.ACTIVE).select_related("binding", "cluster")


def _by_project(robots: Iterable[Robot]) -> dict[tuple[str, int], list[Robot]]:
    by_project = defaultdict(list)
    for robot in robots:
        by_project[robot.project, robot.project_id].append(robot)
    return by_project


def _audit_project(harbor: Harbor, project_id: int, robots: list[Robot], run: ChoreRun) -> dict[str, Json]:
    """Returns all of the project's robots."""
    try:
        listed = {names.own_part(found.get("name", "")): found for found in harbor.robots(project_id)}
    except HarborError as error:
        if error.status not in (403, 404):
            raise
        listed = {}
    for robot in () if run.options.dry_run else robots:
        try:
            # Pages shift when others delete robots, so one that is not listed is asked for by id.
            _compare(harbor, robot, listed.get(robot.name) or minting.find(harbor, robot), run)
        except HarborError as error:
            if error.status != 403:
                raise
    return listed


def _compare(harbor: Harbor, robot: Robot, found: Json | None, run: ChoreRun) -> None:
    facts: dict[str, Any] = {"disabled": False}
    defect: Defect | None = Defect.DELETED
    if found:
        facts = {"username": found["name"], "disabled": bool(found.get("disable")), "url": harbor.url}
        facts |= {"expires_at": minting.expiry_of(found), "updated_in_harbor": str(found.get("update_time"))[:64]}
        facts |= {"created_at": _creation_time(robot, found)}
        defect = _defect(harbor, robot, facts)
    elif robot.has_moved(harbor.url):
        # Nobody deleted it: it is in the Harbor that the server pointed at before, and a pass replaces it for that.
        defect = Defect(robot.defect) if robot.defect else None
    facts["defect"] = defect or ""
    if defect and not robot.replace_because:
        facts["replace_because"] = defect.label
    changed = {name: value for name, value in facts.items() if getattr(robot, name) != value}
    if not changed:
        return
    with writing():
        if not Robot.objects.filter(pk=robot.pk, life=Life.ACTIVE).update(**changed):
            return
        if changed.keys() <= ({"updated_in_harbor"} if robot.url else {"updated_in_harbor", "url"}):
            return
        if changed.get("disabled") is False:
            Attempts(api_host(urlsplit(harbor.url).netloc), Login(robot.username, robot.secret)).clear()
        if "created_at" in changed:
            _redate_predecessors(robot, changed["created_at"])
        with commit(robot.binding):
            died = defect.label if defect and "defect" in changed else ""
            if news := died or (changed.get("disabled") and "a Harbor admin disabled it"):
                message, cluster = f"Robot {robot}: {news}", robot.cluster.name
                run.actor.event(KIND, robot.binding.name, Action.FAILED, message, cluster=cluster).save()


def _creation_time(robot: Robot, found: Json) -> datetime:
    """Harbor's time replaces ours if ours is in the future or well before it, and Harbor's own can be true."""
    try:
        theirs = datetime.fromisoformat(found["creation_time"])
        wrong = robot.created_at > horizon() or robot.created_at < theirs - INTENT_WINDOW
        return theirs if wrong and theirs <= horizon() else robot.created_at
    except (KeyError, TypeError, ValueError):
        return robot.created_at


def _redate_predecessors(robot: Robot, created_at: datetime) -> None:
    """The clock that misdated a robot also misdated the replacement of the robots before it."""
    siblings = Robot.objects.filter(binding=robot.binding, cluster=robot.cluster, project=robot.project)
    misdated = siblings.filter(life=Life.SUPERSEDED, superseded_at__gte=min(robot.created_at, horizon()))
    misdated.update(superseded_at=created_at)


def _defect(harbor: Harbor, robot: Robot, facts: dict[str, Any]) -> Defect | None:
    if facts["disabled"]:
        return None
    if facts["expires_at"] and facts["expires_at"] <= timezone.now():
        return Defect.EXPIRED
    suspect = robot.defect or facts["updated_in_harbor"] != robot.updated_in_harbor
    if suspect and not harbor.allows(Login(facts["username"], robot.secret), robot.project, robot.actions):
        return Defect.ALTERED
    return None
