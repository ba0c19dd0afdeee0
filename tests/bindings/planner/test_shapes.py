"""Secrets for other tools than the kubelet: their keys, marks, references and robots."""

import json

import pytest

from bindings.planner.desired import Supply
from bindings.planner.known import NO_VERSION, KnownLogins
from bindings.planner.observed import TargetRow, digest_logins
from bindings.registry.dockerconfig import Login
from bindings.shapes import SHAPES, Shape
from tests.bindings.planner.tables import CURRENT, HOST, NO_LOGIN, OLD, account, binding, harbor, plan, robot, secret
from tests.support.pull_secrets import encoded

PULL, CONFIG, BASIC, ARGO = (
    SHAPES[name] for name in ("dockerconfigjson", "config-json", "basic-auth", "argocd-repository")
)
LABEL, BOTH = "argocd.argoproj.io/secret-type", ("imagePullSecrets", "secrets")
for_tools = pytest.mark.parametrize("shape", [CONFIG, BASIC, ARGO], ids=lambda shape: shape.name)


def there(shape, logins=CURRENT, links=(), **fields):
    return {
        "secrets": [secret(logins=logins, shape=shape, **fields)],
        "accounts": [account(ours=dict.fromkeys(links, "a"))],
        "targets": {("a", "pull"): TargetRow("ready", secret_uid="uid-pull", revision=1, holds=NO_VERSION)},
    }


def changes_of(planned):
    return [change for unit in planned.plan.units for change in unit.changes]


@pytest.mark.parametrize(
    ("shape", "link_as", "links", "edits"),
    [
        (PULL, BOTH, ["pull"], ["add secrets/pull"]),
        (PULL, ["secrets"], ["pull"], ["add secrets/pull, remove pull"]),
        (PULL, ["imagePullSecrets"], ["pull", "secrets/pull"], ["remove secrets/pull"]),
        (BASIC, BOTH, [], ["add secrets/pull"]),
        (BASIC, ["secrets"], ["secrets/pull"], []),
        (CONFIG, ["imagePullSecrets"], [], []),
        (ARGO, ["imagePullSecrets"], [], []),
    ],
)
def test_references_follow_link_as_and_what_the_kubelet_can_use(shape, link_as, links, edits):
    planned = plan(binding(shape=shape, link_as=link_as), **there(shape, links=links))
    assert [change.why for change in changes_of(planned)] == edits


@pytest.mark.parametrize(
    ("before", "links", "after", "changes", "why"),
    [
        (
            PULL,
            ["pull"],
            CONFIG,
            ["replace pull", "unlink default"],
            "its type changes; pods can no longer pull with it",
        ),
        (CONFIG, [], PULL, ["replace pull", "link default"], "its type changes"),
        (BASIC, [], ARGO, ["replace pull"], "its type changes"),
        (ARGO, [], CONFIG, ["update pull"], "it changes from argocd-repository to config-json"),
        (CONFIG, [], ARGO, ["update pull"], "it changes from config-json to argocd-repository"),
    ],
)
def test_a_change_of_shape_is_written_before_references_move(before, links, after, changes, why):
    planned = plan(binding(shape=after), **there(before, links=links))
    write = changes_of(planned)[0]

    assert (planned.changes, write.why) == (changes, why)
    assert {key: write.patch["data"][key] for key in before.keys if key not in after.keys} == dict.fromkeys(
        set(before.keys) - set(after.keys)
    )


def test_a_former_shapes_label_goes_even_if_our_list_of_keys_was_lost():
    (write,) = changes_of(plan(binding(shape=CONFIG), **there(ARGO, metadata={"annotations": {}})))
    assert write.patch["metadata"] == {"labels": {LABEL: None}}


def test_the_bindings_own_label_wins_over_the_shapes():
    (write,) = changes_of(plan(binding(shape=ARGO, extra_labels={LABEL: "repo-creds"}), **there(ARGO)))
    assert write.patch == {"metadata": {"labels": {LABEL: "repo-creds"}}}


@pytest.mark.parametrize(("shape", "changes", "state"), [(CONFIG, [], "ready"), (PULL, [], "waiting AccountMissing")])
def test_a_secret_that_is_linked_nowhere_waits_for_no_account(shape, changes, state):
    planned = plan(binding(shape=shape, accounts=["app"], revision=2), **there(shape))
    assert (planned.changes, planned.targets) == (changes, {"a/pull": state})


def test_an_account_that_we_created_stays_although_it_lists_nothing():
    found = there(CONFIG) | {"accounts": [account("app", creator="a")]}
    assert plan(binding(shape=CONFIG, accounts=["app"], create_accounts=True), **found).changes == []


def test_a_former_name_with_room_for_one_login_is_kept_as_it_is():
    two = Supply(CURRENT | {"other.example.com": Login("other", "password")})
    found = there(ARGO)
    found["secrets"].append(secret("new", owner=""))

    planned = plan(binding(secret="new", supply=two), **found)

    assert planned.changes == []
    assert planned.targets == {"a/new": "conflict ForeignSecret", "a/pull": "error TooManyLogins"}


@for_tools
@pytest.mark.parametrize("metadata", [{}, {"annotations": {}}])
def test_a_revoked_login_goes_from_any_shape(shape, metadata):
    known = KnownLogins(frozenset(login.password.hex() for login in digest_logins(OLD)))
    found = there(shape, OLD, metadata=metadata)

    assert plan(binding(shape=shape, supply=NO_LOGIN), **found).changes == []
    assert plan(binding(shape=shape, supply=NO_LOGIN, known=known), **found).changes == ["delete pull"]


@for_tools
@pytest.mark.parametrize("metadata", [{}, {"annotations": {}}])
def test_a_robot_is_not_retired_while_any_shape_holds_it(shape, metadata):
    old, new = robot("old"), robot("newer")

    def retirable(held):
        found = there(shape, {f"{HOST}/apps": held.login}, metadata=metadata)
        return plan(binding(shape=shape, supply=harbor(new)), robots=[old, new], **found).plan.summary.retirable

    assert (retirable(old), retirable(new)) == ([], [old.id])


def test_a_robot_with_the_other_access_is_given_to_no_secret():
    pusher = robot("old", access="push", defect="harbor_access changed")
    planned = plan(binding(supply=harbor(pusher)), robots=[pusher])
    assert (planned.changes, planned.targets) == (["mint apps"], {"a/pull": "waiting RobotPending"})


GIT = {"tekton.dev/git-0": f"https://{HOST}"}


def config_data(**settings):
    config = {"auths": {HOST: {"username": "u", "password": "p"}}, **settings}
    return {"data": encoded(**{"config.json": json.dumps(config)})}


def argo_data(**values):
    return {"data": encoded(**{"username": "u", "password": "p", "type": "helm", "enableOCI": "true"} | values)}


@pytest.mark.parametrize(
    ("shape", "found", "refusal"),
    [
        (CONFIG, {}, ""),
        (CONFIG, {"data": {}}, ""),
        (CONFIG, {"data": encoded(password="a database's")}, "its data is not that of secret_type config-json"),
        (CONFIG, {"data": encoded(**{"config.json": '{"port": 8080}'})}, "holds no login for a registry"),
        (CONFIG, config_data(credsStore="ecr-login"), 'lose the setting "credsStore"'),
        (CONFIG, config_data(proxies={"default": {"httpProxy": "http://proxy:3128"}}), 'lose the setting "proxies"'),
        (CONFIG, config_data(credsStore="", credHelpers={}), ""),
        (BASIC, {}, ""),
        (BASIC, {"metadata": {"annotations": {}}}, f"annotate it with tekton.dev/docker-0=https://{HOST}"),
        (BASIC, {"metadata": {"annotations": {}}, "data": BASIC.render(CURRENT)}, ""),
        (BASIC, {"metadata": {"annotations": GIT}, "data": encoded(password="a token")}, "holds no login"),
        (BASIC, {"metadata": {"annotations": {"tekton.dev/docker-0": "https://quay.io"}}}, "quay.io would be lost"),
        (BASIC, {"metadata": {"annotations": GIT}}, "Git server would be lost"),
        (ARGO, argo_data(url=HOST), ""),
        (ARGO, argo_data(url=HOST.upper()), ""),
        (ARGO, argo_data(url=f"{HOST}/v2/"), f'its url would become "{HOST}"'),
        (ARGO, argo_data(url=f"{HOST}/charts"), f"{HOST}/charts would be lost"),
        (ARGO, argo_data(url=f"https://{HOST}", type="git", enableOCI=""), "another kind of repository"),
        (ARGO, argo_data(url="public.example.com/charts", username="", password=""), "holds no login for a registry"),
        (ARGO, argo_data(url="harbor/charts"), "holds no login for a registry"),
        (ARGO, {"metadata": {"labels": {LABEL: "repo-creds"}}}, "Give that in secret_labels"),
    ],
)
def test_adopting_loses_nothing_that_the_secrets_readers_use(shape, found, refusal):
    planned = plan(binding(shape=shape, adopt=True), secrets=[secret(owner="", logins=OLD, shape=shape, **found)])

    assert planned.changes == ([] if refusal else ["adopt pull"])
    assert [refusal in problem.message for problem in planned.plan.problems] == ([True] if refusal else [])


def test_annotating_is_not_advised_for_a_secret_that_has_no_login():
    found = secret(owner="", logins=OLD, shape=BASIC, data=encoded(password="a token"))

    (problem,) = plan(binding(shape=BASIC, adopt=True), secrets=[found]).plan.problems

    assert problem.message.endswith("Delete it, or change secret_name.")


def test_argo_cds_template_is_adopted_by_a_binding_that_keeps_it_one():
    labels = {LABEL: "repo-creds"}
    found = secret(owner="", logins=OLD, shape=ARGO, metadata={"labels": labels})

    (write,) = changes_of(plan(binding(shape=ARGO, adopt=True, extra_labels=labels), secrets=[found]))

    assert write.patch["metadata"]["labels"][LABEL] == "repo-creds"


def test_a_wider_url_is_shown_as_the_end_of_argo_cds_repository():
    (write,) = changes_of(plan(binding(shape=ARGO), **there(ARGO, {f"{HOST}/charts": CURRENT[HOST]})))
    assert f"the login for {HOST}/charts goes" in write.why
    assert write.removes == (f"{HOST}/charts",)


class Netrc(Shape):
    """Uses only what the base class had before shapes could set marks."""

    name, type, keys = "netrc", "Opaque", (".netrc",)

    def render(self, logins):
        return {".netrc": CONFIG.render(logins)["config.json"]}

    def parse(self, data):
        return CONFIG.parse({"config.json": data[".netrc"]})


def test_a_shape_with_only_render_and_parse_works(monkeypatch):
    monkeypatch.setitem(SHAPES, "netrc", netrc := Netrc())

    assert plan(binding(shape=netrc)).changes == ["create pull"]
    assert plan(binding(shape=netrc), **there(netrc)).changes == []
    assert plan(binding(shape=netrc), **there(netrc, OLD)).changes == ["update pull"]
    assert plan(binding(shape=netrc), **there(CONFIG)).changes == ["update pull"]
