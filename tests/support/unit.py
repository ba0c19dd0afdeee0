"""A pytest plugin for `make test-unit`: with --unit, only the tests that need no server or other process run.

A test that asks for a server's fixture, or is marked `slow`, is deselected. Any other is stopped and skipped at the
moment that it tries to start a process or to open a port. So a new test needs no mark, and none can start a server.
"""

import sys

import pytest

# Only a shortcut: a test that uses a fixture which is missing here is skipped instead.
SERVER_FIXTURES = {
    "aws",
    "chromium",
    "control_plane",
    "harbor",
    "helm",
    "live_server",
    "local_registry",
    "migrated_home",
    "never_run",
    "release_tree",
    "running_provider",
    "second_control_plane",
    "serve",
    "simulator",
    "start_stand_in",
    "vault",
}
# Python's audit events. The last is raised by `program`, before it would download anything.
STARTING_EVENTS = {
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.system",
    "socket.bind",
    "subprocess.Popen",
    "tests.program",
}


class NeedsServer(Exception):
    """Not pytest's own Skipped, which is no Exception, and so would not be passed on from another thread."""


def pytest_addoption(parser):
    parser.addoption("--unit", action="store_true", help="run only the tests that need no server or other process")


def pytest_configure(config):
    if config.getoption("--unit"):
        config.pluginmanager.register(UnitRun())


def _is_unit(item):
    return SERVER_FIXTURES.isdisjoint(item.fixturenames) and not item.get_closest_marker("slow")


class UnitRun:
    def __init__(self):
        self._refused = False

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[item for item in items if not _is_unit(item)])
        items[:] = filter(_is_unit, items)
        # Not sooner, because libraries probe the machine when they are imported: urllib3 binds to ::1.
        sys.addaudithook(self._refuse)

    def _refuse(self, event, arguments):
        if event in STARTING_EVENTS:
            self._refused = True
            raise NeedsServer(event)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        # The flag covers a test that caught the error. The type covers a shared fixture, whose error pytest repeats.
        if self._refused or (call.excinfo and call.excinfo.errisinstance(NeedsServer)):
            try:
                raise pytest.skip.Exception("it needs a server or another process")
            except pytest.skip.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()
        self._refused = False
