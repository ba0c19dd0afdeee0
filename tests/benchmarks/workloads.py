"""A cluster full of workloads for the scan, and what a scan of it must find."""

import base64
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import urllib3
import yaml

from tests.benchmarks.fleet import BINDING
from tests.support.cluster import LocalCluster
from tests.support.product import registry
from tests.support.pull_secrets import DOCKER_CONFIG_JSON, data_for

# The workloads of each namespace. Every second one names the hand-made Secret, and the rest inherit the binding's.
KINDS = (*["Deployment"] * 7, "StatefulSet", "DaemonSet", "CronJob")
HAND_MADE = "hand-made"
BOUND_USER = "bot"
# The namespaces take these in turn. The registry does not know the last.
HAND_MADE_USERS = ("ann", "ben", "cat", "gone")
DEAD_USER = HAND_MADE_USERS[-1]
# One image in this many was never pushed.
MISSING_SHARE = 20
REVISION = "5d9c7b6f48"


def password_of(user):
    return f"password-of-{user}"


USERS = {user: password_of(user) for user in (BOUND_USER, *HAND_MADE_USERS) if user != DEAD_USER}


class StillCluster(LocalCluster):
    """No controller makes ReplicaSets, Jobs or pods, and no garbage collector deletes a pod whose owner is absent."""

    controllers = ("serviceaccount",)


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str
    image: int
    # Whose login it pulls with.
    user: str

    @property
    def failure(self):
        """A dead login is blamed on the workload's own list, which hides the binding's good Secret."""
        return "OwnListOverrides" if self.user == DEAD_USER else "" if _is_pushed(self.image) else "TagMissing"


class Workloads:
    """Each login meets every image, once there are enough namespaces."""

    def __init__(self, fleet, storage, images):
        self._fleet, self._storage, self._images = fleet, storage, images
        self._users = {name: HAND_MADE_USERS[index % len(HAND_MADE_USERS)] for index, name in enumerate(fleet.names)}
        self.all, uses = [], Counter()
        for namespace, hand_made_user in self._users.items():
            for number, kind in enumerate(KINDS):
                user = hand_made_user if number % 2 else BOUND_USER
                self.all.append(Workload(namespace, kind, f"app-{number}", uses[user] % images, user))
                uses[user] += 1

    def create(self):
        fleet = self._fleet
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._storage.push_image, map(_repository, filter(_is_pushed, range(self._images)))))
        fleet.cluster.apply(yaml.safe_load_all(fleet.pullplane("rbac", "--scan").out))
        fleet.pullplane.apply(self.registry_record(BOUND_USER))
        fleet.bind([BINDING])
        fleet.pullplane.sync()
        fleet.create((f"/api/v1/namespaces/{name}/secrets", self._secret(user)) for name, user in self._users.items())
        fleet.create(map(self._controller, self.all))

    def start_pods(self):
        """One for each workload, with the status that a kubelet would report."""

        def start(workload):
            path, pod = f"/api/v1/namespaces/{workload.namespace}/pods", self._pod(workload)
            self._fleet.cluster.request("POST", path, pod)
            self._fleet.cluster.request("PATCH", f"{path}/{pod['metadata']['name']}/status", {"status": pod["status"]})

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(start, self.all))

    def registry_record(self, user):
        return registry(password=password_of(user), username=user, server=self._storage.address, plain_http=True)

    def heads(self):
        """The path and headers for each distinct login and image. A dead login's images may be public, so get none."""
        return [
            (f"/v2/{_repository(image)}/manifests/latest", {} if user == DEAD_USER else _authorization(user))
            for user, image in self._pairs()
        ]

    def head_statuses(self):
        return Counter(
            "401" if user == DEAD_USER else "200" if _is_pushed(image) else "404" for user, image in self._pairs()
        )

    def check_report(self, report):
        """That `scan -o json` names exactly the workloads that would fail, and has judged all the rest."""
        (found,) = report["clusters"]
        expected = {(one.namespace, one.name, one.failure) for one in self.all if one.failure}
        containers = {"ok": len(self.all) - len(expected), "fails": len(expected), "unchecked": 0}
        assert (found["containers"], found["left_out"]) == (containers, []), found["error"] or found["containers"]
        wrong = expected ^ {(one["namespace"], one["name"], one["reason"]) for one in found["failing_workloads"]}
        assert not wrong, sorted(wrong)[:10]
        dead = list(self._users.values()).count(DEAD_USER)
        logins = {"accepted": 2 * len(self._users) - dead, "rejected": dead, "unchecked": 0}
        assert found["logins"] == logins, found["logins"]

    def _pairs(self):
        return dict.fromkeys((one.user, one.image) for one in self.all)

    def _secret(self, user):
        auths = {self._storage.address: {"auth": base64.b64encode(f"{user}:{password_of(user)}".encode()).decode()}}
        data = data_for(auths, DOCKER_CONFIG_JSON)
        return {"metadata": {"name": HAND_MADE}, "type": DOCKER_CONFIG_JSON, "data": data}

    def _template(self, workload):
        container = {
            "name": "main",
            "image": f"{self._storage.address}/{_repository(workload.image)}:latest",
            "ports": [{"containerPort": 8080}],
            "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(3)],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        }
        references = [] if workload.user == BOUND_USER else [{"name": HAND_MADE}]
        spec = {"containers": [container], "imagePullSecrets": references}
        return {"metadata": {"labels": {"app": workload.name}}, "spec": spec}

    def _controller(self, workload):
        template = self._template(workload)
        group, spec = "apps", {"selector": {"matchLabels": {"app": workload.name}}, "template": template}
        if workload.kind == "CronJob":
            template["spec"]["restartPolicy"] = "Never"
            group, spec = "batch", {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": template}}}
        path = f"/apis/{group}/v1/namespaces/{workload.namespace}/{workload.kind.lower()}s"
        return path, {"metadata": {"name": workload.name}, "spec": spec}

    def _pod(self, workload):
        pod = self._template(workload)
        between = {"Deployment": ("ReplicaSet", f"-{REVISION}"), "CronJob": ("Job", "-29000000")}
        kind, suffix = between.get(workload.kind, (workload.kind, ""))
        version = "batch/v1" if kind == "Job" else "apps/v1"
        owner = {"apiVersion": version, "kind": kind, "name": workload.name + suffix, "uid": "0", "controller": True}
        pod["metadata"] |= {"name": f"{owner['name']}-0", "ownerReferences": [owner]}
        pod["metadata"]["labels"]["pod-template-hash"] = REVISION
        image = pod["spec"]["containers"][0]["image"]
        running = {"name": "main", "image": image, "imageID": f"{image}@sha256:{'0' * 64}", "state": {"running": {}}}
        return {**pod, "status": {"phase": "Running", "containerStatuses": [running]}}


def _repository(image):
    return f"shop/image-{image}"


def _is_pushed(image):
    return image % MISSING_SHARE != MISSING_SHARE - 1


def _authorization(user):
    return urllib3.make_headers(basic_auth=f"{user}:{password_of(user)}")
