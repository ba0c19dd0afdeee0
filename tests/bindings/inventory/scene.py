"""Workloads and hand-made Secrets for a scan to find. No controller runs, so a template makes no pod."""

from tests.bindings.pods.scene import Pods

PATHS = {
    "Deployment": "apps/v1/namespaces/{}/deployments",
    "StatefulSet": "apps/v1/namespaces/{}/statefulsets",
    "DaemonSet": "apps/v1/namespaces/{}/daemonsets",
    "CronJob": "batch/v1/namespaces/{}/cronjobs",
}


class Workloads(Pods):
    def workload(self, namespace, name, image, *, kind="Deployment", own=(), init=None, policy=None, **pod):
        pod["containers"] = [{"name": "app", "image": image, "imagePullPolicy": policy}]
        pod["initContainers"] = [{"name": "init", "image": init}] if init else None
        pod["imagePullSecrets"] = [{"name": secret} for secret in own]
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        if kind == "CronJob":
            pod["restartPolicy"] = "Never"
            spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": {"template": template}}}
        elif kind != "DaemonSet":
            spec["replicas"] = 0
        return self.request(
            "POST", f"/apis/{PATHS[kind].format(namespace)}", {"metadata": {"name": name}, "spec": spec}
        )

    def login_secret(self, namespace, name, server, username, password, **how):
        return self.create_secret(namespace, name, {server: {"username": username, "password": password}}, **how)

    def copy_of(self, login, namespace, name="regcred", **how):
        return self.login_secret(namespace, name, login.server, login.username, login.password, **how)

    def running(self, pod):
        return self.report(pod, {"imageID": "sha256:0", "state": {"running": {}}})


class Scanning:
    """Scans one namespace, since the other tests' Secrets are in the cluster too."""

    def __init__(self, pullplane, namespace):
        self.pullplane, self.namespace = pullplane, namespace

    def __call__(self, *flags):
        ran = self.pullplane.run("scan", "--namespace", self.namespace, *flags)
        failing = self.pullplane.get("workloads", "--namespace", self.namespace, "--pull", "fails")
        assert ran.status == (1 if failing else 0), ran.out + ran.err
        assert "pw-" not in ran.out + ran.err
        return ran

    def rows(self, kind, key):
        return {row[key]: row for row in self.pullplane.get(kind, "--namespace", self.namespace)}

    def workloads(self, *flags):
        self(*flags)
        return self.rows("workloads", "name")

    def secrets(self, *flags):
        self(*flags)
        return self.rows("pull-secrets", "secret")

    def verdicts(self, *flags):
        return {name: (row["pull"], row["reason"]) for name, row in self.workloads(*flags).items()}
