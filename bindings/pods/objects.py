"""Pods that cannot pull. All others are dropped as they are read, so memory does not follow the healthy ones."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from controlplane.engine.feeds import Feed
from controlplane.kube import Observed, Resource, identify
from controlplane.kube.client import Json

PODS = Resource("v1", "pods", "Pod")
MIRROR = "kubernetes.io/config.mirror"
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff")


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Pod(Observed):
    account: str
    references: tuple[str, ...]
    # The pod was created with references of its own, and so inherits none from its account.
    has_own_list: bool
    images: tuple[str, ...]
    failing_images: tuple[str, ...]
    pulled_images: tuple[str, ...]
    owner: Owner | None
    created_at: datetime


def read_pod(raw: Json) -> Pod:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    containers = {c["name"]: c.get("image", "") for c in (*spec.get("initContainers", ()), *spec["containers"])}
    states = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    failing = [s["name"] for s in states if (s.get("state") or {}).get("waiting", {}).get("reason") in PULL_FAILURES]
    references = tuple(entry.get("name", "") for entry in spec.get("imagePullSecrets") or ())
    controller = next((found for found in metadata.get("ownerReferences") or () if found.get("controller")), None)
    if controller and not all(controller[key].isprintable() and len(controller[key]) <= 64 for key in ("uid", "kind")):
        controller = None  # Kubernetes lets a pod name any owner, in any characters.
    return Pod(
        *identify(metadata),
        account=spec.get("serviceAccountName") or "default",
        references=references,
        has_own_list=bool(references) and declares_references(metadata.get("managedFields")),
        images=tuple(dict.fromkeys(containers.values())),
        failing_images=tuple(dict.fromkeys(containers[name] for name in failing if name in containers)),
        pulled_images=tuple(containers[s["name"]] for s in states if s.get("imageID") and s["name"] in containers),
        owner=Owner(*(controller[key] for key in ("apiVersion", "kind", "name", "uid"))) if controller else None,
        created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
    )


def declares_references(managers: list[Json] | None) -> bool:
    """managedFields are set before admission, so references that came from the account have no manager."""
    return not managers or any(
        "f:imagePullSecrets" in entry.get("fieldsV1", {}).get("f:spec", {}) for entry in managers
    )


def _stuck(raw: Json) -> Pod | None:
    # A static pod has no account, and can name no Secret.
    if "deletionTimestamp" in raw["metadata"] or MIRROR in (raw["metadata"].get("annotations") or ()):
        return None
    pod = read_pod(raw)
    return pod if pod.failing_images else None


STUCK_PODS = Feed(PODS, _stuck, field_selector="status.phase=Pending", optional=True)
