"""Runs each Registry's life cycle on schedule."""

from datetime import datetime

from django.db.models import Min

from bindings.models import Registry
from bindings.sources import SOURCES, accounts, logins, verdicts
from bindings.sources.life_cycle import LifeCycle
from controlplane.engine.chores import ChoreRun
from controlplane.engine.plan import Problem
from controlplane.models import Catalog
from controlplane.runtime.threads import parallel_map


def life_cycle_of(registry: Registry, catalog: Catalog) -> LifeCycle[Registry]:
    source = SOURCES[registry.auth]
    if source.per_account:
        return accounts.ServiceLookUp(registry, catalog)
    if source.issues:
        return logins.Issued(registry, catalog)
    if source.fetches:
        return (logins.Scheduled if source.scheduled else logins.Polled)(registry, catalog)
    return logins.Given(registry, catalog)


def refresh_registries(run: ChoreRun) -> datetime | None:
    live, catalog = Registry.objects.filter(deletion=""), Catalog()
    if not run.options.dry_run:
        cycles = [life_cycle_of(registry, catalog) for registry in live.all()]
        parallel_map(lambda cycle: cycle.refresh(run), [cycle for cycle in cycles if cycle.is_due(run)])
    if run.options.dry_run or not run.opening:
        for name, phase, reason, message in live.values_list("name", "phase", "reason", "message"):
            if verdicts.is_faulty(phase, reason):
                run.problems.append(Problem("Registry", name, "", reason, message))
    due: datetime | None = live.aggregate(due=Min("due_at"))["due"]
    return min(filter(None, [due, accounts.next_look_up()]), default=None)
