import pytest

from tests.bindings.harbor.conftest import no_login_lock, scene
from tests.bindings.inventory.conftest import here, kube

__all__ = ["here", "kube", "no_login_lock", "scene"]


@pytest.fixture(params=["config-json", "basic-auth", "argocd-repository"])
def secret_type(request):
    return request.param
