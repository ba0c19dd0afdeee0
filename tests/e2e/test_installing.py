"""The product as it is shipped: outside the checkout, with only its dependencies borrowed from this environment."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.bindings.inventory.scene import Workloads
from tests.support.own_clusters import three_clusters
from tests.support.processes import CHECKOUT
from tests.support.sandbox import crane_pull

__all__ = ["three_clusters"]

SHIPPED = ("controlplane", "bindings", "certs")
MANIFEST = """\
kind: Registry
name: ghcr
server: {login.server}
username: {login.username}
password_env: GHCR_TOKEN
plain_http: true
---
kind: PullSecretBinding
name: ghcr-pull
registries: [ghcr]
namespaces: ["{glob}"]
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that what is not committed yet is tested too."""
    folder = tmp_path_factory.mktemp("source")
    for package in SHIPPED:
        shutil.copytree(CHECKOUT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(CHECKOUT / name, folder)
    return folder


@pytest.fixture(scope="module")
def two(three_clusters):
    """Clusters of their own, since the scan would offer to adopt the other tests' Secrets."""
    return {name: kube.control_plane for name, kube in zip(("dev", "prod"), three_clusters.values(), strict=False)}


def wheel_of(source, folder):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url_of(source, folder):
    if not shutil.which("git"):
        pytest.skip("git is needed: install it with your system's package manager.")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in ["init"], ["add", "."], [*author, "commit", "--allow-empty", "--message", "Everything"]:
        run("git", *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def install(what, folder):
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    # Python reads no .pth files in a folder added this way, so an editable install of the checkout stays out of reach.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib") + "\n")
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(python, "-m", "pip", "install", *flags, what, cwd=folder)
    origins = run(python, "-c", f"for name in {SHIPPED}: print(__import__(name).__path__[0])", cwd=folder)
    assert {Path(line).parent for line in origins.splitlines()} == {packages}
    return folder / "bin" / "pullplane"


@pytest.mark.parametrize("form", [wheel_of, git_url_of], ids=["wheel", "git"])
def test_an_installed_copy_delivers_a_secret_that_pulls_and_serves_a_styled_admin(
    never_run, source, form, kubeconfig, kube, registry_login
):
    pullplane, folder, namespace = never_run, never_run.folder, kube.namespace("team")
    pullplane.command = [install(form(source, folder), folder / "venv")]
    pullplane.env["GHCR_TOKEN"] = registry_login.password
    (folder / "kubeconfig").write_text(kubeconfig)
    (folder / "records.yaml").write_text(MANIFEST.format(login=registry_login, glob=kube.glob))

    pullplane("cluster", "add", "main", "--kubeconfig", "kubeconfig")
    server = pullplane.start("serve", wait=False)
    pullplane("apply", "-f", "records.yaml")
    pullplane.sync()

    assert kube.pull_secrets_of(namespace) == ["ghcr-pull"]
    assert crane_pull(kube.secret(namespace, "ghcr-pull"), registry_login.image).returncode == 0
    assert crane_pull(kube.create_secret(namespace, "another"), registry_login.image).returncode != 0

    server.wait_until_ready()
    sheets = re.findall(r'href="([^"]+\.css)"', server.request("GET", "/admin/login/").data.decode())
    assert sheets
    for sheet in sheets:
        reply = server.request("GET", sheet)
        assert (reply.status, reply.headers["Content-Type"].partition(";")[0]) == (200, "text/css")


@pytest.mark.parametrize("form", [wheel_of, git_url_of], ids=["wheel", "git"])
def test_a_newcomer_scans_adopts_stages_and_rolls_back_from_the_readme_alone(
    never_run, source, form, registry_login, two
):
    folder, old, server = never_run.folder, registry_login, registry_login.server
    program, new = install(form(source, folder), folder / "venv"), f"{old.username}-2"
    old.registry.set_user(new, "the-new-password")
    kubes, config = {name: Workloads(plane, old.username) for name, plane in two.items()}, {}
    for name, kube in kubes.items():
        kube.copy_of(old, here := kube.namespace("team"))
        kube.workload(here, "app", old.image, own=["regcred"])
        own = yaml.safe_load(kube.control_plane.admin_kubeconfig.read_text())
        own["contexts"][0]["context"] = {"cluster": name, "user": name}
        for part in "clusters", "users", "contexts":
            config.setdefault(part, []).append(own[part][0] | {"name": name})
    (folder / ".kube").mkdir()
    (folder / ".kube" / "config").write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", **config}))
    section = re.search(r"## Get started(.*?)\n## ", (CHECKOUT / "README.md").read_text(), re.S)[1]
    stem = re.sub(r"\W", "-", f"{server}-{old.username}")
    section = section.replace("ghcr-io-acme-bot", stem).replace("ghcr.io", server).replace("acme-bot-2", new)
    (folder / "new-login.yaml").write_text(re.search("```yaml\n(.*?)```", section, re.S)[1] + "plain_http: true\n")
    env = never_run.env | {"HOME": str(folder), "GHCR_TOKEN": "the-new-password"}
    env["PATH"] = f"{program.parent}:{env['PATH']}"
    held = {}

    for line in re.findall(r"^pullplane .*", section, re.M):
        done = subprocess.run(["bash", "-c", line], cwd=folder, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        held[line.partition("# ")[2]] = [kube.auths(here, "regcred")[server]["username"] for kube in kubes.values()]

    assert list(held.values()) == [[old.username] * 2, [new, old.username], [new, new], [old.username] * 2]
    assert crane_pull(kubes["prod"].secret(here, "regcred"), old.image).returncode == 0
    for kube in kubes.values():
        kube.request("DELETE", f"/apis/apps/v1/namespaces/{here}/deployments/app")


def test_requirements_pin_what_the_project_declares():
    lines = [line.partition("#")[0].strip() for line in (CHECKOUT / "requirements.txt").read_text().splitlines()]
    pins = {canonicalize_name(pin.name): list(pin.specifier) for pin in map(Requirement, filter(None, lines))}

    assert all([specifier.operator for specifier in pin] == ["=="] for pin in pins.values())
    for declared in map(
        Requirement, tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    ):
        assert pins[canonicalize_name(declared.name)][0].version in declared.specifier
