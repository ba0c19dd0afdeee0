"""Step 3: the changes for one namespace. Secrets are written, then accounts, and only then is anything deleted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bindings.planner.accounts import AccountDiff
from bindings.planner.desired import Unavailable
from bindings.planner.disposition import Decisions
from bindings.planner.observed import TargetRow
from bindings.planner.ownership import Ownership
from bindings.planner.secrets import SecretDiff
from controlplane.engine.plan import Change, Subject


class Status(NamedTuple):
    """A target as it will be if the changes for its subject succeed."""

    subject: Subject
    namespace: str
    secret: str
    before: TargetRow | None
    # None when the target is to go.
    after: TargetRow | None
    # The versions that the Secret keeps if it cannot be written or deleted.
    holds: str = ""


class NamespacePlan(NamedTuple):
    changes: list[Change]
    statuses: list[Status]
    secrets: SecretDiff


def diff(decisions: Decisions, ownership: Ownership) -> NamespacePlan:
    secrets = SecretDiff(decisions, ownership)
    accounts = AccountDiff(secrets).changes() if decisions.state.namespace else ()
    changes = [*secrets.writes, *accounts, *secrets.removals]
    return NamespacePlan(changes, list(_statuses(secrets, changes)), secrets)


def _statuses(secrets: SecretDiff, changes: Sequence[Change]) -> Iterator[Status]:
    """For each target that differs from its row, or that a change may yet fail for."""
    state, holders = secrets.state, secrets.ownership.holders
    busy = {subject for change in changes for subject in change.subjects}
    keys = dict.fromkeys([*secrets.outcomes, *state.targets])
    for name, holder in holders.items() if busy else ():
        # A Secret with no row gets one if its removal fails.
        if not state.secrets[name].companion_of and secrets.subject(holder, name) in busy:
            keys[holder, name] = None
    claims = (claim.wanted for claim in secrets.ownership.claims if claim.wins)
    minting = {one.key for one in claims if isinstance(one.content, Unavailable) and one.content.minting}
    for key in keys:
        before, after, subject = state.targets.get(key), secrets.outcomes.get(key), secrets.subject(*key)
        kept = after is None and secrets.is_kept(*key) and holders.get(key[1]) == key[0]
        if not secrets.decisions.acting(key[0]) or (kept and state.namespace and not state.namespace.terminating):
            continue
        after = after and after._replace(holds=secrets.held_in(*key, written=True))
        if before != after or subject in busy or key in minting:
            yield Status(subject, state.name, key[1], before, after, secrets.held_in(*key, written=False))
