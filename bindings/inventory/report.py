"""What a scan tells whoever ran it: the counts, and the rows that need attention. The lists have all the rest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from bindings.inventory.managers import NOBODY
from bindings.inventory.rows import SecretRow, WorkloadRow
from bindings.models import LoginState, PullState
from bindings.records.inventory import BROKEN_SECRETS
from bindings.shapes.base import NO_SERVER
from controlplane.engine.report import counted

WORKLOAD_FIELDS = ("namespace", "kind", "name", "container", "image", "secret", "reason", "message", "fix")
SECRET_FIELDS = (
    "namespace",
    "secret",
    "server",
    "username",
    "managed_by",
    "accounts",
    "workloads",
    "reason",
    "message",
)
# Of the causes of `unchecked`, this many are named for a cluster.
CAUSES_NAMED = 10


def left_out_in_words(kinds: Sequence[str]) -> str:
    plurals = ", ".join(f"{kind}s" for kind in kinds)
    effect = "so they are judged by their pods, and one with no pod is missed"
    return f"Pullplane may not list {plurals}, {effect}. Grant what `pullplane rbac --scan` prints." if kinds else ""


@dataclass
class ClusterReport:
    cluster: str
    error: str = ""
    left_out: list[str] = field(default_factory=list)
    namespaces: int = 0
    # Containers by `pull`, and logins by `login`.
    containers: Counter[str] = field(default_factory=Counter)
    logins: Counter[str] = field(default_factory=Counter)
    secrets: int = 0
    unmanaged: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)
    failing: list[WorkloadRow] = field(default_factory=list)
    faulty: list[SecretRow] = field(default_factory=list)

    def add(self, workloads: Sequence[WorkloadRow], secrets: Sequence[SecretRow], *, staff: bool) -> None:
        if not staff:
            workloads = [_as_members_see(row) for row in workloads]
            # Such a row exists only if its password is known elsewhere, so counting it would confirm a guess.
            secrets = [row for row in secrets if row.server != NO_SERVER or row.binding]
        self.containers.update(row.pull for row in workloads)
        self.logins.update(row.login for row in secrets if row.server)
        existing = {(row.namespace, row.secret): row.managed_by for row in secrets if row.managed_by}
        self.secrets, self.unmanaged = len(existing), sum(manager == NOBODY for manager in existing.values())
        self.unchecked.update(
            f"{row.message} {row.fix}".strip() for row in workloads if row.pull == PullState.UNCHECKED
        )
        self.failing = sorted(row for row in workloads if row.pull == PullState.FAILS)
        self.faulty = [row for row in secrets if row.reason in BROKEN_SECRETS]

    def as_json(self) -> dict[str, Any]:
        return {
            "cluster": self.cluster,
            "error": self.error or None,
            "left_out": self.left_out,
            "namespaces": self.namespaces,
            "containers": {state: self.containers[state] for state in PullState.values},
            "logins": {state: self.logins[state] for state in LoginState.values},
            "failing_workloads": [{name: getattr(row, name) for name in WORKLOAD_FIELDS} for row in self.failing],
            "faulty_secrets": [{name: getattr(row, name) for name in SECRET_FIELDS} for row in self.faulty],
        }

    def lines(self) -> Iterator[str]:
        if self.error:
            yield f"{self.cluster}: could not be read. {self.error}"
            return
        pulls, logins = self.containers, self.logins
        yield (
            f"{self.cluster}: {counted(pulls.total(), 'container')} in {counted(self.namespaces, 'namespace')}: "
            f"{pulls['ok']:,} ok, {pulls['fails']:,} would fail, {pulls['unchecked']:,} unchecked"
        )
        yield (
            f"  {counted(self.secrets, 'pull Secret')}, {self.unmanaged:,} managed by nobody. Their logins: "
            f"{logins['accepted']:,} accepted, {logins['rejected']:,} rejected, {logins['unchecked']:,} unchecked"
        )
        yield from [f"  left out   {left_out_in_words(self.left_out)}"] if self.left_out else ()
        for row in self.failing:
            yield f"  FAILS      {row.kind} {row.namespace}/{row.name}, container {row.container}: {row.image}"
            yield f"             {row.reason}: {row.message}"
            yield f"             fix: {row.fix}"
        for one in self.faulty:
            users = f"{counted(one.accounts, 'account')} and {counted(one.workloads, 'workload')}"
            yield f"  SECRET     {one.namespace}/{one.secret}, used by {users}"
            yield f"             {one.reason}: {one.message}"
        named = self.unchecked.most_common(CAUSES_NAMED)
        yield from (f"  unchecked  {counted(count, 'container')}: {why}" for why, count in named)
        if more := self.unchecked.total() - sum(count for _, count in named):
            yield f"  unchecked  {more:,} more: see `pullplane get workloads --pull unchecked`"


@dataclass(frozen=True)
class ScanReport:
    clusters: list[ClusterReport]
    # The manifest, if it was asked for.
    records: str | None = None

    def as_json(self) -> dict[str, Any]:
        lines = [line for report in self.clusters for line in report.lines()]
        return {
            "healthy": not any(report.error or report.failing for report in self.clusters),
            "lines": lines or ["There is no cluster to scan. Add one with `pullplane cluster add`."],
            "clusters": [report.as_json() for report in self.clusters],
            "records": self.records,
        }


def _as_members_see(row: WorkloadRow) -> WorkloadRow:
    return (
        row._replace(reason=row.member_reason, message=row.member_message, fix=row.member_fix)
        if row.member_reason
        else row
    )
