"""`auth: gar` and `auth: acr`, with the real libraries against the stand-ins."""

import sys
import time
from datetime import timedelta

import pytest
import time_machine
from werkzeug.wrappers import Response

from bindings.models import Registry
from controlplane.engine import jobs
from tests.controlplane.api.caller import Caller, make_user
from tests.support.clouds.azure import CLIENT, FEDERATED_TOKEN, PRINCIPAL, TENANT
from tests.support.clouds.google import ACCOUNT, OTHER_ACCOUNT, answer, google_key
from tests.support.product import binding

both = pytest.mark.parametrize("auth", ["gar", "acr"])


def own_identity(auth, clouds):
    """ACR's tokens come from the registry itself, so its `server` is the stand-in."""
    acr = {"server": clouds.url.removeprefix("https://"), "ca_bundle": clouds.ca_file.read_text()}
    where = acr if auth == "acr" else {"server": "europe-docker.pkg.dev/acme"}
    return {"kind": "Registry", "name": "reg", "auth": auth, **where}


def with_key(auth, clouds):
    return own_identity(auth, clouds) | (PRINCIPAL if auth == "acr" else {"service_account_key": google_key()})


def issued(clouds):
    """When each registry token ends, by the stand-ins."""
    return {token: ends for token, (_, _, ends) in clouds.google.tokens.items()} | clouds.azure.registry_tokens


def stored():
    return Registry.objects.get(name="reg")


@pytest.mark.parametrize(
    ("auth", "username", "life"),
    [("gar", "oauth2accesstoken", 3600), ("acr", "00000000-0000-0000-0000-000000000000", 3 * 3600)],
)
def test_no_secret_holds_an_expired_token_through_three_lives_and_an_outage(fleet, kube, clouds, auth, username, life):
    namespaces, record, began = kube.namespaces(3), with_key(auth, clouds), time.time()
    fleet.apply(record, binding(kube))
    first_seen = {}

    # Eight steps to a life. The outage begins just as the third token is due.
    for step in range(3 * 8 + 1):
        down = 8 <= step < 10
        clouds.fault = (lambda _: Response("", 503)) if down else None
        with time_machine.travel(began + step * (life / 8 + 10)):
            jobs.tick()
            jobs.pass_cluster("main")
            entries = [kube.auths(namespace, "pull")[record["server"]] for namespace in namespaces]
            ((name, token),) = {(entry["username"], entry["password"]) for entry in entries}
            assert name == username
            assert issued(clouds)[token] - time.time() > life / 3
            first_seen.setdefault(token, step)
            assert fleet.status("binding", "pull")["phase"] == ("degraded" if down else "ready")
            assert ("The last good token expires in" in stored().message) == down

    assert list(first_seen.values()) == [0, 4, 10, 14, 18, 22]
    assert len(issued(clouds)) == len(first_seen)


def test_the_life_is_the_one_that_the_cloud_reports(pullplane, clouds):
    clouds.google.life = clouds.azure.registry_life = 1200
    for record in with_key("acr", clouds), with_key("gar", clouds) | {"impersonate": OTHER_ACCOUNT}:
        pullplane.apply(record)
        assert abs(stored().renew_at - stored().checked_at - timedelta(minutes=10)) < timedelta(seconds=5)

    assert clouds.google.tokens[stored().fetched_password][0] == OTHER_ACCOUNT


@both
def test_only_a_superuser_can_use_or_redirect_our_own_identity(pullplane, clouds, monkeypatch, tmp_path, auth):
    (key := tmp_path / "key.json").write_text(google_key(token_uri=f"{clouds.url}/google/token"))
    (federated := tmp_path / "federated").write_text(FEDERATED_TOKEN)
    variables = {"GOOGLE_APPLICATION_CREDENTIALS": key, "AZURE_FEDERATED_TOKEN_FILE": federated}
    for name, value in (variables | {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT}).items():
        monkeypatch.setenv(name, str(value))
    editor = Caller.of(pullplane, make_user("add_registry", "change_registry"))

    editor("POST", "registries/", own_identity(auth, clouds), 403)
    assert clouds.asked == []
    warnings = pullplane.apply(own_identity(auth, clouds)).err
    assert stored().fetched_password in issued(clouds)
    assert ("Name an account that can only pull" in warnings) == (auth == "gar")
    editor("PATCH", "registries/reg/", {"aliases": ["elsewhere.example.com"]}, 403)


@both
def test_redirecting_a_stored_key_needs_it_again(pullplane, clouds, auth):
    pullplane.apply(record := with_key(auth, clouds))
    moved = {name: value for name, value in record.items() if name not in ("client_secret", "service_account_key")}

    assert "give it again" in pullplane.apply(moved | {"server": "127.0.0.1:1"}, status=2).err


def test_an_empty_key_moves_a_registry_to_our_own_identity(pullplane, clouds, monkeypatch, tmp_path):
    (key := tmp_path / "key.json").write_text(google_key(token_uri=f"{clouds.url}/google/token"))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key))
    pullplane.apply(with_key("gar", clouds))
    editor = Caller.of(pullplane, make_user("change_registry"))

    editor("PATCH", "registries/reg/", {"service_account_key": ""}, 403)
    pullplane.apply(own_identity("gar", clouds) | {"service_account_key": ""})

    assert (stored().service_account_key, stored().phase) == ("", "ready")


def test_a_pasted_key_cannot_name_a_command_or_an_address(pullplane, clouds):
    command = {"type": "external_account", "credential_source": {"executable": {"command": "/bin/false"}}}
    for changes, cause in (command, "can run commands"), ({"token_uri": f"{clouds.url}/mine"}, "is not Google's"):
        record = with_key("gar", clouds) | {"service_account_key": google_key(**changes)}
        assert cause in pullplane.apply(record, flags=["--unverified"], status=2).err

    assert clouds.asked == []


def test_an_error_names_its_cause(pullplane, clouds):
    clouds.azure.registry_tenant = "another"
    for auth, fields, cause in [
        ("gar", {"service_account_key": google_key("disabled")}, "Invalid JWT Signature"),
        ("gar", {"impersonate": ACCOUNT}, "roles/iam.serviceAccountTokenCreator"),
        ("gar", {"rollout": [{"cluster_selector": "a=b"}]}, "without stages"),
        ("acr", {"client_secret": "wrong"}, "Invalid client secret"),
        ("acr", {"server": "*.azurecr.io"}, "Give its login server"),
        ("acr", {}, "The registry denied access: authentication required"),
    ]:
        assert cause in pullplane.apply(with_key(auth, clouds) | fields, status=2).err


def test_a_host_that_is_not_the_clouds_is_pointed_out(pullplane, clouds):
    assert pullplane.apply(with_key("gar", clouds)).err == ""
    assert "not an address like europe" in pullplane.apply(with_key("gar", clouds) | {"server": "ghcr.io"}).err
    assert "not an address like acme" in pullplane.apply(with_key("acr", clouds)).err


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Response("<html>", 403), "answered HTTP 403"),
        (Response("", 307, {"Location": "/elsewhere"}), "not followed"),
        (answer({"refresh_token": ""}), "no token"),
    ],
)
def test_an_odd_answer_from_acr_is_an_outage(pullplane, clouds, reply, cause):
    clouds.fault = lambda request: reply if request.path == "/oauth2/exchange" else clouds.azure(request)

    assert cause in pullplane.apply(with_key("acr", clouds)).err
    assert (stored().reason, clouds.asked[-1]) == ("AzureUnavailable", "/oauth2/exchange")


@pytest.mark.parametrize(("auth", "module"), [("gar", "google.auth"), ("acr", "azure.identity")])
def test_a_missing_extra_is_named(pullplane, clouds, monkeypatch, auth, module):
    monkeypatch.setitem(sys.modules, module, None)

    assert f"pip install '.[{auth}]'" in pullplane.apply(with_key(auth, clouds), status=2).err
