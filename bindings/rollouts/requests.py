"""Promoting and rolling back. The commands, the API and the admin all come through here. Each returns notes to show."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from bindings.models import LoginVersion, Registry, VersionState
from bindings.records.registries import REGISTRIES
from bindings.registry.check import CheckResult
from bindings.rollouts import checks
from bindings.rollouts.advancing import catch_up, halt_message
from bindings.rollouts.steps import changing, go_on
from bindings.sources import SOURCES, verdicts, vetting
from bindings.sources.logins import Polled
from bindings.sources.proof import prove
from bindings.sources.versioning import is_in_step
from bindings.versions.history import History, login_of
from bindings.versions.status import VersionReason, own_status, refresh_status
from controlplane.access.actor import Actor
from controlplane.engine.chores import ChoreRun
from controlplane.engine.plan import Options
from controlplane.errors import Conflict, Invalid, Unconfirmed
from controlplane.models import Action, Catalog, Door, writing
from controlplane.records.rotating import Caution


def versions_to_change(registry: Registry, actor: Actor, *, earlier: bool = False) -> History:
    """With `earlier`, those that a Registry has from before it went over to short-lived logins will do."""
    REGISTRIES.require(actor, "change", registry)
    if registry.deletion:
        raise Conflict(f"The Registry {registry.name} is being deleted.")
    former = earlier and LoginVersion.objects.filter(registry=registry.name).exists()
    if not (SOURCES[registry.auth].versioned or former):
        raise Invalid(f"With auth: {registry.auth}, logins are short-lived and have no versions.")
    if not is_in_step(registry, History.of(registry.name)):
        catch_up(actor)
    return History.of(registry.name)


def _unconfirmed(actor: Actor, why: str) -> Unconfirmed:
    how = "Press Promote anyway" if actor.door == Door.ADMIN else "Add --yes or ?confirm=true"
    return Unconfirmed(f"{why} {how} to confirm.")


def is_held_back(registry: Registry) -> bool:
    return own_status(registry).reason in vetting.CONFIRMABLE


def promote(registry: Registry, actor: Actor, *, to_all: bool = False, confirm: bool = False) -> list[str]:
    judged = versions_to_change(registry, actor)
    head, held_back = judged.rolling, is_held_back(registry)
    # The status names `promote --yes` as the way to take a held-back login, also while an older one is rolling out.
    if held_back and (head is None or (confirm and not to_all)):
        return _follow_anyway(registry, actor, confirm=confirm)
    if head is None:
        raise Conflict(f"The Registry {registry.name} has no rollout under way.")
    failure, doubts = checks.judge_head(registry, judged, timezone.now())
    if failure and not confirm:
        with writing():
            due_at = timezone.now() + timedelta(minutes=settings.CHECK_MINUTES)
            row = LoginVersion.objects.filter(pk=head.pk, state=VersionState.ROLLING_OUT)
            row.update(
                reason=VersionReason.ROLLOUT_HALTED, message=halt_message(registry, head, failure), due_at=due_at
            )
            refresh_status(Registry.objects.get(pk=registry.pk), History.of(registry.name))
        if held_back and not to_all:
            raise Conflict(f"{failure} {own_status(registry).message}")
        raise _unconfirmed(actor, failure)
    with changing(registry, judged) as history:
        notes = [go_on(registry, history, to_all=to_all), *map(Caution, filter(None, [failure, *doubts]))]
        actor.event("Registry", registry.name, Action.PROMOTED, " ".join(notes)).save()
    return notes


def _follow_anyway(registry: Registry, actor: Actor, *, confirm: bool) -> list[str]:
    if not confirm:
        raise _unconfirmed(actor, own_status(registry).message)
    life_cycle, before = Polled(registry, Catalog()), registry.fetch_count
    life_cycle.confirmed = True
    life_cycle.refresh(ChoreRun(actor, Options(ignore_backoff=True)))
    if registry.fetch_count == before:
        raise Conflict(f"The source's login was not taken. {registry.message}")
    return [f"It follows its source again. {registry.message}"]


def rollback_doubts(registry: Registry, history: History) -> tuple[CheckResult, list[str], list[str]]:
    """The check of the fallback, what needs confirming, and what could not be checked. Raises if it cannot be used."""
    head, fallback = history.head, history.fallback
    if not (head and fallback):
        kept = "Only the login before the current one is kept, and not across a change of address."
        raise Conflict(f"The Registry {registry.name} has no previous login to go back to. {kept}")
    result = checks.check(registry, fallback, timezone.now())
    if result.verdict in verdicts.REFUSALS:
        raise Conflict(f"Version {fallback.number} no longer works, so version {head.number} stays. {result.message}")
    unchecked = checks.doubt_in(result, f"version {fallback.number}")
    if history.rolling:
        # The clusters that wait have it already, so going back to it needs no proof.
        return result, [], unchecked
    proof = prove(registry, login_of(fallback), registry, login_of(head))
    failure = proof.failure(f"Version {fallback.number}", f"version {head.number}")
    return result, [*unchecked, *filter(None, [failure])], proof.doubts


def roll_back(registry: Registry, actor: Actor, *, confirm: bool = False) -> list[str]:
    judged = versions_to_change(registry, actor)
    result, questions, doubts = rollback_doubts(registry, judged)
    if questions and not confirm:
        raise _unconfirmed(actor, " ".join(questions))
    with changing(registry, judged) as history:
        head = history.head
        history.roll_back()
        assert head
        done = f"Version {hold_head(registry, history, result).number} goes back to every cluster"
        notes = [f"{done}, and version {head.number} is rolled back.", *map(Caution, [*questions, *doubts])]
        actor.event("Registry", registry.name, Action.ROLLED_BACK, " ".join(notes)).save()
    return notes


def hold_head(registry: Registry, history: History, result: CheckResult) -> LoginVersion:
    """Writes the head's login into the Registry, with the status that its check has earned."""
    head, source = history.head, SOURCES[registry.auth]
    assert head
    values = source.holding(registry, login_of(head)) | {"password_expires": head.password_expires}
    values |= verdicts.not_checked() if result is checks.OFF else verdicts.after_check(result, was_verified=False)
    # The counts move on, so that neither a save nor a fetch that began earlier can undo this.
    values |= {"generation": registry.generation + 1, "fetch_count": registry.fetch_count + 1, "source_version": ""}
    values |= {"updated_at": timezone.now()}
    if "password_expires" not in source.names:
        del values["password_expires"]
    for name, value in values.items():
        setattr(registry, name, value)
    if source.login(registry) != login_of(head):
        raise Invalid(f"With auth: {registry.auth}, Pullplane cannot put a login back. Apply the earlier one.")
    registry.save(update_fields={REGISTRIES.column_of(name) for name in values})
    return head
