"""Retires the robots that no Secret holds any more, and then deletes them and their projects in Harbor."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Exists, Max, Min, OuterRef, Q
from django.utils import timezone

from bindings.harbor import minting, projects
from bindings.harbor.client import SERVER_WIDE, Harbor, HarborError
from bindings.harbor.states import stays_at
from bindings.models import KIND, CreatedProject, HarborServer, Life, Placement, Robot
from bindings.scope.grants import project_grants
from controlplane.documents import parse_duration
from controlplane.engine.backoff import delay
from controlplane.engine.chores import ChoreRun
from controlplane.engine.commits import refresh_statuses
from controlplane.engine.plan import Problem
from controlplane.engine.report import Entry
from controlplane.models import Action, Catalog, Deletion, Team, leased, writing
from controlplane.runtime.clock import LONG_AGO, SKEW
from controlplane.runtime.threads import parallel_map

# A deletion that failed is tried again within seconds, since the robot may have been revoked, and then ever less often.
LONGEST_RETRY = timedelta(minutes=1)


def retire(robot_ids: Collection[int]) -> None:
    """Sets the time at which each robot is deleted. Call it inside `commit()`."""
    now = timezone.now()
    for robot in Robot.objects.filter(pk__in=robot_ids, life__in=(Life.ACTIVE, Life.SUPERSEDED)).select_related(
        "binding"
    ):
        # A replaced robot lasts for the overlap, since a kubelet may have read the Secret just before it changed.
        replaced = robot.life == Life.SUPERSEDED and not robot.binding.deletion
        overlap = parse_duration(robot.binding.overlap) if replaced else timedelta(0)
        Robot.objects.filter(pk=robot.pk).update(
            life=Life.RETIRED, delete_at=now + overlap if overlap else LONG_AGO, trouble=""
        )
    end_forfeited()


def end_forfeited() -> None:
    """Ends the overlap of robots whose team has lost the project. A team could otherwise extend a lost grant."""
    now, catalog = timezone.now(), Catalog()
    waiting = Robot.objects.filter(life=Life.RETIRED, delete_at__gt=now).exclude(binding__team="")
    rows = waiting.values_list("pk", "binding__team", "server__name", "project", "access")
    lost = [
        pk
        for pk, name, server, project, access in rows
        if not ((team := catalog.get(Team, name)) and project_grants(team, server, access).matches(project))
    ]
    Robot.objects.filter(pk__in=lost).update(delete_at=LONG_AGO)


def limit_overlaps(server: HarborServer) -> None:
    """Starts an overlap again if more of it is left than the binding allows, as when a fast clock began it."""
    now = timezone.now()
    waiting = Robot.objects.filter(server=server, delete_at__gt=now + LONGEST_RETRY + SKEW)
    for binding, overlap, last in waiting.values_list("binding", "binding__overlap").annotate(Max("delete_at")):
        # The audit corrects a robot that a fast clock dated. If one is still in the future, it is our clock that is
        # slow, and an overlap that began by it would end early.
        postdated = Robot.objects.filter(binding=binding, life=Life.ACTIVE, created_at__gt=now + SKEW)
        if last > (ends := now + parse_duration(overlap)) + SKEW and not postdated.exists():
            waiting.filter(binding=binding, delete_at__gt=ends + SKEW).update(delete_at=ends)


def forget(server: HarborServer) -> None:
    """Drops the rows of a Harbor that no longer exists, without contacting it."""
    Robot.objects.filter(server=server).delete()
    CreatedProject.objects.filter(server=server).delete()


def next_deletion(servers: Collection[HarborServer]) -> datetime | None:
    """The robots of a deleted binding, and those of an unfinished mint, are retried without a time of their own."""
    failing = _is_due() & Q(delete_at=None, failed_deletions__gt=0)
    robots = Robot.objects.filter(server__in=servers)
    due, failures = robots.aggregate(due=Min("delete_at"), failures=Min("failed_deletions", filter=failing)).values()
    return min(filter(None, [due, failures and _retry_at(failures)]), default=None)


def _retry_at(failures: int) -> datetime:
    return timezone.now() + delay(failures, LONGEST_RETRY)


def _is_due() -> Q:
    placed = Exists(Placement.objects.filter(binding=OuterRef("binding"), cluster=OuterRef("cluster")))
    departed = (~Q(binding__deletion="") | ~Q(cluster__deletion="")) & ~placed
    # No overlap applies to a robot that was revoked or never replaced, or whose deletion has been tried already.
    now = timezone.now()
    misdated = Q(delete_at__gt=now + LONGEST_RETRY + SKEW) & (Q(superseded_at=None) | Q(revoked=True) | ~Q(trouble=""))
    unfinished = Q(life=Life.MINTING, cluster__ahead_revision=0)
    return Q(delete_at__lte=now) | misdated | unfinished | departed | Q(cluster__deletion=Deletion.GONE)


def delete_due(server: HarborServer, run: ChoreRun) -> None:
    harbor = Harbor(server)
    robots = list(Robot.objects.filter(_is_due(), server=server).select_related("binding", "cluster"))
    try:
        parallel_map(lambda robot: _end_robot(harbor, robot, run), robots)
        parallel_map(lambda row: _end_project(harbor, row, run), _projects_to_delete(server))
    finally:
        if robots and not run.options.dry_run:
            refresh_statuses()


def _end_robot(harbor: Harbor, robot: Robot, run: ChoreRun) -> None:
    orphaned = Deletion.ORPHAN in (robot.binding.deletion, robot.cluster.deletion)
    action = Action.RELEASE if orphaned and robot.life in (Life.ACTIVE, Life.SUPERSEDED) else Action.DELETE
    message = f"Robot {robot}: it was revoked" if robot.revoked else f"Robot {robot}"
    if not run.options.dry_run:
        with leased(minting.lease_name(robot.binding_id, robot.cluster_id, robot.project), minting.LEASE_LIFE) as held:
            # Read the row again under the lease: a robot that was being minted a moment ago may be in use by now.
            current = Robot.objects.filter(pk=robot.pk, life=robot.life).first() if held else None
            done = _delete_or_release(harbor, current, action, run) if current else None
        if done is None:
            return
        if (action := done) == Action.KEEP:
            message = f"Robot {robot}: {_left_behind(robot)}"
        run.actor.event(KIND, robot.binding.name, action, message, cluster=robot.cluster.name).save()
    why = _left_behind(robot) if action == Action.KEEP else ""
    if run.options.dry_run and action == Action.DELETE and robot.has_moved(harbor.url):
        action, why = Action.KEEP, stays_at(robot.url)
    run.entries.append(Entry(robot.project, "Robot", robot.name, action, why, (robot.binding.name,)))


def _left_behind(robot: Robot) -> str:
    until = f" before it expires at {robot.expires_at:%Y-%m-%d %H:%M} UTC" if robot.expires_at else ""
    return f"it stays in the Harbor at {robot.url}, which the server no longer points at. Delete it there{until}"


def _delete_or_release(harbor: Harbor, robot: Robot, action: Action, run: ChoreRun) -> Action | None:
    """What was done: KEEP for a robot that is out of reach in another Harbor, and None after a failure."""
    try:
        if action == Action.RELEASE:
            _unmark(harbor, robot)
            robot.delete()
        elif not minting.destroy(harbor, robot) and robot.has_moved(harbor.url):
            return Action.KEEP
    except HarborError as error:
        if error.reason in SERVER_WIDE:
            raise
        failures = robot.failed_deletions + 1
        retry_at = _retry_at(failures) if robot.delete_at else None
        Robot.objects.filter(pk=robot.pk).update(trouble=error.message, delete_at=retry_at, failed_deletions=failures)
        run.problems.append(Problem(KIND, robot.binding.name, "", error.reason, f"Robot {robot}: {error.message}"))
        return None
    return action


def _unmark(harbor: Harbor, robot: Robot) -> None:
    try:
        if found := minting.find(harbor, robot):
            harbor.update_robot(found | {"description": "Created by Pullplane, and no longer managed by it."})
    except HarborError as error:
        # A robot login cannot edit other robots. Our description then stays, and the tombstone accounts for it.
        if error.status != 403:
            raise


def _projects_to_delete(server: HarborServer) -> list[CreatedProject]:
    rows = CreatedProject.objects.filter(
        server=server, binding__deletion=Deletion.REMOVE, binding__delete_projects=True
    )
    placed = Placement.objects.filter(binding=OuterRef("binding")).exclude(cluster__deletion=Deletion.GONE)
    return list(rows.filter(~Exists(placed), binding__robot=None).select_related("binding"))


def _end_project(harbor: Harbor, row: CreatedProject, run: ChoreRun) -> None:
    kept = "" if row.url in ("", harbor.url) else stays_at(row.url)
    if not run.options.dry_run:
        kept = projects.dispose_of(harbor, row)
        message = f"Harbor project {row.name}: {kept}" if kept else f"Harbor project {row.name}"
        with writing():
            if CreatedProject.objects.filter(pk=row.pk).delete()[0]:
                run.actor.event(KIND, row.binding.name, Action.KEEP if kept else Action.DELETE, message).save()
    run.entries.append(
        Entry("", "Project", row.name, Action.KEEP if kept else Action.DELETE, kept, (row.binding.name,))
    )
