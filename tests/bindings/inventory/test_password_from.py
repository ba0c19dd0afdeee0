"""A Registry whose login is copied once from a cluster's Secret."""

import pytest

from controlplane.access.roles import ADMINS
from tests.controlplane.access.people import person, refusal
from tests.controlplane.api.caller import Caller
from tests.support.product import binding


@pytest.fixture
def record(fleet, kube, here, registry_login):
    kube.copy_of(registry_login, here)
    where = {"server": registry_login.server, "plain_http": True, "password_from": f"main/{here}/regcred"}
    return {"kind": "Registry", "name": "copied", **where}


def test_the_login_is_copied_once_and_the_secret_may_then_go(fleet, kube, here, record, registry_login):
    fleet.apply(record, binding(kube, registries=["copied"]))
    kube.delete_secret(here, "regcred")

    assert "copied unchanged" in fleet.apply(record).out
    assert "copied unchanged" in fleet.apply(fleet.get("registry", "copied")).out
    fleet.sync()
    assert kube.password(here, "pull") == registry_login.password


def test_a_later_password_is_not_undone_by_the_old_manifest(fleet, kube, here, record, registry_login):
    fleet.apply(record, binding(kube, registries=["copied"]))
    fleet("delete", "registry", "reg")
    fleet.apply(record | {"username": registry_login.username, "password": registry_login.change_password()})

    fleet.apply(record)
    fleet.sync()

    assert kube.password(here, "pull") == registry_login.password


def test_each_fault_is_named_and_nothing_is_saved(fleet, kube, here, record, registry_login):
    kube.create_secret(here, "other-host")
    kube.login_secret(here, "dead", registry_login.server, "someone", "pw-dead")
    faults = {"gone": "gone", "other-host": "no entry", "dead": "rejected the login"}
    for name, words in faults.items():
        error = fleet.apply(record | {"password_from": f"main/{here}/{name}"}, status=2).err
        assert "password_from" in error
        assert words in error
    assert "another user name" in fleet.apply(record | {"username": "someone"}, status=2).err
    assert [one["name"] for one in fleet.get("registries")] == ["reg"]


def test_only_a_superuser_copies_and_the_copy_goes_nowhere_else(fleet, record, serve):
    admin, elsewhere = Caller.of(fleet, person("platform", ADMINS)), serve(lambda request: (200, {}, {}))
    assert "superuser" in refusal(admin, "POST", "registries/", record)["message"]

    Caller.superuser(fleet)("POST", "registries/", record, 201)

    admin("PATCH", "registries/copied/", {"check_credential": False})
    refusal(admin, "PATCH", "registries/copied/", {"server": elsewhere.address}, 400)
    assert elsewhere.requests == []


def test_a_plan_only_token_sees_that_adopting_the_copied_secret_changes_no_login(fleet, kube, record, registry_login):
    root = person("root")
    root.is_superuser = True
    root.save()
    documents = [record, binding(kube, "regcred", registries=["copied"], adopt=True)]

    answer = Caller.of(fleet, root, "--plan-only")("POST", "apply/", {"documents": documents, "dry_run": True})

    assert "adopt 1 Secret" in answer["summary"]["others"]
    assert "changes" not in "".join(answer["plan"]["lines"])
    assert registry_login.password not in str(answer)
