"""Lets a dry run see past its first round. A real pass plans again once it has minted a robot or made an account."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from bindings.harbor.minting import Mint
from bindings.harbor.planning import LiveRobot, RobotSupply
from bindings.harbor.states import stays_at
from bindings.models.states import KIND
from bindings.planner.desired import Binding
from bindings.planner.links import Link
from bindings.planner.observed import MOUNTABLE, Account
from bindings.planner.survey import Surveyed
from bindings.registry.dockerconfig import Login
from controlplane.engine.plan import Change, Plan, Subject, Unit
from controlplane.models.event import Action


def groundwork(plan: Plan) -> list[Change]:
    """The changes that others wait for: minting a robot, and creating an account that gets a Secret of its own."""
    return [
        change
        for unit in plan.units
        for change in unit.changes
        if isinstance(change, Mint)
        or (isinstance(change, Link) and change.found is None and any(subject.item for subject in change.subjects))
    ]


def after_minting(
    bindings: Mapping[str, Binding], robots: Sequence[LiveRobot], done: Sequence[Change], now: datetime
) -> tuple[dict[str, Binding], list[LiveRobot]]:
    """The bindings and the robots, with a placeholder for each robot that would be minted."""
    mints = [change for change in done if isinstance(change, Mint)]
    replaced = {mint.replacing for mint in mints}
    live = [replace(robot, superseded_at=now) if robot.id in replaced else robot for robot in robots]
    supplies = {name: one.supply for name, one in bindings.items() if isinstance(one.supply, RobotSupply)}
    for mint in mints:
        binding, login = mint.subjects[0].record, Login("a new robot", "")
        live.append(LiveRobot(0, binding, supplies[binding].server_id or 0, mint.name, login, access=mint.access))
    supplied = {
        name: replace(bindings[name], supply=_holding(supply, [robot for robot in live if robot.binding == name]))
        for name, supply in supplies.items()
    }
    return {**bindings, **supplied}, live


def _holding(supply: RobotSupply, robots: Sequence[LiveRobot]) -> RobotSupply:
    # A server that is being previewed has no id yet.
    return replace(supply, robots=robots, server_id=supply.server_id or 0)


def after_creating(
    surveyed: Sequence[Surveyed], bindings: Mapping[str, Binding], done: Sequence[Change]
) -> Iterator[Surveyed]:
    """The namespaces, with these bindings and with the accounts that would be created."""
    created: dict[str, dict[str, Account]] = {}
    for link in (change for change in done if isinstance(change, Link)):
        links = {edit.secret: edit.subject.record for edit in link.edits}
        references = tuple(key for key in links if not key.startswith(MOUNTABLE))
        mountable = tuple({"name": key.removeprefix(MOUNTABLE)} for key in links if key not in references)
        account = Account(link.namespace, link.name, "new", "", references=references, links=links, mountable=mountable)
        created.setdefault(link.namespace, {})[link.name] = account
    for state, covering in surveyed:
        yield Surveyed(
            replace(state, accounts={**state.accounts, **created.get(state.name, {})}),
            [one._replace(binding=bindings[one.binding.name]) for one in covering],
        )


def retirements(robots: Sequence[LiveRobot]) -> Iterator[Unit]:
    """A real pass only marks these robots, and a chore deletes them. So these changes are shown and never applied."""
    for robot in robots:
        change = Change(
            action=Action.KEEP if robot.former_url else Action.DELETE,
            kind="Robot",
            namespace=robot.project,
            name=robot.credential.removeprefix("+"),
            why=stays_at(robot.former_url) if robot.former_url else "once no Secret holds it",
            subjects=(Subject(KIND, robot.binding, ""),),
        )
        yield Unit("", [change])
