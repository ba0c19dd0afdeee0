"""What is read from Vault, when, and what becomes of the login when it cannot be read."""

import sys
from urllib.parse import quote

import pytest

from bindings.admin.registries import check_now
from bindings.models import Registry
from controlplane.access.actor import JOB
from controlplane.engine import jobs
from controlplane.runtime.threads import parallel_map
from controlplane.sandbox.process import free_port
from tests.bindings.vault.scene import message, next_check, standing
from tests.support.clocks import scheduled_chores
from tests.support.product import binding


def held():
    return Registry.objects.get(name="reg").fetched_password


def test_it_is_read_once_at_each_check_and_at_once_when_a_person_asks(pullplane, store, clock):
    pullplane.apply(store.record())
    store.put("second-password")
    jobs.tick()
    jobs.react()
    assert (store.reads, held()) == (1, "first-password")

    clock.skip(minutes=6)
    parallel_map(lambda _: scheduled_chores(), range(3))
    assert (store.reads, held()) == (2, "second-password")

    store.put("third-password")
    pullplane.sync()
    assert (store.reads, held()) == (3, "third-password")

    store.put("fourth-password")
    check_now(Registry.objects.get(), JOB)
    assert (store.reads, held()) == (4, "fourth-password")


@pytest.mark.parametrize(("mount", "data"), [("old/kv", ""), ("secret", "data/")], ids=["version-1", "version-2"])
def test_both_engines_are_read_with_any_path_and_keys(pullplane, store, mount, data):
    name, values = f"{store.name}/a b?version=1#c%2Fé", {"user": "puller", "data": "p:ä $s\n"}
    store.allow(f"{mount}/{data}{store.name}/*")
    store.vault("POST", f"{mount}/{data}{quote(name)}", **({"data": values} if data else values))

    pullplane.apply(store.record(vault_path=f"/{mount}/{name}", username_key="user", password_key="data"))

    assert Registry.objects.values_list("fetched_username", "fetched_password").get() == ("puller", "p:ä $s")


def test_whatever_goes_wrong_in_vault_is_named_and_the_last_good_login_stays(fleet, kube, store, clock):
    vault, namespace = store.vault, kube.namespace("a")
    fleet.apply(store.record(), binding(kube))

    def expect(reason, cause):
        next_check(clock)
        assert standing(fleet) == ("degraded", reason)
        assert cause in message(fleet)
        assert held() == "first-password"

    with vault.sealed():
        expect("VaultSealed", "Unseal it")
    vault("DELETE", store.data_path)
    expect("SourceMissing", f"Version 1 of {store.path} is deleted")
    vault("POST", f"secret/destroy/{store.name}", versions=[1])
    expect("SourceMissing", "is destroyed")
    vault("DELETE", f"secret/metadata/{store.name}")
    expect("SourceMissing", "has no secret at")
    vault("POST", store.data_path, data={"username": "bot", "pasword": "second-password"})
    expect("SourceInvalid", "name another in password_key")
    store.put({"nested": "second-password"})
    expect("SourceInvalid", "is not text")
    store.put("")
    expect("SourceInvalid", "The password is empty")
    store.allow("secret/data/other")
    expect("AccessDenied", f'Allow "read" on {store.data_path}')

    fleet.sync(status=1)
    assert kube.password(namespace, "pull") == "first-password"
    assert fleet.status("binding", "pull")["phase"] == "degraded"
    assert "second-password" not in str(fleet.get("events"))

    store.allow(store.data_path)
    store.put("second-password")
    fleet.sync()
    assert kube.password(namespace, "pull") == "second-password"


def test_a_vault_that_is_down_is_tried_again_but_displaces_no_working_login(pullplane, store):
    down = store.record(vault_url=f"https://127.0.0.1:{free_port()}")
    assert "Connection refused" in pullplane.apply(down).err
    assert standing(pullplane) == ("error", "VaultUnavailable")

    pullplane.apply(store.record())
    assert "The stored credential stays" in pullplane.apply(down, status=2).err


def test_only_the_kv_engine_is_read(pullplane, store):
    pullplane.apply(store.record(vault_path="auth/token/lookup-self", username_key="path", password_key="id"))

    assert (held(), "is not in a KV secrets engine" in message(pullplane)) == ("", True)


def test_a_path_as_the_api_takes_it_is_explained(pullplane, store):
    store.allow("secret/data/*")

    assert "Leave out data/" in pullplane.apply(store.record(vault_path=store.data_path)).err


def test_bad_input_is_refused_with_its_fix(pullplane, store):
    for fields, fix in [
        ({"vault_url": ""}, "give Vault's address"),
        ({"vault_url": "http://127.0.0.1.example"}, "Use https"),
        ({"vault_url": "https://me:a-secret@127.0.0.1"}, "with no login"),
        ({"vault_path": ""}, "give the secret's path"),
        ({"vault_path": "secret/../sys/health"}, "no . or .."),
        ({"vault_path": "typo/ghcr"}, "Check the engine's name"),
        ({"vault_namespace": "a\r\nb"}, "in ASCII with no spaces"),
        ({"vault_token": ""}, "Give one login"),
        ({"vault_token": "a-secret\nmore"}, "Give it on one line"),
        ({"vault_token": "a-secret"}, "vault_token: Vault rejected the token"),
        ({"vault_role": "also"}, "Give one login"),
        ({"vault_secret_id": "a-secret"}, "Give one login"),
        ({"vault_token": "", "vault_role_id": "alone"}, "vault_secret_id: Give one login"),
    ]:
        said = pullplane.apply(store.record(**fields), status=2).err
        assert fix in said
        assert "a-secret" not in said


def test_a_missing_extra_is_named(pullplane, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "hvac", None)

    assert "pip install '.[vault]'" in pullplane.apply(store.record(), status=2).err
