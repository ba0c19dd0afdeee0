"""Step 2: which binding gets each Secret name. Conflicts, adoption, handover and renaming are decided here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bindings.models.states import State, TargetReason
from bindings.planner.adoption import why_not_adopt
from bindings.planner.desired import Binding, Content, Unavailable, WantedSecret
from bindings.planner.disposition import Cause, Decisions, Mode, has_lost_grant, holds_lost_credential
from bindings.planner.observed import ACCOUNT_UID, BINDING, NamespaceState, Secret, TargetKey
from controlplane.engine.plan import Failure
from controlplane.kube import marks
from controlplane.models.record import Reason


class Claim(NamedTuple):
    """The answer to one wanted Secret. With neither `wins` nor a conflict, it is left to a pass for all bindings."""

    wanted: WantedSecret
    wins: bool
    conflict: Failure | None = None
    adopts: bool = False


@dataclass(frozen=True, slots=True)
class Ownership:
    # Secret name -> the binding whose Secret it is now.
    holders: Mapping[str, str]
    claims: list[Claim] = field(default_factory=list)
    # The Secrets that stay as they are until the binding that takes them over has something to put in them.
    handovers: list[Secret] = field(default_factory=list)
    # For each Secret that has a binding's former name: the Secret that replaces it.
    successors: Mapping[TargetKey, WantedSecret] = field(default_factory=dict)
    # Secret name -> the binding that it is labelled for, of the Secrets that we cannot tell that we wrote there.
    copies: Mapping[str, str] = field(default_factory=dict)


def assign(decisions: Decisions) -> Ownership:
    state = decisions.state
    (holders, copies), wanted = _holders_and_copies(decisions), list(decisions.wanted)
    if state.namespace is None:
        return Ownership(holders, [Claim(one, True) for one in wanted if decisions.acting(one.binding.name)])
    if state.namespace.terminating:
        return Ownership(holders, copies=copies)
    successors = _successors(decisions, holders)
    former = dict(successors)
    # A binding whose new name cannot be served goes on wanting its former one, which can block another rename in turn.
    while True:
        ownership = Ownership(holders, successors=successors, copies=copies)
        rivals: dict[str, list[WantedSecret]] = {}
        for one in wanted:
            rivals.setdefault(one.name, []).append(one)
        for name, group in rivals.items():
            _settle(name, group, decisions, ownership)
        blocked = {claim.wanted.key for claim in ownership.claims if former and _is_blocked(claim, state)}
        kept = [key for key, successor in former.items() if successor.key in blocked]
        if not kept:
            return ownership
        wanted += [one for key in kept for one in _under_former_name(key, former.pop(key), decisions)]


def _holders_and_copies(decisions: Decisions) -> tuple[dict[str, str], dict[str, str]]:
    state = decisions.state
    holders = state.holders()
    copies: dict[str, str] = {}
    for name, binding in state.labelled().items():
        if name in holders:
            continue
        # A binding takes a copy of its Secret that is just where it wants one, as in a cloned namespace.
        wanted = any(name in (one.name, one.companion) for one in decisions.wanted if one.binding.name == binding)
        # What a binding on hold wants is not known, so only a mark can show that its Secret is a copy.
        unknown = decisions.by_binding[binding].mode is Mode.HOLD and state.secrets[name].written_in is None
        (holders if wanted or unknown else copies)[name] = binding
    return holders, copies


def _settle(name: str, rivals: Sequence[WantedSecret], decisions: Decisions, ownership: Ownership) -> None:
    state = decisions.state
    found = state.secrets.get(name)
    holder = ownership.holders.get(name, "") if found else _reserved_for(name, decisions)
    winner = _winner(rivals, found, holder, decisions)
    leaving = holder and all(one.binding.name != holder or one.renamed_to for one in rivals)
    if found and winner and leaving and winner.binding.name != holder and _must_wait(found, holder, winner, decisions):
        ownership.handovers.append(found)
    # A pass for the heir alone cannot take a Secret from the binding that is giving it up.
    active = _is_on_record(holder, decisions) and decisions.by_binding[holder].mode is not Mode.HOLD
    out_of_reach = leaving and active and not decisions.options.covers(holder)
    for one in rivals:
        if not decisions.acting(one.binding.name) or (one.renamed_to and one is not winner):
            continue
        if out_of_reach and one.key in state.targets:
            ownership.claims.append(Claim(one, False))
        elif one is winner:
            adopts = found is not None and not one.account and not (holder and decisions.acting(holder))
            ownership.claims.append(Claim(one, True, why_not_adopt(one, decisions) if adopts else None, adopts))
        elif winner or _is_on_record(holder, decisions):
            other = winner.binding if winner else decisions.by_binding[holder].binding
            ownership.claims.append(Claim(one, False, _name_taken(one.binding, other)))
        elif found:
            ownership.claims.append(Claim(one, False, _why_foreign(one.binding, found)))


def _reserved_for(name: str, decisions: Decisions) -> str:
    """A suspended platform binding does not make its missing Secret again, and keeps the name meanwhile."""
    for binding, one in decisions.by_binding.items():
        if one.mode is Mode.HOLD and one.binding.coverage.team is None and _had(decisions.state, (binding, name)):
            return binding
    return ""


def _winner(
    rivals: Sequence[WantedSecret], found: Secret | None, holder: str, decisions: Decisions
) -> WantedSecret | None:
    holding = next((one for one in rivals if one.binding.name == holder), None)
    # A team never has a name that the platform wants, even one that it had first.
    rivals = [one for one in rivals if one.binding.coverage.team is None] or rivals
    if holding:
        return holding if holding.binding.coverage.team is None or rivals[0].binding.coverage.team else rivals[0]
    if found is None and not holder:
        return next((one for one in rivals if _had(decisions.state, one.key)), rivals[0])
    if holder and (leaving := decisions.acting(holder)) and leaving.mode is not Mode.RELEASE:
        return rivals[0]  # Handed over in place, so that pods see no gap.
    if found is None or _is_on_record(holder, decisions):
        return None
    return next((one for one in rivals if one.binding.adopts(found)), None)


def _must_wait(found: Secret, holder: str, heir: WantedSecret, decisions: Decisions) -> bool:
    """Whether the Secret stays with the binding that is giving it up, because the heir cannot take it now."""
    leaving, state = decisions.acting(holder), decisions.state
    if not leaving or found.contents.token:
        return False
    if leaving.cause is Cause.LOST_GRANT or has_lost_grant(leaving.binding, state):
        return False
    if heir.binding.known.any_revoked(found.contents.logins):
        return False
    if not isinstance(heir.content, Unavailable):
        return not decisions.acting(heir.binding.name)
    # A team gets one attempt at minting, or it could keep another binding's credential alive for ever.
    row = state.targets.get(heir.key)
    untried = row is None or row.state == State.WAITING or row.reason == TargetReason.NAME_TAKEN
    return not heir.content.withdrawn and (heir.binding.coverage.team is None or (heir.content.minting and untried))


def _is_on_record(holder: str, decisions: Decisions) -> bool:
    return bool(holder) and decisions.by_binding[holder].cause is not Cause.NO_RECORD


def _had(state: NamespaceState, key: TargetKey) -> bool:
    return key in state.targets and bool(state.targets[key].secret_uid)


def _successors(decisions: Decisions, holders: Mapping[str, str]) -> dict[TargetKey, WantedSecret]:
    """Only for a Secret whose UID we recorded, so that a copy with our labels is never kept current."""
    state, wanted = decisions.state, {one.key for one in decisions.wanted}
    unwanted = [(holder, name) for name, holder in holders.items() if (holder, name) not in wanted]
    by_account = {
        (one.binding.name, state.accounts[one.account].uid if one.account else ""): one
        for one in (decisions.wanted if unwanted else ())
        if not one.account or one.account in state.accounts
    }
    return {
        (holder, name): successor
        for holder, name in unwanted
        if (row := state.targets.get((holder, name))) and row.secret_uid == state.secrets[name].uid
        if (successor := by_account.get((holder, state.secrets[name].annotations.get(ACCOUNT_UID, ""))))
    }


def _is_blocked(claim: Claim, state: NamespaceState) -> bool:
    """Whether the name is what keeps the Secret from being delivered: it is taken, or its last write failed."""
    found, row = state.secrets.get(claim.wanted.name), state.targets.get(claim.wanted.key)
    failing = bool(found and found.terminating) or bool(row and row.state == State.ERROR)
    if found and row and row.reason == Reason.WRITE_ALTERED and _is_usable(claim.wanted, found, state):
        failing = False
    return not claim.wins or bool(claim.conflict) or (failing and not isinstance(claim.wanted.content, Unavailable))


def _is_usable(wanted: WantedSecret, found: Secret, state: NamespaceState) -> bool:
    """Whether its data and its references are as they should be, whatever became of its labels and annotations."""
    content = wanted.content
    if found.terminating or not isinstance(content, Content) or content.digest not in found.contents.digests:
        return False
    accounts = state.accounts.values()
    users = (one for one in accounts if (one.name == wanted.account if wanted.account else wanted.binding.links(one)))
    return all(one.lists(key) for one in users for key in wanted.references)


def _under_former_name(key: TargetKey, successor: WantedSecret, decisions: Decisions) -> Iterator[WantedSecret]:
    """The Secret keeps its shape too, since a new type would mean deleting it. It is not kept after a lost grant."""
    binding, found = successor.binding, decisions.state.secrets[key[1]]
    shapes = found.contents.shapes
    if shapes and not found.terminating and not holds_lost_credential(binding, decisions.state):
        shape = successor.shape if successor.shape in shapes else shapes[0]
        former = successor._replace(name=found.name, shape=shape, renamed_to=successor.name)
        yield binding.supply.fill(former, decisions.state, decisions.now)


def _name_taken(binding: Binding, holder: Binding) -> Failure:
    team = binding.coverage.team
    who = f"The binding {holder.name}" if team is None or team == holder.coverage.team else "Another binding"
    return Failure(TargetReason.NAME_TAKEN, f"{who} holds this Secret name here. Choose another secret_name.")


def _why_foreign(binding: Binding, found: Secret) -> Failure:
    marked, installation = found.labels.get(marks.INSTALLATION), binding.installation
    staff_only = "Ask the platform team to adopt" if binding.coverage.team else "Adopt"
    adopt = "Delete" if binding.supply.per_account else staff_only
    if marked == installation and BINDING in found.labels:
        message = f"A Secret of this name is ours, and no record explains it. {adopt} or prune it."
        return Failure(TargetReason.ORPHAN, message)
    fault = f"exists and is not managed by Pullplane. {adopt} it, or choose another secret_name."
    if marked:
        whose = "another Pullplane installation" if marked != installation else "Pullplane, for something else"
        fault = f"is managed by {whose}. Choose another secret_name."
    return Failure(TargetReason.FOREIGN_SECRET, f"A Secret of this name {fault}")
