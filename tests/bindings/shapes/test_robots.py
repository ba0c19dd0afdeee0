"""Harbor robots in each shape, and robots that push."""

import pytest

from tests.controlplane.access.people import member_of, refusal, team
from tests.support.harbor import MINTER, read_only
from tests.support.pull_secrets import login_in, values_of


@pytest.fixture
def project(harbor):
    return harbor.project("images")


@pytest.fixture
def actions(harbor, kube, project):
    """What the login in a Secret may do."""
    return lambda namespace, name="pull": sorted(harbor.actions_of(login_in(kube.secret(namespace, name)), project))


def test_a_robot_lives_until_the_secret_has_its_successor(scene, kube, here, harbor, project, actions, secret_type):
    scene.bind(project, secret_type=secret_type, overlap="0s")
    scene.pullplane.sync()
    old = login_in(kube.secret(here, "pull"))[0]
    if secret_type == "argocd-repository":
        assert values_of(kube.secret(here, "pull"))["url"] == f"{harbor.host}/{project}"

    scene.rotate()
    with kube.refuse_writes(here):
        scene.pullplane.sync(status=1)
    assert (len(harbor.robots(project)), actions(here)) == (2, ["pull"])
    scene.pullplane.sync()

    assert harbor.robot_names(project) == {login_in(kube.secret(here, "pull"))[0]} - {old}


def test_a_change_of_access_replaces_the_robot(scene, here, harbor, project, actions):
    for access, allowed in ("pull", ["pull"]), ("push", ["pull", "push"]), ("pull", ["pull"]):
        record = scene.binding(project, harbor_access=access, overlap="0s")
        assert "mint" in scene.pullplane.apply(record, flags=["--dry-run"]).out
        scene.pullplane.apply(record)
        scene.pullplane.sync()

        assert actions(here) == allowed
        assert [robot["access"] for robot in scene.robots] == [access]
        assert len(harbor.robots(project)) == 1


def test_a_push_robot_spreads_no_further_while_it_cannot_be_replaced(scene, kube, here, stand_in, project, actions):
    scene.bind(project, harbor_access="push")
    scene.pullplane.sync()
    late = kube.namespace("late")
    scene.bind(project)

    with read_only(stand_in):
        scene.pullplane.sync(status=1)

    assert (actions(here), kube.secret(late, "pull")) == (["pull", "push"], None)
    assert scene.target(here)["state"] == "error"
    scene.pullplane.sync()
    assert actions(here) == actions(late) == ["pull"]


def test_a_revocation_that_waits_says_that_the_robot_can_still_push(scene, here, stand_in, project):
    scene.bind(project, harbor_access="push")
    scene.pullplane.sync()

    with read_only(stand_in):
        scene.rotate("--revoke")
        assert "can still pull and push" in scene.status["message"]


def test_the_advice_to_adopt_a_project_says_that_it_opens_it_to_pushes(scene, here, harbor):
    harbor.call("POST", "/projects", {"project_name": here})
    scene.bind("{namespace}", harbor_access="push")

    scene.pullplane.sync(status=1)

    assert "if this namespace may pull and overwrite its images" in scene.target(here)["message"]


def test_a_robot_that_lost_its_right_to_push_is_replaced(scene, here, harbor, project, actions):
    scene.bind(project, harbor_access="push")
    scene.pullplane.sync()
    (robot,) = harbor.robots(project)
    robot["permissions"][0]["access"] = [{"resource": "repository", "action": "pull"}]
    harbor.call("PUT", f"/robots/{robot['id']}", robot)

    scene.pullplane.sync()

    assert actions(here) == ["pull", "push"]


def test_a_system_robot_must_hold_push_to_mint_it(scene, here, harbor, stand_in, project, actions):
    scene.pullplane.apply(harbor.record(**harbor.system_robot()), scene.binding(project, harbor_access="push"))
    scene.pullplane.sync(status=1)
    assert "also needs repository push" in scene.target(here)["message"]
    assert scene.server_status["phase"] == "ready"

    scene.pullplane.apply(harbor.record(**harbor.system_robot((*MINTER, "repository:push"))))
    scene.pullplane.sync()
    assert actions(here) == ["pull", "push"]


@pytest.fixture
def grant(scene, kube, project):
    def apply(*fields):
        granted = {field: [f"harbor/{project}"] for field in fields}
        scene.pullplane.apply(team("shop", namespaces=[kube.glob], **granted))

    return apply


def test_a_member_needs_the_push_grant(scene, here, project, grant, actions):
    grant("harbor_projects")
    member, route = member_of(scene.pullplane, "shop"), "bindings/shop-ci/"
    body = {"harbor_server": "harbor", "harbor_projects": [project], "namespaces": ["*"]}
    member("PUT", route, body, 201)
    assert "harbor_push_projects" in refusal(member, "PATCH", route, {"harbor_access": "push"})["message"]

    grant("harbor_push_projects")
    member("PATCH", route, {"harbor_access": "push"})
    assert "harbor_push_projects" in refusal(member, "PATCH", route, {"harbor_projects": ["other"]})["message"]
    scene.pullplane.sync()

    assert actions(here, "shop-ci") == ["pull", "push"]
    assert [row["name"] for row in member("GET", "harbor-servers/")["results"]] == ["harbor"]


def test_a_templated_project_is_not_pushed_to_on_a_grant_to_pull(scene, kube, here, harbor):
    grants = {"harbor_projects": ["harbor/*"], "harbor_push_projects": ["harbor/elsewhere"]}
    fields = {"name": "shop-ci", "team": "shop", "harbor_access": "push", "create_projects": True}
    scene.pullplane.apply(team("shop", namespaces=[kube.glob], **grants), scene.binding("{namespace}", **fields))

    scene.pullplane.sync(status=1)

    assert (scene.pullplane.targets("shop-ci")[here]["reason"], scene.robots) == ("NotGranted", [])


@pytest.mark.parametrize(
    ("edit", "synced", "left"),
    [
        ({}, False, []),
        ({"suspended": True}, False, []),
        ({"suspended": True, "harbor_access": "pull"}, False, []),
        ({"harbor_access": "pull"}, False, ["pull"]),
        ({"harbor_access": "pull"}, True, ["pull"]),
    ],
)
def test_losing_the_push_grant_ends_the_robot_at_once(scene, kube, here, harbor, project, grant, edit, synced, left):
    grant("harbor_projects", "harbor_push_projects")
    fields = {"name": "shop-ci", "team": "shop", "harbor_access": "push", "secret_type": "basic-auth", "overlap": "9d"}
    scene.bind(project, **fields)
    scene.pullplane.sync()
    pusher = login_in(kube.secret(here, "shop-ci"))
    scene.bind(project, **fields | edit)
    if synced:
        scene.pullplane.sync()

    grant("harbor_projects")
    scene.pullplane.run("sync")

    assert harbor.actions_of(pusher, project) == []
    assert [robot["access"] for robot in scene.robots] == left
    assert bool(kube.secret(here, "shop-ci")) == bool(left)
