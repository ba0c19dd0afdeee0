"""The Secrets' half of the diff: which are written, kept or removed, and what each target will say."""

from collections.abc import Iterator
from dataclasses import replace

from bindings.models.states import KIND, State, TargetReason
from bindings.planner import changes
from bindings.planner.desired import Content, MintingWrite, Unavailable, WantedSecret
from bindings.planner.disposition import Cause, Decisions, Mode, holds_lost_credential
from bindings.planner.logins import other_spellings
from bindings.planner.observed import Secret, TargetKey, TargetRow, feeds_for
from bindings.planner.ownership import Claim, Ownership
from controlplane.engine.plan import Change, Failure, Orphan, Subject
from controlplane.models.event import Action
from controlplane.models.record import Reason

TERMINATING = Failure(
    TargetReason.SECRET_TERMINATING, "The Secret is being deleted, and a finalizer holds it. Remove that."
)
LINGERING = (TargetReason.LINGERING, "Nothing here needs it any more, so it goes when linger has passed.")
HANDING_OVER = (TargetReason.HANDING_OVER, "Another binding takes this Secret over once it has a credential for it.")
# The reasons of a target that is not ready although its Secret is as it should be.
WRITTEN = (Reason.CONTESTED, TargetReason.ACCOUNT_MISSING, TargetReason.OPTED_OUT)


class SecretDiff:
    def __init__(self, decisions: Decisions, ownership: Ownership) -> None:
        self.decisions, self.ownership, self.state = decisions, ownership, decisions.state
        self.writes: list[Change] = []
        self.removals: list[Change] = []
        self.orphans: list[Orphan] = []
        self.outcomes: dict[TargetKey, TargetRow] = {}
        # By name: the Secrets that will be in place once the writes are made.
        self.served: dict[str, WantedSecret] = {}
        self.adopted: set[str] = set()
        self._feed = feeds_for(self.state.installation).secrets
        self._new_names = {successor.key for successor in ownership.successors.values()}
        self._subjects = {one.key: self._subject_for(one) for one in decisions.wanted}
        # What stays as it is: one account's Secret, or with "" for the account all that the binding has here.
        self._kept: set[TargetKey] = set()

        if self.state.namespace and self.state.namespace.terminating:
            for wanted in decisions.wanted:
                self._keep(wanted)
        for found in ownership.handovers:
            self._await_handover(found)
        for claim in ownership.claims:
            self._answer(claim)
        if self.state.namespace:
            self.removals += [*self._removals(), *self._prune_copies()]

    def subject(self, binding: str, secret: str = "") -> Subject:
        """A Secret with a former name shares its successor's subject, so it goes only once the successor is written."""
        key, owner = (binding, secret), self.decisions.by_binding[binding].binding
        if key not in self._subjects:
            if key in self.ownership.successors and holds_lost_credential(owner, self.state):
                # A lost credential goes even if the successor cannot be written.
                return Subject(KIND, binding, self.state.name, f"former {secret}", str(owner.revision))
            successor = self.ownership.successors.get(key)
            key = successor.key if successor else (binding, "" if owner.supply.per_account else owner.secret_name)
        return self._subjects.get(key) or Subject(KIND, binding, self.state.name, "", str(owner.revision))

    def is_kept(self, binding: str, secret: str) -> bool:
        return secret not in self.served and self.is_blocked(binding, secret)

    def is_blocked(self, binding: str, secret: str) -> bool:
        """Whether the binding cannot be served under this name, which may be because another binding is."""
        if not self._kept or (secret in self.served and self.served[secret].binding.name == binding):
            return False
        successor = self.ownership.successors.get((binding, secret))
        return (binding, "") in self._kept or (successor.key if successor else (binding, secret)) in self._kept

    def awaits_replacement(self, binding: str) -> bool:
        """Whether what the binding replaces here stays until the replacement works. A lost credential never does."""
        disposition = self.decisions.by_binding[binding]
        return disposition.mode is Mode.DELIVER and not holds_lost_credential(disposition.binding, self.state)

    def _backs_ended_token(self, found: Secret) -> bool:
        """Whether this is the companion of a pull Secret that is recreated, which is how a token is revoked."""
        wanted = self.served.get(found.companion_of)
        return bool(wanted and isinstance(wanted.content, MintingWrite) and wanted.content.action == Action.REPLACE)

    def _subject_for(self, wanted: WantedSecret) -> Subject:
        binding, row = wanted.binding, self.state.targets.get(wanted.key)
        in_order = row and (row.state == State.READY or row.reason in WRITTEN)
        routine = binding.rotating or (isinstance(wanted.content, MintingWrite) and wanted.content.routine)
        settled = bool(row and in_order and row.revision == binding.revision and not routine)
        item = f"former {wanted.name}" if wanted.renamed_to else wanted.account
        # Once the target of a new name says that it has failed, the Secret of the former name is kept current.
        has_fallback = wanted.key in self._new_names and not (row and row.state == State.ERROR)
        return Subject(KIND, binding.name, self.state.name, item, str(binding.revision), settled, has_fallback)

    def _keep(self, wanted: WantedSecret) -> None:
        self._kept.add(wanted.key if wanted.account else (wanted.binding.name, ""))

    def _await_handover(self, found: Secret) -> None:
        key = (self.ownership.holders[found.name], found.name)
        before, revision = self.state.targets.get(key), self.decisions.by_binding[key[0]].binding.revision
        lingers_until = before.lingers_until if before else 0
        self.outcomes[key] = TargetRow(State.WAITING, *HANDING_OVER, found.uid, revision, lingers_until)
        self._kept.add((key[0], ""))

    def _answer(self, claim: Claim) -> None:
        wanted, content, found = claim.wanted, claim.wanted.content, self.state.secrets.get(claim.wanted.name)
        uid = found.uid if found and self.ownership.holders.get(wanted.name) == wanted.binding.name else ""
        if wanted.renamed_to:
            self._subjects[wanted.key] = self._subject_for(wanted)
        if claim.conflict:
            self._refuse(wanted, State.CONFLICT, claim.conflict)
        elif not claim.wins:
            self.outcomes[wanted.key] = self.state.targets[wanted.key]
        elif isinstance(content, Unavailable):
            state, failure = State.WAITING if content.waiting else State.ERROR, Failure(content.reason, content.message)
            if content.withdrawn:
                self._conclude(wanted, state, *failure)
            else:
                self._refuse(wanted, state, failure, uid)
        elif found and found.terminating:
            self._refuse(wanted, State.ERROR, TERMINATING, uid)
        else:
            self.writes += filter(None, [self._write(claim, found)])
            self._conclude_served(wanted, uid)

    def _write(self, claim: Claim, found: Secret | None) -> Change | None:
        wanted, content, subject = claim.wanted, claim.wanted.content, self._subjects[claim.wanted.key]
        if isinstance(content, MintingWrite):
            return replace(content, subjects=(subject,))
        assert isinstance(content, Content)
        if found is None:
            return changes.create(self._feed, wanted, content, subject)
        if claim.adopts or (changes.ADOPTED in found.annotations and not wanted.account):
            self.adopted.add(found.name)
            # Images here may depend on how the Secret's former owner spelled the registry.
            if kept := other_spellings(found.contents.keys, content.servers):
                content = Content.of(wanted.shape, content.by_server, kept)
        if self.decisions.options.dry_run and content.unread:
            return changes.with_unread_logins(self._feed, wanted, content, subject, found, adopting=claim.adopts)
        return (changes.adopt if claim.adopts else changes.update)(self._feed, wanted, content, subject, found)

    def _conclude_served(self, wanted: WantedSecret, uid: str) -> None:
        self.served[wanted.name], binding = wanted, wanted.binding
        named = () if wanted.account or not wanted.references else binding.accounts.names
        if wanted.fault:
            self._conclude(wanted, State.ERROR, *wanted.fault, uid)
        elif missing := sorted(name for name in named if name not in self.state.accounts and not binding.creates(name)):
            message = f"The Secret is in place. The ServiceAccount {', '.join(missing)} does not exist yet."
            self._conclude(wanted, State.WAITING, TargetReason.ACCOUNT_MISSING, message, uid)
        elif opted_out := self._opted_out(wanted):
            message = f"The Secret is in place, but the ServiceAccount {opted_out} has opted out with pullplane/ignore."
            self._conclude(wanted, State.WAITING, TargetReason.OPTED_OUT, message, uid)
        elif wanted.renamed_to:
            message = f"This is the former name. It is kept current until {wanted.renamed_to} is delivered here."
            self._conclude(wanted, State.READY, TargetReason.RENAMING, message, uid)
        else:
            self._conclude(wanted, State.READY, *(LINGERING if wanted.lingers_until else ("", "")), uid)

    def _opted_out(self, wanted: WantedSecret) -> str:
        """Names the accounts that a shared Secret is meant for, if every one of them has opted out."""
        accounts, patterns = self.state.accounts, wanted.binding.accounts
        if wanted.account or not wanted.references or not any(account.ignored for account in accounts.values()):
            return ""
        meant = sorted(filter(patterns.matches, accounts))
        created = any(wanted.binding.creates(name) for name in patterns.names - accounts.keys())
        return "" if created or not all(accounts[name].ignored for name in meant) else ", ".join(meant[:3])

    def _refuse(self, wanted: WantedSecret, state: State, failure: Failure, uid: str = "") -> None:
        """The last good Secret stays, unless it holds a credential that was revoked, or that its team has lost."""
        self._conclude(wanted, state, *failure, uid)
        if not holds_lost_credential(wanted.binding, self.state):
            self._keep(wanted)

    def held_in(self, binding: str, secret: str, *, written: bool) -> str:
        """The versions in the binding's Secret: now, or once the planned changes are `written`."""
        owner, found = self.decisions.by_binding[binding].binding, self.state.secrets.get(secret)
        wanted = self.served.get(secret) if written else None
        if wanted and wanted.binding.name == binding:
            logins = wanted.content.logins if isinstance(wanted.content, Content) else frozenset()
        elif found and not wanted and self.ownership.holders.get(secret) == binding:
            deleted = written and any(change.name == secret for change in self.removals)
            logins = frozenset() if deleted else found.contents.logins
        else:
            return ""
        return owner.known.held_in(logins, owner.registries)

    def _conclude(self, wanted: WantedSecret, state: State, reason: str, message: str, uid: str = "") -> None:
        row = TargetRow(state, reason, message, uid, wanted.binding.revision, wanted.lingers_until)
        self.outcomes[wanted.key] = row

    def _removals(self) -> Iterator[Change]:
        state, companions = self.state, {wanted.companion for wanted in self.served.values()}
        for name, holder in self.ownership.holders.items():
            if name in self.served or name in companions:
                continue
            found, disposition = state.secrets[name], self.decisions.by_binding[holder]
            pull_secret = found.companion_of or name
            if self.is_kept(holder, pull_secret) and pull_secret in state.secrets:
                continue
            if not self.decisions.acting(holder):
                if disposition.cause is Cause.NO_RECORD and self.decisions.options.covers(holder):
                    self.orphans.append(Orphan("Secret", state.name, name, holder))
            elif disposition.mode is Mode.RELEASE or name in state.followed:
                yield changes.release(self._feed, disposition.cause, self.subject(holder, pull_secret), found)
            elif not found.terminating:
                subject = self.subject(holder, pull_secret)
                superseded = self.awaits_replacement(holder) and not self._backs_ended_token(found)
                yield changes.delete(self._feed, disposition.cause, subject, found, superseded=superseded)
            elif state.namespace and not state.namespace.terminating:
                revision = disposition.binding.revision
                self.outcomes[holder, name] = TargetRow(State.ERROR, *TERMINATING, found.uid, revision)

    def _prune_copies(self) -> Iterator[Change]:
        """A copy is an orphan: it is reported, and goes only on request."""
        options = self.decisions.options
        for name, binding in self.ownership.copies.items():
            found, subject = self.state.secrets[name], Subject(KIND, binding, self.state.name, f"copy {name}")
            if name in self.served or found.terminating or not options.covers(binding):
                continue
            if not options.prune_orphans:
                self.orphans.append(Orphan("Secret", self.state.name, name, binding))
            else:
                remove = changes.release if name in self.state.followed else changes.delete
                yield remove(self._feed, Cause.NO_RECORD, subject, found)
