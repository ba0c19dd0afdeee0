"""A pytest plugin: Pullplane in this process, driven through its commands as an operator would."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest
from django.core.management import CommandError, call_command

from controlplane.runtime import keys
from controlplane.sandbox.rights import grant


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Operator:
    """The words of the command line. `run` is the only part that knows how a command is started."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments):
        out, err, status = io.StringIO(), io.StringIO(), 0
        with redirect_stdout(out), redirect_stderr(err):
            try:
                call_command(*map(str, arguments))
            except SystemExit as stop:
                status = stop.code
            except CommandError as error:
                status = 2
                err.write(str(error))
        return Ran(status, out.getvalue(), err.getvalue())

    def __call__(self, *arguments, status=0):
        ran = self.run(*arguments)
        assert ran.status == status, f"pullplane {' '.join(map(str, arguments))}\n{ran.out}{ran.err}"
        return ran

    def apply(self, *documents, flags=(), status=0):
        manifest = self.folder / "manifest.json"
        manifest.write_text(json.dumps(documents, default=str))
        return self("apply", "-f", manifest, *flags, status=status)

    def sync(self, *flags, status=0):
        return self("sync", *flags, status=status)

    def get(self, kind, *arguments):
        return self("get", kind, *arguments, "-o", "json").json

    def status(self, kind, name):
        return self.get(kind, name)["status"]

    def targets(self, binding, *filters):
        return {target["namespace"]: target for target in self.get("targets", "--binding", binding, *filters)}


def registry(name="reg", password="first-password", **fields):
    """A Registry that is never contacted."""
    login = {"server": "registry.example.com", "username": "bot", "password": password, "check_credential": False}
    return {"kind": "Registry", "name": name, **login, **fields}


def real_registry(login, name="reg", **fields):
    where = {"server": login.server, "plain_http": True, "check_credential": True}
    return registry(name, login.password, **{**where, "username": login.username, **fields})


def binding(kube, name="pull", **fields):
    return {"kind": "PullSecretBinding", "name": name, "registries": ["reg"], "namespaces": [kube.glob], **fields}


@pytest.fixture(scope="session")
def kubeconfig(control_plane):
    """With only the rights that a plain `pullplane rbac` prints."""
    return control_plane.kubeconfig(grant(control_plane))


@pytest.fixture(scope="session")
def kubeconfig_with(control_plane):
    """With the rights that these flags of `pullplane rbac` add."""
    granted = {}

    def for_flags(*flags):
        if flags not in granted:
            granted[flags] = control_plane.kubeconfig(grant(control_plane, *flags, name=f"pullplane-{len(granted)}"))
        return granted[flags]

    return for_flags


@pytest.fixture
def pullplane(transactional_db, tmp_path):
    """An empty installation. Each test's has its own name, so tests can share a cluster."""
    from controlplane.models import Installation

    Installation.objects.all().delete()
    Installation.ensure()
    return Operator(tmp_path)


@pytest.fixture
def fleet(pullplane, kubeconfig):
    """`pullplane`, with the cluster `main` and the Registry `reg`."""
    pullplane.apply({"kind": "Cluster", "name": "main", "kubeconfig": kubeconfig}, registry())
    return pullplane


@pytest.fixture
def use_keys(pullplane, settings):
    """Sets the encryption keys. The old ones come back before the database is emptied, which encrypts again."""

    def use(*names):
        settings.ENCRYPTION_KEYS = ",".join(names)
        keys.cipher.cache_clear()

    old = settings.ENCRYPTION_KEYS
    yield use
    use(old)
