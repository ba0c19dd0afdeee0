"""A plan that must contact no new address, for each login to a cloud or to Vault."""

from tests.bindings.registry.conftest import serve
from tests.bindings.vault.conftest import store, vault
from tests.controlplane.access.people import person
from tests.controlplane.api.caller import Caller
from tests.controlplane.clouds.conftest import cloud_server, clouds
from tests.controlplane.clouds.records import login
from tests.support.product import binding

__all__ = ["cloud_server", "clouds", "serve", "store", "vault"]

SECRETS = ("vault_token", "vault_secret_id", "secret_access_key", "service_account_key", "client_secret", "proxy_url")
LOGINS = ("token", "approle", "ecr", "gar", "acr", "eks", "gke", "aks")


def record(name, server):
    vault = {"auth": "vault", "vault_url": server.url, "vault_path": "secret/a"}
    return {"kind": "Registry", "name": "new", "server": server.address} | {
        "token": vault | {"vault_token": "a-token"},
        "approle": vault | {"vault_role_id": "a-role", "vault_secret_id": "a-secret-id"},
        "ecr": {"auth": "ecr", "server": "123456789012.dkr.ecr.eu-west-1.amazonaws.com", **login("eks")},
        "gar": {"auth": "gar", "plain_http": True, **login("gke")},
        "acr": {"auth": "acr", "plain_http": True, **login("aks")},
        "eks": {"kind": "Cluster", "auth": "eks", "region": "eu-west-1", **login("eks")},
        "gke": {"kind": "Cluster", "auth": "gke", **login("gke")},
        "aks": {"kind": "Cluster", "auth": "aks", "proxy_url": server.url, **login("aks")},
    }[name]


def test_neither_a_plan_only_token_nor_skipped_secrets_log_in_anywhere(fleet, kube, serve, clouds):
    kube.namespace("a")
    root, server = person("root"), serve(lambda request: (200, {}, {}))
    root.is_superuser = True
    root.save()
    planner = Caller.of(fleet, root, "--plan-only")
    for given in (record(name, server) for name in LOGINS):
        wanted = binding(kube, registries=["new" if given["kind"] == "Registry" else "reg"])
        skipped = {f"{key}_env" if key in SECRETS else key: value for key, value in given.items()}

        for answer in (
            planner("POST", "apply/", {"documents": [given, wanted], "dry_run": True}),
            fleet.apply(skipped, wanted, flags=["--dry-run", "--skip-secrets", "-o", "json"]).json,
        ):
            assert "has not checked" in answer["records"][0]["warnings"][-1]
            assert "create 1 Secret" in answer["summary"]["others"]
            assert not any(given[key] in str(answer) for key in SECRETS if key in given)
    assert clouds.asked == server.requests == []


def test_a_plan_that_does_not_read_the_new_vault_path_says_that_the_login_may_differ(fleet, kube, store):
    here = kube.namespace("a")
    fleet.apply(store.record(), binding(kube))
    fleet.sync()
    same = store.record() | {"vault_token_env": "NOT_SET"}
    del same["vault_token"]

    moved = fleet.apply(same | {"vault_path": "secret/other"}, flags=["--dry-run", "--skip-secrets"]).out

    assert f"compare Secret {here}/pull" in moved
    fleet.apply(same, flags=["--dry-run", "--skip-secrets", "--exit-code"], status=0)
