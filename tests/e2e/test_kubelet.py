"""Pulls by a real kubelet with containerd. The scenarios are in tests/node/pulls.py."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.node.machine import isolated, require_a_machine_for_a_node
from tests.support.waiting import eventually

# Loading the other plugins would take seconds.
PLUGINS = ("--disable-plugin-autoload", "-p", "django", "-p", "timeout", "-p", "no:cacheprovider")
PYTEST = (sys.executable, "-m", "pytest", *PLUGINS)


@pytest.fixture(autouse=True)
def machine():
    require_a_machine_for_a_node()


def test_pods_pull_and_recover_on_a_real_node(tmp_path):
    log, inside = tmp_path / "pytest.log", tmp_path / "inside"
    command = [*PYTEST, "tests/node/pulls.py", "--verbose", "--exitfirst", "--basetemp", inside]
    with isolated(command, log) as inner:
        status = inner.wait(240)
    shutil.rmtree(inside / "cluster0" / "etcd", ignore_errors=True)
    report = log.read_text(errors="replace")
    assert status == 0, f"{report}\nThe logs of all programs are in {inside}."
    skipped = [line for line in report.splitlines() if line.startswith("SKIPPED")]
    assert all("admission policies need" in line for line in skipped), report


def test_a_killed_node_leaves_no_process_and_no_mount(tmp_path):
    log, point = tmp_path / "log", tmp_path / "mounted"
    point.mkdir()
    # It detaches a process, as containerd does with each pod's shim.
    script = f"mount -t tmpfs tmpfs '{point}'; setsid --fork sleep 300; readlink /proc/self/ns/mnt; sleep 300"
    with isolated(["sh", "-ec", script], log) as inner:
        namespace = eventually(log.read_text).strip()
        assert _processes_in(namespace), namespace
        assert not point.is_mount()
        inner.kill()
        eventually(lambda: not _processes_in(namespace), message="A process outlived the kill")


def _processes_in(mount_namespace):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/mnt"):
        with suppress(OSError):
            found += [link] if str(link.readlink()) == mount_namespace else []
    return found
