"""Judges each container's next pull, by the diagnosis that `explain` runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from bindings.inventory.node_logins import NodeLogins
from bindings.inventory.rows import WORKLOAD_KEY, WorkloadRow, storable
from bindings.inventory.snapshot import Snapshot
from bindings.inventory.workloads import Container, Name, Template
from bindings.models import PullState
from bindings.models.inventory import BY_POLICY
from bindings.pods.context import ClusterContext
from bindings.pods.diagnosis import Diagnosis, Verdict
from bindings.pods.pull import Pull, Viewer
from bindings.pods.reasons import Outcome, PullReason
from bindings.registry.addresses import Image
from bindings.scope.ignoring import ignored_by
from controlplane.access.scope import TeamScope
from controlplane.engine.namespaces import Namespace
from controlplane.models import Team
from controlplane.runtime.threads import parallel_map

THREADS = 8
WORST_FIRST = (PullState.FAILS, PullState.UNCHECKED, PullState.OK)
# No login of the nodes' own would help against these.
CERTAIN = (
    PullReason.INVALID_IMAGE_NAME,
    PullReason.ACCOUNT_MISSING,
    PullReason.SECRET_UNDECODABLE,
    PullReason.TAG_MISSING,
    PullReason.IMAGE_BLOCKED,
)
# Faults that are worth naming even where the pull could not be judged.
FAULTS = (PullReason.SECRET_MISSING, PullReason.SECRET_WRONG_TYPE)


class Use(NamedTuple):
    """A workload refers to a Secret, and has this image. The image is None if its name is not valid."""

    workload: Name
    secret: str
    image: Image | None
    # As a value of `PullSecret.used_by`.
    account: str


class PullJudge:
    def __init__(self, context: ClusterContext, snapshot: Snapshot, node_logins: NodeLogins) -> None:
        self._context, self._snapshot, self._node_logins = context, snapshot, node_logins
        teams = ((team, TeamScope.of(team)) for team in context.catalog.all(Team).values())
        self._teams = [(team, scope) for team, scope in teams if scope.clusters.matches(context.cluster.name)]
        self._ignored: dict[str, str] = {}
        self.uses: list[Use] = []

    def rows(self) -> list[WorkloadRow]:
        """Namespaces are judged side by side, so that their requests to the registries overlap."""
        by_namespace = defaultdict(list)
        for template in self._snapshot.templates:
            by_namespace[template.of.namespace].append(template)
        return [row for rows in parallel_map(self._namespace, by_namespace.values(), THREADS) for row in rows]

    def _namespace(self, templates: list[Template]) -> Iterable[WorkloadRow]:
        namespace = self._snapshot.namespaces[templates[0].of.namespace]
        pulls: dict[tuple[str, tuple[str, ...]], Pull] = {}
        rows: list[WorkloadRow] = []
        for template in templates:
            if (key := (template.account, template.references)) not in pulls:
                account = self._snapshot.accounts.get((namespace.name, template.account))
                pulls[key] = Pull(self._context, Viewer(), namespace, key[0], account, own_references=key[1])
            rows += self._workload(template, pulls[key])
        # The pods of one owner may differ, and the worst speaks for them all.
        rows.sort(key=lambda row: -WORST_FIRST.index(row.pull))
        return {row[:WORKLOAD_KEY]: row for row in rows}.values()

    def _workload(self, template: Template, pull: Pull) -> Iterator[WorkloadRow]:
        namespace, kind, name = template.of
        for container in template.containers:
            place = namespace, storable(kind, 64), storable(name, 253), container.name, storable(container.image, 512)
            diagnosis = Diagnosis(pull, container.image)
            if why := self._why_skipped(template, container):
                unchecked = PullState.UNCHECKED, "", PullReason.NOT_CHECKED, why, ""
                needs_login = not _why_no_secret(template, container)
                yield WorkloadRow(*place, template.account, *unchecked, needs_login=needs_login)
            else:
                verdict = diagnosis.run()
                state, outcome = self._conclude(template, diagnosis, verdict)
                member = self._for_members(template, diagnosis, outcome)
                yield WorkloadRow(*place, template.account, state, storable(diagnosis.secret, 253), *outcome, *member)
            for secret in () if template.static else pull.references:
                self.uses.append(Use(template.of, secret, diagnosis.parsed, _origin(template, pull, secret)))

    def _why_skipped(self, template: Template, container: Container) -> str:
        if container.image not in self._ignored:
            self._ignored[container.image] = ignored_by(container.image, self._context.cluster, self._context.catalog)
        if kind := self._ignored[container.image]:
            return f"The {kind} has it in ignore_images."
        return _why_no_secret(template, container)

    def _conclude(self, template: Template, diagnosis: Diagnosis, verdict: Verdict) -> tuple[PullState, Outcome]:
        doubt = diagnosis.doubt
        if verdict.pull is PullState.FAILS and verdict.reason not in CERTAIN:
            doubt = self._node_logins.doubt(template.of, diagnosis.image, has_login=diagnosis.has_login)
        if doubt is None:
            return verdict.pull, (PullReason(verdict.reason), verdict.message, verdict.fix)
        fault = f" {verdict.message}" if verdict.reason in FAULTS else ""
        return PullState.UNCHECKED, (doubt[0], doubt[1] + fault, doubt[2])

    def _for_members(self, template: Template, staff: Diagnosis, outcome: Outcome) -> tuple[str, str, str, str]:
        """The outcome without the names of other teams' records, if that differs, and the team that it is for."""
        if not staff.is_about_records:
            return "", "", "", ""
        viewer = self._member_in(staff.pull.namespace)
        diagnosis = Diagnosis(replace(staff.pull, viewer=viewer), staff.text)
        _, seen = self._conclude(template, diagnosis, diagnosis.run())
        return (*(("", "", "") if seen == outcome else seen), next(iter(viewer.teams or ()), ""))

    def _member_in(self, namespace: Namespace) -> Viewer:
        """Teams that share a namespace share its rows, which then name the records of none of them."""
        owners = [team for team, scope in self._teams if scope.owns(namespace.name, namespace.labels)]
        return Viewer.member_of(owners if len(owners) == 1 else ())


def _why_no_secret(template: Template, container: Container) -> str:
    if template.static:
        return "A static pod pulls with its node's own logins."
    return "Its imagePullPolicy is Never, so the nodes must have it." if container.pull_policy == "Never" else ""


def _origin(template: Template, pull: Pull, secret: str) -> str:
    if secret in template.references:
        return ""
    inherited = not template.references and pull.account is not None and secret in pull.account.references
    return template.account if inherited else f"{BY_POLICY}{template.account}"
