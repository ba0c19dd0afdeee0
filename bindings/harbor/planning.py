"""Harbor robots in a plan: the logins that they give a Secret, which must be minted, and which can be retired."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from bindings.harbor import names
from bindings.harbor.minting import Mint
from bindings.models.binding import Access
from bindings.models.harbor import Defect
from bindings.models.states import TargetReason
from bindings.planner.desired import Binding, Supply, Unavailable, WantedSecret, content_for
from bindings.planner.diff import NamespacePlan, Status
from bindings.planner.disposition import Disposition, Mode
from bindings.planner.observed import NamespaceState, Secret, credential_id, digest_logins
from bindings.registry.dockerconfig import Login
from controlplane.engine.plan import Failure, Options, Subject, Unit
from controlplane.kube import Patterns
from controlplane.models.event import Action

PENDING = Unavailable(TargetReason.ROBOT_PENDING, "Its Harbor robot is being minted.", waiting=True, minting=True)
# The reasons of a target whose robot is about to be minted, unless the server is an obstacle.
AWAITING_MINT = (TargetReason.ROBOT_PENDING, TargetReason.ROBOT_MISSING)
# A Secret that cannot be given its new robot keeps the old one alive for this long, and no longer.
RETIREMENT_DEADLINE = timedelta(hours=24)


@dataclass(frozen=True)
class LiveRobot:
    id: int
    binding: str
    server_id: int
    project: str
    login: Login = field(repr=False)
    rotate_at: datetime | None = None
    replace_because: str = ""
    superseded_at: datetime | None = None
    expires_at: datetime | None = None
    disabled: bool = False
    # Why its login does not do what the binding asks at the server's present URL, as far as we know.
    defect: str = ""
    # Where it was last seen, if the server has another URL now.
    former_url: str = ""
    access: str = Access.PULL

    def __str__(self) -> str:
        return f"{self.project}{self.credential}"

    def why_dead(self, now: datetime) -> str:
        """Empty for a robot that is merely disabled, since that one is not replaced."""
        expired = self.expires_at is not None and self.expires_at <= now and not self.disabled
        return self.defect or (Defect.EXPIRED.label if expired else "")

    def must_be_replaced(self, now: datetime) -> str:
        return f"The robot {self} must be replaced: {self.why_dead(now)}."

    @property
    def credential(self) -> str:
        return credential_id(self.login)


@dataclass(frozen=True, kw_only=True)
class RobotSupply(Supply):
    server_id: int | None
    cluster: str
    templates: tuple[str, ...]
    hosts: tuple[str, ...]
    access: str = Access.PULL
    # Why nothing can be minted now.
    obstacle: Unavailable | None = None
    # The projects of the binding's team, if it has one.
    granted: Patterns | None = None
    # Not compared, so that minting one robot does not expire the plan that mints the others.
    robots: Sequence[LiveRobot] = field(default=(), compare=False)

    @cached_property
    def active(self) -> dict[str, LiveRobot]:
        """By project."""
        return {r.project: r for r in self.robots if r.server_id == self.server_id and r.superseded_at is None}

    def named(self, namespace: str) -> dict[str, bool]:
        """The projects for a namespace, each with whether only a template names it."""
        projects = {names.expand(template, namespace, self.cluster): True for template in self.templates}
        return projects | {template: False for template in self.templates if "{" not in template}

    def projects(self, namespace: str) -> tuple[str, ...]:
        return tuple(name for name in self.named(namespace) if self.granted is None or self.granted.matches(name))

    def fill(self, wanted: WantedSecret, state: NamespaceState, now: datetime) -> WantedSecret:
        projects = self.projects(state.name)
        if not projects and not self.logins:
            purpose = "to push to" if self.access == Access.PUSH else "for"
            message = f"The team has no grant {purpose} the Harbor project {', '.join(self.named(state.name))}."
            return wanted._replace(content=Unavailable(TargetReason.NOT_GRANTED, message, withdrawn=True))
        illegal = next((project for project in projects if not names.is_legal(project)), "")
        robots = {project: self.active[project] for project in projects if project in self.active and not illegal}
        fitting = (robot.credential for robot in robots.values() if robot.access == self.access)
        wanted = wanted._replace(credentials=frozenset(fitting))
        if isinstance(self.logins, Unavailable):
            return wanted._replace(content=self.logins)
        if illegal:
            message = f"{illegal} cannot be a Harbor project: {names.PROJECT_RULE}. Exclude this namespace."
            return wanted._replace(content=Unavailable(TargetReason.ILLEGAL_PROJECT_NAME, message))
        if moved := next((robot for robot in robots.values() if robot.former_url), None):
            # Its login would be written under the host of a Harbor that may not know it.
            return wanted._replace(content=self._replacing(moved, now))
        if unfit := next((robot for robot in robots.values() if robot.access != self.access), None):
            # A Secret that has the robot keeps it until the replacement works. No other Secret gets it.
            return wanted._replace(content=self._replacing(unfit, now))
        dead = next((robot for robot in robots.values() if robot.why_dead(now)), None)
        several, incomplete = len(projects) > 1 or wanted.shape.names_project, len(robots) < len(projects)
        fault = self._disabled(robots)
        if dead or incomplete:
            lack = self._replacing(dead, now) if dead else self.obstacle or PENDING
            found = state.secrets.get(wanted.name)
            # Someone else's Secret may work, so it is taken over only once all of our logins do.
            if found and found not in state.held_by(wanted.binding.name):
                return wanted._replace(content=lack)
            if incomplete and not (found and self._improves(found, self._beside(self.logins, robots, several), now)):
                return wanted._replace(content=lack)
            fault = Failure(lack.reason, lack.message)
            if dead and lack.minting:
                fault = Failure(TargetReason.ROBOT_MISSING, dead.must_be_replaced(now))
        if (key := (wanted.shape, projects)) not in self._rendered:
            self._rendered[key] = content_for(wanted.shape, self._beside(self.logins, robots, several))
        return wanted._replace(content=self._rendered[key], fault=fault)

    def _improves(self, found: Secret, logins: Mapping[str, Login], now: datetime) -> bool:
        """Whether logins that lack a project's robot give the Secret something new, and cost it no working robot."""
        has, gets = (
            {(one.server.partition("/")[0], one.username, one.password) for one in digests}
            for digests in (found.contents.logins, digest_logins(logins))
        )
        if gets <= has:
            return False
        written = {credential_id(login) for login in logins.values()}
        served = {(robot.server_id, robot.project) for robot in self.active.values() if robot.credential in written}
        return all(
            (robot.server_id, robot.project) in served
            for robot in self.robots
            if robot.credential in found.contents.credentials
            if robot.former_url or robot.access != self.access or not robot.why_dead(now)
        )

    def _disabled(self, robots: Mapping[str, LiveRobot]) -> Failure | None:
        if disabled := next((robot for robot in robots.values() if robot.disabled), None):
            message = f"A Harbor admin disabled the robot {disabled}. Enable it in Harbor, or rotate the binding."
            return Failure(TargetReason.ROBOT_DISABLED, message)
        return None

    def _replacing(self, robot: LiveRobot, now: datetime) -> Unavailable:
        message = robot.must_be_replaced(now)
        if self.obstacle:
            return Unavailable(TargetReason.ROBOT_MISSING, f"{message} {self.obstacle.message}")
        if robot.disabled:
            return Unavailable(TargetReason.ROBOT_DISABLED, f"{message} It was disabled. Rotate the binding.")
        return replace(PENDING, message=f"{message} A new one is being minted.")

    def _beside(self, logins: Mapping[str, Login], robots: Mapping[str, LiveRobot], several: bool) -> dict[str, Login]:
        """A host with one login is keyed by the host. Several logins for one host are keyed by host/project."""
        taken = {server.partition("/")[0] for server in logins}
        return dict(logins) | {
            f"{host}/{project}" if several or host.partition("/")[0] in taken else host: robot.login
            for host in self.hosts
            for project, robot in robots.items()
        }

    def holds_revoked(self, binding: Binding, state: NamespaceState) -> bool:
        held = {one for found in state.held_by(binding.name) for one in found.contents.credentials}
        return any(one.startswith(f"+{names.ROBOT_PREFIX}") for one in held - {r.credential for r in self.robots})


@dataclass
class Need:
    """One project's robot, for one binding. The first namespace that needs it stands for them all."""

    subject: Subject
    binding: Binding
    templated: bool
    access: str
    robot: LiveRobot | None
    # The targets that wait for the robot. They move to the unit that mints it, so that they show if minting fails.
    statuses: list[Status] = field(default_factory=list)

    def why_mint(self, now: datetime) -> str:
        if self.robot is None:
            return "the project has none yet" + ", and it will be able to push" * (self.access == Access.PUSH)
        due = self.robot.rotate_at is not None and self.robot.rotate_at <= now
        dead = "" if self.robot.disabled else self.robot.why_dead(now)
        return self.robot.replace_because or ("rotation is due" if due else dead)


class RobotPlanner:
    """Is shown the plan of each namespace, and then says what follows for the cluster's robots."""

    def __init__(self) -> None:
        self._needs: dict[tuple[str, str], Need] = {}
        # Credential ids: of the robots that a Secret is to have, and of everything that a Secret has now.
        self._wanted: set[str] = set()
        self._held: set[str] = set()

    def note(self, plan: NamespacePlan) -> list[Status]:
        """Returns the plan's statuses, less those that now go with a mint."""
        state, statuses = plan.secrets.state, plan.statuses
        # We never update another tool's copy of a Secret, so a copy must not keep a robot alive.
        copies = plan.secrets.ownership.copies
        self._held.update(*(found.contents.credentials for name, found in state.secrets.items() if name not in copies))
        for claim in plan.secrets.ownership.claims if state.namespace else ():
            binding, supply = claim.wanted.binding, claim.wanted.binding.supply
            if not (claim.wins and isinstance(supply, RobotSupply)):
                continue
            self._wanted |= claim.wanted.credentials
            projects, subject = supply.projects(state.name), plan.secrets.subject(*claim.wanted.key)
            for project in projects if not supply.obstacle and all(map(names.is_legal, projects)) else ():
                if (binding.name, project) not in self._needs:
                    minter = subject._replace(item=f"robot {project}", settled=False)
                    templated = supply.named(state.name)[project]
                    robot = supply.active.get(project)
                    self._needs[binding.name, project] = Need(minter, binding, templated, supply.access, robot)
                need = self._needs[binding.name, project]
                if need.robot is None or need.robot.why_dead(plan.secrets.decisions.now):
                    pending = (s for s in statuses if s.after and s.after.reason in AWAITING_MINT)
                    waiting = [status for status in pending if status.subject == subject]
                    need.statuses += [status._replace(subject=need.subject) for status in waiting]
                    statuses = [status for status in statuses if status not in waiting]
        return statuses

    def mints(self, cluster_id: int | None, now: datetime) -> Iterator[Unit]:
        for (_, project), need in self._needs.items():
            if why := need.why_mint(now):
                change = Mint(
                    action=Action.MINT,
                    kind="Robot",
                    namespace=need.subject.namespace,
                    name=project,
                    why=why,
                    subjects=(need.subject,),
                    binding_id=need.binding.id,
                    cluster_id=cluster_id,
                    templated=need.templated,
                    replacing=need.robot.id if need.robot else None,
                    access=need.access,
                )
                yield Unit(need.subject.namespace, [change], need.statuses)

    def rotations(self, now: datetime) -> Iterator[tuple[str, datetime]]:
        """When each robot is next due, with a namespace whose pass would then replace it."""
        for need in self._needs.values():
            if need.robot and need.robot.rotate_at and need.robot.rotate_at > now:
                yield need.subject.namespace, need.robot.rotate_at

    def unwanted(
        self, robots: Sequence[LiveRobot], dispositions: Mapping[str, Disposition], options: Options
    ) -> Iterator[LiveRobot]:
        """Meaningful only once every namespace of the cluster has been noted."""
        for robot in robots:
            owner = dispositions[robot.binding]
            frozen = owner.suspended and robot.credential not in owner.binding.forfeited
            ours_to_end = options.covers(robot.binding) and owner.mode is not Mode.RELEASE and not frozen
            if ours_to_end and robot.credential not in self._wanted:
                yield robot

    def may_retire(self, robot: LiveRobot, binding: Binding, now: datetime) -> bool:
        """For an unwanted robot. A team can keep a Secret from going, and must not keep a lost grant alive that way."""
        overdue = robot.superseded_at is not None and now - robot.superseded_at > RETIREMENT_DEADLINE
        return robot.credential not in self._held or robot.credential in binding.forfeited or overdue
