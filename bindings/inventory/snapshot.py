"""Reads what the scan needs of one cluster. Lists are paged, and only Secrets that may hold a login are listed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from bindings.inventory import tool_secrets, workloads
from bindings.inventory.managers import SecretMarks, marks_of
from bindings.inventory.workloads import CONTROLLERS, Name, Pulled, Template
from bindings.pods.keys import DATA_KEYS
from bindings.pods.objects import PODS
from bindings.pods.pull import MAX_REFERENCES, PodAccount, read_account
from bindings.pods.secrets import Logins, PullSecrets
from controlplane.engine.namespaces import NAMESPACES_FEED, Namespace
from controlplane.engine.views import FEW_NAMESPACES
from controlplane.kube import SECRETS, SERVICE_ACCOUNTS, Refused, Resource
from controlplane.kube.client import Client, Json
from controlplane.runtime.threads import parallel_map

# A namespace and a name.
Key = tuple[str, str]


@dataclass
class Snapshot:
    secrets: PullSecrets
    # Whether it is of the whole cluster.
    whole: bool
    taken_at: datetime = field(default_factory=timezone.now)
    namespaces: dict[str, Namespace] = field(default_factory=dict)
    # Several for one owner, if its pods differ.
    templates: list[Template] = field(default_factory=list)
    # Each with the creation time of its newest pod.
    pulled: dict[Pulled, str] = field(default_factory=dict)
    accounts: dict[Key, PodAccount] = field(default_factory=dict)
    marks: dict[Key, SecretMarks] = field(default_factory=dict)
    # The logins in those of them that the kubelet cannot use.
    for_tools: dict[Key, Logins] = field(default_factory=dict, repr=False)
    # The kinds of controller that Pullplane may not list.
    left_out: list[str] = field(default_factory=list)

    def references(self) -> set[Key]:
        lists = [(key[0], account.references) for key, account in self.accounts.items()]
        lists += [(template.of.namespace, template.references) for template in self.templates]
        return {(namespace, name) for namespace, names in lists for name in names[:MAX_REFERENCES]}


def take(client: Client, installation: str, wanted: Callable[[Namespace], bool] | None) -> Snapshot:
    """`wanted` chooses the namespaces, and None is all. Raises KubeError unless all that may be listed was read."""
    snapshot = Snapshot(PullSecrets(client), whole=wanted is None)
    found = (namespace for page, _ in NAMESPACES_FEED.pages(client) for namespace in page)
    snapshot.namespaces = {one.name: one for one in found if not one.terminating and (not wanted or wanted(one))}
    few = wanted and len(snapshot.namespaces) <= FEW_NAMESPACES
    reader = _Reader(client, snapshot, list(snapshot.namespaces) if few else [""])
    # In this order, because a Secret is created before anything refers to it.
    reader.read_pods(reader.read_controllers())
    for raw in reader.items(SERVICE_ACCOUNTS):
        snapshot.accounts[_key(raw)] = read_account(installation, raw)
    for secret_type in DATA_KEYS:
        for raw in reader.items(SECRETS, f"type={secret_type}"):
            snapshot.secrets.add(raw)
            snapshot.marks[_key(raw)] = marks_of(raw, installation)
    reader.read_tool_secrets(installation)
    parallel_map(lambda key: snapshot.secrets.get(*key), snapshot.references() - snapshot.marks.keys(), workers=4)
    return snapshot


@dataclass
class _Reader:
    client: Client
    snapshot: Snapshot
    # The namespaces to list one by one, or "" for one list of the whole cluster.
    places: Sequence[str]

    def items(self, resource: Resource, selector: str = "", labels: str = "") -> Iterator[Json]:
        query = {name: text for name, text in (("fieldSelector", selector), ("labelSelector", labels)) if text}
        for place in self.places:
            for page in self.client.pages(resource.path(place), query):
                yield from (raw for raw in page["items"] or () if self._counts(raw))

    def _counts(self, raw: Json) -> bool:
        metadata = raw["metadata"]
        # A finalizer can keep a Secret or an account in use long after its deletion was asked for.
        going = "deletionTimestamp" in metadata and "spec" in raw
        return metadata["namespace"] in self.snapshot.namespaces and not going

    def read_controllers(self) -> set[Name]:
        for controller in CONTROLLERS:
            try:
                self.snapshot.templates += [workloads.template_of(controller, raw) for raw in self.items(controller)]
            except Refused as error:
                if error.status != 403:
                    raise
                self.snapshot.left_out.append(controller.kind)
        return {template.of for template in self.snapshot.templates}

    def read_tool_secrets(self, installation: str) -> None:
        snapshot, copies = self.snapshot, dict[object, Logins]()
        for secret_type, labels in tool_secrets.selectors():
            for raw in self.items(SECRETS, f"type={secret_type}", labels):
                if logins := tool_secrets.logins_in(raw):
                    snapshot.secrets.add(raw)
                    snapshot.marks[_key(raw)] = marks_of(raw, installation)
                    snapshot.for_tools[_key(raw)] = copies.setdefault(tuple(logins.items()), logins)

    def read_pods(self, controllers: set[Name]) -> None:
        others: dict[Template, None] = {}
        pulled = self.snapshot.pulled
        for raw in self.items(PODS, workloads.UNFINISHED):
            owner = workloads.owner_of(raw, controllers)
            if owner not in controllers:
                others[workloads.template_of_pod(owner, raw)] = None
            for one in workloads.pulled_by(owner, raw):
                pulled[one] = max(pulled.get(one, ""), raw["metadata"]["creationTimestamp"])
        self.snapshot.templates += others


def _key(raw: Json) -> Key:
    return raw["metadata"]["namespace"], raw["metadata"]["name"]
