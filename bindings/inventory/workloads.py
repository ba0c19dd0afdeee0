"""Reduces controllers and pods to what decides their next pull."""

import re
from collections.abc import Container as Among
from sys import intern
from typing import NamedTuple

from bindings.pods.objects import MIRROR, declares_references
from controlplane.kube import Resource
from controlplane.kube.client import Json

CONTROLLERS = (
    Resource("apps/v1", "deployments", "Deployment"),
    Resource("apps/v1", "statefulsets", "StatefulSet"),
    Resource("apps/v1", "daemonsets", "DaemonSet"),
    Resource("batch/v1", "cronjobs", "CronJob"),
)
# A pod that has ended is not made again.
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Name(NamedTuple):
    namespace: str
    kind: str
    name: str


class Container(NamedTuple):
    name: str
    image: str
    pull_policy: str


class Template(NamedTuple):
    """What a workload's next pod is made from."""

    of: Name
    account: str
    # Empty if it inherits its account's.
    references: tuple[str, ...]
    containers: tuple[Container, ...]
    # A static pod has no account, and can name no Secret.
    static: bool = False


class Pulled(NamedTuple):
    """An image that a node has given to a pod with these references."""

    by: Name
    image: str
    references: tuple[str, ...]
    # The node asked the registry, and did not take the image from its cache.
    asked: bool


def template_of(controller: Resource, raw: Json) -> Template:
    metadata, spec = raw["metadata"], raw["spec"]
    spec = spec["jobTemplate"]["spec"] if controller.kind == "CronJob" else spec
    return _template(Name(intern(metadata["namespace"]), controller.kind, metadata["name"]), spec["template"]["spec"])


def template_of_pod(owner: Name, raw: Json) -> Template:
    metadata = raw["metadata"]
    template = _template(owner, raw["spec"])._replace(static=MIRROR in (metadata.get("annotations") or ()))
    return template if declares_references(metadata.get("managedFields")) else template._replace(references=())


def owner_of(pod: Json, controllers: Among[Name]) -> Name:
    """The one of `controllers` that owns the pod, or else its direct owner, or else the pod itself."""
    metadata = pod["metadata"]
    namespace = intern(metadata["namespace"])
    owner = next((one for one in metadata.get("ownerReferences") or () if one.get("controller")), None)
    if owner is None or owner["kind"] == "Node":
        return Name(namespace, "Pod", metadata["name"])
    direct = above = Name(namespace, owner["kind"], owner["name"])
    # Both controllers name what they create after themselves, which saves listing every ReplicaSet and Job.
    if direct.kind == "ReplicaSet" and (revision := (metadata.get("labels") or {}).get("pod-template-hash")):
        above = Name(namespace, "Deployment", direct.name.removesuffix(f"-{revision}"))
    elif direct.kind == "Job" and (scheduled := re.fullmatch(r"(.+)-\d{8,}", direct.name)):
        above = Name(namespace, "CronJob", scheduled[1])
    return above if above in controllers else direct


def pulled_by(owner: Name, pod: Json) -> list[Pulled]:
    spec, status = pod["spec"], pod.get("status") or {}
    states = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    started = {
        state["name"] for state in states if state.get("imageID") and "waiting" not in (state.get("state") or ())
    }
    return [
        Pulled(owner, container.image, references_in(spec), container.pull_policy == "Always")
        for container in (_containers(spec) if started else ())
        if container.name in started and container.pull_policy != "Never"
    ]


def references_in(spec: Json) -> tuple[str, ...]:
    return tuple(intern(entry.get("name", "")) for entry in spec.get("imagePullSecrets") or ())


def _template(of: Name, spec: Json) -> Template:
    return Template(of, intern(spec.get("serviceAccountName") or "default"), references_in(spec), _containers(spec))


def _containers(spec: Json) -> tuple[Container, ...]:
    return tuple(
        Container(*(intern(one.get(key, "")) for key in ("name", "image", "imagePullPolicy")))
        for one in (*(spec.get("initContainers") or ()), *spec["containers"])
    )
