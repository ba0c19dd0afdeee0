"""The rights that bindings need in a cluster."""

from collections.abc import Iterator
from contextlib import suppress

from bindings.inventory.workloads import CONTROLLERS
from bindings.models import PullSecretBinding, Registry
from bindings.pods.policies import GROUP
from bindings.scope.when import feed_for
from controlplane.kube import KubeError
from controlplane.kube.client import client_for
from controlplane.kube.rbac import READ, Rule
from controlplane.models import Cluster

FEATURES = {
    "account-tokens": "for a Registry with auth: service_account",
    "admission": "for a cluster with admission",
    "pod-restarts": "for a cluster with restart_stuck_pods",
    "scan": "for `scan` to read the templates of workloads",
    "acme": "for bindings with when: acme-http01",
}
RULES = [
    Rule("", "namespaces", READ),
    Rule("", "secrets", (*READ, "create", "patch", "delete")),
    Rule("", "serviceaccounts", (*READ, "create", "patch", "delete")),
    Rule("", "pods", READ),
    Rule("", "pods/eviction", ("create",), "pod-restarts"),
    Rule("batch", "jobs", ("get",), "pod-restarts"),
    Rule(GROUP, "mutatingadmissionpolicies", (*READ, "create", "patch", "delete"), "admission"),
    Rule(GROUP, "mutatingadmissionpolicybindings", (*READ, "create", "patch", "delete"), "admission"),
    Rule("", "services", READ, "account-tokens"),
    Rule("", "serviceaccounts/token", ("create",), "account-tokens"),
    Rule("authentication.k8s.io", "tokenreviews", ("create",), "account-tokens"),
    *(Rule(controller.group, controller.plural, ("list",), "scan") for controller in CONTROLLERS),
    Rule("acme.cert-manager.io", "challenges", READ, "acme"),
]


def needed_by_records() -> Iterator[Rule]:
    in_use = {
        "account-tokens": Registry.objects.filter(auth="service_account").exists(),
        "admission": Cluster.objects.filter(admission=True).exists(),
        "pod-restarts": Cluster.objects.filter(restart_stuck_pods=True).exists(),
        "scan": Cluster.objects.filter(scan=True).exists(),
    }
    yield from (rule for rule in RULES if in_use.get(rule.feature))
    for feed in {feed_for(when) for when in PullSecretBinding.objects.values_list("when", flat=True) if when}:
        resource = feed.resource
        # Only a cluster knows an irregular plural. Until one serves the kind, the regular one has to do.
        for cluster in Cluster.objects.filter(failures=0, suspended=False):
            with suppress(KubeError):
                resource = client_for(cluster.name, cluster.address).discover(feed.resource)
                break
        yield Rule(resource.group, resource.plural, READ)
