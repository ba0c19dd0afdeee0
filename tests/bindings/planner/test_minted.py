"""Harbor robots and account tokens, and a Secret format that the planner has never heard of."""

import base64
import json
from datetime import timedelta

import pytest

from bindings.planner.observed import ACCOUNT_UID
from bindings.registry.dockerconfig import DockerConfig, Login
from bindings.shapes import SHAPES, Shape
from bindings.tokens.minting import MINTED_FOR, TokenRequest
from bindings.tokens.planning import Rotations, TokenSupply
from controlplane.kube.names import Patterns
from tests.bindings.planner.tables import HOST, NOW, binding, delivered, harbor, plan, robot, secret, team

HOUR = timedelta(hours=1)
ACTIVE, REPLACED = robot("new"), robot("older", superseded_at=NOW - HOUR)


class TwoKeys(Shape):
    name, type, keys = "two-keys", "kubernetes.io/basic-auth", ("username", "password")

    def render(self, logins):
        [login] = logins.values()
        return {key: base64.b64encode(getattr(login, key).encode()).decode() for key in self.keys}

    def parse(self, data):
        return DockerConfig({HOST: Login(*(base64.b64decode(data[key]).decode() for key in self.keys))})


@pytest.fixture(params=[*SHAPES.values(), TwoKeys()], ids=lambda shape: shape.name)
def shape(request, monkeypatch):
    monkeypatch.setitem(SHAPES, request.param.name, request.param)
    return request.param


@pytest.mark.parametrize(
    ("robots", "held", "fields", "changes", "retired"),
    [
        ([ACTIVE], ACTIVE, {}, [], []),
        ([], REPLACED, {}, ["mint apps"], []),
        ([robot("new", rotate_at=NOW)], ACTIVE, {}, ["mint apps"], []),
        ([ACTIVE, REPLACED], REPLACED, {}, ["update pull"], []),
        ([ACTIVE, REPLACED], ACTIVE, {}, [], [REPLACED]),
        ([ACTIVE, robot("older", superseded_at=NOW - 25 * HOUR)], REPLACED, {}, ["update pull"], [REPLACED]),
        ([ACTIVE, REPLACED], ACTIVE, {"suspended": True}, [], []),
        ([ACTIVE], REPLACED, {"suspended": True}, [], []),
        ([ACTIVE], REPLACED, {"suspended": True, "revoking": True}, ["update pull"], []),
        ([ACTIVE], ACTIVE, {"deleted": True}, ["unlink default", "delete pull"], []),
        ([ACTIVE], ACTIVE, {"deleted": True, "orphaned": True}, ["release default", "release pull"], []),
    ],
)
def test_a_robot_is_retired_only_when_no_secret_of_any_shape_holds_it(shape, robots, held, fields, changes, retired):
    there = delivered(logins={f"{HOST}/apps" if shape.names_project else HOST: held.login}, shape=shape)
    fields = fields if shape.pulls else fields | {"link_as": ["secrets"]}
    planned = plan(binding(supply=harbor(*robots), shape=shape, **fields), robots=robots, **there)
    assert (planned.changes, planned.plan.summary.retirable) == (changes, [one.id for one in retired])


@pytest.mark.parametrize("suspended", [False, True])
def test_a_robot_goes_with_its_grant_even_while_a_secret_holds_it(suspended):
    lost = {"supply": harbor(ACTIVE, granted=Patterns.of(["other"])), "forfeited": {ACTIVE.credential}}
    there = delivered(logins={HOST: ACTIVE.login})
    planned = plan(binding(team=team(), suspended=suspended, **lost), robots=[ACTIVE], **there)
    assert (planned.changes, planned.plan.summary.retirable) == (["unlink default", "delete pull"], [ACTIVE.id])


def test_a_secret_under_a_former_name_gets_its_robot_too():
    there = delivered("former", logins={HOST: REPLACED.login})
    there["secrets"].append(secret("pull", ""))
    assert plan(binding(supply=harbor()), **there).changes == ["mint apps"]


def token_secret(name="pull-default", *, age=timedelta(0), audience="reg", account_uid="uid-default"):
    issued = int((NOW - age).timestamp())
    bound = {"secret": {"uid": f"uid-{name}"}, "serviceaccount": {"uid": account_uid}}
    claims = json.dumps({"aud": [audience], "iat": issued, "exp": issued + 3600, "kubernetes.io": bound})
    login = Login("serviceaccount", f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c2ln")
    return delivered(name, logins={HOST: login}, metadata={"annotations": {ACCOUNT_UID: account_uid, MINTED_FOR: "1"}})


def tokens(rotated=0, revoked=0, **fields):
    request, asked = TokenRequest("reg", (HOST,), HOUR), [Rotations("", rotated, revoked)]
    return binding(
        supply=TokenSupply(request=request, rotations=asked, revoking_in=frozenset([""])), revision=2, **fields
    )


@pytest.mark.parametrize(
    ("fields", "found", "changes"),
    [
        ({}, {}, []),
        ({}, {"age": HOUR / 2}, ["mint pull-default"]),
        ({}, {"audience": "other"}, ["mint pull-default"]),
        ({}, {"account_uid": "an-earlier-account"}, ["replace pull-default"]),
        ({"rotated": 2}, {}, ["mint pull-default"]),
        ({"rotated": 2, "suspended": True}, {}, []),
        ({"rotated": 2, "revoked": 2, "suspended": True, "revoking": True}, {}, ["replace pull-default"]),
        ({"rotated": 1, "revoked": 1, "suspended": True, "revoking": True}, {"age": HOUR}, []),
    ],
)
def test_when_a_token_is_minted_again(fields, found, changes):
    assert plan(tokens(**fields), **token_secret(**found)).changes == changes


def test_a_token_is_due_at_half_of_its_life():
    assert plan(tokens(), **token_secret(age=HOUR / 4)).plan.due["shop"] == NOW + HOUR / 4


def test_the_secret_of_a_deleted_account_goes():
    planned = plan(tokens(), **token_secret() | {"accounts": []})
    assert (planned.changes, planned.targets) == (["delete pull-default"], {"a/pull-default": "waiting AccountMissing"})


def test_an_accounts_former_secret_is_renewed_while_its_new_name_is_taken():
    there = token_secret("former-default", age=HOUR / 2)
    there["secrets"].append(secret("pull-default", ""))
    assert plan(tokens(), **there).changes == ["mint former-default"]


def test_an_accounts_former_secret_goes_only_if_the_new_one_is_written():
    there = token_secret("former-default")
    creation, _, removal = plan(tokens(), **there).plan.units[0].changes
    assert (creation.action, removal.action, removal.subjects) == ("create", "delete", creation.subjects)
