"""What `--emit-records` prints can be applied, and leaves every working login as it is."""

import base64
import json
import random

import pytest

from tests.support.product import binding, real_registry
from tests.support.pull_secrets import DOCKER_CONFIG_JSON, DOCKERCFG, auths_of, password_of


def emit_and_apply(scan):
    manifest = scan.pullplane.folder / "records.yaml"
    manifest.write_text(text := scan("--emit-records").out)
    scan.pullplane("apply", "-f", manifest)
    scan.pullplane.sync()
    return text


def test_what_could_not_be_applied_or_adopted_is_left_out(kube, here, scan, registry_login):
    for n in range(3):
        kube.login_secret(here, f"old{n}", registry_login.server, "someone", f"pw-old{n}")
    login = {"username": registry_login.username, "password": registry_login.password}
    config = {"auths": {registry_login.server: login}, "credHelpers": {"elsewhere.invalid": "helper"}}
    kube.create_secret(
        here, "helped", data={".dockerconfigjson": base64.b64encode(json.dumps(config).encode()).decode()}
    )
    kube.copy_of(registry_login, here, "plain")

    text = emit_and_apply(scan)

    assert [one["name"] for one in scan.pullplane.get("bindings")] == ["plain"]
    for words in "rejects the login", "Scan again", "credHelpers":
        assert words in text


def test_a_secret_that_is_ahead_of_a_rollout_keeps_its_login(fleet, kube, here, scan, registry_login):
    registry_login.registry.set_user(user := f"{registry_login.username}-next", "pw-next")
    fleet.apply(binding(kube))
    fleet.sync()
    stages = [{"cluster_selector": "env=dev", "wait": "manual"}]
    fleet.apply(real_registry(registry_login, username=user, rollout=stages) | {"password": "pw-next"})
    kube.login_secret(here, "ahead", registry_login.server, user, "pw-next")
    kube.copy_of(registry_login, here, "behind")

    text = emit_and_apply(scan)

    assert kube.password(here, "pull") == registry_login.password
    assert kube.password(here, "ahead") == "pw-next"
    assert "has not reached" in text


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_secrets_keeps_its_logins_and_references(kube, here, scan, registry_login, seed):
    choose, server = random.Random(seed), registry_login.server
    users = {f"{registry_login.username}-{n}": f"pw-{n}: #'\"" for n in range(3)}
    for user, password in users.items():
        registry_login.registry.set_user(user, password)
    accounts = ["default", *(kube.create_account(here, name)["metadata"]["name"] for name in ("no", "123"))]
    spellings, before = [server, f"http://{server}", f"https://{server}/v1/", f"{server}/team"], {}
    for name in "true", "1e3", "a.b", "regcred", "x" * 80:
        user = choose.choice(sorted(users))
        auths = {
            key: {"username": user, "password": users[user]} for key in choose.sample(spellings, choose.randint(1, 2))
        }
        before[name] = kube.create_secret(here, name, auths, type=choose.choice([DOCKER_CONFIG_JSON, DOCKERCFG]))
        for account in choose.sample(accounts, choose.randint(0, 3)):
            kube.link(here, account, name)
    references = [kube.pull_secrets_of(here, account) for account in accounts]

    emit_and_apply(scan)

    assert [kube.pull_secrets_of(here, account) for account in accounts] == references
    for name, old in before.items():
        new = kube.secret(here, name)
        assert new["metadata"]["uid"] == old["metadata"]["uid"]
        assert set(map(password_of, auths_of(new).values())) == set(map(password_of, auths_of(old).values()))
    assert {row["managed_by"].partition("/")[0] for row in scan.secrets().values()} == {"binding"}
