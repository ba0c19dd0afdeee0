"""The demo's cluster, and the example records that each app adds to it."""

import shlex
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.utils.module_loading import import_string

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.records import drafts, manifests, saving
from controlplane.sandbox.cluster import LocalCluster
from controlplane.sandbox.programs import find_program
from controlplane.sandbox.rights import grant

CLUSTER = "demo"


@dataclass(frozen=True)
class Stage:
    folder: Path
    cluster: LocalCluster
    # Servers that an app's examples start go on this stack, which stops them when the demo ends.
    stack: ExitStack

    @classmethod
    def build(cls, stack: ExitStack) -> "Stage":
        stage = cls(settings.HOME, stack.enter_context(LocalCluster(settings.HOME / "cluster")), stack)
        kubeconfig = stage.cluster.kubeconfig(grant(stage.cluster, "--all"))
        documents = [
            {"kind": "Cluster", "name": CLUSTER, "kubeconfig": kubeconfig, "labels": {"env": "demo"}, "scan": True}
        ]
        for app in registration.apps():
            documents += import_string(app.demo)(stage) if app.demo else []
        batch = manifests.as_drafts(documents, Actor.operator())
        drafts.check(batch)
        saving.save(batch)
        return stage

    @property
    def kubectl(self) -> str:
        return shlex.join([str(find_program("kubectl")), "--kubeconfig", str(self.cluster.admin_kubeconfig)])

    def namespace(self, name: str, **labels: str) -> None:
        self.cluster.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}])
