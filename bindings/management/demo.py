"""The demo's registry, namespaces and bindings, and some hand-made Secrets for the scan to find."""

import secrets
from typing import Any

from bindings.registry.dockerconfig import Login
from bindings.shapes import SHAPES
from controlplane.sandbox.registry import LocalRegistry
from controlplane.sandbox.stage import Stage


def examples(stage: Stage) -> list[dict[str, Any]]:
    password = secrets.token_urlsafe(16)
    registry = stage.stack.enter_context(LocalRegistry(stage.folder / "registry", users={"acme-bot": password}))
    image = registry.push_image("acme/app")
    for name in ("team-payments", "team-search", "team-web"):
        stage.namespace(name, tier="prod")
    stage.namespace("team-legacy")
    stage.namespace("ci")
    stage.namespace("billing")
    stage.namespace("reports")
    stale, current = ({registry.address: Login("acme-bot", one)} for one in ("an-old-password", password))
    stage.cluster.apply(
        [
            _secret("team-legacy", "acme-pull", stale),
            _secret("reports", "regcred", stale),
            _secret("billing", "regcred", current),
            _deployment("reports", "nightly-report", image),
            _deployment("billing", "invoices", image),
        ]
    )
    login = {"server": registry.address, "username": "acme-bot", "password": password}
    binding = {"kind": "PullSecretBinding", "registries": ["acme"]}
    return [
        {"kind": "Registry", "name": "acme", **login, "plain_http": True, "check_image": image},
        {**binding, "name": "acme-pull", "namespaces": ["team-*"]},
        {**binding, "name": "prod-pull", "namespace_selector": "tier=prod", "service_accounts": ["*"]},
        {**binding, "name": "ci-pull", "namespaces": ["ci", "ci-nightly"]},
    ]


def _secret(namespace: str, name: str, logins: dict[str, Login]) -> dict[str, Any]:
    shape, metadata = SHAPES["dockerconfigjson"], {"name": name, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "type": shape.type,
        "data": shape.render(logins),
    }


def _deployment(namespace: str, name: str, image: str) -> dict[str, Any]:
    pod = {"containers": [{"name": "app", "image": image}], "imagePullSecrets": [{"name": "regcred"}]}
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }
