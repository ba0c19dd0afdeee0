import pytest

from controlplane.sandbox.rights import grant
from tests.bindings.inventory.scene import Workloads
from tests.bindings.registry.conftest import serve
from tests.bindings.versions.scene import Scene
from tests.support.watching import cluster

__all__ = ["serve"]


def _scene(pullplane, kube, login, kubeconfigs):
    kubes = {name: Workloads(plane, kube.prefix) for name, (plane, _) in kubeconfigs.items()}
    clusters = {name: cluster(text, name, labels={"env": name}) for name, (_, text) in kubeconfigs.items()}
    for one in kubes.values():
        one.namespace("here")
    pullplane.apply(*clusters.values())
    return Scene(pullplane, clusters, kubes, login)


@pytest.fixture
def single(pullplane, kube, registry_login, control_plane, kubeconfig_with):
    """The cluster `main`."""
    return _scene(pullplane, kube, registry_login, {"main": (control_plane, kubeconfig_with("--scan"))})


@pytest.fixture(scope="session")
def three_kubeconfigs(control_plane, second_control_plane, third_control_plane):
    planes = {"dev": control_plane, "staging": second_control_plane, "prod": third_control_plane}
    return {name: (plane, plane.kubeconfig(grant(plane, "--scan", name="stages"))) for name, plane in planes.items()}


@pytest.fixture
def staged(pullplane, kube, registry_login, three_kubeconfigs):
    """The clusters `dev`, `staging` and `prod`."""
    return _scene(pullplane, kube, registry_login, three_kubeconfigs)
