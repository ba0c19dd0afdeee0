"""The demo's two clusters, and the example records that each app adds."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils.module_loading import import_string

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.records import drafts, manifests, saving, syncing
from controlplane.runtime.threads import parallel_map
from controlplane.sandbox.cluster import LocalCluster
from controlplane.sandbox.programs import find_program
from controlplane.sandbox.rights import grant

CLUSTER, PRODUCTION = "dev", "prod"
# A user with no permission, for an app's example team to name.
MEMBER = "shop-dev"


@dataclass(frozen=True)
class Stage:
    folder: Path
    # The one called `CLUSTER`.
    cluster: LocalCluster
    # Servers that an app's examples start go on this stack, which stops them when the demo ends.
    stack: ExitStack
    production: "Stage | None" = None
    # Records to apply once the examples have been delivered.
    later: list[dict[str, Any]] = field(default_factory=list)
    # Things to try: each a sentence, and the arguments of its commands.
    tour: list[tuple[str, list[str]]] = field(default_factory=list)
    # Runs between the first pass and `later`.
    after_delivery: list[Callable[[], object]] = field(default_factory=list)

    @classmethod
    def build(cls, stack: ExitStack) -> "Stage":
        clusters = {name: LocalCluster(settings.HOME / name) for name in (CLUSTER, PRODUCTION)}
        # Fetched first, or the two clusters would both fetch them.
        for program in "etcd", "kube-apiserver", "kube-controller-manager":
            find_program(program)
        parallel_map(stack.enter_context, clusters.values())
        stage = cls(settings.HOME, clusters[CLUSTER], stack, cls(settings.HOME, clusters[PRODUCTION], stack))
        documents = [
            {"kind": "Cluster", "name": name, "labels": {"env": name}, "scan": True}
            | {"kubeconfig": cluster.kubeconfig(grant(cluster, "--all"))}
            for name, cluster in clusters.items()
        ]
        for app in registration.apps():
            documents += import_string(app.demo)(stage) if app.demo else []
        _deliver(documents)
        for step in stage.after_delivery:
            step()
        _deliver(stage.later)
        return stage

    @property
    def kubectl(self) -> str:
        return shlex.join([str(find_program("kubectl")), "--kubeconfig", str(self.cluster.admin_kubeconfig)])

    def namespace(self, name: str, **labels: str) -> None:
        self.cluster.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}])


def _deliver(documents: list[dict[str, Any]]) -> None:
    batch = manifests.as_drafts(documents, Actor.operator())
    drafts.check(batch)
    saving.save(batch)
    syncing.sync(Actor.operator(), syncing.Request())
