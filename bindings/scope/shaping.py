"""Whether a binding's logins fit its `secret_type`, and what its Secrets can be linked as."""

from bindings.models import HarborServer, PullSecretBinding, Registry
from bindings.models.binding import AccountList
from bindings.scope.registries import servers_of
from bindings.shapes import SHAPES
from controlplane.models import Catalog


def serves_pulls(binding: PullSecretBinding) -> bool:
    """Whether the binding gives pods a Secret to pull with."""
    return SHAPES[binding.secret_type].pulls and AccountList.PULL in binding.link_as


def why_unfit(binding: PullSecretBinding, catalog: Catalog) -> str:
    """Counts the sources that the binding names, granted or not, so that no later grant can add a login."""
    if not SHAPES[binding.secret_type].one_login:
        return ""
    subject = f"A Secret of secret_type {binding.secret_type}"
    if len(binding.registries) + len(binding.harbor_projects) > 1:
        return (
            f"{subject} holds one login, so it takes one Registry or one Harbor project. "
            "Use a binding for each, or secret_type: config-json."
        )
    for registry in filter(None, (catalog.get(Registry, name) for name in binding.registries)):
        if "*" in registry.server:
            return f"{subject} names its registry in full, and the server of {registry.name} is a glob. Name one host."
    return ""


def caveat_for(binding: PullSecretBinding, catalog: Catalog) -> str:
    registries = filter(None, (catalog.get(Registry, name) for name in binding.registries))
    servers = [server for registry in registries for server in servers_of(registry)[:1]]
    if harbor := catalog.get(HarborServer, binding.harbor_server):
        servers += [f"{harbor.registry_host or harbor.name}/{project}" for project in binding.harbor_projects]
    return SHAPES[binding.secret_type].caveat(servers)
