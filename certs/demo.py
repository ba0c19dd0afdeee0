from typing import Any

from certs.planner import annotations as names
from controlplane.sandbox.stage import CLUSTER, Stage


def examples(stage: Stage) -> list[dict[str, Any]]:
    stage.namespace("shop")
    serving = {"name": "checkout", "namespace": "shop", "annotations": {names.OURS + names.SECRET_NAME: "checkout-tls"}}
    trusting = {"name": "service-ca", "namespace": "shop", "annotations": {names.INJECT: "true"}}
    stage.cluster.apply(
        [
            {"apiVersion": "v1", "kind": "Service", "metadata": serving, "spec": {"ports": [{"port": 443}]}},
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": trusting},
        ]
    )
    return [{"kind": "CertificateAuthority", "name": "dev-ca", "cluster": CLUSTER, "lifetime": "30d"}]
