"""Puts our jobs on django-q2's queue. An enqueue is an INSERT, so it commits with the change that needs it."""

from datetime import timedelta

from django.utils import timezone

from controlplane.models import writing
from controlplane.runtime.clock import horizon

JOBS = "controlplane.engine.jobs"
# Less than the hour after which the queue hands a job out again.
LONG_SECONDS = 3300


def enqueue(job: str, *arguments: str) -> None:
    """Does nothing if the same job is still waiting (see `broker`)."""
    from django_q.tasks import async_task

    with writing():
        async_task(f"{JOBS}.{job}", *arguments)


def enqueue_long(path: str) -> None:
    """For the one job that may run for most of an hour, which has a worker to itself. `path` names its function."""
    from django_q.tasks import async_task

    with writing():
        async_task(path, timeout=LONG_SECONDS)


def wake() -> None:
    enqueue("react")


def define_schedule() -> None:
    """Keeps our one schedule and deletes any other, since a Schedule row can run any function that it names."""
    from django_q.models import Schedule

    with writing():
        Schedule.objects.exclude(name="tick", func=f"{JOBS}.tick").delete()
        if not Schedule.objects.exists():
            Schedule.objects.create(name="tick", func=f"{JOBS}.tick", schedule_type=Schedule.MINUTES, minutes=1)


def repair_schedule() -> None:
    """A fast clock leaves the next tick far ahead. No job would run until then, so no job can be the one to mend it."""
    from django_q.models import Schedule

    if (postponed := Schedule.objects.filter(next_run__gt=horizon() + timedelta(minutes=1))).exists():
        postponed.update(next_run=timezone.now())
