"""Plays every case of restart_cases.py at once: run, break, scan, restart. The tests share one wait for the kubelet."""

import shutil
from dataclasses import dataclass
from secrets import token_hex

import pytest

from tests.node.restart_cases import CASES
from tests.node.workloads import Workloads
from tests.support.product import binding, real_registry
from tests.support.registry import LocalRegistry
from tests.support.sandbox import RegistryLogin
from tests.support.waiting import eventually


class App(Workloads):
    """One case's namespace, with a private image and a login of its own. Its Deployment is `web`."""

    def __init__(self, scene, name, private, unrecorded, public):
        self.name = name.replace("_", "-")
        super().__init__(scene.kube, self.name)
        self.scene, self.unrecorded, self.public = scene, unrecorded, public
        self.starts_with_a_pod = False
        self.use_registry(private)

    def use_registry(self, registry):
        self.private, self.login = registry, RegistryLogin(registry, self.name)
        self.login.change_password()
        self.image = registry.push_image(f"{self.name}/app")

    def auths(self, key=None, password=None):
        return {key or self.private.address: {"username": self.name, "password": password or self.login.password}}

    def create_secret(self, name="regcred", auths=None, **how):
        self.kube.create_secret(self.namespace, name, auths or self.auths(), **how)

    def replace_secret(self, auths=None, **how):
        self.kube.delete_secret(self.namespace, "regcred")
        self.kube.create_secret(self.namespace, "regcred", auths, **how)

    def create_dead_secret(self, name, server=None):
        self.create_secret(name, self.auths(server, password=token_hex()))

    def link(self, secret):
        self.kube.link(self.namespace, "default", secret)
        self.wait_until_inherited([secret])

    def bind(self, **sources):
        """The binding's Secret is `bound`. By default it holds this case's login."""
        records = [] if sources else [real_registry(self.login, self.name)]
        fields = {"secret_name": "bound", "namespaces": [self.namespace], "registries": [self.name], **sources}
        self.scene.pullplane.apply(*records, binding(self.kube, self.name, **fields))
        self.wait_until_inherited(["bound"])

    def wait_until_inherited(self, references, **how):
        eventually(
            lambda: self.given_to_new_pod(**how) == references,
            message=f"A new pod in {self.namespace} does not get {references}",
        )

    def deploy(self, image=None, *, replicas=1, **how):
        self.create_deployment("web", image or self.image, replicas=replicas, **how)
        self.starts_with_a_pod = replicas > 0

    def delete_tag(self, image):
        """In the registry's storage, since its API deletes only manifests."""
        repository, _, tag = image.partition("/")[2].partition(":")
        shutil.rmtree(self.private.folder / "docker/registry/v2/repositories" / repository / "_manifests/tags" / tag)


@dataclass
class Restarts:
    apps: dict[str, App]
    # By case and container, the rows of `get workloads` from before the restart.
    rows: dict[str, dict[str, dict]]
    selectors: dict[str, str]

    def outcome(self, name):
        return self.apps[name].outcome(self.selectors[name])


@pytest.fixture(scope="session")
def restarts(scene, local_registry, tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with LocalRegistry(folder("unrecorded"), users={}) as unrecorded, LocalRegistry(folder("public")) as public:
        apps = {name: App(scene, name, local_registry, unrecorded, public) for name in CASES}
        plays = [CASES[name].play(app) for name, app in apps.items()]
        for play in plays:
            next(play)
        for app in apps.values():
            if app.starts_with_a_pod:
                app.running("web")
        for play in plays:
            next(play, None)

        scene.pullplane("scan", "--check-host", unrecorded.address, "--check-host", public.address, status=1)
        found = scene.pullplane.get("workloads", "--kind", "Deployment")
        rows = {
            name: {row["container"]: row for row in found if row["namespace"] == app.namespace}
            for name, app in apps.items()
        }
        yield Restarts(apps, rows, {name: app.restart("web") for name, app in apps.items()})
