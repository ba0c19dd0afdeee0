"""A revocation reaches suspended bindings."""

import pytest

from tests.support.product import binding
from tests.support.pull_secrets import DOCKER_CONFIG_JSON, data_for


def put_in(scene, number, **login):
    """Writes the login into the Secret, behind Pullplane's back."""
    data = data_for({scene.login.server: scene.credentials(number) | login}, DOCKER_CONFIG_JSON)
    scene.kube.patch_secret(scene.here, "pull", {"data": data})


def test_a_revocation_whose_write_failed_is_tried_again_for_a_suspended_binding(single):
    scene = single
    scene.begin()
    scene.pullplane.apply(binding(scene.kube, suspended=True))
    scene.give(2)
    scene("revoke", 1)
    with scene.kube.refuse_writes(scene.here):
        assert scene.settle() == [1]

    assert scene.settle() == [2]


def test_a_revoked_login_that_is_put_back_in_a_suspended_bindings_secret_leaves_when_revoked_again(single):
    scene = single
    scene.begin()
    scene.pullplane.apply(binding(scene.kube, suspended=True))
    scene.give(2)
    scene("revoke", 1)
    assert scene.settle() == [2]

    put_in(scene, 1)

    assert "revoked already" in scene("revoke", 1)

    assert scene.settle() == [2]


def test_a_revocation_reaches_a_write_that_was_never_recorded(single):
    scene = single
    scene.begin()
    scene.give(2)
    put_in(scene, 2)
    scene.pullplane.apply(binding(scene.kube, suspended=True))
    scene.give(3)

    scene("revoke", 2)

    assert scene.settle() == [3]


def test_a_revocation_leaves_a_suspended_binding_with_another_version_as_it_is(single):
    scene = single
    scene.begin()
    scene.pullplane.apply(binding(scene.kube, suspended=True))
    scene.give(2)
    scene.give(3)

    scene("revoke", 2)

    assert scene.settle() == [1]
    assert "lack the latest changes" in scene.pullplane.status("binding", "pull")["message"]


@pytest.mark.parametrize("kind", ["binding", "cluster"])
def test_a_login_that_is_put_back_during_a_suspension_is_not_safe_to_end(single, kind):
    scene, record = single, binding(single.kube) if kind == "binding" else single.clusters["main"]
    scene.begin()
    scene.give(2)
    scene.settle()
    scene.pullplane.apply(record | {"suspended": True})
    put_in(scene, 1)
    scene.pullplane.run("scan")

    assert "not yet safe to end: the last scan found it put back" in scene.pullplane.get("versions")[0]["message"]
    assert ("main" in scene("revoke", 1)) == (kind == "cluster")

    scene.pullplane.apply(record | {"suspended": False})
    assert scene.settle() == [2]
    scene.pullplane.run("scan")
    assert scene.pullplane.get("versions")[0]["safe_to_end"]


def test_a_version_can_be_revoked_after_its_registry_has_gone_over_to_tokens(single):
    scene = single
    scene.begin()
    scene.pullplane.apply(binding(scene.kube, suspended=True))
    tokens = {"kind": "Registry", "name": "reg", "server": scene.login.server, "auth": "service_account"}
    scene.pullplane.apply(tokens | {"plain_http": True, "cluster": "main"}, flags=["--unverified"])

    scene("revoke", 1)
    scene.pullplane.run("sync")

    assert (scene.states(), scene.kube.secret(scene.here, "pull")) == (["revoked"], None)


@pytest.mark.parametrize("login", [{}, {"username": "other-9"}], ids=["the same user", "another user"])
def test_a_revocation_reaches_a_login_that_only_the_scan_has_seen_in_a_suspended_bindings_secret(single, login):
    scene = single
    scene.begin()
    scene.pullplane.apply(binding(scene.kube, suspended=True))
    scene.give(2)
    put_in(scene, 2, **login)
    scene.pullplane.run("scan")
    scene.give(3)

    scene("revoke", 2)

    assert scene.settle() == [3]


def test_a_password_under_another_user_name_is_not_safe_to_end_while_its_repair_fails(single):
    scene = single
    scene.begin()
    scene.give(2)
    scene.settle()
    put_in(scene, 1, username="other-9")
    scene.pullplane.run("scan")

    with scene.kube.refuse_writes(scene.here):
        assert scene.settle() == [9]

    assert "it is in 1 Secret of ours" in scene.pullplane.get("versions")[0]["message"]
