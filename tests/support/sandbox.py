"""A pytest plugin: a real control plane and a real registry, each started when a test first asks for it."""

import re
import secrets
import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.support.cluster import LocalCluster
from tests.support.crane import crane_pull
from tests.support.kube import Kube
from tests.support.programs import program
from tests.support.registry import LocalRegistry

__all__ = ["RegistryLogin", "crane_pull", "program"]


def pytest_configure():
    # These save a quarter of a control plane's CPU time. The benchmarks and `make chaos` keep Go's defaults.
    LocalCluster.variables = {"GOMAXPROCS": "1", "GOGC": "400"}


@dataclass
class RegistryLogin:
    registry: LocalRegistry
    username: str
    password: str = ""
    image: str = ""

    @property
    def server(self):
        return self.registry.address

    def change_password(self):
        """From now on the registry takes only the password returned."""
        self.password = f"pw-{secrets.token_hex(12)}"
        self.registry.set_user(self.username, self.password)
        return self.password


@contextmanager
def _running_cluster(folder):
    for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
        program(name)
    with LocalCluster(folder, audit=True) as cluster:
        yield cluster
    # pytest keeps old temporary folders. The logs are worth that; etcd's preallocated 128 MB are not.
    shutil.rmtree(folder / "etcd")


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with _running_cluster(tmp_path_factory.mktemp("control-plane")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def second_control_plane(tmp_path_factory):
    with _running_cluster(tmp_path_factory.mktemp("second-control-plane")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def third_control_plane(tmp_path_factory):
    with _running_cluster(tmp_path_factory.mktemp("third-control-plane")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def admission_api(control_plane):
    version = tuple(map(int, re.findall(r"\d+", control_plane.request("GET", "/version")["gitVersion"])))
    if version < (1, 34, 3):
        pytest.skip("admission policies need Kubernetes 1.34.3 or later")


@pytest.fixture(scope="session")
def local_registry(tmp_path_factory):
    program("docker-registry")
    with LocalRegistry(tmp_path_factory.mktemp("registry"), users={"owner": secrets.token_hex()}) as registry:
        yield registry


@pytest.fixture
def registry_login(local_registry):
    login = RegistryLogin(local_registry, f"user-{secrets.token_hex(4)}")
    login.change_password()
    login.image = local_registry.push_image(f"{login.username}/app", login=(login.username, login.password))
    return login


@pytest.fixture
def kube(control_plane):
    return Kube(control_plane)
