"""Which addresses a binding's registries have, and whether their logins can share one Secret."""

from collections.abc import Callable

from bindings.models import PullSecretBinding, Registry
from bindings.registry.addresses import Image, config_keys, key_matches
from controlplane.models import Catalog


def servers_of(registry: Registry) -> list[str]:
    found = (registry.found_addresses or ()) if registry.auth == "service_account" else ()
    return [server for server in dict.fromkeys([registry.server, *registry.aliases, *found]) if server]


def serves(registry: Registry, image: Image, matches: Callable[[str, Image], bool] = key_matches) -> bool:
    return any(matches(key, image) for server in servers_of(registry) for key in config_keys(server))


def per_account_registry(binding: PullSecretBinding, catalog: Catalog) -> Registry | None:
    registries = (catalog.get(Registry, name) for name in binding.registries)
    return next((registry for registry in registries if registry and registry.auth == "service_account"), None)


def shared_key(binding: PullSecretBinding, catalog: Catalog) -> str:
    """Why the binding's registries cannot share a Secret, if they cannot."""
    if alone := per_account_registry(binding, catalog):
        if binding.adopt:
            return f"{alone.name} gives each account a Secret of its own, and those cannot be adopted."
        if len(binding.registries) > 1 or binding.harbor_server:
            return f"{alone.name} gives each account a Secret of its own, so it needs a binding of its own."
    holders: dict[str, str] = {}
    for name in binding.registries:
        registry = catalog.get(Registry, name)
        for key in (key for server in (servers_of(registry) if registry else ()) for key in config_keys(server)):
            if holders.setdefault(key, name) != name:
                return (
                    f"{holders[key]} and {name} are both for {key}, and a Secret holds one login for an address. "
                    "Add a path to each server, or use two bindings."
                )
    return ""
