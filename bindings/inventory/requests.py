"""Who may scan by hand, and over what. The command, the API and the admin all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

from bindings.inventory.scanning import Scanner, Wanted
from bindings.records.inventory import PULL_SECRETS, WORKLOADS, is_scanning_staff, may_scan
from bindings.registry.addresses import normalize_server
from bindings.registry.http import Session, SpeaksPlainHttp, Unreachable, Untrusted, origin
from bindings.sources.checker import TIMEOUT
from bindings.sources.endpoints import Endpoint
from controlplane.access.actor import Actor
from controlplane.access.scope import TeamScope
from controlplane.errors import Fault, Forbidden, InputError, Invalid, NotFound
from controlplane.kube import check_dns_label
from controlplane.models import Cluster

MAX_HOSTS = 100


@dataclass(frozen=True)
class Request:
    cluster: str = ""
    namespace: str = ""
    check_hosts: Sequence[str] = ()
    emit_records: bool = False


def scan(actor: Actor, request: Request) -> dict[str, Any]:
    if not may_scan(actor):
        needs = ", ".join(
            [PULL_SECRETS.permission("view"), WORKLOADS.permission("view"), "controlplane.change_cluster"]
        )
        raise Forbidden(f"To scan you need a token that is not read-only, and a team or the permissions {needs}.")
    if (request.check_hosts or request.emit_records) and not actor.superuser:
        raise Forbidden("Only a superuser can name further hosts to contact, or have records written.")
    for name in filter(None, (request.cluster, request.namespace)):
        check_dns_label(name)
    staff = is_scanning_staff(actor)
    scopes = [TeamScope.of(team) for team in actor.teams.values()]

    def wanted(cluster: str) -> Wanted:
        if staff:
            return (lambda found: found.name == request.namespace) if request.namespace else None
        own = [scope for scope in scopes if scope.clusters.matches(cluster)]
        return lambda found: (
            request.namespace in ("", found.name) and any(s.owns(found.name, found.labels) for s in own)
        )

    names = list(Cluster.objects.filter(deletion="").values_list("name", flat=True))
    names = [name for name in names if staff or any(scope.clusters.matches(name) for scope in scopes)]
    if request.cluster and request.cluster not in names:
        raise NotFound(f'There is no Cluster "{request.cluster}" that can be scanned.')
    scanner = Scanner(wanted, _endpoints(request.check_hosts), request.emit_records, staff)
    report = scanner.run([request.cluster] if request.cluster else names)
    if request.namespace and not any(one.namespaces or one.error for one in report.clusters):
        raise NotFound(f"There is no namespace {request.namespace} in {request.cluster or 'any cluster'}.")
    return report.as_json()


def _endpoints(hosts: Sequence[str]) -> list[Endpoint]:
    if len(hosts) > MAX_HOSTS:
        raise Invalid([Fault("check_hosts", f"Name {MAX_HOSTS} hosts at most. Put the others on record.")])
    found = []
    for text in hosts:
        try:
            host = normalize_server(text)
            if "*" in host or "/" in host:
                raise InputError("Name one host in full, with no pattern and no path, such as ghcr.io.")
        except InputError as error:
            raise Invalid([Fault("check_hosts", str(error))]) from None
        found.append((host, text.strip().lower().startswith("http://")))
    return [Endpoint(host, plain or _is_plain_loopback(host), "") for host, plain in dict(found).items()]


def _is_plain_loopback(host: str) -> bool:
    """Container runtimes reach a registry on their own machine without TLS if it has none, and no other."""
    name = origin(f"https://{host}")[1].strip("[]")
    try:
        if name != "localhost" and not ip_address(name).is_loopback:
            return False
        with Session() as session:
            session.request("GET", f"https://{host}/v2/", timeout=TIMEOUT)
    except (ValueError, Unreachable, Untrusted) as error:
        return isinstance(error, SpeaksPlainHttp)
    return False
