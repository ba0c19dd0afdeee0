"""The recipes in docs/gitops.md, and the other commands that a pipeline runs against a server."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.e2e.test_remote import remote, served
from tests.support.processes import MANAGE
from tests.support.product import binding, real_registry
from tests.support.watching import cluster

__all__ = ["remote", "served"]

PAGE = (Path(__file__).parents[2] / "docs" / "gitops.md").read_text()


def jobs_of(service):
    """By job: its one `pullplane` command, and its variables."""
    recipe = yaml.safe_load(re.search(f"## {service}.*?```yaml\n(.*?)```", PAGE, re.S)[1])
    for name in "plan", "apply":
        if "jobs" in recipe:
            (step,) = (step for step in recipe["jobs"][name]["steps"] if step.get("run", "").startswith("pullplane "))
            yield step["run"], {key: re.search(r"secrets\.(\w+)", value)[1] for key, value in step["env"].items()}
        else:
            (command,) = recipe[name]["script"]
            protected = {"GHCR_TOKEN": "GHCR_TOKEN"} if name == "apply" else {}
            yield command, {key: value[1:] for key, value in recipe[name]["variables"].items()} | protected


def test_both_recipes_plan_without_secrets_and_then_apply(installed, kubeconfig, kube, registry_login, tmp_path):
    namespace, checkout = kube.namespace("a"), tmp_path / "checkout"
    installed.start("qcluster", wait=False)
    server, secrets = installed.start("serve"), {"PULLPLANE_APPLY_TOKEN": installed.admin_token()}
    secrets["PULLPLANE_PLAN_TOKEN"] = installed("token", "create", "admin", "--plan-only").out.strip()
    secrets["GHCR_TOKEN"] = registry_login.password
    installed.apply(cluster(kubeconfig))
    (checkout / "records").mkdir(parents=True)
    login = {key: value for key, value in real_registry(registry_login).items() if key != "password"}
    (checkout / "records" / "registry.yaml").write_text(yaml.safe_dump(login | {"password_env": "GHCR_TOKEN"}))

    def run(command, variables):
        environment = {"PATH": os.environ["PATH"], "PULLPLANE_SERVER": server.url}
        environment |= {key: secrets[name] for key, name in variables.items()}
        script = f'pullplane() {{ {shlex.join(map(str, MANAGE))} "$@"; }}; {command}'
        done = subprocess.run(["bash", "-c", script], cwd=checkout, env=environment, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr

    for service, name in ("GitHub Actions", "first"), ("GitLab CI", "second"):
        (checkout / "records" / "binding.yaml").write_text(yaml.safe_dump(binding(kube, name)))
        plan, apply = jobs_of(service)

        run(*plan)
        assert f"create Secret {namespace}/{name}" in (checkout / "plan.md").read_text()
        assert kube.secret(namespace, name) is None
        run(*apply)
        assert kube.password(namespace, name) == registry_login.password

    assert "**Losses:**" in (checkout / "plan.md").read_text()
    assert kube.pull_secrets_of(namespace) == ["second"]


@pytest.mark.usefixtures("served")
def test_the_other_commands_work_through_the_server(remote, kubeconfig, kube, registry_login, tmp_path_factory):
    namespace, config = kube.namespace("a"), tmp_path_factory.mktemp("docker") / "config.json"
    login = {"username": registry_login.username, "password": registry_login.password}
    config.write_text(json.dumps({"auths": {registry_login.server: login}}))
    remote.apply(cluster(kubeconfig, scan=True))

    assert "created" in remote("registry", "import", config, "--plain-http").out
    assert "NoBinding" in remote("explain", "main", namespace, "--image", registry_login.image, status=1).out
    assert remote("scan", "--namespace", namespace, "-o", "json").json["healthy"]
    assert "cronjobs" in remote("rbac").out
    assert remote("token", "create", "admin", "--name", "plan", "--plan-only").out.startswith("pullplane_")
    assert "plan revoked" in remote("token", "revoke", "plan").out
