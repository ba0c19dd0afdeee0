"""The demo's registry, namespaces and bindings, and some hand-made Secrets for the scan to find."""

import secrets
from typing import Any

from bindings.inventory.requests import Request, scan
from bindings.registry.dockerconfig import Login
from bindings.shapes import SHAPES
from controlplane.access.actor import Actor
from controlplane.sandbox.registry import LocalRegistry
from controlplane.sandbox.stage import CLUSTER, MEMBER, Stage

TOUR = [
    ("Find the Deployment that would fail on restart, and the stale Secret behind it:", ["scan"]),
    (
        "A new password has reached dev, and waits for you. Send it to prod, and then take it back:",
        ["get versions", "registry promote acme", "registry rollback acme"],
    ),
    (
        f"Log in as {MEMBER}, who sees one team's namespaces. Add a binding called shop-extra, and press Preview.",
        [],
    ),
]


def examples(stage: Stage) -> list[dict[str, Any]]:
    logins = [Login(user, secrets.token_urlsafe(18)) for user in ("acme-bot", "acme-bot-2")]
    users = {login.username: login.password for login in logins}
    registry = stage.stack.enter_context(LocalRegistry(stage.folder / "registry", users=users))
    image, production = registry.push_image("acme/app"), stage.production or stage
    for one, tier in (stage, "dev"), (production, "prod"):
        for name in "team-web", "team-payments", "team-search":
            one.namespace(name, tier=tier)
        one.namespace("shop")
        one.cluster.apply([_deployment("team-web", "storefront", image), _deployment("shop", "checkout", image)])
    stage.namespace("ci")
    for name in "team-legacy", "billing", "reports":
        production.namespace(name)
    stale, current = ({registry.address: login} for login in (Login("acme-bot", "an-old-password"), logins[0]))
    production.cluster.apply(
        [
            _secret("team-legacy", "acme-pull", stale),
            _secret("reports", "regcred", stale),
            _secret("billing", "regcred", current),
            _deployment("reports", "nightly-report", image, "regcred"),
            _deployment("billing", "invoices", image, "regcred"),
        ]
    )
    acme: dict[str, Any] = {
        "kind": "Registry",
        "name": "acme",
        "server": registry.address,
        "plain_http": True,
        "check_image": image,
    }
    acme["rollout"] = [{"cluster_selector": f"env={CLUSTER}", "wait": "manual"}]
    first, second = (acme | {"username": login.username, "password": login.password} for login in logins)
    stage.after_delivery.append(lambda: scan(Actor.operator(), Request()))
    stage.later.append(second)
    stage.tour.extend(TOUR)
    binding, grants = {"kind": "PullSecretBinding", "registries": ["acme"]}, {"clusters": ["*"], "registries": ["acme"]}
    return [
        first,
        {"kind": "Team", "name": "shop", "members": [MEMBER], "namespaces": ["shop", "shop-*"], **grants},
        {**binding, "name": "acme-pull", "namespaces": ["team-*"]},
        {**binding, "name": "ci-pull", "clusters": [CLUSTER], "namespaces": ["ci", "ci-nightly"]},
        {**binding, "name": "shop-pull", "team": "shop", "namespaces": ["shop"]},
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


def _deployment(namespace: str, name: str, image: str, *own: str) -> dict[str, Any]:
    pod = {"containers": [{"name": "app", "image": image}], "imagePullSecrets": [{"name": one} for one in own]}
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
