"""Keeps a few long-running commands alive until this process is told to stop."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from controlplane.runtime.children import how_it_ended, start_child

# All in seconds.
GRACE = 15.0
FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
HEALTHY_AFTER = 60.0
TICK = 0.1


def supervise(
    children: Mapping[str, Sequence[str]],
    *,
    on_started: Callable[[], None] | None = None,
    inherited: Mapping[str, Sequence[int]] | None = None,
) -> int:
    """Run each named command until SIGINT, SIGTERM or SIGHUP, and return the exit status. For the main thread only.

    `on_started` is called once all are launched. Nothing is restarted or stopped until it returns.
    `inherited` has the file descriptors to pass to a child, by its name.
    """
    running = [_Child(name, command, (inherited or {}).get(name, ())) for name, command in children.items()]
    with _stop_signals() as received:
        try:
            for child in running:
                child.keep_alive()
            if on_started:
                on_started()
            while not received:
                for child in running:
                    child.keep_alive()
                time.sleep(TICK)
        finally:
            _stop(running, hurry=lambda: len(received) > 1)
    return 0


class _Child:
    def __init__(self, name: str, command: Sequence[str], inherited: Sequence[int]) -> None:
        self.name = name
        self._command = command
        self._inherited = inherited
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at = 0.0
        self._delay = FIRST_DELAY

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def keep_alive(self) -> None:
        if self._process is None:
            if time.monotonic() >= self._start_at:
                self._start()
        elif (status := self._process.poll()) is not None:
            # Kill the child's leftover workers, which would keep its port or keep taking jobs.
            self.kill_group()
            self._retry_later(how_it_ended(status))

    def ask_to_stop(self) -> None:
        # Signal only the main process: django-q2 hangs when its workers get the signal too.
        if self._process:
            self._process.terminate()

    def kill_group(self) -> None:
        if self._process:
            # macOS answers with EPERM when only zombies are left.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def _start(self) -> None:
        self._start_at = time.monotonic()
        try:
            self._process = start_child(self._command, signal.SIGTERM, pass_fds=self._inherited)
        except OSError as error:
            self._retry_later(f"could not be started ({error})")

    def _retry_later(self, what: str) -> None:
        now = time.monotonic()
        if now - self._start_at > HEALTHY_AFTER:
            self._delay = FIRST_DELAY
        _say(f"{self.name} {what}; restarting it in {self._delay:g} s.")
        self._start_at = now + self._delay
        self._delay = min(self._delay * 2, LONGEST_DELAY)


def _stop(children: Sequence[_Child], hurry: Callable[[], bool]) -> None:
    for child in children:
        child.ask_to_stop()
    deadline = time.monotonic() + GRACE
    while any(child.is_running for child in children) and time.monotonic() < deadline and not hurry():
        time.sleep(TICK)
    for child in children:
        if child.is_running:
            _say(f"{child.name} has not stopped; killing it.")
        child.kill_group()


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Collects the signals that ask for a stop."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup, keep ignoring SIGHUP.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, lambda caught, _frame: received.append(caught)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _say(line: str) -> None:
    # The terminal may be closed, and that must not stop the supervisor.
    with suppress(OSError):
        print(line, file=sys.stderr, flush=True)
