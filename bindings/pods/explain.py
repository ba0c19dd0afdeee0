"""Why a pull works or fails: walks the chain as the kubelet does, and names the first broken link."""

from dataclasses import asdict, dataclass
from typing import Any

from bindings.planner.observed import feeds_for
from bindings.pods.context import ClusterContext
from bindings.pods.diagnosis import Diagnosis, Verdict
from bindings.pods.objects import PODS, read_pod
from bindings.pods.pull import Pull, Viewer, read_account
from bindings.pods.secrets import PullSecrets
from bindings.records.targets import TARGETS
from bindings.registry.addresses import parse_image
from bindings.sources.checker import RegistryChecker
from bindings.sources.endpoints import Endpoints
from controlplane.access.actor import Actor
from controlplane.access.scope import TeamScope
from controlplane.engine.namespaces import Namespace
from controlplane.errors import InputError, NotFound, Unavailable
from controlplane.kube import NAMESPACES, SERVICE_ACCOUNTS, KubeError, check_dns_label, check_dns_subdomain
from controlplane.kube.client import Client, client_for
from controlplane.models import Catalog, Cluster

MAX_IMAGES = 10
UNCONFIRMED = "The registry has not confirmed this, so the real pull may go either way."


@dataclass(frozen=True)
class Question:
    cluster: str = ""
    namespace: str = ""
    pod: str = ""
    image: str = ""
    service_account: str = ""

    def check(self) -> None:
        if not (self.cluster and self.namespace):
            raise InputError("Name a cluster and a namespace.")
        if bool(self.pod) == bool(self.image) or (self.pod and self.service_account):
            raise InputError("Name either a pod, or an image and if you like a service account.")
        for name in filter(None, (self.pod, self.service_account)):
            check_dns_subdomain(name)
        if self.image:
            parse_image(self.image)


def find_namespace(actor: Actor, catalog: Catalog, cluster_name: str, name: str) -> tuple[Cluster, Client, Namespace]:
    """A member is told that another team's namespace does not exist."""
    TARGETS.require(actor, "view")
    check_dns_label(cluster_name)
    check_dns_label(name)
    missing = NotFound(f"There is no namespace {name} in a cluster {cluster_name}.")
    cluster, staff = catalog.get(Cluster, cluster_name), TARGETS.is_staff(actor, "view")
    scopes = [
        s for s in map(TeamScope.of, actor.teams.values()) if s.clusters.matches(cluster_name) and s.may_own(name)
    ]
    if cluster is None or not (staff or scopes):
        raise missing
    client = client_for(cluster.name, cluster.address)
    try:
        raw = client.get(NAMESPACES, "", name, metadata_only=True)
    except KubeError as error:
        raise _unavailable(actor, cluster, error) from None
    namespace = feeds_for(catalog.installation).namespaces.parse(raw) if raw else None
    if namespace is None or not (staff or any(scope.owns(name, namespace.labels) for scope in scopes)):
        raise missing
    return cluster, client, namespace


def explain(actor: Actor, question: Question) -> dict[str, Any]:
    TARGETS.require(actor, "view")
    question.check()
    catalog = Catalog()
    cluster, client, namespace = find_namespace(actor, catalog, question.cluster, question.namespace)
    try:
        pod = None
        if question.pod:
            if (raw := client.get(PODS, namespace.name, question.pod)) is None:
                raise NotFound(f"There is no pod {question.pod} in {namespace.name}.")
            pod = read_pod(raw)
        name = pod.account if pod else question.service_account or "default"
        raw = client.get(SERVICE_ACCOUNTS, namespace.name, name)
        account = read_account(catalog.installation, raw) if raw else None
        images = list(dict.fromkeys([*pod.failing_images, *pod.images]))[:MAX_IMAGES] if pod else [question.image]
        with RegistryChecker(Endpoints(catalog)) as checker:
            context = ClusterContext(catalog, cluster, PullSecrets(client), checker, [namespace.name])
            pull = Pull(context, Viewer.of(actor), namespace, name, account, pod=pod)
            verdicts: list[Verdict] = [Diagnosis(pull, image).run() for image in images]
    except KubeError as error:
        raise _unavailable(actor, cluster, error) from None
    first = next((verdict for verdict in verdicts if not verdict.ok), verdicts[0])
    return asdict(first) | {"images": [asdict(verdict) for verdict in verdicts]}


def _unavailable(actor: Actor, cluster: Cluster, error: KubeError) -> Unavailable:
    """Only staff see the cause, which names the API server and Pullplane's own account."""
    cause = f" {error.message}" if TARGETS.is_staff(actor, "view") else ""
    return Unavailable(f"The cluster {cluster.name} cannot be asked.{cause}")
