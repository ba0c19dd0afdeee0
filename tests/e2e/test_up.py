import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.visitor import Visitor
from tests.support.sandbox import program
from tests.support.waiting import eventually


def processes():
    """The parent and the command line of each live process, by its id."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True, errors="replace")
    rows = [line.split(None, 3) for line in table.splitlines()]
    return {int(row[0]): (int(row[1]), row[-1]) for row in rows if not row[2].startswith("Z")}


def family(pid):
    everyone, found = processes(), {pid}
    while more := {child for child, (parent, _) in everyone.items() if parent in found} - found:
        found |= more
    return found


def server_of(up):
    return next((pid for pid, (parent, line) in processes().items() if parent == up.pid and " serve " in line), None)


def test_up_prints_the_password_once_restarts_a_child_and_stops_cleanly(never_run):
    up = never_run.start("up")
    [password] = re.findall(r"password (\S+)", up.log)
    assert "Log out" in Visitor(up).log_in("admin", password)

    first = server_of(up)
    os.kill(first, signal.SIGKILL)
    eventually(lambda: server_of(up) not in (None, first))
    up.wait_until_ready()

    started = family(up.pid)
    assert up.stop() == 0
    eventually(lambda: not started & set(processes()), message="Processes were left behind")
    assert "Traceback" not in up.log

    again = never_run.start("up")
    assert "password" not in again.log
    assert "Cannot listen" in never_run("up", "--bind", again.url.removeprefix("http://"), status=2).err
    assert again.stop(signal.SIGINT) == 0


def test_the_demo_shows_secrets_in_a_real_cluster_and_leaves_nothing_behind(never_run):
    for name in "etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "docker-registry":
        program(name)
    (never_run.folder / "kubeconfig").write_text("reading this would fail: [")
    never_run.env["KUBECONFIG"] = str(never_run.folder / "kubeconfig")

    demo = never_run.start("demo", wait=False)

    for moment in "Starting two local clusters", "Admin site":
        eventually(lambda moment=moment: moment in demo.log, timeout=120)
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", int(demo.url.rpartition(":")[2]))).close()
    demo.wait_until_ready()

    assert "Log out" in Visitor(demo).log_in(*re.search(r"Login +(\S+) / (\S+)", demo.log).groups())
    kubectl = shlex.split(re.search(r"See it +(.+)", demo.log)[1])
    eventually(lambda: "acme-pull" in subprocess.run(kubectl, capture_output=True, text=True).stdout, timeout=60)
    assert "shop-pull" in subprocess.run(kubectl, capture_output=True, text=True).stdout
    member = Visitor(demo).log_in(*re.search(r"Member +(\S+) / (\S+)", demo.log).groups())
    assert ("shop-pull" in member, "acme-pull" in member) == (True, False)
    toured = never_run.env | {"PULLPLANE_HOME": re.search(r"PULLPLANE_HOME=(\S+)", demo.log)[1]}
    commands = [shlex.split(line) for line in re.findall(r"^  (\S*manage\.py .*)", demo.log, re.M)]
    said = [
        subprocess.run([sys.executable, *one], env=toured, capture_output=True, text=True).stdout for one in commands
    ]
    expected = "FAILS      Deployment reports/nightly-report", "waits for promotion", "remaining clusters", "goes back"
    assert all(words in text for words, text in zip(expected, said, strict=True)), said
    started = family(demo.pid)
    assert demo.stop(signal.SIGINT) == 0
    eventually(lambda: not started & set(processes()), message="Processes were left behind")
    assert not Path(re.search(r"PULLPLANE_HOME=(\S+)", demo.log)[1]).exists()
    assert not never_run.home.exists()
