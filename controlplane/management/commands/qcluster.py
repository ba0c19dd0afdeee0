import signal
import threading
from argparse import ArgumentParser
from collections.abc import Callable
from importlib import import_module
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any

from django import db

from controlplane.engine.queue import JOBS, define_schedule, enqueue, repair_schedule
from controlplane.errors import Unavailable
from controlplane.kube.connection import preload
from controlplane.management import base
from controlplane.monitoring import probe
from controlplane.runtime import connections, files
from controlplane.runtime.children import end_forks_with_their_parents, how_it_ended
from controlplane.runtime.pacing import PacedTask

# For each worker's passes, beside the worker's own.
SHARED_CONNECTIONS = 3
REPAIR_SECONDS = 15


class Command(base.Command):
    help = "Run the scheduled jobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        probe.add_health_argument(parser)

    def run(self, **options: Any) -> None:
        from django_q.cluster import Cluster

        # Import before the fork, so that the workers share the modules and the first job does not wait for them.
        import_module(JOBS)
        preload()
        bind = probe.checked_bind(options["health_bind"])
        define_schedule()
        # Run the first tick now, since django-q2's scheduler does nothing for its first half minute.
        enqueue("tick")
        db.connections.close_all()
        files.raise_limit()
        connections.use_pool(SHARED_CONNECTIONS)
        # Workers that outlived the sentinel would go on taking jobs, with nothing to time them out or stop them.
        end_forks_with_their_parents()
        cluster = Cluster()
        cluster.start()
        if cluster.stop_event:
            _stop_on_signal(cluster.stop_event.set)
        PacedTask("schedule check", _check_schedule).wake()
        # Listen after the fork, so no worker inherits the socket.
        probe.answer_probes(bind, lambda: "")
        _end_with(cluster.sentinel)


def _end_with(sentinel: BaseProcess) -> None:
    """Waits for django-q2's sentinel, which replaces dead workers, and fails unless it was asked to stop.

    Returning earlier would begin Python's shutdown, during which 3.12 starts no thread to answer a probe.
    """
    sentinel.join()
    status = sentinel.exitcode
    if status and status != -signal.SIGTERM:
        raise Unavailable(f"The process that runs the workers {how_it_ended(status)}. Start `qcluster` again.")


def _stop_on_signal(stop: Callable[[], None]) -> None:
    """Calls `stop` from a thread, so that the process ends as soon as django-q2's sentinel does.

    `stop` waits for the sentinel to wake. It would wait for ever if the sentinel got the same signal, as under systemd.
    """
    signals: SimpleQueue[int] = SimpleQueue()

    def wait() -> None:
        signals.get()
        stop()

    threading.Thread(target=wait, daemon=True, name="stop").start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, frame: signals.put(received))


def _check_schedule() -> float:
    repair_schedule()
    return REPAIR_SECONDS
