"""The life cycles of a Registry's login: polled from a source, given in the record, or issued for a time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from bindings.models import Registry
from bindings.registry.check import Verdict
from bindings.registry.dockerconfig import Login
from bindings.sources import SOURCES, verdicts
from bindings.sources.base import DESTINATION, Fetched, FetchFailed, Source, redirected
from bindings.sources.life_cycle import Columns, LoginLifeCycle
from bindings.sources.versioning import note_login
from bindings.sources.vetting import CONFIRMABLE, Vetting, revocation_of
from bindings.versions.history import History
from bindings.versions.status import Status, own_status, refresh_status
from controlplane.access.actor import Actor
from controlplane.engine.backoff import LONGEST_DELAY, delay
from controlplane.engine.chores import ChoreRun
from controlplane.engine.commits import commit, refresh_statuses
from controlplane.models import Action, Phase, awaited_lease, writing
from controlplane.records.kinds import Draft

SHORTEST_RENEWAL = timedelta(seconds=30)


class Polled(LoginLifeCycle[Registry]):
    """A login that something else keeps. The chores read it again whenever it may have changed."""

    # The check of a new login, if this run has made one.
    _checked: verdicts.Checked | None = None
    # A person has asked to follow the source in spite of the proof or a rollback.
    confirmed = False
    # What the proof of a new login could not check.
    _doubts: Sequence[str] = ()

    @property
    def source(self) -> Source:
        return SOURCES[self.record.auth]

    def fetch(self) -> Fetched:
        return self.source.poll(self.record, self.catalog, self.asked_at)

    def refresh(self, run: ChoreRun) -> bool:
        registry, session = self.record, self.record.source_session
        try:
            return super().refresh(run)
        finally:
            # The session is kept whatever became of the fetch, so that a missing secret costs no login at each check.
            if registry.source_session != session:
                row = Registry.objects.filter(pk=registry.pk, generation=registry.generation)
                with writing():
                    row.update(secret_settings=registry.secret_settings)

    def is_new(self, fetched: Fetched) -> bool:
        return fetched.login != self.source.login(self.record)

    def accept(self, fetched: Fetched) -> Columns:
        return super().accept(fetched) | {"fetch_count": self.record.fetch_count + 1}

    def check(self, fetched: Fetched) -> Columns:
        if revocation := revocation_of(fetched.login):
            raise self._held_back(revocation)
        found = self._ask_registry(fetched)
        vetting = Vetting(self.record, self.record, fetched.login)
        if not self.confirmed and (objection := next(vetting.objections(), None)):
            raise self._held_back(objection)
        self._doubts = vetting.proof.doubts
        return found

    def _held_back(self, objection: FetchFailed) -> FetchFailed:
        overrule = f" To follow it anyway, run `pullplane registry promote {self.record.name} --yes`."
        message = f"The source's login is held back. {objection.message}{overrule * (objection.reason in CONFIRMABLE)}"
        return FetchFailed(objection.reason, message)

    def _ask_registry(self, fetched: Fetched) -> Columns:
        if not self.record.check_credential:
            return verdicts.not_checked()
        self._checked = verdicts.check_in_turn(self.record, fetched.login, self.asked_at)
        result = self._checked.result
        if result.verdict in verdicts.REFUSALS:
            raise FetchFailed("SourceRejected", result.message)
        if result.verdict in (Verdict.UNREACHABLE, Verdict.UNTRUSTED) and self.record.verified:
            message = f"The source has a new credential, which cannot be checked yet. {result.message}"
            raise FetchFailed("SourceUnverified", message)
        return verdicts.after_check(result, was_verified=False)

    def recheck(self, login: Login) -> Columns:
        registry = self.record
        if not registry.check_credential:
            return verdicts.not_checked()
        own = own_status(registry)
        settled = registry.verified and own.phase == Phase.READY
        checked = verdicts.check_in_turn(registry, login, self.asked_at, probe=not settled)
        result = checked.result
        if result.verdict in verdicts.INCONCLUSIVE and registry.reason in verdicts.REFUSALS.values():
            message = f"The registry refused the login, and has given no verdict since. {result.message}"
            found = verdicts.status(registry.phase, registry.reason, message)
        else:
            found = verdicts.after_check(result, was_verified=registry.verified)
            found["message"] = result.message or own.message
        if checked.remembered:
            found.pop("checked_at", None)
        return checked.on_time(found)

    def store(self, found: Columns, actor: Actor) -> None:
        super().store(self._checked.on_time(found) if self._checked else found, actor)

    def failed(self, failure: FetchFailed) -> Columns:
        if self.source.login(self.record) is None:
            return verdicts.status(Phase.ERROR, failure.reason, failure.message)
        message = f"{failure.message} The last good credential stays in place."
        return verdicts.status(Phase.DEGRADED, failure.reason, message)

    def announce(self, before: Registry, actor: Actor) -> None:
        registry = self.record
        old, new = own_status(before), Status(registry.phase, registry.reason, registry.message)
        if registry.fetch_count != before.fetch_count:
            with commit(registry):
                message = " ".join(["It has a new credential from its source.", *self._doubts])
                actor.event("Registry", registry.name, Action.FETCHED, message).save()
                if self.source.versioned:
                    note_login(registry, actor)
        else:
            if old != new:
                refresh_statuses()
            if self.source.versioned:
                refresh_status(registry, History.of(registry.name))
        if old[:2] != new[:2] and (verdicts.is_faulty(*old[:2]) or verdicts.is_faulty(*new[:2])):
            action = Action.FAILED if verdicts.is_faulty(*new[:2]) else Action.RECOVERED
            actor.event("Registry", registry.name, action, new.message).save()

    def verify(self, draft: Draft[Registry]) -> None:
        if draft.changed("auth"):
            draft.note(expires_at=None, failures=0)
        if self._has_new_origin(draft) or draft.changed("check_credential", "check_image"):
            self.asked_at = self._created_at
            super().verify(draft)

    def _has_new_origin(self, draft: Draft[Registry]) -> bool:
        stored = [name for name in self.source.names if hasattr(self.record, name) and name != "password_expires"]
        return bool(draft.changed(*DESTINATION, *stored, "auth"))

    def check_draft(self, draft: Draft[Registry], fetched: Fetched) -> None:
        if (login := self.source.login(self.record)) is None:
            return
        if revocation := revocation_of(login):
            self._object(draft, [revocation])
            return
        self._check_for_saving(draft, login)
        if draft.stored and not draft.faults and login != _stored_login(draft):
            vetting = Vetting(
                self.record, draft.stored, login, unverified=draft.unverified, unsaved=self.catalog.unsaved
            )
            if self._object(draft, list(vetting.objections())):
                draft.warnings += vetting.proof.doubts

    def _object(self, draft: Draft[Registry], objections: list[FetchFailed]) -> bool:
        """Returns whether the draft keeps its new login. An edit that only met it at the source drops it."""
        kept = _stored_login(draft)
        if objections and draft.stored and kept and not self._has_new_origin(draft):
            failure = self._held_back(objections[0])
            draft.note(**self.source.holding(self.record, kept), verified=draft.stored.verified)
            draft.note(**self.failed(failure))
            draft.warn(failure.message)
            return False
        for objection in objections:
            if objection.reason in CONFIRMABLE:
                draft.require_confirmation(objection.message)
            else:
                draft.refuse(self.source.error_field(draft), objection.message)
        return True

    def _check_for_saving(self, draft: Draft[Registry], login: Login) -> None:
        registry, field = self.record, self.source.error_field(draft)
        if not registry.check_credential:
            draft.note(**verdicts.not_checked())
            return
        if draft.unverified:
            draft.note(**verdicts.unverified("It was saved without a check."))
            return
        checked = verdicts.check_for_saving(registry, login, draft.shared, dry_run=draft.dry_run)
        result = checked.result
        replaces = login != _stored_login(draft) or bool(redirected(draft, "server"))
        if result.verdict in verdicts.REFUSALS:
            draft.refuse(field, result.message)
        elif result.verdict is Verdict.NOT_FOUND:
            draft.refuse("check_image", result.message)
        elif result.verdict in verdicts.INCONCLUSIVE and registry.verified and replaces:
            draft.refuse(field, f"{result.message} The verified credential stays. Save as unverified to replace it.")
        else:
            if result.verdict in verdicts.INCONCLUSIVE:
                draft.warn(f"It {draft.is_saved} as unverified. {result.message}")
            draft.note(**checked.on_time(verdicts.after_check(result, was_verified=registry.verified)))

    def draft_failed(self, draft: Draft[Registry], failure: FetchFailed) -> None:
        had_login = _stored_login(draft) is not None
        if (had_login or failure.final) and not draft.unverified:
            message = failure.message + " The stored credential stays." * had_login
            draft.refuse(failure.field or self.source.error_field(draft), message)
            return
        draft.warn(f"{failure.message} {draft.saved_to_retry}")
        # The old login must not be sent to a new address.
        if not had_login or draft.changed("auth", *DESTINATION):
            draft.note(fetched_username="", fetched_password="", verified=False, expires_at=None)
        draft.note(**self.failed(failure), source_version="")


class Scheduled(Polled):
    """A login in a store that announces no change. It is read at each check, and when a person asks."""

    def is_due(self, run: ChoreRun) -> bool:
        return run.opening and (run.forced or self.wait_is_over())

    def refresh(self, run: ChoreRun) -> bool:
        with awaited_lease(f"registry:{self.record.pk}", timedelta(minutes=1)) as held:
            # Another worker may just have made this check, or have logged in to the store.
            current = Registry.objects.filter(pk=self.record.pk, generation=self.record.generation).first()
            if current is None or not (held or run.forced):
                return False
            self.record = current
            return self.is_due(run) and super().refresh(run)


class Given(Polled):
    """A login that the record holds. Reading it cannot fail and never finds a new one, so it is only checked."""

    def is_due(self, run: ChoreRun) -> bool:
        # `sync` checks after its pass, so that a registry that hangs does not delay the Secrets.
        return not run.opening if run.forced else self.wait_is_over()

    def fetch(self) -> Fetched:
        return Fetched(self.source.login(self.record) or Login("", ""))

    def accept(self, fetched: Fetched) -> Columns:
        """Only drops a login that the record's previous source fetched."""
        return {"fetched_username": "", "fetched_password": ""} if self.record.fetched_password else {}


class Issued(Polled):
    """A login that expires. It is replaced at half of its life, and stays in use while replacing it fails."""

    @property
    def longest_wait(self) -> timedelta:
        """The issuer chooses a login's life, so the wait is measured from when the login was fetched."""
        registry = self.record
        if registry.failures or not (registry.due_at and registry.checked_at):
            return LONGEST_DELAY
        return registry.due_at - registry.checked_at

    def is_due(self, run: ChoreRun) -> bool:
        """`sync` ends a back-off early, but does not replace a healthy token."""
        return run.opening and (self.wait_is_over() or (run.forced and self.record.phase != Phase.READY))

    def refresh(self, run: ChoreRun) -> bool:
        with awaited_lease(f"registry:{self.record.pk}", timedelta(minutes=1)) as held:
            # If `due_at` has moved, another worker has just renewed the login.
            row = Registry.objects.filter(pk=self.record.pk, due_at=self.record.due_at)
            return bool(held) and row.exists() and super().refresh(run)

    def is_new(self, fetched: Fetched) -> bool:
        return True

    def check(self, fetched: Fetched) -> Columns:
        """Trusts the issuer unless there is an image to try. A token that fails that check is used all the same."""
        assert fetched.expires_at is not None
        now, expiry = timezone.now(), fetched.expires_at
        found = verdicts.status(Phase.READY, "", f"Its token is good until {_when(expiry)}.", verified=True)
        if self.record.check_credential and self.record.check_image:
            found = verdicts.after_check(verdicts.check(self.record, fetched.login), was_verified=True)
        due_at = now + max((expiry - now) / 2, SHORTEST_RENEWAL)
        return found | {"expires_at": expiry, "due_at": due_at, "renew_at": due_at, "failures": 0, "checked_at": now}

    def check_draft(self, draft: Draft[Registry], fetched: Fetched) -> None:
        draft.note(**self.check(fetched))

    def failed(self, failure: FetchFailed) -> Columns:
        now, expiry, failures = timezone.now(), self.record.expires_at, self.record.failures + 1
        phase, countdown = Phase.ERROR, ""
        if self.record.fetched_password and expiry:
            hours, minutes = divmod(int((expiry - now) / timedelta(minutes=1)), 60)
            if expiry > now:
                phase = Phase.DEGRADED
                countdown = f" The last good token expires in {hours} h {minutes} min, at {_when(expiry)}."
            else:
                countdown = f" The last token expired at {_when(expiry)}."
        found = verdicts.status(phase, failure.reason, failure.message + countdown)
        return found | {"failures": failures, "due_at": now + delay(failures + 3)}


def _stored_login(draft: Draft[Registry]) -> Login | None:
    return SOURCES[draft.stored.auth].login(draft.stored) if draft.stored else None


def _when(moment: datetime) -> str:
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M} UTC"
