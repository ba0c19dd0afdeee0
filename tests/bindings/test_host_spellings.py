"""Hosts that are one registry to us and several to the kubelet, such as Docker Hub's."""

import pytest

from bindings.models import Registry
from bindings.registry.check import CheckResult, Verdict
from bindings.sources.checker import RegistryChecker
from tests.support.product import binding, registry
from tests.support.pull_secrets import password_of

HUB_KEYS = {"docker.io", "https://index.docker.io/v1/"}
API = "registry-1.docker.io"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Docker Hub itself is never asked."""

    def pull(checker, endpoint, login, image):
        return CheckResult(Verdict.ACCEPTED if login else Verdict.REJECTED, "")

    monkeypatch.setattr(RegistryChecker, "pull", pull)


def explain(fleet, namespace, image, status=0):
    return fleet("explain", "main", namespace, "--image", image, "-o", "json", status=status).json


@pytest.mark.parametrize("fields", [{"server": API}, {"server": "docker.io", "aliases": [API]}])
def test_an_image_that_names_a_host_of_docker_hub_gets_the_login(fleet, kube, fields):
    here = kube.namespace("a")
    fleet.apply(registry(**fields), binding(kube))
    fleet.sync()

    assert set(kube.auths(here, "pull")) == {API, *HUB_KEYS}
    for image in f"{API}/acme/app", "acme/app":
        assert explain(fleet, here, image)["reason"] == "Pullable"


def test_a_record_for_docker_io_keeps_its_keys_until_it_names_the_other_host(fleet, kube):
    """An earlier release stored docker.io for every host of Docker Hub, and a manifest may omit the password."""
    here = kube.namespace("a")
    fleet.apply(registry(server="docker.io"), binding(kube))
    fleet.sync()
    assert set(kube.auths(here, "pull")) == HUB_KEYS
    answer = explain(fleet, here, f"{API}/acme/app", status=1)
    assert (answer["reason"], "alias" in answer["fix"]) == ("NoMatchingKey", True)

    without_password = {name: value for name, value in registry(server=API).items() if name != "password"}
    fleet.apply(without_password | {"aliases": ["mirror.example.com"]}, status=2)
    fleet.apply(without_password)
    fleet.sync()
    assert (Registry.objects.get().server, set(kube.auths(here, "pull"))) == (API, {API, *HUB_KEYS})

    assert f'the key "{API}" goes' in fleet.apply(registry(server="docker.io"), flags=["--dry-run"]).out


@pytest.mark.parametrize(
    ("server", "key"),
    [("docker.io", API), ("reg.example.com", "reg.example.com:443"), ("reg.example.com", "Reg.Example.com")],
)
def test_adoption_keeps_a_key_that_images_may_need_and_keeps_its_login_current(fleet, kube, server, key):
    here, there = kube.namespace("a"), kube.namespace("b")
    kube.create_secret(here, "pull", {key: {"username": "bot", "password": "theirs"}})
    records = registry(server=server), binding(kube, adopt=True)
    assert f'the key "{key}" is kept' in fleet.apply(*records, flags=["--dry-run"]).out
    fleet.apply(*records)
    fleet.sync()
    assert password_of(kube.auths(here, "pull")[key]) == "first-password"
    assert key not in kube.auths(there, "pull")

    fleet.apply(registry(server=server, password="second-password"))
    fleet.sync()
    assert password_of(kube.auths(here, "pull")[key]) == "second-password"
    assert fleet.sync("--dry-run", "-o", "json").json["clusters"][0]["changes"] == []
    assert explain(fleet, here, f"{key}/acme/app")["ok"]
    assert not explain(fleet, there, f"{key}/acme/app", status=1)["ok"]
