"""Reads and writes a cluster's targets in bulk."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from datetime import datetime
from sys import intern
from typing import Any

from bindings.delivery.planning import ClusterBindings
from bindings.models import Admission, PullSecretBinding, State, Target, TargetReason
from bindings.planner.diff import Status
from bindings.planner.observed import TargetKey, TargetRow
from bindings.versions import holdings
from controlplane.engine.commits import commit
from controlplane.engine.plan import Result
from controlplane.engine.views import Scope
from controlplane.models import Action
from controlplane.models.bulk import delete_older, existing, select, upsert_newer

KEY = ("cluster_id", "namespace", "binding_id", "secret")


def load(records: ClusterBindings, scope: Scope) -> dict[str, dict[TargetKey, TargetRow]]:
    names = {binding.id: binding.name for binding in records.bindings.values()}
    loaded: dict[str, dict[TargetKey, TargetRow]] = defaultdict(dict)
    for namespace, binding, secret, state, *rest, holds in select(
        Target, (*KEY[1:], *TargetRow._fields), records.cluster_id, scope
    ):
        if binding in names:
            loaded[namespace][names[binding], intern(secret)] = TargetRow._make((intern(state), *rest, intern(holds)))
    return loaded


def store(records: ClusterBindings, results: Sequence[Result]) -> set[int]:
    """Returns the bindings whose targets changed."""
    written: list[tuple[Any, ...]] = []
    dropped: list[tuple[Any, ...]] = []
    conflicts_changed, moved = False, {}
    for result in results:
        for status in result.unit.statuses:
            binding = records.bindings.get(status.subject.record)
            if binding is None or binding.id is None or status.subject in result.stale:
                continue
            outcome = _outcome(status, result, binding.revision)
            if outcome != status.before:
                states = [side and side.state == State.CONFLICT for side in (outcome, status.before)]
                conflicts_changed = conflicts_changed or bool(states[0]) != bool(states[1])
                key = (records.cluster_id, status.namespace, binding.id, status.secret)
                moment: datetime = result.observed_at
                (written if outcome else dropped).append((*key, *(outcome or ()), moment))
                if (holds := outcome.holds if outcome else "") != (status.before.holds if status.before else ""):
                    moved[binding.name, status.namespace, status.secret] = holds
    if not written and not dropped:
        return set()
    alive = existing(PullSecretBinding, {row[2] for row in written + dropped})
    # The admission policies list the conflicts, so a change to those needs a new plan.
    replan = conflicts_changed and Admission.objects.filter(cluster=records.cluster_id).exists()
    with commit(cluster_id=records.cluster_id) if replan else nullcontext():
        columns = (*TargetRow._fields, "observed_at")
        stored = upsert_newer(Target, KEY, columns, [row for row in written if row[2] in alive])
        delete_older(Target, KEY, dropped)
        if moved:
            as_planned = stored == len(written) and not dropped
            holdings.record(records.cluster, moved if as_planned else _stored_holds(records, moved))
    return alive


def _stored_holds(records: ClusterBindings, places: Collection[holdings.Place]) -> dict[holdings.Place, str]:
    """For when a newer observation may have kept a row from being replaced or deleted."""
    names = {binding.id: name for name, binding in records.bindings.items()}
    namespaces = {namespace for _, namespace, _ in places}
    rows = select(Target, ("binding_id", "namespace", "secret", "holds"), records.cluster_id, namespaces)
    holds = {(names.get(pk), namespace, secret): text for pk, namespace, secret, text in rows}
    return {place: holds.get(place, "") for place in places}


def _outcome(status: Status, result: Result, revision: int) -> TargetRow | None:
    known = status.after or status.before
    uid = result.uids.get(("Secret", status.secret)) or (known.secret_uid if known else "")
    failure = result.failures.get(status.subject)
    if failure and status.after is None and _went_regardless(status, result):
        return None
    if failure and not (status.after and status.after.state == State.CONFLICT):
        # Keep the old UID, so that a binding whose Secret cannot be recreated keeps its claim to the name.
        state = State.CONFLICT if failure.reason == TargetReason.FOREIGN_PROJECT else State.ERROR
        uid = uid or (status.before.secret_uid if status.before else "")
        written = any((change.kind, change.name) == ("Secret", status.secret) for change, _ in result.done)
        holds = (status.after.holds if status.after else "") if written else status.holds
        return TargetRow(state, *failure, uid, revision, known.lingers_until if known else 0, holds)
    if status.after is None:
        return None
    if status.after.state == State.CONFLICT:
        return status.after
    remark = result.remarks.get(status.subject, (status.after.reason, status.after.message))
    return status.after._replace(reason=remark[0], message=remark[1], secret_uid=uid, revision=revision)


def _went_regardless(status: Status, result: Result) -> bool:
    """Whether the Secret was deleted, and the failure that it shares is shown on the target that replaces it."""
    deleted = ((change.kind, change.name) for change, _ in result.done if change.action == Action.DELETE)
    replaced = (other.after for other in result.unit.statuses if other.subject == status.subject)
    return ("Secret", status.secret) in deleted and any(replaced)
