"""Processes under measurement. They take turns, because a machine's speed drifts more than the gaps between them."""

import os
import re
import resource
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from controlplane.runtime.children import start_child

TURN_SECONDS = 1.0
LONGEST_SECONDS = 900


class Contender:
    """A command that runs only when it is given a turn. `seconds` is the sum of its turns, start-up included."""

    def __init__(self, command, log, env, status=0):
        """`status` is the exit status that it must end with."""
        self._command, self._log, self._env = [str(part) for part in command], log, env
        self._status = status
        self._process = None
        self.seconds = self.cpu_seconds = self.peak_megabytes = 0.0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self._process:
            self.resume()
            self._process.terminate()
            try:
                self._process.wait(30)
            finally:
                self._process.kill()

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def running(self):
        return self._process is None or self._process.poll() is None

    def resume(self):
        if self._process:
            self._process.send_signal(signal.SIGCONT)
            return
        with self._log.open("wb") as log:
            self._process = start_child(
                self._command, signal.SIGKILL, stdout=log, stderr=subprocess.STDOUT, env=self._env
            )

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    @contextmanager
    def paused(self):
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def take_turn(self):
        """Returns whether it has ended."""
        started, reaped = time.monotonic(), _cpu_of_ended_children()
        self.resume()
        while self.running and time.monotonic() - started < TURN_SECONDS:
            self.look()
            time.sleep(0.01)
        self.pause()
        self.seconds += time.monotonic() - started
        if ended := not self.running:
            self.cpu_seconds = _cpu_of_ended_children() - reaped
        assert self._process.returncode in (None, self._status), f"{' '.join(self._command)} failed:\n{self.output}"
        assert self.seconds < LONGEST_SECONDS, f"{' '.join(self._command)} did not end:\n{self.output}"
        return ended

    def look(self):
        """Brings `cpu_seconds` and `peak_megabytes` up to date while it runs."""
        folder = Path(f"/proc/{self._process.pid}")
        with suppress(OSError):
            ticks = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
            self.cpu_seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            if peak := re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text()):
                self.peak_megabytes = int(peak[1]) * 1024 / 1e6
        return self

    def share_of_a_core(self, seconds):
        before, started = self.look().cpu_seconds, time.monotonic()
        time.sleep(seconds)
        assert self.running, f"{' '.join(self._command)} ended:\n{self.output}"
        return (self.look().cpu_seconds - before) / (time.monotonic() - started)

    def wait_until_quiet(self, seconds):
        deadline = time.monotonic() + LONGEST_SECONDS
        while self.share_of_a_core(seconds) * seconds > 0.025:
            assert time.monotonic() < deadline, f"{' '.join(self._command)} never came to rest:\n{self.output}"


def race(*contenders):
    """Runs each to its end, one at a time, in alternating turns."""
    left = list(contenders)
    while left:
        left = [contender for contender in left if not contender.take_turn()]
    return contenders


def _cpu_of_ended_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
