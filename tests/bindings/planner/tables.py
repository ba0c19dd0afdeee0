"""Builds the planner's inputs for one namespace, `shop`, with no server and no database."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from bindings.delivery import planning
from bindings.harbor.planning import LiveRobot, RobotSupply
from bindings.planner.coverage import Coverage
from bindings.planner.desired import Binding, Supply, Unavailable
from bindings.planner.known import NO_VERSION
from bindings.planner.observed import BINDING, MOUNTABLE, TargetRow, feeds_for, links_annotation
from bindings.planner.survey import Observation, survey
from bindings.registry.dockerconfig import Login
from bindings.shapes import SHAPES
from controlplane.access.scope import TeamScope
from controlplane.engine.plan import Options
from controlplane.kube import marks
from controlplane.kube.names import Patterns

NOW = datetime(2030, 1, 1, tzinfo=UTC)
US, SHOP, HOST = "us", "shop", "registry.example.com"
CURRENT, OLD = {HOST: Login("bot", "current")}, {HOST: Login("bot", "old")}
NO_LOGIN = Supply(Unavailable("CredentialMissing", "None yet."))
FEEDS = feeds_for(US)
WRITTEN_BY_US = {
    "creationTimestamp": NOW.isoformat(),
    "managedFields": [{"manager": marks.FIELD_MANAGER, "time": NOW.isoformat()}],
}


def team(owning=SHOP):
    return TeamScope("team", Patterns.of(["*"]), Patterns.of([owning]), None)


def binding(name="a", secret="pull", *, namespaces=(SHOP,), team=None, accounts=("default",), **fields):
    coverage = Coverage(Patterns.of(namespaces), team=team)
    given = {"supply": Supply(CURRENT), "revision": 1, "coverage": coverage, "accounts": Patterns.of(accounts)}
    return Binding(name, 1, installation=US, secret_name=secret, **given | fields)


def robot(name, project="apps", **fields):
    return LiveRobot(len(name), "a", 1, project, Login(f"robot${project}+pullplane-{name}", name), **fields)


def harbor(*robots, projects=("apps",), **fields):
    return RobotSupply(server_id=1, cluster="main", templates=projects, hosts=(HOST,), robots=robots, **fields)


def _metadata(name, owner, annotations=None, **more):
    labels = marks.ownership(US, BINDING, owner) if owner else {}
    identity = {"name": name, "namespace": SHOP, "uid": f"uid-{name}", "resourceVersion": "1"}
    return {**identity, "labels": labels, "annotations": annotations, **more}


def secret(name="pull", owner="a", logins=CURRENT, *, shape=SHAPES["dockerconfigjson"], metadata=(), **fields):
    written = WRITTEN_BY_US if owner else {}
    raw = {
        "metadata": _metadata(name, owner, **written | dict(metadata)),
        "type": shape.type,
        "data": shape.render(logins),
    }
    if its_marks := shape.marks(list(logins)):
        whole = binding(owner).metadata_with(its_marks) if owner else its_marks
        raw["metadata"] |= whole | dict(metadata)
    return FEEDS.secrets.parse(raw | fields)


def account(name="default", *, ours=(), theirs=(), creator=""):
    """`ours` maps each reference that Pullplane added to its binding."""
    annotations = {links_annotation(US): json.dumps(dict(ours))} if ours else None
    lists = {"imagePullSecrets": [], "secrets": []}
    for key in (*theirs, *ours):
        lists["secrets" if key.startswith(MOUNTABLE) else "imagePullSecrets"] += [{"name": key.removeprefix(MOUNTABLE)}]
    return FEEDS.accounts.parse({"metadata": _metadata(name, creator, annotations), **lists})


def delivered(name="pull", owner="a", logins=CURRENT, **options):
    """A Secret, its reference and its target, as a pass leaves them."""
    pulls = "shape" not in options or options["shape"].pulls
    return {
        "secrets": [secret(name, owner, logins, **options)],
        "accounts": [account(ours={name if pulls else MOUNTABLE + name: owner})],
        "targets": {(owner, name): TargetRow("ready", secret_uid=f"uid-{name}", revision=1, holds=NO_VERSION)},
    }


@dataclass
class Planned:
    plan: object
    changes: list
    # By binding/secret: its state and reason, or "gone". A target that stays as it was is left out.
    targets: dict


def plan(
    *bindings, secrets=(), accounts=None, targets=None, namespace=(), robots=(), followed=(), holding=None, **options
):
    """`namespace` is more metadata for it, or None if it does not exist."""
    by_name = {one.name: one for one in bindings}
    records = planning.ClusterBindings(
        US, by_name, {SHOP: frozenset(followed)}, cluster="main", cluster_id=1, robots=robots
    )
    exists = namespace is not None
    found = FEEDS.namespaces.parse({"metadata": _metadata(SHOP, "", **dict(namespace or ()))})
    observed = Observation(
        None,
        {SHOP: {one.name: one for one in secrets}},
        {SHOP: {one.name: one for one in ([account()] if accounts is None and exists else accounts or ())}},
        {SHOP: {SHOP: found}} if exists else {},
        {SHOP: targets} if targets else {},
        dict.fromkeys(records.conditions, holding),
    )
    made = planning.plan(records, observed, survey(records, observed, NOW), NOW, Options(**options))
    changes = [f"{change.action} {change.name}" for unit in made.units for change in unit.changes]
    statuses = {
        f"{one.subject.record}/{one.secret}": f"{one.after.state} {one.after.reason}".strip() if one.after else "gone"
        for unit in made.units
        for one in unit.statuses
    }
    return Planned(made, changes, statuses)
