"""The steps of docs/operations.md, with real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3

from controlplane.runtime.threads import parallel_map
from controlplane.sandbox.process import free_port
from tests.support.postgres import LocalPostgres
from tests.support.product import binding, registry
from tests.support.programs import program
from tests.support.waiting import eventually

OLD, NEW = "o" * 32, "n" * 32
FREEZE_WHILE_WRITING = """
import signal
from controlplane.models.installation import writing
with writing():
    print("holding the lock")
    signal.raise_signal(signal.SIGSTOP)
"""


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    program("postgres")
    with LocalPostgres(tmp_path_factory.mktemp("postgres"), durable=False) as server:
        yield server


def deliver(pullplane, kube, kubeconfig):
    namespace = kube.namespace("a")
    pullplane.apply({"kind": "Cluster", "name": "main", "kubeconfig": kubeconfig}, registry(), binding(kube))
    pullplane.sync()
    return namespace


def test_a_restored_sqlite_backup_does_not_roll_the_fleet_back(installed, kube, kubeconfig):
    namespace, backup = deliver(installed, kube, kubeconfig), installed.folder / "backup"
    installed("backup", backup)
    installed.apply(registry(password="second-password"))
    installed.sync()

    for path in installed.home.glob("pullplane.sqlite3*"):
        path.unlink()
    shutil.copy(backup, installed.database)

    assert "an older backup was restored" in installed.sync(status=1).out
    assert kube.password(namespace, "pull") == "second-password"


def test_an_installation_moves_to_postgresql_and_through_its_backup(installed, kube, kubeconfig, postgres):
    deliver(installed, kube, kubeconfig)
    first, second, dump = (
        postgres.create_database("first"),
        postgres.create_database("second"),
        installed.folder / "dump",
    )
    installed.env["PULLPLANE_DATABASE_URL"] = first

    installed.env["PULLPLANE_ENCRYPTION_KEYS"] = NEW
    assert "do not open" in installed("import_sqlite", installed.database, status=2).err
    del installed.env["PULLPLANE_ENCRYPTION_KEYS"]
    parallel_map(lambda _: installed("migrate"), range(2))
    installed("import_sqlite", installed.database)
    assert "already in use" in installed("import_sqlite", installed.database, status=2).err
    subprocess.run([postgres.program("pg_dump"), "--file", dump, first], check=True)
    subprocess.run([postgres.program("psql"), "--quiet", "--file", dump, second], check=True, capture_output=True)
    installed.env["PULLPLANE_DATABASE_URL"] = second

    installed.apply(registry("another"))
    assert installed.sync().out == "main: nothing to change\n"


def test_a_process_that_freezes_in_a_transaction_does_not_stop_the_others(never_run, postgres):
    never_run.env["PULLPLANE_DATABASE_URL"] = postgres.create_database("frozen")
    never_run("migrate")
    frozen = never_run.start("shell", "--command", FREEZE_WHILE_WRITING)
    eventually(lambda: "holding the lock" in frozen.log)

    assert never_run.apply(registry()).out == "Registry reg created\n"
    assert frozen.alive


def test_the_key_changes_while_the_server_keeps_answering(never_run):
    never_run.env["PULLPLANE_ENCRYPTION_KEYS"] = OLD
    never_run.apply(registry())
    token = never_run.admin_token()
    never_run.env["PULLPLANE_ENCRYPTION_KEYS"] = f"{OLD},{NEW}"
    server = never_run.start("serve")

    never_run.env["PULLPLANE_ENCRYPTION_KEYS"] = f"{NEW},{OLD}"
    assert never_run("rekey").out.startswith("4 secrets")

    assert server.request("GET", "/api/v1/registries/reg/", token=token).status == 200
    never_run.env["PULLPLANE_ENCRYPTION_KEYS"] = NEW
    assert never_run.apply(registry()).out == "Registry reg unchanged\n"
    never_run.env["PULLPLANE_ENCRYPTION_KEYS"] = OLD
    assert "do not open this database" in never_run("watch", status=2).err


def test_the_deployment_check_is_clean_behind_https(installed):
    installed.env["PULLPLANE_URL"] = "https://pullplane.example.com"

    assert "no issues" in installed("check", "--deploy", "--fail-level", "WARNING").out


def test_the_background_processes_answer_probes_and_log_json(installed, kubeconfig):
    installed.apply({"kind": "Cluster", "name": "main", "kubeconfig": kubeconfig})
    installed.env["PULLPLANE_LOG_FORMAT"] = "json"
    running = {name: start_with_probe(installed, name) for name in ("qcluster", "watch")}

    line = json.loads(eventually(lambda: running["watch"].log).splitlines()[0])
    assert (line["level"], line["message"]) == ("info", "Watching main")
    assert [process.stop() for process in running.values()] == [0, 0]


def test_qcluster_ends_when_all_its_processes_are_signalled_at_once(installed):
    """As systemd stops a service."""
    jobs = start_with_probe(installed, "qcluster")

    # Freezing the others lets the first process act on its signal before they die, unless they are slow to freeze.
    os.killpg(jobs.pid, signal.SIGSTOP)
    os.killpg(jobs.pid, signal.SIGTERM)
    os.kill(jobs.pid, signal.SIGCONT)
    eventually(lambda: answers(jobs) or not jobs.alive)
    with suppress(ProcessLookupError):
        os.killpg(jobs.pid, signal.SIGCONT)

    assert jobs.process.wait(30) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="finds the process through /proc")
def test_qcluster_fails_when_its_sentinel_is_killed(installed):
    """So that a service manager starts it again."""
    jobs = start_with_probe(installed, "qcluster")
    sentinel = int(Path(f"/proc/{jobs.pid}/task/{jobs.pid}/children").read_text())

    os.kill(sentinel, signal.SIGKILL)

    assert jobs.process.wait(30) == 1
    assert "Error: The process that runs the workers was killed by signal 9" in jobs.log
    eventually(lambda: jobs.reaped, message="Its workers are still running")


def start_with_probe(installed, name):
    address = f"127.0.0.1:{free_port()}"
    running = installed.start(name, "--health-bind", address)
    running.url = f"http://{address}"
    eventually(lambda: answers(running), timeout=60)
    return running


def answers(process):
    with suppress(urllib3.exceptions.HTTPError):
        return process.request("GET", "/healthz").status == 200


@pytest.mark.parametrize("command", [("get", "clusters"), ("migrate",)])
def test_a_database_url_that_cannot_be_used_ends_in_a_sentence(never_run, postgres, command):
    other = never_run.folder / "notes.txt"
    other.write_text("This is no database. " * 20)
    for url in f"sqlite:///{other}", f"{postgres.url()}?bogus=1":
        never_run.env["PULLPLANE_DATABASE_URL"] = url
        assert never_run(*command, status=2).err.startswith("Error: The database")
    assert other.read_text() == "This is no database. " * 20
