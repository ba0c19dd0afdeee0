"""The ServiceAccounts' half of the diff, made once it is known which Secrets there will be."""

from collections.abc import Iterator, Mapping, Sequence

from bindings.models.states import TargetReason
from bindings.planner import changes
from bindings.planner.desired import Unavailable, WantedSecret
from bindings.planner.disposition import Mode
from bindings.planner.links import Edit, Link, describe
from bindings.planner.observed import MOUNTABLE, Account, feeds_for
from bindings.planner.secrets import SecretDiff
from controlplane.engine.plan import Change, Subject
from controlplane.engine.writer import located
from controlplane.models.event import Action


class AccountDiff:
    def __init__(self, secrets: SecretDiff) -> None:
        self.secrets, self.decisions, self.state = secrets, secrets.decisions, secrets.state
        self._feed = feeds_for(self.state.installation).accounts
        # The served Secrets by account, with "" for the shared ones.
        self._served: dict[str, list[WantedSecret]] = {"": []}
        for wanted in secrets.served.values():
            self._served.setdefault(wanted.account, []).append(wanted)

    def changes(self) -> Iterator[Change]:
        accounts = self.state.accounts
        yield from filter(None, map(self._update, accounts.values()))
        makers = [c.wanted for c in self.secrets.ownership.claims if c.wins and self._may_create(c.wanted)]
        for name in sorted({name for one in makers for name in one.binding.accounts.names if name not in accounts}):
            if creators := [one for one in makers if one.creates(name)]:
                linking = (one for one in self._served[""] if one.binding.accounts.matches(name))
                subject = self.secrets.subject
                edits = [Edit(Action.LINK, key, subject(*one.key)) for one in linking for key in one.references]
                yield self._link(name, None, edits, creators, [subject(*one.key) for one in creators])

    def _may_create(self, wanted: WantedSecret) -> bool:
        """A per-account Secret needs its account first. A shared Secret comes before the accounts that use it."""
        waits = isinstance(wanted.content, Unavailable) and wanted.content.reason is TargetReason.ACCOUNT_MISSING
        return wanted.binding.create_accounts and (waits or self.secrets.served.get(wanted.name) is wanted)

    def _used_by(self, account: Account) -> list[WantedSecret]:
        shared = [one for one in self._served[""] if one.binding.links(account)]
        return [*shared, *self._served.get(account.name, ())]

    def _update(self, account: Account) -> Change | None:
        used = self._used_by(account)
        edits = list(self._edits(account, {key: one for one in used for key in one.references}))
        creator = self.decisions.acting(account.creator) if account.creator else None
        if (
            creator is None
            or any(one.binding.name == account.creator for one in used)
            or self.secrets.is_blocked(account.creator, creator.binding.secret_for(account.name))
        ):
            return self._link(account.name, account, edits) if edits else None
        # The binding that created this account is done with it. The account stays if anything else uses it.
        subject, removed = self.secrets.subject(account.creator), {e.secret for e in edits if e.action is Action.UNLINK}
        listed = {*account.references, *(MOUNTABLE + entry.get("name", "") for entry in account.mountable)}
        heirs = [one for one in used if one.inherits(account.name)]
        needed = heirs or any(one.references or one.account for one in used)
        if creator.mode is Mode.RELEASE or needed or account.customised or listed - removed:
            return self._link(account.name, account, edits, heirs, [subject])
        return changes.delete(self._feed, creator.cause, subject, account)

    def _edits(self, account: Account, wanted: Mapping[str, WantedSecret]) -> Iterator[Edit]:
        secrets = self.secrets
        for key, one in wanted.items():
            noted = account.links.get(key)
            inherited = (noted is not None or one.name in secrets.adopted) and noted != one.binding.name
            if not account.lists(key) or inherited:
                yield Edit(Action.LINK, key, secrets.subject(*one.key))
        for key, binding in account.links.items():
            owner, name = None if key in wanted else self.decisions.acting(binding), key.removeprefix(MOUNTABLE)
            # A binding that cannot be served keeps its links, except to a Secret that has become someone else's.
            still_its = name not in self.state.secrets or secrets.ownership.holders.get(name) == binding
            if owner and not (still_its and secrets.is_kept(binding, name)):
                action = Action.RELEASE if owner.mode is Mode.RELEASE else Action.UNLINK
                yield Edit(action, key, secrets.subject(binding, name))

    def _superseded(self, account: Account, edits: Sequence[Edit]) -> tuple[Subject, ...]:
        """The subjects for which the account loses a reference because it is to use a Secret of another name."""
        names = {self.secrets.subject(*one.key): one.name for one in self._used_by(account)}
        return tuple(
            subject
            for action, key, subject in edits
            if action is Action.UNLINK and subject in names and names[subject] != key.removeprefix(MOUNTABLE)
            if self.secrets.awaits_replacement(subject.record)
        )

    def _link(
        self,
        name: str,
        account: Account | None,
        edits: list[Edit],
        creators: Sequence[WantedSecret] = (),
        also_for: Sequence[Subject] = (),
    ) -> Change:
        actions = {edit.action for edit in edits}
        return Link(
            action=Action.CREATE if account is None else min(actions, default=Action.RELEASE),
            why=describe(edits),
            subjects=tuple(dict.fromkeys([*(edit.subject for edit in edits), *also_for])),
            destructive=Action.UNLINK in actions,
            superseded=self._superseded(account, edits) if account and Action.UNLINK in actions else (),
            removes=tuple(edit.secret for edit in edits if edit.action is Action.UNLINK),
            installation=self.state.installation,
            edits=edits,
            found=account,
            creators=[one.binding for one in creators] or (),
            disown=account is not None and bool(also_for),
            **located(self._feed, self.state.name, name, account),
        )
