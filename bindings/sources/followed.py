"""`auth: secret`: a login that something else keeps in a cluster's Secret. A Harbor server can follow one too."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bindings.models import HarborServer, Registry
from bindings.planner.observed import BINDING
from bindings.registry.dockerconfig import Login, read_secret
from bindings.sources.base import DESTINATION, Fetched, FetchFailed, Source, redirected
from bindings.sources.keyed import KEYS, has_usual_keys, keys_of, login_under_keys
from controlplane.engine.cluster_status import trusted_client
from controlplane.engine.feeds import Feed
from controlplane.errors import InputError
from controlplane.kube import SECRETS, KubeError, KubeReason, Observed, bare, marks
from controlplane.kube.client import PROBE_TIMEOUT, Json
from controlplane.kube.names import check_dns_label, check_dns_subdomain
from controlplane.models import Catalog, Cluster, Deletion
from controlplane.records.fields import Text
from controlplane.records.kinds import Draft, Referent

SOURCE_HELP = "cluster/namespace/name of a Secret to follow: a pull Secret, or one with a user name and a password."


class SecretPath(NamedTuple):
    cluster: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "SecretPath":
        parts = text.split("/")
        if len(parts) != 3:
            raise InputError("Write it as cluster/namespace/name.")
        check_dns_label(parts[0])
        check_dns_label(parts[1])
        check_dns_subdomain(parts[2])
        return cls(*parts)


def source_referents(source_secret: str) -> Iterator[Referent]:
    if source_secret:
        yield Referent("source_secret", "Cluster", SecretPath.parse(source_secret).cluster)


def followed_in(cluster: Cluster, catalog: Catalog) -> frozenset[tuple[str, str]]:
    records: list[Registry | HarborServer] = [*catalog.all(Registry).values(), *catalog.all(HarborServer).values()]
    paths = [SecretPath.parse(record.source_secret) for record in records if record.source_secret]
    return frozenset((path.namespace, path.name) for path in paths if path.cluster == cluster.name)


def guard_following(draft: Draft[Any], destination: Sequence[str]) -> None:
    """Anyone who could send a followed Secret to their own server could read every Secret in the fleet."""
    if not draft.actor.superuser:
        for name in redirected(draft, "source_secret", *destination)[:1]:
            draft.forbid(name, "Only a superuser can set up or redirect a record that reads a cluster's Secret.")


def fetch_secret(text: str, catalog: Catalog) -> Json:
    path = SecretPath.parse(text)
    cluster = catalog.get(Cluster, path.cluster)
    if cluster is None or cluster.deletion == Deletion.GONE:
        raise FetchFailed("SourceMissing", f'There is no cluster "{path.cluster}".')
    try:
        client = trusted_client(cluster)
        return client.request("GET", SECRETS.path(path.namespace, path.name), timeout=PROBE_TIMEOUT)
    except KubeError as error:
        if error.reason == KubeReason.NOT_FOUND:
            raise FetchFailed("SourceMissing", f"The Secret {text} does not exist.") from None
        raise FetchFailed("SourceUnreachable", f"The Secret {text} cannot be read. {error.message}") from None


def read_source(text: str, catalog: Catalog) -> Json:
    secret = fetch_secret(text, catalog)
    labels = secret["metadata"].get("labels") or {}
    if labels.get(marks.INSTALLATION) == catalog.installation and BINDING in labels:
        raise FetchFailed("SourceInvalid", f"Pullplane itself writes {text}. Follow a Secret that it does not.")
    return secret


def _login_in(secret: Json, registry: Registry) -> Login:
    """A Docker config comes before plain keys, unless the Registry names keys of its own."""
    data, keys = secret.get("data") or {}, keys_of(registry).values()
    if has_usual_keys(registry):
        try:
            config = read_secret(secret)
        except InputError as error:
            if data.keys().isdisjoint(keys):
                raise InputError(f"{error} For plain keys, name them in username_key and password_key.") from None
        else:
            return config.login_for(registry.server)
    return login_under_keys({key: _decoded(data[key]) for key in keys if key in data}, registry)


def _decoded(value: str) -> str | None:
    try:
        return base64.b64decode(value).decode()
    except ValueError:
        return None


class FollowedSource(Source):
    auth = "secret"
    fields = (Text("source_secret", SecretPath.parse, help_text=SOURCE_HELP), *KEYS)
    fetches = True

    def validate(self, draft: Draft[Registry], catalog: Catalog) -> None:
        if not draft.record.source_secret:
            draft.refuse("source_secret", "With auth: secret, name the Secret to follow as cluster/namespace/name.")
        guard_following(draft, (*DESTINATION, *self.names))

    def fetch(self, registry: Registry, catalog: Catalog) -> Fetched:
        secret = read_source(registry.source_secret, catalog)
        try:
            login = _login_in(secret, registry)
        except InputError as error:
            raise FetchFailed("SourceInvalid", f"The Secret {registry.source_secret}: {error}") from None
        return Fetched(login, secret["metadata"]["resourceVersion"])

    def referents(self, registry: Registry) -> Iterator[Referent]:
        return source_referents(registry.source_secret)

    def triggers(self, cluster: Cluster, catalog: Catalog) -> Iterator[Feed[Observed]]:
        for namespace, name in followed_in(cluster, catalog):
            yield Feed(SECRETS, bare, field_selector=f"metadata.name={name}", namespace=namespace, metadata_only=True)
