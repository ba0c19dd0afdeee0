import pytest

from tests.bindings.inventory.scene import Scanning, Workloads
from tests.bindings.registry.conftest import serve
from tests.support.product import real_registry
from tests.support.watching import cluster

__all__ = ["serve"]


@pytest.fixture
def kube(control_plane):
    workloads = Workloads(control_plane)
    yield workloads
    for path in workloads.policy_objects():
        workloads.request("DELETE", path)


@pytest.fixture
def here(kube):
    return kube.namespace("here")


@pytest.fixture
def main(kubeconfig_with):
    return cluster(kubeconfig_with("--scan", "--admission"))


@pytest.fixture
def fleet(pullplane, main, registry_login):
    """The cluster `main`, and the Registry `reg` of a real registry."""
    pullplane.apply(main, real_registry(registry_login))
    return pullplane


@pytest.fixture
def scan(fleet, here):
    return Scanning(fleet, here)
