"""Commits a step of a rollout, if the versions are still as they were when it was judged."""

from collections.abc import Iterator
from contextlib import contextmanager

from bindings.models import Registry
from bindings.versions.history import History
from bindings.versions.stages import called, next_stage, stages_of
from bindings.versions.status import refresh_status
from controlplane.engine.commits import commit
from controlplane.errors import Conflict


@contextmanager
def changing(registry: Registry, judged: History) -> Iterator[History]:
    """Yields the versions afresh, under the write lock, and stores them afterwards."""
    with commit(registry):
        fresh, row = History.of(registry.name), Registry.objects.filter(pk=registry.pk)
        unchanged = row.filter(generation=registry.generation, fetch_count=registry.fetch_count).exists()
        if not unchanged or fresh.position != judged.position:
            raise Conflict(f"The Registry {registry.name} has changed just now. Look at it, and try again.")
        yield fresh
        fresh.save()
        registry.refresh_from_db()
        refresh_status(registry, fresh)


def go_on(registry: Registry, history: History, *, to_all: bool) -> str:
    """Starts the next stage, and says which that is."""
    head = history.rolling
    assert head
    stage = None if to_all else next_stage(stages_of(registry.rollout), head.selectors)
    if stage:
        history.start(stage.cluster_selector)
    else:
        history.make_current(head)
    return f"Version {head.number} goes to {called(stage.cluster_selector if stage else None)}."
