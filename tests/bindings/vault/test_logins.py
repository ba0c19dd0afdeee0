"""The three logins to Vault, the life of its token, and who may use a stored login for what."""

from pathlib import Path

import pytest
from django.db import connection

from bindings.models import Registry
from tests.bindings.vault.scene import Store, message, next_check, standing
from tests.support.product import registry
from tests.support.waiting import eventually

READY = ("ready", "NotChecked")


def vault_token():
    return Registry.objects.get().source_session["token"]


def test_an_approle_logs_in_once_and_its_token_is_renewed_until_it_ends(pullplane, store, clock):
    pullplane.apply(store.record(store.approle(token_ttl="1h")))
    for _ in range(12):
        next_check(clock)
    assert (store.reads, store.count("/login"), store.count("/renew-self")) == (13, 1, 2)

    store.vault("POST", "auth/token/revoke", token=vault_token())
    next_check(clock)
    assert (standing(pullplane), store.count("/login")) == (READY, 2)


def test_a_token_that_has_expired_is_replaced_within_the_check(pullplane, store, clock):
    pullplane.apply(store.record(store.approle(token_type="batch", token_ttl="2s")))

    def logged_in_again():
        next_check(clock)
        return store.count("/login") > 1

    eventually(logged_in_again)
    assert standing(pullplane) == READY


def test_a_secret_that_is_missing_or_denied_costs_no_further_login(pullplane, store, clock):
    store.vault("DELETE", store.data_path)
    pullplane.apply(store.record(store.approle()))
    next_check(clock)
    store.allow("secret/data/other")
    next_check(clock)

    assert (standing(pullplane), store.count("/login")) == (("error", "AccessDenied"), 1)


def test_a_policy_that_the_role_has_gained_since_the_login_is_used(pullplane, store):
    pullplane.apply(record := store.record(store.approle()))
    (other := Store(store.vault)).put("the-other-password")
    store.vault("POST", f"auth/approle/role/{store.name}", token_policies=[store.name, other.name])

    pullplane.apply(record | {"vault_path": other.path})

    assert Registry.objects.get().fetched_password == "the-other-password"


def test_a_given_token_is_renewed_and_its_end_is_named(pullplane, store, clock):
    login = store.token(period="10m")
    pullplane.apply(store.record({"vault_token": login["vault_token"] + "\n"}))
    next_check(clock)
    assert store.count("/renew-self") == 2

    store.vault("POST", "auth/token/revoke", token=login["vault_token"])
    next_check(clock)
    assert standing(pullplane) == ("degraded", "KeysRejected")
    assert "expired or was revoked" in message(pullplane)


def test_a_token_that_cannot_be_renewed_still_reads(pullplane, store):
    for options in {"renewable": False}, {"no_default_policy": True}:
        pullplane.apply(store.record(store.token(**options)))
        assert standing(pullplane) == READY


def test_a_rejected_secret_id_backs_off_so_that_the_role_is_not_locked(pullplane, store, clock):
    login = store.approle()
    pullplane.apply(store.record(login))
    store.vault("POST", f"auth/approle/role/{store.name}/secret-id/destroy", secret_id=login["vault_secret_id"])
    store.vault("POST", "auth/token/revoke", token=vault_token())

    for _ in range(10):
        next_check(clock)
    assert store.count("/login") == 1 + 3
    assert "give a new vault_secret_id. The next try is at" in message(pullplane)

    pullplane.sync(status=1)
    assert store.count("/login") == 1 + 4
    pullplane.apply(store.record(store.approle()))
    assert standing(pullplane) == READY


def test_kubernetes_auth_logs_in_as_the_account_that_the_api_server_vouches_for(
    pullplane, store, kube, control_plane, settings, clock
):
    vault, mount, namespace = store.vault, f"k8s/{store.name}", kube.namespace("a")
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"

    def token_of(account):
        return kube.request("POST", f"{accounts}/{account}/token", {"spec": {"audiences": ["vault"]}})["status"][
            "token"
        ]

    # Only the API server can tell that this token is of an earlier account with the same name.
    kube.create_account(namespace, "pullplane")
    outdated = token_of("pullplane")
    kube.request("DELETE", f"{accounts}/pullplane")
    kube.create_account(namespace, "pullplane")
    reviewer = {"kubernetes_host": control_plane.url, "kubernetes_ca_cert": control_plane.ca_pem}
    vault("POST", f"sys/auth/{mount}", type="kubernetes")
    vault(
        "POST",
        f"auth/{mount}/config",
        token_reviewer_jwt=control_plane.admin_token,
        disable_local_ca_jwt=True,
        **reviewer,
    )
    bound = {"bound_service_account_names": ["pullplane"], "bound_service_account_namespaces": [namespace]}
    vault("POST", f"auth/{mount}/role/puller", token_policies=[store.name], audience="vault", **bound)
    record, file = store.record({"vault_role": "puller", "vault_auth_mount": mount}), Path(settings.VAULT_JWT_PATH)

    assert "PULLPLANE_VAULT_JWT_PATH" in pullplane.apply(record, status=2).err
    for token in token_of("default"), outdated:
        file.write_text(token)
        assert "vault_role: Vault rejected the login" in pullplane.apply(record, status=2).err
    file.write_text(token_of("pullplane"))
    pullplane.apply(record)
    next_check(clock)
    assert (standing(pullplane), store.count("/login")) == (READY, 3)


def redirections(store):
    return {
        "vault_url": store.vault.url.replace("127.0.0.1", "localhost"),
        "vault_path": "secret/other",
        "vault_namespace": "other",
        "vault_ca_bundle": "",
        "username_key": "password",
        "password_key": "other",
        "server": "elsewhere.example.com",
        "aliases": ["elsewhere.example.com"],
        "plain_http": True,
    }


@pytest.mark.parametrize("method", ["token", "approle"])
def test_a_stored_login_must_be_given_again_to_read_or_send_anything_else(pullplane, store, editor, method):
    pullplane.apply(store.record(login := getattr(store, method)()))
    more = {"vault_role_id": "other", "vault_auth_mount": "other"} if method == "approle" else {}

    for name, value in (redirections(store) | more).items():
        refusal = editor("PATCH", "registries/reg/?unverified=true", {name: value}, 400)
        assert f"Changing {name} changes what this login is used for" in str(refusal)
    assert store.reads == 1

    editor("PATCH", "registries/reg/", {"ignore_images": ["*/test"]})
    editor("PATCH", "registries/reg/", {"server": "elsewhere.example.com", **login})
    assert store.reads == 2


def test_a_made_up_login_moves_neither_the_password_nor_the_kept_token(pullplane, store, editor):
    pullplane.apply(store.record(store.approle()))

    editor("PATCH", "registries/reg/?unverified=true", {"server": "elsewhere.example.com", "vault_secret_id": "guess"})

    moved = Registry.objects.get()
    assert (moved.fetched_password, moved.source_session, store.reads) == ("", {}, 1)
    (own := Store(store.vault)).put("the-editors-password")
    editor("PUT", "registries/reg/", own.record(server="elsewhere.example.com"))
    assert "no previous login" in str(editor("POST", "registries/reg/rollback/", {}, 409))


def test_only_a_superuser_can_use_or_redirect_our_own_account(pullplane, store, editor):
    record = store.record({"vault_role": "puller"})
    assert "Only a superuser" in str(editor("POST", "registries/?unverified=true", record, 403))
    pullplane.apply(record, flags=["--unverified"])

    for name, value in (redirections(store) | {"vault_role": "other", "vault_auth_mount": "other"}).items():
        assert "Only a superuser" in str(editor("PATCH", "registries/reg/?unverified=true", {name: value}, 403))
    editor("PATCH", "registries/reg/", {"vault_role": "", **store.token()})
    assert standing(pullplane) == READY


def test_secrets_are_stored_encrypted_shown_nowhere_and_dropped_with_the_source(pullplane, store):
    pullplane.apply(record := store.record(store.approle()))
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM bindings_registry")
        shown = str([cursor.fetchall(), pullplane.get("registries"), pullplane.get("events")])
    assert [one for one in (record["vault_secret_id"], vault_token(), "first-password") if one in shown] == []
    assert pullplane.apply(record).out == "Registry reg unchanged\n"

    pullplane.apply(registry())
    assert Registry.objects.get().secret_settings == ""


def test_the_login_and_the_kept_token_outlast_a_rekey(pullplane, store, settings, use_keys, clock):
    pullplane.apply(store.record(store.approle()))
    use_keys(new := "n" * 32, settings.ENCRYPTION_KEYS)
    pullplane("rekey")
    use_keys(new)

    store.put("second-password")
    next_check(clock)

    assert (Registry.objects.get().fetched_password, store.count("/login")) == ("second-password", 1)
