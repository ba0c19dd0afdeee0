"""Which workloads depend on a Secret, a login or a reference that is about to go, as the last scan found them."""

from collections import defaultdict
from collections.abc import Iterator

from django.db.models import Exists

from bindings.models import PullSecret, PullSecretBinding, Scan, Target
from bindings.models.binding import AccountList
from bindings.models.inventory import BY_POLICY, same_secret
from bindings.registry.addresses import canonical
from bindings.scope.shaping import serves_pulls
from controlplane.engine.report import Entry, depending
from controlplane.models import Action, Cluster, Record

POLICY = "MutatingAdmissionPolicy"


def with_dependents(cluster: str, entries: list[Entry]) -> list[Entry]:
    """`Entry.removes` holds servers for a Secret, and the names of Secrets for a ServiceAccount."""
    namespaces = {entry.namespace for entry in entries if _takes_away(entry)}
    if not namespaces:
        return entries
    by_namespace: dict[str, list[PullSecret]] = defaultdict(list)
    rows = PullSecret.objects.filter(cluster__name=cluster).only("namespace", "secret", "server", "binding", "used_by")
    for row in (
        rows if len(namespaces) > 500 or "" in namespaces else rows.filter(namespace__in=namespaces)
    ).iterator():
        by_namespace[row.namespace].append(row)
        by_namespace[""].append(row)
    # That none depends on it can be said only after a scan that saw every workload.
    complete = Scan.objects.filter(cluster__name=cluster, left_out=[]).exclude(scanned_at=None).exists()
    # The scan sees pulls, and not who mounts a Secret or reads it from the API.
    shaped = PullSecretBinding.objects.only("name", "secret_type", "link_as")
    for_tools = {one.name for one in shaped if not serves_pulls(one) or AccountList.MOUNTABLE in one.link_as}

    def with_own(entry: Entry) -> Entry:
        lost = [row for row in by_namespace[entry.namespace] if _loses(entry, row)]
        names = frozenset(f"{cluster}/{row.namespace}/{name}" for row in lost for name in _users(entry, row))
        known = lost and complete and for_tools.isdisjoint([*entry.records, *(row.binding for row in lost)])
        return entry._replace(dependents=names) if names or known else entry

    return [with_own(entry) if _takes_away(entry) else entry for entry in entries]


def depending_on(record: Record, cluster: str = "") -> str:
    """In words, for the Secrets of a binding or in a cluster. Empty if no workload is known to use them."""
    rows = PullSecret.objects.filter(**{"cluster__name": cluster} if cluster else {"cluster__name__gt": ""})
    # By the targets, since a Secret may have been adopted or handed over after the scan.
    targets = Target.objects.filter(same_secret()).exclude(secret_uid="")
    if isinstance(record, PullSecretBinding):
        rows = rows.filter(Exists(targets.filter(binding__name=record.name)))
    elif isinstance(record, Cluster):
        rows = rows.filter(Exists(targets))
    found = rows.filter(workloads__gt=0).values_list("cluster", "namespace", "used_by")
    count = len({(pk, namespace, name) for pk, namespace, used_by in found.iterator() for name in used_by})
    return f"{depending(count)} on its Secrets, as of the last scan" if count else ""


def _takes_away(entry: Entry) -> bool:
    return entry.kind in ("Secret", "ServiceAccount", POLICY) and bool(entry.removes or entry.action == Action.DELETE)


def _loses(entry: Entry, row: PullSecret) -> bool:
    if entry.kind == POLICY:
        return row.binding == entry.name.rpartition(".")[2]
    if entry.kind == "ServiceAccount":
        return row.secret in entry.removes or entry.action == Action.DELETE
    return row.secret == entry.name and (entry.action == Action.DELETE or row.server in map(canonical, entry.removes))


def _users(entry: Entry, row: PullSecret) -> Iterator[str]:
    for name, origin in row.used_by.items():
        by_policy = entry.kind == POLICY and origin.startswith(BY_POLICY)
        if entry.kind == "Secret" or by_policy or origin.removeprefix(BY_POLICY) == entry.name:
            yield name
