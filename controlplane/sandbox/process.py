"""Runs the sandbox's servers: a port to listen on, a log file, and a wait until they answer."""

import os
import random
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from controlplane.errors import SetupError
from controlplane.runtime.children import start_child

LOOPBACK = "127.0.0.1"

# Below the kernel's ephemeral range, so that no outgoing connection takes a port while its server is down.
_PORTS = range(10_000, 32_000)
_handed_out: set[int] = set()


class StartFailed(SetupError):
    """A server exited or stayed silent. The text ends with its log."""


def free_port() -> int:
    # SystemRandom, because processes that seed `random` alike would all pick the same port.
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in _handed_out and _can_bind(port):
            _handed_out.add(port)
            return port
    raise SetupError(f"No port between {_PORTS.start} and {_PORTS.stop} is free on {LOOPBACK}.")


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


class Process:
    """A running child that appends its output to `log` and dies with this process."""

    def __init__(self, command: Sequence[str | Path], log: Path, variables: Mapping[str, str] | None = None) -> None:
        self.name = Path(command[0]).name
        self.log = log
        # The user's ETCD_*, REGISTRY_*, KUBECONFIG and proxy variables must not configure a sandbox.
        environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(log.parent), **(variables or {})}
        with log.open("ab") as output:
            self._child = start_child(
                [str(part) for part in command], signal.SIGKILL, stdout=output, stderr=output, env=environment
            )
        self.pid = self._child.pid

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if (status := self._child.poll()) is not None:
                raise self._failure(f"exited with status {status}")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout:g} s")
            time.sleep(0.05)

    def stop(self) -> None:
        # Kill outright: the data is thrown away, and kube-apiserver takes up to a minute to stop with open watches.
        self._child.kill()
        self._child.wait()

    def _failure(self, what: str) -> StartFailed:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])
        return StartFailed(f"{self.name} {what}. The end of {self.log}:\n{tail}")
