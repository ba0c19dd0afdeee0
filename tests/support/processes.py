"""A pytest plugin: Pullplane as real processes, in a home of the test's own."""

import os
import secrets
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
import urllib3

from controlplane.runtime.children import start_child
from controlplane.sandbox.process import free_port
from tests.support.product import Operator, Ran
from tests.support.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
MANAGE = (sys.executable, str(CHECKOUT / "manage.py"))
# Without its bytecode, which an installed product has, each command would first compile for a second.
NOT_INHERITED = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "KUBECONFIG", "PULLPLANE_DATABASE_URL")
LISTENERS = ("serve", "up", "demo")


class Running:
    """A command in the background. `log` holds its standard output and its standard error."""

    def __init__(self, command, log_path, url, **options):
        self.log_path, self.url = log_path, url
        with log_path.open("wb") as log:
            self.process = start_child(command, signal.SIGTERM, stdout=log, stderr=subprocess.STDOUT, **options)
        self.pid = self.process.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def alive(self):
        return self.process.poll() is None

    def request(self, method, path, *, token=None, headers=None, **options):
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        with urllib3.PoolManager(retries=False, timeout=30) as pool:
            return pool.request(method, self.url + path, headers=headers, **options)

    def wait_until_ready(self):
        def ready():
            if not self.alive:
                pytest.fail(f"It ended with status {self.process.returncode}:\n{self.log}")
            with suppress(urllib3.exceptions.HTTPError):
                return self.request("GET", "/readyz").status == 200

        eventually(ready, timeout=120, message=f"{self.url} is not ready; see {self.log_path}")

    def stop(self, how=signal.SIGTERM):
        """Asks it to end, and returns its exit status."""
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        """As a power cut would: its workers go with it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait(60)

    @property
    def reaped(self):
        """Until init has reaped the killed workers, their leases count as held, and a restart waits for a tick."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, 0)
            return False
        return True


class Installed(Operator):
    """Change `env` for settings, and `command` for another copy of the product."""

    def __init__(self, folder, command=MANAGE):
        super().__init__(folder)
        self.command = tuple(map(str, command))
        self.home = folder / "home"
        self.started = []
        self.env = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
        self.env |= {"PULLPLANE_HOME": str(self.home), "PYTHONUNBUFFERED": "1"}
        # So that a test can tell from the output that there was no traceback, and no warning.
        self.env["PULLPLANE_TRACEBACK"] = "1"

    @property
    def database(self):
        return self.home / "pullplane.sqlite3"

    def run(self, *arguments):
        command = [*self.command, *map(str, arguments)]
        done = subprocess.run(
            command,
            env=self.env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    def start(self, name, *arguments, wait=True):
        """Any command. One that listens gets a free port, and is waited for unless `wait` is false."""
        arguments, url = list(map(str, arguments)), None
        if name in LISTENERS:
            if "--bind" not in arguments:
                arguments += ["--bind", f"127.0.0.1:{free_port()}"]
            url = f"http://{arguments[arguments.index('--bind') + 1]}"
        log_path = self.folder / f"{name}-{len(self.started)}.log"
        running = Running([*self.command, name, *arguments], log_path, url, env=self.env, cwd=self.folder)
        self.started.append(running)
        if url and wait:
            running.wait_until_ready()
        return running

    def admin_token(self, password="a-password-for-tests"):
        """Makes the superuser `admin`, and returns an API token of it."""
        self.env["DJANGO_SUPERUSER_PASSWORD"] = password
        self("createsuperuser", "--no-input", "--username", "admin", "--email", "admin@example.com")
        return self("token", "create", "admin").out.strip()

    def copy_home(self, template):
        shutil.copytree(template, self.home)
        with closing(sqlite3.connect(self.database)) as database, database:
            database.execute("UPDATE controlplane_installation SET name = ?", [secrets.token_hex(6)])

    def close(self):
        for running in self.started:
            running.kill()


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    template = Installed(tmp_path_factory.mktemp("template"))
    template("get", "clusters")
    return template.home


@pytest.fixture
def never_run(tmp_path):
    """As `installed`, but its home does not exist yet."""
    with closing(Installed(tmp_path)) as operator:
        yield operator


@pytest.fixture
def installed(never_run, migrated_home):
    """An empty installation with a name of its own. What it started is killed after the test."""
    never_run.copy_home(migrated_home)
    return never_run
