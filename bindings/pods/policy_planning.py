"""Which admission policies a cluster should have. No I/O."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from bindings.planner.desired import Binding
from bindings.planner.disposition import Disposition, Mode
from bindings.pods import cel, policies
from controlplane.engine.plan import Change, Options, Orphan, Plan, Subject, Unit
from controlplane.engine.views import View


@dataclass(frozen=True)
class PolicyInputs:
    installation: str
    cluster: str
    cluster_id: int | None
    enabled: bool
    # None until the cluster has been asked.
    api_version: str | None
    dispositions: Mapping[str, Disposition]
    # By binding: namespace/secret.
    conflicts: Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class Summary:
    api_version: str
    # The bindings that have a policy or are about to. None if the policies could not be listed.
    bindings: list[str] | None


def can_have_policy(binding: Binding) -> bool:
    """A policy cannot see whether a `when` holds."""
    return bool(binding.accounts) and binding.serves_pulls and binding.when is None


def plan(
    records: PolicyInputs,
    view: View,
    version: str,
    placed: Mapping[Any, int],
    noted: Collection[str],
    options: Options,
) -> Plan:
    """`placed` is each binding's revision at the last full pass, by id. `noted` are recorded as having a policy."""
    policy_feed, binding_feed = policies.feeds_for(records.installation, version)
    found_policies, found_bindings = (
        {found.binding: found for found in view.objects(feed).get("", {}).values()}
        for feed in (policy_feed, binding_feed)
    )
    accounts = [found for by_name in view.objects(policies.EXEMPT_ACCOUNTS).values() for found in by_name.values()]
    active = (one.binding for one in records.dispositions.values() if one.mode is Mode.DELIVER and not one.suspended)
    wanted = {binding.name: binding for binding in active if records.enabled and can_have_policy(binding)}
    names = sorted({*wanted, *found_policies, *found_bindings})
    units, orphans, dropped = [], [], False
    for name in filter(options.covers, names):
        known, policy, in_force = records.dispositions.get(name), found_policies.get(name), found_bindings.get(name)
        changes: list[Change] = []
        subject, title = Subject("Cluster", records.cluster, "", name), policies.policy_name(records.installation, name)
        if binding := wanted.get(name):
            # Until a pass has visited every namespace for this revision, the binding's conflicts are not known.
            if placed.get(binding.id, -1) >= binding.revision or options.dry_run:
                exempt = [f"{a.namespace}/{a.name}" for a in accounts if binding.accounts.matches(a.name)]
                content = policies.policy_spec(binding, records.conflicts.get(name, ()), exempt)
                subject, labels = subject._replace(inputs=repr(content), settled=policy is not None), binding.ownership
                changes += policies.keep(policy_feed, title, content, labels, policy, subject)
                changes += policies.keep(binding_feed, title, {"policyName": title}, labels, in_force, subject)
        elif known is None and records.enabled and not options.prune_orphans:
            orphans.append(Orphan(policies.POLICY, "", title, name))
        elif not (known and records.enabled and _stays_as_it_is(known, policy)):
            changes += [*policies.drop(binding_feed, in_force, subject), *policies.drop(policy_feed, policy, subject)]
            dropped = True
        units += [Unit("", changes)] if changes else []
    leaving = dropped or not records.enabled or not set(noted) <= set(names)
    return Plan(units, orphans=orphans, needs_confirmation=leaving, summary=Summary(version, names))


def _stays_as_it_is(disposition: Disposition, policy: policies.PolicyObject | None) -> bool:
    """A suspended binding keeps its policy, unless the policy was written for a scope that its team no longer has."""
    team, variables = disposition.binding.coverage.team, policy.spec.get("variables", ()) if policy else ()
    if not disposition.suspended or team is None:
        return disposition.suspended
    forms = cel.owns(team), cel.owns(team, cel.Split())
    return any(form in found["expression"] for form in forms for found in variables)
