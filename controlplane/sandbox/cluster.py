"""A real Kubernetes control plane on loopback. It has no node, so it runs no pod."""

import base64
import re
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import yaml

from controlplane.sandbox.authority import Authority, new_key_pem
from controlplane.sandbox.client import AdminClient
from controlplane.sandbox.process import LOOPBACK, Process, free_port, is_listening
from controlplane.sandbox.programs import find_program

ADMIN = "sandbox-admin"
CONTROLLER_MANAGER = "system:kube-controller-manager"
# The controller manager has no port to probe, so it counts as ready once it has created this account.
PROBE_ACCOUNT = "/api/v1/namespaces/kube-node-lease/serviceaccounts/default"

# The admission policy API that each minor version of Kubernetes has, but leaves off: its feature gate and API version.
_GATED_POLICY_API = {
    29: ("ValidatingAdmissionPolicy", "v1beta1"),
    32: ("MutatingAdmissionPolicy", "v1alpha1"),
    33: ("MutatingAdmissionPolicy", "v1alpha1"),
    34: ("MutatingAdmissionPolicy", "v1beta1"),
    35: ("MutatingAdmissionPolicy", "v1beta1"),
}


class LocalCluster(AdminClient):
    """etcd, kube-apiserver and kube-controller-manager, with their data and logs in `folder`."""

    controllers = ("namespace", "serviceaccount", "serviceaccount-token", "garbagecollector", "clusterrole-aggregation")
    # Environment variables for the three programs.
    variables: Mapping[str, str] = {}

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.admin_token = secrets.token_urlsafe()
        self.admin_kubeconfig = self.folder / "admin.kubeconfig"
        self._authority = Authority("Pullplane sandbox cluster")
        self.ca_pem = self._authority.pem
        self._controller_token = secrets.token_urlsafe()
        self._signing_key = new_key_pem()
        self._port, self._etcd_port = free_port(), free_port()
        self._running: dict[str, Process] = {}
        super().__init__(f"https://{LOOPBACK}:{self._port}", self.ca_pem, self.admin_token)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._write(self.admin_kubeconfig.name, self.kubeconfig(self.admin_token))
        try:
            self._start_etcd()
            self._start_apiserver()
            self._start_controllers()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._stop("kube-controller-manager", "kube-apiserver", "etcd")

    def kubeconfig(self, token: str, *, server: str | None = None) -> str:
        authority = base64.b64encode(self.ca_pem.encode()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        return yaml.safe_dump(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "sandbox", "cluster": cluster}],
                "users": [{"name": "sandbox", "user": {"token": token}}],
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
                "current-context": "sandbox",
            }
        )

    def _start_etcd(self) -> None:
        clients, peers = f"http://{LOOPBACK}:{self._etcd_port}", f"http://{LOOPBACK}:{free_port()}"
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            "--unsafe-no-fsync",
            # Start sooner: even a single etcd member waits for an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=200",
        ]
        self._run("etcd", flags).wait_until(lambda: is_listening(self._etcd_port))

    def _start_apiserver(self) -> None:
        self._run("kube-apiserver", self._apiserver_flags()).wait_until(
            lambda: self.answers("/readyz") and self.answers("/api/v1/namespaces/default")
        )

    def _apiserver_flags(self) -> list[str]:
        certificate, key = self._authority.server_certificate()
        signing_key = self._write("accounts.key", self._signing_key)
        users = {ADMIN: self.admin_token, CONTROLLER_MANAGER: self._controller_token}
        tokens = "".join(f"{token},{user},{user},system:masters\n" for user, token in users.items())
        return [
            f"--etcd-servers=http://{LOOPBACK}:{self._etcd_port}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--tls-cert-file={self._write('apiserver.crt', certificate)}",
            f"--tls-private-key-file={self._write('apiserver.key', key)}",
            f"--token-auth-file={self._write('tokens.csv', tokens)}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            *_admission_policy_flags(),
        ]

    def _start_controllers(self) -> None:
        flags = [
            f"--kubeconfig={self._write('controllers.kubeconfig', self.kubeconfig(self._controller_token))}",
            f"--controllers={','.join(self.controllers)}",
            f"--service-account-private-key-file={self.folder / 'accounts.key'}",
            f"--root-ca-file={self._write('ca.crt', self.ca_pem)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
        ]
        self._run("kube-controller-manager", flags).wait_until(
            lambda: self.answers(PROBE_ACCOUNT) and self.answers("/api/v1/namespaces/default/serviceaccounts/default")
        )

    def _run(self, name: str, flags: Sequence[str]) -> Process:
        self._running[name] = Process([find_program(name), *flags], self.folder / f"{name}.log", self.variables)
        return self._running[name]

    def _stop(self, *names: str) -> None:
        for name in names:
            if process := self._running.pop(name, None):
                process.stop()
        self._pool.clear()

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_text(text)
        return path


def _admission_policy_flags() -> list[str]:
    # Ask the program for its version, because KUBEBUILDER_ASSETS can hold any.
    banner = subprocess.run([find_program("kube-apiserver"), "--version"], capture_output=True, text=True, timeout=60)
    minor = re.search(r"v1\.(\d+)", banner.stdout)
    if not minor or int(minor[1]) not in _GATED_POLICY_API:
        return []
    gate, api = _GATED_POLICY_API[int(minor[1])]
    return [f"--feature-gates={gate}=true", f"--runtime-config=admissionregistration.k8s.io/{api}=true"]
