"""Recognises the images that nodes may pull with a login of their own, which Pullplane can neither see nor try."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from bindings.inventory.snapshot import Snapshot
from bindings.inventory.workloads import Name, Pulled
from bindings.pods.reasons import Outcome, PullReason
from bindings.registry.addresses import Image, key_matches, parse_image
from bindings.registry.check import Verdict
from bindings.sources.checker import RegistryChecker
from controlplane.errors import InputError
from controlplane.models import Cluster

# Managed clusters, by their `auth`, version or address, and the registries that their nodes log in to by default.
CLOUDS = {
    re.compile(r"^eks |-eks-|\.eks\.amazonaws\.com"): re.compile(r"\.dkr\.ecr(-fips)?\.|\.dkr-ecr(-fips)?\."),
    re.compile(r"^gke |-gke\."): re.compile(r"(^|\.)gcr\.io$|\.pkg\.dev$"),
    re.compile(r"^aks |\.azmk8s\.io"): re.compile(r"\.azurecr\.(io|cn|us)$"),
}
# How many of a project's images are tried, to find one that is private.
SAMPLES = 5


class NodeLogins:
    """The evidence is a pod that runs a private image although none of its Secrets could have pulled it."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot, checker: RegistryChecker, known: Collection[str]) -> None:
        """`known` are the `projects` of the last whole scan, for a scan that sees only some of the pods."""
        described = f"{cluster.auth} {cluster.version} {cluster.server}"
        self._cloud = next((hosts for cloud, hosts in CLOUDS.items() if cloud.search(described)), None)
        self._snapshot, self._checker = snapshot, checker
        self._own: set[tuple[Name, str, str]] = set()
        unaided, aided = [], set()
        for pulled, created_at in snapshot.pulled.items():
            with suppress(InputError):
                image = parse_image(pulled.image)
                if self._had_no_login(pulled, created_at, image):
                    self._own.add((pulled.by, image.host, image.repository))
                    unaided.append((pulled, image))
                else:
                    aided.add((image.host, image.repository))
        by_project: dict[str, dict[Image, None]] = defaultdict(dict)
        for pulled, image in unaided:
            # The node may have had the image in its cache, from another pod's pull.
            if pulled.asked or (snapshot.whole and (image.host, image.repository) not in aided):
                by_project[_project(image)][image] = None
        seen = {name for name, images in by_project.items() if any(map(self._is_private, list(images)[:SAMPLES]))}
        self.projects = sorted(seen if snapshot.whole else {*seen, *known})

    def doubt(self, workload: Name, image: Image, *, has_login: bool) -> Outcome | None:
        """Why a pull that no Secret serves may work all the same. `has_login` says that a Secret was meant to."""
        if (workload, image.host, image.repository) in self._own:
            return (
                PullReason.PULLED,
                "Its pod got the image with no login from a Secret, so the nodes may have one.",
                "",
            )
        if has_login:
            return None
        if _project(image) in self.projects:
            return PullReason.NOT_CHECKED, f"The nodes pull from {_project(image)} with a login of their own.", ""
        if self._cloud and self._cloud.search(image.host):
            return PullReason.NOT_CHECKED, f"This cloud's nodes may log in to {image.host} themselves.", ""
        return None

    def _had_no_login(self, pulled: Pulled, created_at: str, image: Image) -> bool:
        """A Secret that is gone, or was written since the pod was created, may have had the login then."""
        for key in ((pulled.by.namespace, name) for name in pulled.references):
            marks = self._snapshot.marks.get(key)
            logins = self._snapshot.secrets.found[key].logins if marks and marks.written_at < created_at else None
            if not isinstance(logins, dict) or any(key_matches(one, image) for one in logins):
                return False
        return True

    def _is_private(self, image: Image) -> bool:
        endpoint = self._checker.endpoints.find(image.host)
        return endpoint is not None and self._checker.pull(endpoint, None, image).verdict is Verdict.REJECTED


def _project(image: Image) -> str:
    """The host and the first part of the path. A node's login is often good for one project alone."""
    project, slash, _ = image.repository.partition("/")
    return f"{image.host}/{project}" if slash else image.host
