"""`apply -f FOLDER`: which files are the input."""

import json

import pytest
import yaml

from bindings.models import Registry
from tests.controlplane.access.people import team
from tests.support.product import registry


def test_a_link_in_a_folder_that_leads_to_itself_is_named(pullplane, tmp_path):
    (link := tmp_path / "records" / "loop.yaml").parent.mkdir()
    link.symlink_to(link)

    assert "loop.yaml" in pullplane("apply", "-f", link.parent, status=2).err


def test_a_broken_link_in_a_folder_prunes_nothing(pullplane, tmp_path):
    (folder := tmp_path / "records").mkdir()
    (shared := tmp_path / "shared").mkdir()
    (folder / "teams").symlink_to(shared)
    (folder / "reg.yaml").write_text(yaml.safe_dump(registry()))
    (shared / "shop.yaml").write_text(yaml.safe_dump(team("shop")))
    command = "apply", "-f", folder, "--owner", "ci", "--prune"
    pullplane(*command)

    shared.rename(tmp_path / "moved")

    assert "records/teams" in pullplane(*command, status=2).err


def test_a_broken_link_that_also_led_to_a_kubeconfig_prunes_nothing(pullplane, control_plane, tmp_path):
    (folder := tmp_path / "records").mkdir()
    (shared := tmp_path / "shared").mkdir()
    (folder / "prod").symlink_to(shared)
    (folder / "prod.yaml").write_text("{kind: Cluster, name: prod, kubeconfig_path: prod/kubeconfig}")
    (shared / "kubeconfig").write_text(control_plane.admin_kubeconfig.read_text())
    (shared / "reg.yaml").write_text(yaml.safe_dump(registry()))
    command = "apply", "-f", folder, "--owner", "ci", "--prune"
    pullplane(*command)

    shared.rename(tmp_path / "moved")

    assert "records/prod" in pullplane(*command, status=2).err


@pytest.mark.parametrize("named", ["mounted", "mounted/token"])
def test_a_plan_needs_no_link_to_a_skipped_secret(pullplane, tmp_path, named):
    (folder := tmp_path / "records").mkdir()
    (folder / "mounted").symlink_to(tmp_path / "absent")
    document = {"kind": "Registry", "name": "reg", "server": "r.invalid", "username": "bot", "password_file": named}
    (folder / "reg.yaml").write_text(yaml.safe_dump(document))

    pullplane("apply", "-f", folder, "--dry-run", "--skip-secrets")


def test_a_folder_is_one_input(pullplane, tmp_path):
    folder = tmp_path / "records"
    files = {
        "teams/shop.yml": yaml.safe_dump(team("shop") | {"kind": " Team "}),
        "z/registry.JSON": json.dumps(
            {"kind": "Registry", "name": "reg", "server": "r.invalid", "docker_config_file": "c.json"}
        ),
        "z/c.json": json.dumps({"auths": {"r.invalid": {"username": "bot", "password": "from-the-file"}}}),
        "empty.yaml": "# Nothing yet.\n",
        ".github/workflow.yml": "on: push",
        "README.md": "# Records",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "teams" / "loop").symlink_to(folder)

    assert pullplane("apply", "-f", folder, "--unverified").out == "Team shop created\nRegistry reg created\n"

    assert Registry.objects.get().password == "from-the-file"
    for text in "kind: [", "replicas: 3", "kind: Team":
        (folder / "teams" / "bad.yaml").write_text(text)
        assert "bad.yaml" in pullplane("apply", "-f", folder, status=2).err
    (tmp_path / "none").mkdir()
    assert "no record" in pullplane("apply", "-f", tmp_path / "none", "--owner", "o", "--prune", status=2).err
