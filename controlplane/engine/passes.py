"""A pass over a cluster, or some of its namespaces: observe, read the records, plan, apply, record."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from django.conf import settings
from django.db import DatabaseError
from django.utils import timezone

from controlplane.access.actor import Actor
from controlplane.engine import cluster_status, kube_events, restores, statuses
from controlplane.engine.backoff import delay
from controlplane.engine.execution import Execution
from controlplane.engine.feeds import Feed
from controlplane.engine.late_writes import clear_up_after
from controlplane.engine.plan import Failure, Options, Plan, Problem, keep_earliest
from controlplane.engine.reconciler import Reconciler
from controlplane.engine.report import Entry, Report
from controlplane.engine.snapshot import RecordReader, Snapshot, is_enabled
from controlplane.engine.views import Scope, View, observe
from controlplane.engine.writer import Mirror
from controlplane.errors import SetupError
from controlplane.kube import OUTAGES, KubeError, KubeReason, Unreachable
from controlplane.kube.client import Client, client_for
from controlplane.models import Reason
from controlplane.runtime import counters

logger = logging.getLogger(__name__)

# A pass stops after this long, and the next continues its work.
PASS_SECONDS = 480
# After this many rounds in a row that wrote nothing, the rest is left to the next pass.
MAX_IDLE_ROUNDS = 8
# After this many rounds in a row with write conflicts, a conflict is reported as a failure.
MAX_STALE_ROUNDS = 4
# Confirmations are limited because a Secret copier can keep recreating what we delete.
MAX_CONFIRMATIONS = 3


class Interrupted(Exception):
    """Ends a pass between two reads."""


class Outcome(Enum):
    DONE = auto()
    OBSERVE_AGAIN = auto()  # The records now need other feeds: repeat this round.
    REPLAN = auto()  # The records changed: plan the pass's whole scope again.
    RETRY_STALE = auto()  # Some objects changed, or came from the cache: read their namespaces live.
    CONFIRM = auto()  # Read the whole cluster live before anything is declared gone.


class FullPlan(NamedTuple):
    """The latest plan that covered the pass's whole scope, its records, and whether it came from live reads."""

    records: Any
    plan: Plan
    live: bool


@dataclass
class Convergence:
    """One reconciler's state between the rounds of a pass. `scope` and `live` say how the next round observes."""

    scope: Scope
    live: bool = False
    full: FullPlan | None = None
    stale: frozenset[str] = frozenset()
    idle_rounds: int = 0
    stale_rounds: int = 0
    confirmations: int = 0


class Cache(Mirror, Protocol):
    def view(self, client: Client, feeds: Sequence[Feed[Any]], scope: Scope) -> View | None:
        """The cached objects, or None while any of the feeds is not synced with the cluster."""


@dataclass
class Pass:
    reader: RecordReader
    actor: Actor
    options: Options = field(default_factory=Options)
    scope: Scope = None
    cache: Cache | None = None
    workers: int = 0
    # Called between rounds and between batches. False stops the pass.
    proceed: Callable[[], bool] = lambda: True
    progress: Callable[[int, int], None] = lambda done, total: None
    seconds: float = PASS_SECONDS
    # With `options.only`: also run the reconcilers that follow that kind.
    followers: bool = False

    def run(self) -> Report:
        started, snapshot = timezone.now(), self.reader.recent()
        self.report = Report(self.reader.name, self.options.dry_run)
        self.options = replace(self.options, began=started)
        self._verified: Client | None = None
        self._ahead = 0
        self._ends_at = time.monotonic() + self.seconds
        # The records that each reconciler has brought the cluster in line with.
        self._converged: dict[Reconciler[Any], Any] = {}
        cluster = snapshot.cluster
        if cluster is None or not self.reader.may_visit(cluster):
            self.report.skipped = "suspended" if cluster and cluster.suspended else "gone"
            if cluster and cluster.ahead_revision:
                self.report.problems.append(Problem("Cluster", cluster.name, "", cluster.reason, cluster.message))
            return self.report
        whole = self.scope is None and self.options.only is None
        for reconciler in list(snapshot.records):
            chosen = self._is_for(reconciler.kind) or (self.followers and self._is_for(reconciler.follows))
            if chosen and not (reconciler.whole_cluster and self.scope is not None):
                self._attempt(reconciler)
            if (failure := self.report.failure) and (self._verified is None or failure.reason in OUTAGES):
                break
        if self.scope is None:
            client_for(cluster.name, cluster.address).close_idle(keep=1 if self.cache else 0)
        final = self.reader.recent()
        latest = final.cluster
        if latest is None and self._verified and not self.options.dry_run:
            clear_up_after(cluster, self._verified, self.scope, self.actor)
        elif latest and latest.ahead_revision:
            complete = whole and not self.report.failure and not self.reader.unsaved
            if self.options.dry_run and complete and not self.actor.plan_only:
                restores.note_plan_seen(latest, self._ahead)
        elif self.scope is None and not self.options.dry_run:
            whole = whole and latest is not None and is_enabled(latest)
            # The pass's own commits, such as a minted robot, must not make the cluster due again.
            caught_up = final.records == self._converged and final.request == snapshot.request
            revision = final.revision if caught_up else snapshot.revision
            cluster_status.record(cluster, revision, started, self.report, self.actor, whole=whole)
            if whole:
                counters.observe_pass(cluster.name, (timezone.now() - started).total_seconds())
            statuses.request(counters.flush)
        return self.report

    def _is_for(self, kind: str) -> bool:
        return self.options.only is None or self.options.only[0] == kind

    def _attempt(self, reconciler: Reconciler[Any]) -> None:
        try:
            self._converge(reconciler)
        except Interrupted:
            pass
        except KubeError as error:
            self.report.failure = Failure(error.reason, error.message)
        except (DatabaseError, SetupError):
            if self.reader.current().cluster is not None:
                raise
        except Exception:
            logger.exception("The pass over %s failed", self.reader.name)
            self.report.failure = Failure(Reason.INTERNAL_ERROR, "The pass failed. See the log.")

    def _converge(self, reconciler: Reconciler[Any]) -> None:
        """Runs rounds until the cluster matches the reconciler's records, or the rounds stop making progress."""
        state = Convergence(self.scope)
        while state.idle_rounds < MAX_IDLE_ROUNDS:
            self._stop_if_told()
            state.idle_rounds += 1
            match self._round(reconciler, state):
                case Outcome.DONE:
                    return
                case Outcome.REPLAN:
                    state.scope = self.scope
                case Outcome.RETRY_STALE:
                    state.scope, state.live = None if reconciler.whole_cluster else state.stale, True
                case Outcome.CONFIRM:
                    state.scope, state.live, state.idle_rounds = None, True, 0
                    state.confirmations += 1
        self._give_up(reconciler, state.scope)

    def _may_proceed(self) -> bool:
        if not self.proceed() or time.monotonic() > self._ends_at:
            self.report.interrupted = True
            return False
        return True

    def _stop_if_told(self) -> None:
        if time.monotonic() > self._ends_at and not self.report.entries:
            message = f"The cluster is too slow: reading it took more than the {self.seconds:g} s that a pass may take."
            raise Unreachable(KubeReason.UNREACHABLE, message)
        if not self._may_proceed():
            raise Interrupted

    def _round(self, reconciler: Reconciler[Any], state: Convergence) -> Outcome:
        """Observes `state.scope`, plans and applies the plan, once."""
        snapshot = self.reader.recent()
        earlier = snapshot.records.get(reconciler)
        if earlier is None or snapshot.cluster is None:
            return Outcome.DONE
        view = self._observe(snapshot, reconciler.feeds(earlier), state.scope, live=state.live)
        # Read the records again, so that they are never older than the objects that they are compared with.
        fresh = self.reader.current()
        self._look_for_restore(fresh, view)
        records = fresh.records.get(reconciler)
        if records is None or reconciler.feeds(records) != reconciler.feeds(earlier):
            return Outcome.OBSERVE_AGAIN
        if state.full and state.full.records != records and state.scope != self.scope:
            return Outcome.REPLAN
        plan = reconciler.plan(records, view, timezone.now(), self.options)
        if self._is_for(reconciler.kind):
            self._take_findings(reconciler, plan, state.scope)
        if self.options.dry_run:
            self.report.entries += [Entry.of(c, c.subjects) for unit in plan.units for c in unit.changes]
            self.report.statuses += [status for unit in plan.units for status in unit.statuses]
            return Outcome.DONE
        reconciler.review(records, plan, state.scope)
        entries = len(self.report.entries)
        state.stale = self._apply(snapshot, reconciler, records, view, plan, state.stale_rounds >= MAX_STALE_ROUNDS)
        state.stale_rounds = state.stale_rounds + 1 if state.stale else 0
        if wrote := len(self.report.entries) > entries:
            state.idle_rounds = 0
        if state.scope == self.scope:
            state.full = FullPlan(records, plan, view.live)
        return self._conclude(reconciler, records, state, wrote=wrote)

    def _conclude(self, reconciler: Reconciler[Any], records: Any, state: Convergence, *, wrote: bool) -> Outcome:
        """Decides what follows an applied plan, and lets the reconciler finish if the whole cluster is done."""
        if self.report.interrupted:
            return Outcome.DONE
        if (self.reader.current() if wrote else self.reader.recent()).records.get(reconciler) != records:
            return Outcome.REPLAN
        if state.stale:
            return Outcome.RETRY_STALE
        if state.full is None or self.scope is not None:
            return Outcome.DONE
        unconfirmed = wrote or not state.full.live or state.scope is not None
        if state.full.plan.needs_confirmation and unconfirmed and state.confirmations < MAX_CONFIRMATIONS:
            return Outcome.CONFIRM
        reconciler.finish(records, state.full.plan, confirmed=state.full.live, options=self.options)
        self._converged[reconciler] = records
        # `finish` can change the records, as when one step of a rotation starts the next.
        return Outcome.DONE if self.reader.recent().records.get(reconciler) == records else Outcome.REPLAN

    def _observe(self, snapshot: Snapshot, feeds: Sequence[Feed[Any]], scope: Scope, *, live: bool) -> View:
        assert snapshot.cluster is not None
        client = client_for(snapshot.cluster.name, snapshot.cluster.address)
        if self.cache and not live and (view := self.cache.view(client, feeds, scope)):
            if scope is None and not self.options.dry_run:
                cluster_status.note_login_expiry(snapshot.cluster, client)
            self._verified = client
            return view
        if self._verified is not client:
            cluster_status.verify_identity(snapshot.cluster, client, claim=not self.options.dry_run)
            self._verified = client
        return observe(client, feeds, scope, self._stop_if_told)

    def _look_for_restore(self, snapshot: Snapshot, view: View) -> None:
        if snapshot.cluster and (ahead := restores.ahead(view, snapshot.cluster, snapshot.stamp, snapshot.catalog)):
            self._ahead = max(self._ahead, ahead)
            if not self.options.dry_run:
                raise restores.suspend(snapshot.cluster, ahead, self.actor)

    def _take_findings(self, reconciler: Reconciler[Any], plan: Plan, scope: Scope) -> None:
        """Adds the plan's findings to the report, replacing the problems that earlier rounds found in this scope."""
        report = self.report
        report.problems = [
            problem
            for problem in report.problems
            if problem.kind != reconciler.kind or (scope is not None and problem.namespace not in scope)
        ] + list(plan.problems)
        report.orphans = list({*report.orphans, *plan.orphans})
        keep_earliest(report.due, plan.due.items())

    def _apply(
        self, snapshot: Snapshot, reconciler: Reconciler[Any], records: Any, view: View, plan: Plan, final: bool
    ) -> frozenset[str]:
        """Applies the plan for as long as it stays valid. Returns the namespaces that must be read again."""

        def still_valid() -> bool:
            if not self._may_proceed():
                return False
            now = self.reader.recent()
            fresh = now.records.get(reconciler)
            if fresh is None or now.cluster is None or now.cluster.address != view.client.address:
                return False
            return fresh is records or not reconciler.outdates(fresh, records)

        assert snapshot.cluster is not None
        cluster, latest = snapshot.cluster, self.reader.recent()
        execution = Execution(
            cluster, reconciler, records, view, self.cache, self.actor, self.options, self.report, latest, final
        )
        execution.run(plan, self.workers or settings.WRITE_CONCURRENCY, still_valid, self.progress)
        kube_events.post(view.client, [n for n in plan.notices if n.found.namespace not in execution.stale])
        return frozenset(execution.stale)

    def _give_up(self, reconciler: Reconciler[Any], scope: Scope) -> None:
        message = "It kept changing while Pullplane wrote. The next pass tries again."
        retry_at = timezone.now() + delay(1)
        keep_earliest(self.report.due, dict.fromkeys(scope or (), retry_at).items())
        self.report.problems += [Problem(reconciler.kind, "", ns, Reason.BUSY, message) for ns in sorted(scope or [""])]
        self.report.interrupted = self.report.interrupted or self.scope is None
