import pytest

from tests.bindings.vault.scene import Store
from tests.certs.conftest import clock
from tests.controlplane.api.caller import Caller, make_user
from tests.support.vault import LocalVault

__all__ = ["clock"]


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    with LocalVault(tmp_path_factory.mktemp("vault")) as server:
        yield server


@pytest.fixture
def store(vault, settings, tmp_path):
    # If the tests run in a pod, its token stays where it is.
    settings.VAULT_JWT_PATH = str(tmp_path / "jwt")
    return Store(vault)


@pytest.fixture
def editor(pullplane):
    """The API, as someone who may change Registries and is no superuser."""
    return Caller.of(pullplane, make_user("add_registry", "change_registry"))
