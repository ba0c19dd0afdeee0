"""Every page of the admin site, for an installation that `crowd` has filled."""

from collections import Counter

from django.contrib.auth.models import User

from bindings.models import PullSecretBinding, State, Target
from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.models import Cluster
from controlplane.models.event import Door
from controlplane.records.kinds import RecordKind
from tests.controlplane.admin.browser import page_of


def pages_for(username):
    actor = Actor(username, Door.ADMIN, User.objects.get(username=username))
    pages = [
        "/admin/",
        "/admin/namespace/?q=shop-0",
        "/admin/explain/",
        "/admin/inventory/",
        "/admin/controlplane/apitoken/",
    ]
    for kind in registration.kinds():
        if not (kind.in_full(actor) and kind.allows(actor, "view")):
            continue
        root, is_record = page_of(kind.route), isinstance(kind, RecordKind)
        pages += [root, f"{root}add/"] if is_record and kind.allows(actor, "add") else [root]
        if row := kind.visible(actor).order_by("pk").first():
            pages += [f"{root}{row.pk}/change/", f"{root}{row.pk}/live/"]
            pages += [f"{root}{row.pk}/delete/"] if is_record and kind.allows(actor, "delete", row) else []
    return [*pages, *(page_of("targets") + query for query in ("?state=ready", "?q=shop", "?binding=shop-0"))]


def settle():
    """What passes would have noted of `crowd`'s rows. Its clusters do not exist, so no page is to ask them."""
    Cluster.objects.update(phase="error", reason="Unreachable", message="It does not answer.")
    for binding in PullSecretBinding.objects.all():
        states = Counter(binding.target_set.values_list("state", flat=True))
        counts = {"total": states.total(), **{state: states[state] for state in State.values}}
        PullSecretBinding.objects.filter(pk=binding.pk).update(counts=counts)


def spread_first_binding():
    """Gives it a target in every other binding's namespaces."""
    first = PullSecretBinding.objects.order_by("pk").first()
    places = Target.objects.exclude(cluster__placement__binding=first).values("cluster_id", "namespace", "observed_at")
    Target.objects.bulk_create(Target(binding=first, state="ready", revision=0, **place) for place in places)
