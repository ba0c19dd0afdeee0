"""The registries that may be contacted. An image's name or a Secret's key must not send Pullplane anywhere else."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bindings.models import HarborServer, PullSecretBinding, Registry
from bindings.registry.addresses import Image, config_keys, key_matches
from bindings.registry.dockerconfig import Login
from bindings.scope.registries import servers_of
from controlplane.models import Catalog


class Endpoint(NamedTuple):
    """How Pullplane reaches a registry."""

    host: str
    plain_http: bool
    ca_bundle: str

    def for_login(self, image: Image, login: Login, secret: Mapping[str, Login]) -> "Endpoint":
        """Send a login only to a host that its Secret names. Otherwise an alias could collect other people's logins."""
        if self.host == image.host:
            return self
        there = replace(image, host=self.host)
        meant = any(other == login and key_matches(key, there) for key, other in secret.items())
        return self if meant else self._replace(host=image.host)


class Endpoints:
    """By the host in an image's name. A glob is no host, since whoever names the image would then choose one."""

    def __init__(self, catalog: Catalog, named: Iterable[Endpoint] = ()) -> None:
        """`named` are the hosts that a superuser allows beside those on record."""
        self._named = {host: endpoint for endpoint in named for host in _hosts([endpoint.host])}
        self._on_record: dict[str, list[tuple[Registry | HarborServer, Endpoint]]] = defaultdict(list)
        for host, record, endpoint in sorted(_on_record(catalog), key=lambda found: found[1].created_at):
            self._on_record[host].append((record, endpoint))

    def find(self, host: str, bindings: Sequence[PullSecretBinding] = ()) -> Endpoint | None:
        """Of several records for the host, one that `bindings` use comes first, and then the oldest."""
        known = self._on_record.get(host, ())
        used = (endpoint for record, endpoint in known if any(_uses(binding, record) for binding in bindings))
        return next(used, known[0][1]) if known else self._named.get(host)

    def of(self, registry: Registry, host: str) -> Endpoint | None:
        return next((endpoint for record, endpoint in self._on_record.get(host, ()) if record == registry), None)


def _on_record(catalog: Catalog) -> Iterator[tuple[str, Registry | HarborServer, Endpoint]]:
    for registry in catalog.all(Registry).values():
        # An in-cluster alias cannot be resolved from here, so the registry is asked at its `server`.
        own = registry.server.partition("/")[0]
        for host in _hosts(servers_of(registry)):
            asked = host if not own or "*" in own or host in _hosts([own]) else own
            yield host, registry, Endpoint(asked, registry.plain_http, registry.ca_bundle)
    for server in catalog.all(HarborServer).values():
        scheme, _, rest = server.url.partition("://")
        for host in _hosts(server.hosts):
            yield host, server, Endpoint(rest.partition("/")[0], scheme == "http", server.ca_bundle)


def _hosts(servers: Iterable[str]) -> set[str]:
    return {key.partition("/")[0] for server in servers for key in config_keys(server) if "*" not in key}


def _uses(binding: PullSecretBinding, record: Registry | HarborServer) -> bool:
    return record.name in binding.registries if isinstance(record, Registry) else record.name == binding.harbor_server
