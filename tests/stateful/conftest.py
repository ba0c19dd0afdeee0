import socket
from contextlib import ExitStack

import pytest

from tests.stateful.snapshot import REGISTRIES, TOKENS
from tests.stateful.world import World


@pytest.fixture
def servers():
    """Each Registry's address. A scan contacts them, so they are loopback ports, reserved and with no listener."""
    with ExitStack() as held:
        sockets = {name: held.enter_context(socket.socket()) for name in (*REGISTRIES, TOKENS)}
        for one in sockets.values():
            one.bind(("127.0.0.1", 0))
        yield {name: "{}:{}".format(*one.getsockname()) for name, one in sockets.items()}


@pytest.fixture
def new_world(pullplane, control_plane, kubeconfig_with, stand_in, harbor, servers):
    return lambda: World(pullplane, control_plane, kubeconfig_with("--account-tokens"), harbor, servers)


@pytest.fixture
def world(new_world):
    return new_world()
