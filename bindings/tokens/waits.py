"""What a binding's status says of a request for new tokens that no pass can carry out yet."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from django.db.models import Exists, OuterRef, Q

from bindings.models import BindingReason, Placement, TokenRotation
from controlplane.engine.plan import Failure
from controlplane.records.rotating import CLUSTER_BLOCKED, cluster_waits


def token_faults(ids: Collection[int] | None) -> Iterator[tuple[int, Failure]]:
    """With each fault, its binding's id. A request is open in a cluster until a pass has seen its revision there."""
    # Most installations have no request, and building the query below would cost as much as the rest of a status.
    if not TokenRotation.objects.exists():
        return
    here = Q(cluster="") | Q(cluster=OuterRef("cluster__name"))
    requests = TokenRotation.objects.filter(here, binding=OuterRef("binding"))
    rows = Placement.objects.filter(
        Q() if ids is None else Q(binding_id__in=ids),
        CLUSTER_BLOCKED | Q(binding__suspended=True),
        Exists(requests.filter(revision__gt=OuterRef("revision"))),
    ).annotate(
        revoking=Exists(requests.filter(revoked_revision__gt=OuterRef("revision")).exclude(revoked_revision=0)),
        blocked=CLUSTER_BLOCKED,
    )
    by_binding = defaultdict(list)
    columns = ("binding", "binding__suspended", "cluster__name", "cluster__suspended", "revoking", "blocked")
    for row in rows.values_list(*columns, named=True):
        by_binding[row.binding].append(row)
    for binding_id, places in by_binding.items():
        waits = cluster_waits({row.cluster__name: row.cluster__suspended for row in places if row.blocked})
        if any(row.revoking for row in places):
            # A revocation sets the binding's suspension aside.
            until = " and ".join(waits) or "the next pass"
            message = f"A revocation waits until {until}. The old tokens are still valid."
            yield binding_id, Failure(BindingReason.REVOCATION_PENDING, message)
        else:
            waits += ["the binding is resumed"] if places[0].binding__suspended else []
            yield binding_id, Failure(BindingReason.ROTATION_PENDING, f"A rotation waits until {' and '.join(waits)}.")
