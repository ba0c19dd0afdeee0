"""Pods on the node, in a test's words."""

import shutil
from secrets import token_hex

from controlplane.sandbox.client import RequestFailed
from tests.node.kubelet import NODE
from tests.support.waiting import eventually

TIMEOUT = 60
# Any other reason to wait is a failure. For an undecodable Secret, the kubelet gives the decoder's error as the reason.
STARTING = ("ContainerCreating", "PodInitializing")


class Workloads:
    """Those of one namespace. A workload's pods carry its name as the label `app`."""

    def __init__(self, kube, short):
        self.kube, self.namespace = kube, kube.namespace(short)
        self._pods = f"/api/v1/namespaces/{self.namespace}/pods"
        self._apps = f"/apis/apps/v1/namespaces/{self.namespace}"

    def create_pod(self, name, image):
        self.kube.request(
            "POST", self._pods, {"metadata": {"name": name, "labels": {"app": name}}, "spec": _spec(image)}
        )

    def create_deployment(self, name, image, *, replicas=1, **how):
        template = {"metadata": {"labels": {"app": name}}, "spec": _spec(image, **how)}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        self.kube.request("POST", f"{self._apps}/deployments", {"metadata": {"name": name}, "spec": spec})

    def set_image(self, name, image):
        self._patch_deployment(name, {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}})

    def restart(self, name):
        """As `kubectl rollout restart`, and scales up from zero. Returns the label selector of the new pods."""
        mark = token_hex(4)
        self._patch_deployment(name, {"replicas": 1, "template": {"metadata": {"labels": {"restart": mark}}}})
        return f"restart%3D{mark}"

    def outcome(self, selector):
        """Waits until the pod of a restart runs or cannot start. Returns the failure's words by container."""

        def settled():
            for pod in self.kube.request("GET", f"{self._pods}?labelSelector={selector}")["items"]:
                states = _states(pod)
                failed = {
                    container: f"{state['waiting']['reason']}: {state['waiting'].get('message')}"
                    for container, state in states.items()
                    if "waiting" in state and state["waiting"]["reason"] not in STARTING
                }
                assert failed or "running" in states.get("app", {}), states
                return [failed]
            replica_sets = self.kube.request("GET", f"{self._apps}/replicasets?labelSelector={selector}")["items"]
            conditions = (one for found in replica_sets for one in found["status"].get("conditions", []))
            return [{"app": one["message"]} for one in conditions if one["reason"] == "FailedCreate"]

        return eventually(settled, TIMEOUT, f"The new pod in {self.namespace} neither runs nor fails")[0]

    def given_to_new_pod(self, **how):
        """The references after admission, whose caches lag behind a change. None if the pod is refused."""
        body = {"metadata": {"name": "probe"}, "spec": _spec("probe", **how)}
        try:
            return references_of(self.kube.request("POST", f"{self._pods}?dryRun=All", body))
        except RequestFailed as error:
            if error.status not in (403, 503):
                raise
            return None

    def _patch_deployment(self, name, spec):
        path, strategic = f"{self._apps}/deployments/{name}", "application/strategic-merge-patch+json"
        self.kube.request("PATCH", path, {"spec": spec}, content_type=strategic)

    def wait_for_link(self, secret, account="default"):
        eventually(
            lambda: secret in self.kube.pull_secrets_of(self.namespace, account), TIMEOUT, f"{secret} is not linked"
        )

    def pods(self, name):
        return self.kube.request("GET", f"{self._pods}?labelSelector=app%3D{name}")["items"]

    def running(self, name):
        """Waits for a pod whose container runs, and returns it."""

        def pod():
            pods = self.pods(name)
            running = [pod for pod in pods if pod["status"]["phase"] == "Running" and "running" in _state(pod)]
            assert running, [_state(pod) for pod in pods]
            return running[0]

        return eventually(pod, TIMEOUT, f"{name} does not run")

    def pull_failure(self, name):
        """Waits until the kubelet has failed to pull, and returns its words."""

        def words():
            (pod,) = self.pods(name) or [{"status": {}}]
            waiting = _state(pod).get("waiting", {})
            assert waiting.get("reason") in ("ErrImagePull", "ImagePullBackOff"), _state(pod)
            return waiting["message"]

        return eventually(words, TIMEOUT, f"{name} has not failed to pull")


def references_of(pod):
    return [reference["name"] for reference in pod["spec"].get("imagePullSecrets", [])]


def _state(pod):
    return next((container["state"] for container in pod["status"].get("containerStatuses", [])), {})


def _states(pod):
    statuses = [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]
    return {container["name"]: container["state"] for container in statuses}


def _spec(image, *, own=(), account="default", init_image=None):
    """The test images hold only a text file, so the program comes from the machine. It runs if the file is there."""
    container = {
        "name": "app",
        "image": image,
        # Or a pod with no login could run what another has pulled.
        "imagePullPolicy": "Always",
        "command": ["/busybox", "tail", "-f", "/hello.txt"],
        "volumeMounts": [{"name": "busybox", "mountPath": "/busybox", "readOnly": True}],
    }
    init = container | {"name": "init", "image": init_image, "command": ["/busybox", "cat", "/hello.txt"]}
    return {
        "initContainers": [init] if init_image else None,
        "containers": [container],
        "serviceAccountName": account,
        "imagePullSecrets": [{"name": name} for name in own] or None,
        "volumes": [{"name": "busybox", "hostPath": {"path": shutil.which("busybox")}}],
        # There is no scheduler, no network plugin and no controller that publishes the cluster's CA.
        "nodeName": NODE,
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
    }
