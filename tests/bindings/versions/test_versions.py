"""Versions, rollback and revocation, with no stages."""

import pytest

from bindings.models import LoginVersion
from tests.support.authority import Authority
from tests.support.clocks import HOUR, clock_off_by
from tests.support.product import binding, registry


@pytest.fixture
def scene(single):
    single.begin()
    return single


def kept():
    return [version.number for version in LoginVersion.objects.order_by("number") if version.login]


def follow(scene, number):
    """Makes `reg` follow a Secret, or changes that Secret."""
    kube, source = scene.kube, scene.kube.prefix + "source"
    if not kube.get(f"/api/v1/namespaces/{source}"):
        kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": source}})
    else:
        kube.delete_secret(source, "source")
    kube.login_secret(source, "source", scene.login.server, **scene.credentials(number))
    where = {"server": scene.login.server, "plain_http": True, "source_secret": f"main/{source}/source"}
    return {"kind": "Registry", "name": "reg", "auth": "secret", **where}


def test_each_login_is_a_version_and_each_target_shows_its_own(scene):
    scene.give(2)
    assert [target["login_version"] for target in scene.pullplane.get("targets", "--registry", "reg")] == [1]
    scene.settle()
    scene.give(2, check_image=scene.login.image)

    versions = scene.pullplane.get("versions")

    assert [(one["number"], one["state"], one["targets"]) for one in versions] == [
        (1, "previous", 0),
        (2, "current", 1),
    ]
    assert versions[1]["username"] == scene.credentials(2)["username"]
    assert [target["login_versions"] for target in scene.pullplane.get("targets")] == [{"reg": 2}]
    assert [one["name"] for one in scene.pullplane.get("bindings", "--registry", "reg")] == ["pull"]
    assert (
        scene.pullplane.get("bindings", "--registry", "other")
        == scene.pullplane.get("targets", "--registry", "re")
        == []
    )


def test_going_back_to_an_earlier_password_stays_legal_and_keeps_its_number(scene):
    for number in 2, 3, 1:
        scene.give(number)

    assert (scene.settle(), scene.states(), kept()) == ([1], ["current", "previous", "previous"], [1, 3])


def test_a_deleted_registry_leaves_fingerprints_and_no_password(scene):
    scene.give(2)
    scene.pullplane("delete", "binding", "pull")
    scene.pullplane.sync()
    scene.pullplane("delete", "registry", "reg")

    assert (scene.states(), kept()) == (["previous", "previous"], [])
    scene.pullplane.apply(scene.record(3))
    assert scene.states() == ["previous", "previous", "current"]


def test_a_rollback_puts_the_previous_login_back_and_the_pipeline_must_confirm(scene):
    scene.give(2, password_expires="2099-01-01")
    scene.settle()

    assert "Version 1 goes back" in scene("rollback")

    assert (scene.settle(), scene.states()) == ([1], ["current", "rolled_back"])
    assert scene.pullplane.get("registry", "reg")["password_expires"] == ""
    assert "no previous login" in scene("rollback", status=2)
    assert "was rolled back" in scene.give(2, status=2).err
    assert "must be confirmed" in scene.give(2, "--dry-run").err
    scene.give(2, "--yes")
    assert (scene.settle(), scene.states()) == ([2], ["previous", "current"])


def test_a_rollback_to_a_dead_login_is_refused(scene):
    scene.give(2)
    scene.end(1)

    assert "Version 1 no longer works" in scene("rollback", "--yes", status=2)
    assert scene.settle() == [2]


@pytest.mark.parametrize("in_two_saves", [False, True])
def test_an_earlier_login_is_never_sent_to_a_new_address(scene, serve, in_two_saves):
    elsewhere = serve(lambda request: (200, {"Docker-Distribution-Api-Version": "registry/2.0"}, {}))
    if in_two_saves:
        scene.give(2)
    scene.give(2, server=elsewhere.address)

    assert "no previous login" in scene("rollback", status=2)
    assert kept() == [2]


def test_a_source_is_not_followed_back_to_a_rolled_back_login(scene):
    record = follow(scene, 1)
    scene.pullplane.apply(record)
    follow(scene, 2)
    assert (scene.settle(), scene.states()) == ([2], ["previous", "current"])

    scene("rollback")

    assert (scene.settle(), scene.status()["reason"]) == ([1], "SourceRolledBack")
    assert "held back" in scene.pullplane.apply(record | {"check_image": scene.login.image}, flags=["--yes"]).err
    assert scene.settle() == [1]
    scene("promote", status=2)
    scene("promote", "--yes")
    assert (scene.settle(), scene.status()["phase"]) == ([2], "ready")


def test_the_only_working_login_cannot_be_revoked(scene):
    assert "Give the new login first" in scene("revoke", 1, status=2)
    scene.give(2)
    scene.end(1)
    assert "Give the new login first" in scene("revoke", 2, status=2)
    assert "has no version 9" in scene("revoke", 9, status=2)
    assert scene.states() == ["previous", "current"]


def test_revoking_the_current_login_goes_back_to_one_that_works(scene):
    scene.give(2)
    scene.settle()

    scene("revoke", 2)

    assert (scene.settle(), scene.states()) == ([1], ["current", "revoked"])


def test_a_revoked_login_is_refused_however_it_arrives(scene, tmp_path):
    scene.give(2)
    scene("revoke", 1)
    leaked, pullplane = scene.credentials(1), scene.pullplane
    scene.kube.login_secret(scene.here, "copy", scene.login.server, **leaked)
    (tmp_path / "config.json").write_text(str({"auths": {scene.login.server: leaked}}).replace("'", '"'))
    bare = {key: value for key, value in scene.record(1, "other").items() if key not in leaked}
    path = f"main/{scene.here}/copy"

    for document in (
        scene.record(1),
        scene.record(1, "other", check_credential=False),
        registry("other", leaked["password"] + "\n"),
        bare | {"docker_config": (tmp_path / "config.json").read_text()},
        bare | {"password_from": path},
        bare | {"auth": "secret", "source_secret": path},
    ):
        assert "was revoked" in pullplane.apply(document, flags=["--yes", "--unverified"], status=2).err
    assert "was revoked" in pullplane("registry", "import", tmp_path / "config.json", "--plain-http", status=2).err
    pullplane.apply(follow(scene, 2))
    follow(scene, 1)
    assert (scene.settle(), scene.status()["reason"]) == ([2], "SourceRevoked")
    scene("promote", "--yes", status=2)


def test_a_login_that_another_registry_has_is_revoked_there_too(scene):
    scene.pullplane.apply(scene.record(1, "twin"), binding(scene.kube, "twin", registries=["twin"]))
    scene.give(2)
    assert "1 of twin is its only working login" in scene("revoke", 1, status=2)
    scene.pullplane.apply(scene.record(2, "twin"))

    assert "version 1 of twin" in scene("revoke", 1)

    assert scene.states("twin") == scene.states() == ["revoked", "current"]


def test_a_revocation_reaches_a_suspended_binding_and_nothing_else_does(scene):
    scene.pullplane.apply(binding(scene.kube, suspended=True))
    later = scene.kube.namespace("later")
    scene.give(2)
    assert scene.settle() == [1]

    scene("revoke", 1)

    assert scene.settle() == [2]
    assert scene.kube.secret(later, "pull") is None
    scene.give(3)
    assert scene.settle() == [2]
    assert [one["login_version"] for one in scene.pullplane.get("targets")] == [2]


def test_a_secret_that_cannot_be_given_another_login_goes(scene):
    waiting = {"kind": "Registry", "name": "late", "server": "*.example.com", "auth": "secret"}
    scene.pullplane.apply(
        waiting | {"source_secret": "main/default/none"}, binding(scene.kube, registries=["reg", "late"])
    )
    scene.give(2)
    assert scene.settle() == [1]

    scene("revoke", 1)

    assert "it holds a revoked login" in scene.pullplane.run("sync").out + str(scene.pullplane.get("events"))
    assert scene.kube.secret(scene.here, "pull") is None
    assert [one["held_until"] is None for one in scene.pullplane.get("holdings")] == [False]


def test_it_warns_until_the_registry_rejects_the_revoked_login(scene):
    scene.give(2)
    assert "cannot end a password at the registry" in scene("revoke", 1)
    scene.pullplane.sync()
    assert (scene.status()["phase"], scene.status()["reason"], kept()) == ("degraded", "RevokedStillValid", [1, 2])
    assert scene.pullplane.status("binding", "pull")["phase"] == "ready"

    scene.end(1)

    with clock_off_by(HOUR):
        assert (scene.tick()["phase"], kept()) == ("ready", [2])


@pytest.mark.parametrize(
    "change", [{"check_credential": False}, {"ca_bundle": Authority("other").pem}], ids=["off", "moved"]
)
def test_a_revoked_login_that_can_no_longer_be_checked_is_not_kept_or_warned_of(scene, change):
    scene.give(2)
    scene("revoke", 1)
    scene.pullplane.sync()

    scene.give(2, **change)

    assert (scene.tick()["phase"], kept()) == ("ready", [2])
    assert "can no longer be checked" in scene.pullplane.get("events", "--action", "revoked")[0]["message"]


def test_it_says_when_the_old_login_is_safe_to_end(scene):
    def old():
        return scene.pullplane.get("versions")[0]

    scene.kube.login_secret(scene.here, "by-hand", scene.login.server, **scene.credentials(1))
    scene.give(2)
    assert "it is in 1 Secret of ours" in old()["message"]
    scene.settle()
    assert "has covered main" in old()["message"]
    scene.pullplane.run("scan")
    assert ("1 Secret that no binding keeps" in old()["message"], old()["safe_to_end"]) == (True, False)

    scene.kube.delete_secret(scene.here, "by-hand")
    scene.pullplane.run("scan")

    assert old()["safe_to_end"]
    assert "Version 1 is safe to end" in scene.tick()["message"]


def test_a_copy_of_the_password_under_another_user_name_is_found(scene):
    scene.kube.login_secret(scene.here, "renamed", scene.login.server, "anyone", scene.credentials(1)["password"])
    scene.give(2)
    scene.settle()
    scene.pullplane.run("scan")

    assert not scene.pullplane.get("versions")[0]["safe_to_end"]
    assert [row["secret"] for row in scene.pullplane.get("pull-secrets", "--login-version", "1")] == ["renamed"]


@pytest.mark.parametrize("name", ["reg", "twin"])
def test_a_password_that_is_delivered_under_another_user_name_is_not_safe_to_end(scene, name):
    renamed = scene.record(1, name, check_credential=False) | {"username": "anyone"}
    scene.give(2)
    scene.pullplane.apply(renamed, binding(scene.kube, "second", registries=[name]))
    scene.pullplane.sync()
    scene.pullplane.run("scan")

    old = scene.pullplane.get("versions", "--registry", "reg")[0]

    assert not old["safe_to_end"]
    assert f"still delivered by {name}; it is in" in old["message"]
