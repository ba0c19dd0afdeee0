"""The chore that carries rollouts on, and keeps asking about old logins. All that it knows is in the database."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from bindings.delivery.verdict import CLUSTER_UNSEEN, doubt_about
from bindings.models import LoginVersion, Registry, VersionState
from bindings.registry.check import Verdict
from bindings.rollouts import checks
from bindings.rollouts.progress import progress_of, waiting_clusters
from bindings.rollouts.steps import changing, go_on
from bindings.sources import SOURCES, verdicts
from bindings.sources.versioning import is_in_step, note_login
from bindings.versions import holdings
from bindings.versions.history import History
from bindings.versions.stages import Stage, called, matches_any, next_stage, stages_of
from bindings.versions.status import VersionReason, refresh_status
from controlplane.access.actor import JOB, Actor
from controlplane.engine.chores import ChoreRun
from controlplane.engine.commits import commit, refresh_statuses
from controlplane.errors import Conflict
from controlplane.models import Action, Reason, writing
from controlplane.records.rotating import listed
from controlplane.runtime.clock import horizon, is_due
from controlplane.runtime.threads import parallel_map

# How soon a watcher looks again while a stage is being delivered.
DELIVERING = timedelta(seconds=1)


def advance_rollouts(run: ChoreRun) -> datetime | None:
    if run.options.dry_run:
        return None
    histories = catch_up(run.actor)
    holdings.close_abandoned()
    if run.actor is JOB and run.opening:
        holdings.forget_old()
    return min(filter(None, parallel_map(lambda pair: _Upkeep(*pair, run).run(), histories)), default=None)


def catch_up(actor: Actor) -> list[tuple[Registry, History]]:
    """Gives a version to each login that an earlier release stored. Returns the Registries that have versions."""
    # In this order, so that a Registry is never older than its versions.
    histories, found = History.of_all(), []
    registries = {one.name: one for one in Registry.objects.filter(deletion="", auth__in=SOURCES)}
    for name, registry in registries.items():
        if is_in_step(registry, history := histories.get(name, History(name, ()))):
            found += [(registry, history)] if history.versions else []
            continue
        # A login that was revoked is refused here too, and the versions stay as they are.
        with suppress(Conflict), writing():
            for fresh in Registry.objects.filter(pk=registry.pk):
                with commit(quiet=True):
                    found.append((fresh, note_login(fresh, actor)))
    for name in histories.keys() - registries.keys():
        with writing():
            if not Registry.objects.filter(name=name).exists():
                (history := History.of(name)).end()
                history.save()
    return found


class _Upkeep:
    def __init__(self, registry: Registry, history: History, run: ChoreRun) -> None:
        self.registry, self.history, self.actor = registry, history, run.actor
        # `sync` asks at once, but only once.
        self.asked_at = timezone.now() if run.forced and run.opening else None
        self.interval = timedelta(minutes=settings.CHECK_MINUTES)

    def run(self) -> datetime | None:
        try:
            self._check_revoked()
            due = self._advance(self.history.rolling) if self.history.rolling else None
        except Conflict:
            return timezone.now() + DELIVERING
        refresh_status(self.registry, self.history)
        return due

    def _is_due(self, version: LoginVersion) -> bool:
        return self.asked_at is not None or is_due(version.due_at, self.interval)

    def _note(self, version: LoginVersion, **values: object) -> None:
        if any(getattr(version, name) != value for name, value in values.items()):
            with writing():
                if History.of(self.registry.name).position != self.history.position:
                    raise Conflict("The versions have changed.")
                vars(version).update(values)
                version.save(update_fields=list(values))

    def _is_rejected(self, version: LoginVersion) -> bool:
        if self._is_due(version):
            verdict = checks.check(self.registry, version, self.asked_at).verdict
            rejected = version.rejected if verdict in verdicts.INCONCLUSIVE else verdict is Verdict.REJECTED
            changed = rejected != version.rejected
            self._note(version, rejected=rejected, due_at=timezone.now() + self.interval)
            if changed:
                refresh_statuses()
        return version.rejected

    def _check_revoked(self) -> None:
        for version in [one for one in self.history.versions if one.state == VersionState.REVOKED and one.login]:
            if obstacle := checks.obstacle(self.registry, version):
                news = (
                    f"Version {version.number} can no longer be checked, so see that it has ended. {obstacle.message}"
                )
            elif self._is_rejected(version):
                news = f"The registry now rejects version {version.number}."
            else:
                continue
            with writing():
                self._note(version, login="")
                self._event(Action.REVOKED, news)

    def _event(self, action: str, message: str) -> None:
        self.actor.event("Registry", self.registry.name, action, message).save()

    def _advance(self, head: LoginVersion) -> datetime | None:
        *superseded, current = (one for one in self.history.served if one is not head)
        if self._is_rejected(current):
            if checks.check(self.registry, head, self.asked_at).verdict is Verdict.ACCEPTED:
                facts = f"The registry rejects version {current.number} and accepts version {head.number}"
                return self._go_on(f"{facts}, so no cluster waits.", to_all=True)
        elif dead := next(filter(self._is_rejected, superseded), None):
            return self._withdraw(dead)
        if not waiting_clusters(self.history):
            return self._go_on("No cluster is left to wait.", to_all=True)
        *earlier, selector = head.selectors
        place = f"Version {head.number} is in {called(selector)}"
        reached = [one for one in progress_of(self.registry, self.history) if one.version == head.number]
        clusters = [one for one in reached if not matches_any(earlier, one.cluster.labels)]
        promote = f"`pullplane registry promote {self.registry.name}`"
        if obstacles := list(dict.fromkeys(why for one in clusters for why in one.obstacles)):
            message = f"{place}, where {listed(obstacles)}. Mend that, or go on with {promote}."
            self._wait(head, VersionReason.ROLLOUT_HELD, message)
            return None
        # This stage may have no Secret that would reveal a restore, so the earlier stages' clusters count too.
        if restored := [one.cluster.name for one in reached if one.cluster.reason == Reason.DATABASE_RESTORED]:
            message = f"{place}, and a restored database has suspended {listed(restored)}."
            self._wait(head, VersionReason.ROLLOUT_HELD, f"{message} Mend that, or go on with {promote}.")
            return None
        if any(one.behind for one in clusters):
            self._note(head, reason="", message="")
            return timezone.now() + DELIVERING
        if head.held_at is None or head.held_at > horizon():
            self._note(head, held_at=timezone.now())
        stages = stages_of(self.registry.rollout)
        wait = next((one for one in stages if one.cluster_selector == selector), Stage(selector, "0s")).duration
        following = called(stage.cluster_selector if (stage := next_stage(stages, head.selectors)) else None)
        if wait is None:
            message = f"{place}, and waits for promotion to {following}. Go on with {promote}."
            self._wait(head, VersionReason.AWAITING_PROMOTION, message)
            return None
        assert head.held_at
        if (ends_at := head.held_at + wait) > timezone.now():
            when = f"{timezone.localtime(ends_at):%Y-%m-%d %H:%M:%S} UTC"
            self._wait(head, VersionReason.ROLLING_OUT, f"{place}, and goes to {following} at {when}.")
            return ends_at
        # After a restore, only a pass finds out that the version has been taken back since the backup.
        if unseen := [one.cluster.name for one in reached if doubt_about(one.cluster) is CLUSTER_UNSEEN]:
            message = f"{place}, and goes to {following} after the next pass over {listed(unseen)}."
            self._wait(head, VersionReason.ROLLING_OUT, message)
            return None
        return self._prove_and_go_on(head)

    def _prove_and_go_on(self, head: LoginVersion) -> datetime | None:
        if not self._is_due(head):
            return head.due_at
        failure, doubts = checks.judge_head(self.registry, self.history, self.asked_at)
        if not failure:
            return self._go_on(" ".join(doubts), to_all=False)
        self._note(head, due_at=timezone.now() + self.interval)
        self._wait(head, VersionReason.ROLLOUT_HALTED, halt_message(self.registry, head, failure))
        return head.due_at

    def _wait(self, head: LoginVersion, reason: str, message: str) -> None:
        # A promotion that was refused has said why, and that stands until the proof is due again.
        if head.reason == VersionReason.ROLLOUT_HALTED != reason and not self._is_due(head):
            return
        news = reason != head.reason and reason in (VersionReason.ROLLOUT_HELD, VersionReason.ROLLOUT_HALTED)
        self._note(head, reason=reason, message=message)
        if news:
            self._event(Action.HALTED, message)

    def _withdraw(self, dead: LoginVersion) -> datetime:
        """The current login still works, so the stages that had a superseded one go back to it and keep waiting."""
        with changing(self.registry, self.history) as history:
            history.withdraw(next(one for one in history.versions if one.pk == dead.pk))
            self._event(Action.STAGED, f"The registry rejects version {dead.number}, so no cluster is given it.")
        self.history = history
        return timezone.now() + DELIVERING

    def _go_on(self, remark: str, *, to_all: bool) -> datetime:
        with changing(self.registry, self.history) as history:
            self._event(Action.STAGED, f"{go_on(self.registry, history, to_all=to_all)} {remark}".strip())
        self.history = history
        return timezone.now() + DELIVERING


def halt_message(registry: Registry, head: LoginVersion, failure: str) -> str:
    way_out = f"Mend that, roll back, or go on with `pullplane registry promote {registry.name} --yes`."
    return f"The rollout has halted after {called(head.selectors[-1])}. {failure} {way_out}"
