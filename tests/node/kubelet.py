"""containerd and a kubelet, joined to a local control plane."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from controlplane.sandbox.process import Process
from tests.node.machine import ISOLATED_MARK
from tests.support.programs import find_program

NODE = "node"
# isolate.sh puts it on loopback.
ADDRESS = "192.0.2.1"
SOCKET = Path("/run/containerd/containerd.sock")
RUNC = Path("/run/runc-without-cgroups")
PAUSE = "localhost/pause:latest"
CONTAINERD = f"""
version = 2
# It would create /opt/containerd.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni.conf_dir = "/run/cni"
containerd.snapshotter = "native"
containerd.runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", options = {{ BinaryName = "{RUNC}" }} }}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "enableServer": False,
    "healthzPort": 0,
    "volumePluginDir": "/run/volume-plugins",
    "resolvConf": "",
    # The node owns neither the machine's cgroups, nor its swap, disks and firewall.
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failCgroupV1": False,
    "failSwapOn": False,
    "evictionHard": {"memory.available": "0%"},
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    # A throttled pull would fail, and then back off for ten seconds.
    "registryPullQPS": 0,
    "serializeImagePulls": False,
    # Read a Secret anew for each pull. A test cannot see when the kubelet's cache has caught up with a change.
    "configMapAndSecretChangeDetectionStrategy": "Get",
}


@contextmanager
def running_node(cluster, folder):
    """`folder` gets the logs. Images and containers live in memory, and go with the namespaces."""
    assert ISOLATED_MARK.exists(), "A kubelet changes the machine it runs on. Run tests/e2e/test_kubelet.py instead."
    # As for a user who is not root, runc then does without the cgroups that it may not create.
    RUNC.write_text('#!/bin/sh\nexec runc --rootless=true "$@"\n')
    RUNC.chmod(0o755)
    (folder / "containerd.toml").write_text(CONTAINERD)
    (folder / "kubelet.json").write_text(json.dumps(KUBELET))
    with ExitStack() as running:
        containerd = Process(["containerd", "--config", folder / "containerd.toml"], folder / "containerd.log")
        running.callback(containerd.stop)
        containerd.wait_until(SOCKET.exists)
        load = ["ctr", "--address", SOCKET, "--namespace", "k8s.io", "images", "import", "--snapshotter", "native", "-"]
        subprocess.run(load, input=_pause_image(), check=True, timeout=60)
        flags = [
            f"--config={folder / 'kubelet.json'}",
            f"--kubeconfig={cluster.admin_kubeconfig}",
            f"--hostname-override={NODE}",
            f"--node-ip={ADDRESS}",
        ]
        kubelet = Process([find_program("kubelet"), *flags], folder / "kubelet.log")
        running.callback(kubelet.stop)
        kubelet.wait_until(lambda: cluster.answers(f"/api/v1/nodes/{NODE}"), timeout=60)
        yield


def _pause_image():
    """In the format of `docker save`."""
    layer = _tar({"busybox": Path(shutil.which("busybox")).read_bytes()})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/busybox", "sleep", "3600"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [PAUSE], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {name: json.dumps(content).encode() for name, content in documents.items()})


def _tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
