"""The scan's findings as values, and storing them. Each field has the name of its column."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Q

from bindings.models import PullSecret, Workload
from controlplane.models import Cluster, bulk, writing
from controlplane.runtime.clock import horizon


class WorkloadRow(NamedTuple):
    namespace: str
    kind: str
    name: str
    container: str
    image: str
    account: str
    pull: str
    secret: str
    reason: str
    message: str
    fix: str
    member_reason: str = ""
    member_message: str = ""
    member_fix: str = ""
    member_team: str = ""
    needs_login: bool = True


class SecretRow(NamedTuple):
    namespace: str
    secret: str
    server: str
    fingerprint: str
    secret_fingerprint: str
    username: str
    managed_by: str
    binding: str
    registry: str
    login_version: int | None
    login: str
    reason: str
    message: str
    accounts: int
    workloads: int
    account_names: list[str]
    used_by: dict[str, str]


# How many of a row's first fields identify it.
WORKLOAD_KEY, SECRET_KEY = 5, 4


def storable(text: str, limit: int) -> str:
    """Kubernetes lets an image, an owner or a reference have any name, which must fit a column and its index."""
    return (text if text.isascii() and text.isprintable() else ascii(text)[1:-1])[:limit]


def store(
    cluster: Cluster,
    namespaces: Collection[str] | None,
    observed_at: datetime,
    workloads: Sequence[WorkloadRow],
    secrets: Sequence[SecretRow],
) -> None:
    """Replaces the rows of these namespaces, or with None of the cluster. A row keeps its id from scan to scan."""
    plain = [(*row[:-2], json.dumps(row.account_names), json.dumps(row.used_by)) for row in secrets]
    _replace(Workload, WorkloadRow._fields, WORKLOAD_KEY, workloads, cluster, namespaces, observed_at)
    _replace(PullSecret, SecretRow._fields, SECRET_KEY, plain, cluster, namespaces, observed_at)


def _replace(
    model: type[Workload] | type[PullSecret],
    fields: Sequence[str],
    key: int,
    rows: Sequence[Sequence[Any]],
    cluster: Cluster,
    namespaces: Collection[str] | None,
    observed_at: datetime,
) -> None:
    """In small transactions, so that a pass never waits long for the write lock."""
    values = ((cluster.pk, *row, observed_at) for row in rows)
    while batch := list(islice(values, bulk.ROWS_PER_STATEMENT)):
        with writing():
            bulk.upsert_newer(model, ["cluster_id", *fields[:key]], [*fields[key:], "observed_at"], batch)
    older = model.objects.filter(Q(observed_at__lt=observed_at) | Q(observed_at__gt=horizon()), cluster=cluster)
    gone = iter([pk for pk, name in older.values_list("pk", "namespace") if namespaces is None or name in namespaces])
    while ids := list(islice(gone, bulk.ROWS_PER_STATEMENT)):
        with writing():
            older.filter(pk__in=ids).delete()
