"""Starts a child process that cannot outlive this one, even when this one is killed.

Only Linux can promise that. Elsewhere the child is an ordinary one.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

# Runs in the child, sets its parent-death signal, and execs the command. Unlike `preexec_fn`, this is thread-safe.
_LAUNCHER = """
import ctypes, os, signal, sys
parent, death_signal, *command = sys.argv[1:]
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(int(death_signal)))
if os.getppid() != int(parent):
    sys.exit(1)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try:
    os.execvp(command[0], command)
except OSError as error:
    sys.exit(f"Cannot run {command[0]}: {error.strerror}")
"""


def start_child(command: Sequence[str], death_signal: signal.Signals, **options: Any) -> subprocess.Popen[bytes]:
    """Start `command` in a session of its own. It gets `death_signal` when this process ends."""
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
    if sys.platform != "linux":
        return subprocess.Popen(command, **options)

    launcher = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid()), str(death_signal.value), *command]
    started: Future[subprocess.Popen[bytes]] = Future()

    # The kernel sends the signal when the starting *thread* ends, so that thread must last as long as the child.
    def hold() -> None:
        try:
            process = subprocess.Popen(launcher, **options)
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(process)
            process.wait()

    threading.Thread(target=hold, name=f"child {command[0]}", daemon=True).start()
    return started.result()


def how_it_ended(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def end_forks_with_their_parents() -> None:
    """From now on, a forked copy of this process is killed when the thread that forked it ends. So are its forks."""
    if sys.platform == "linux":
        import ctypes

        prctl, pr_set_pdeathsig = ctypes.CDLL(None).prctl, 1
        os.register_at_fork(after_in_child=lambda: prctl(pr_set_pdeathsig, ctypes.c_ulong(signal.SIGKILL)))
