"""Real clients, with nothing but what a Secret holds."""

import json
import tarfile

import pytest

from tests.deploy.helm import Helm, Refused
from tests.support.crane import crane
from tests.support.product import binding, real_registry
from tests.support.pull_secrets import values_of


def test_crane_pushes_with_a_push_bindings_config_and_not_with_a_pull_bindings(scene, kube, here, harbor, tmp_path):
    project, layer = harbor.project("images"), tmp_path / "layer.tar"
    with tarfile.open(layer, "w") as archive:
        archive.add(__file__, "file")
    shaped = {"secret_type": "config-json", "service_accounts": []}
    scene.pullplane.apply(
        scene.binding(project, **shaped), scene.binding(project, name="push", harbor_access="push", **shaped)
    )
    scene.pullplane.sync()
    pull, push = (values_of(kube.secret(here, name))["config.json"] for name in ("pull", "push"))
    image = f"{harbor.host}/{project}/built"

    pushed = crane(push, "append", "-f", layer, "-t", f"{image}:1")
    refused = crane(pull, "append", "-f", layer, "-t", f"{image}:2")

    assert pushed.returncode == 0, pushed.stderr
    assert (refused.returncode, "UNAUTHORIZED" in refused.stderr) == (1, True), refused.stderr
    assert crane(pull, "pull", f"{image}:1", "image.tar").returncode == 0
    assert crane(pull, "digest", f"{image}:2").returncode == 1


def test_helm_pulls_a_chart_with_the_values_of_an_argocd_repository(fleet, kube, here, registry_login, tmp_path):
    login, server = registry_login, f"{registry_login.server}/{registry_login.username}"
    owner, argo = Helm(tmp_path / "owner"), Helm(tmp_path / "argo")

    def log_in(helm, url, username, password):
        helm("registry", "login", url.partition("/")[0], "--plain-http", "-u", username, "-p", password)

    owner("create", tmp_path / "web")
    owner("package", tmp_path / "web", "--destination", tmp_path / "web")
    log_in(owner, server, login.username, login.password)
    owner("push", tmp_path / "web" / "web-0.1.0.tgz", f"oci://{server}", "--plain-http")
    fleet.apply(real_registry(login, server=server), binding(kube, secret_type="argocd-repository"))
    fleet.sync()
    values = values_of(kube.secret(here, "pull"))
    pull = ("pull", f"oci://{values['url']}/web", "--version", "0.1.0", "--destination", tmp_path, "--plain-http")

    with pytest.raises(Refused, match=r"(?i)credential|authoriz"):
        argo(*pull)
    log_in(argo, values["url"], values["username"], values["password"])
    argo(*pull)

    assert (tmp_path / "web-0.1.0.tgz").read_bytes() == (tmp_path / "web" / "web-0.1.0.tgz").read_bytes()


def test_crane_pulls_with_the_config_that_tekton_makes_of_basic_auth(fleet, kube, here, registry_login):
    fleet.apply(real_registry(registry_login), binding(kube, secret_type="basic-auth", link_as=["secrets"]))
    fleet.sync()

    (entry,) = kube.account(here)["secrets"]
    secret = kube.secret(here, entry["name"])
    urls = [url for key, url in secret["metadata"]["annotations"].items() if key.startswith("tekton.dev/docker-")]
    config = json.dumps({"auths": dict.fromkeys(urls, values_of(secret))})

    assert (secret["type"], kube.pull_secrets_of(here)) == ("kubernetes.io/basic-auth", [])
    assert crane(config, "pull", registry_login.image, "image.tar").returncode == 0
