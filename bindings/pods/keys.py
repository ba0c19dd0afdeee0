"""A pull Secret as the kubelet reads it, which is more strictly than Pullplane reads what people bring."""

import base64
import json

from bindings.models import HarborServer, PullSecretBinding, Registry
from bindings.planner.desired import per_account_name
from bindings.registry.addresses import config_keys
from bindings.registry.dockerconfig import Login, any_case
from bindings.scope.registries import per_account_registry, servers_of
from controlplane.errors import InputError
from controlplane.kube.client import Json
from controlplane.models import Catalog

# The two types of Secret that the kubelet uses, each with the key that it reads.
DATA_KEYS = {"kubernetes.io/dockerconfigjson": ".dockerconfigjson", "kubernetes.io/dockercfg": ".dockercfg"}


def read_logins(secret: Json) -> dict[str, Login] | None:
    """By key, as written. None for a Secret of a type that the kubelet passes over."""
    name = DATA_KEYS.get(secret.get("type", ""))
    if name is None:
        return None
    try:
        config = json.loads(base64.b64decode(secret["data"][name])) or {}
        entries = (any_case(config).get("auths") or {}) if name == ".dockerconfigjson" else config
        return {key: _login(any_case(entry or {})) for key, entry in entries.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("It cannot be decoded.") from None


def _login(entry: Json) -> Login:
    username, password, auth = (entry.get(name) or "" for name in ("username", "password", "auth"))
    if not all(isinstance(value, str) for value in (username, password, auth)):
        raise TypeError
    if auth:
        encoded = auth.replace("\n", "").replace("\r", "").rstrip("=")
        decoded = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True).decode(errors="replace")
        username, password = decoded.split(":", 1)
    return Login(username, password)


def keys_of(binding: PullSecretBinding, catalog: Catalog) -> tuple[str, ...]:
    """The Docker config keys in the binding's Secrets. A Harbor's host stands for all of its projects."""
    registries = filter(None, (catalog.get(Registry, name) for name in binding.registries))
    harbor = catalog.get(HarborServer, binding.harbor_server)
    servers = [server for registry in registries for server in servers_of(registry)]
    return tuple(key for server in (*servers, *(harbor.hosts if harbor else ())) for key in config_keys(server))


def secret_name_of(binding: PullSecretBinding, account: str, catalog: Catalog) -> str:
    return per_account_name(binding.secret, account) if per_account_registry(binding, catalog) else binding.secret
