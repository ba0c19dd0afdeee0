"""Control planes that only one module uses, for tests that look at whole clusters. Import the fixture to use it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.cluster import LocalCluster
from tests.support.kube import Kube
from tests.support.programs import program

NAMES = ("east", "north", "west")


@pytest.fixture(scope="module")
def three_clusters(tmp_path_factory):
    """A Kube for each, by name. They have one prefix, so that a namespace can have the same name in all three."""
    for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
        program(name)
    planes = {name: LocalCluster(tmp_path_factory.mktemp(name), audit=True) for name in NAMES}
    with ExitStack() as running:
        with ThreadPoolExecutor() as pool:
            list(pool.map(running.enter_context, planes.values()))
        yield {name: Kube(plane, prefix="own") for name, plane in planes.items()}
    for plane in planes.values():
        shutil.rmtree(plane.folder / "etcd")
