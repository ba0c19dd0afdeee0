from tests.controlplane.clouds.conftest import cloud_server, clouds

__all__ = ["cloud_server", "clouds"]
