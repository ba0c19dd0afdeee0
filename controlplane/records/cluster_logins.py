"""The fields that say how a Cluster is reached, and who may change them."""

from pathlib import Path

from controlplane.clouds import aws
from controlplane.clouds.clusters import region_of
from controlplane.errors import InputError
from controlplane.models import Cluster
from controlplane.models.cluster import KUBECONFIG_AUTH
from controlplane.records import fields
from controlplane.records.cloud_logins import AWS, AZURE, GOOGLE
from controlplane.records.kinds import Draft

CLOUDS = {"eks": AWS, "gke": GOOGLE, "aks": AZURE}
# Field -> the values of `auth` that use it.
USED_WITH: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("kubeconfig", "kubeconfig_path", "context", "in_cluster"), (KUBECONFIG_AUTH,)),
    **dict.fromkeys(("server", "ca_bundle"), tuple(CLOUDS)),
    **dict.fromkeys(("cluster_name", "region"), ("eks",)),
    **{name: (auth,) for auth, login in CLOUDS.items() for name in login.names},
}
# Changing one of these fields changes where a cloud's token is sent, who can read it on the way, or where it is valid.
DESTINATION = ("server", "ca_bundle", "cluster_name", "region")


def _check_server(url: str) -> str:
    from controlplane.kube.kubeconfig import check_server

    # gcloud and az print the endpoint with no scheme.
    return check_server(url if "://" in url else f"https://{url}")


FIELDS = (
    fields.Choice("auth", (KUBECONFIG_AUTH, *CLOUDS)),
    fields.Secret("kubeconfig", multiline=True, limit=1_000_000),
    fields.Text("kubeconfig_path", lambda path: str(Path(path).absolute())),
    fields.Text("context"),
    fields.Flag("in_cluster"),
    fields.Text("server", _check_server, help_text="The API server's address, as https://host[:port]."),
    fields.certificates("ca_bundle", help_text="The cluster's CA, as PEM or in base64. Empty trusts the system's."),
    fields.Text(
        "cluster_name", aws.check_cluster_name, label="Name in EKS", help_text="If it is not the record's name."
    ),
    fields.Text("region", aws.check_region, help_text="The AWS region, if the server's address does not name it."),
    *(spec for login in CLOUDS.values() for spec in login.fields),
    fields.Secret(
        "proxy_url",
        limit=2048,
        help_text="An http, https or socks5 proxy to the API server, as scheme://[user:password@]host:port.",
    ),
)


def validate(draft: Draft[Cluster]) -> None:
    cluster = draft.record
    foreign = [name for name, auths in USED_WITH.items() if cluster.auth not in auths and name != "server"]
    draft.refuse_unless_default(foreign, f"This is not used with auth: {cluster.auth}.")
    if cluster.uses_kubeconfig:
        _validate_kubeconfig(draft)
    else:
        _validate_cloud(draft)
    _validate_proxy(draft)


def error_field(cluster: Cluster) -> str:
    """Where a failed connection is reported."""
    if not cluster.uses_kubeconfig:
        return "auth"
    return "kubeconfig_path" if cluster.kubeconfig_path else "in_cluster" if cluster.in_cluster else "kubeconfig"


def _validate_kubeconfig(draft: Draft[Cluster]) -> None:
    cluster, reached = draft.record, draft.stored.server if draft.stored else ""
    if cluster.server not in ("", reached):
        draft.refuse("server", f"A kubeconfig names its own server. Remove this, or set auth: {', '.join(CLOUDS)}.")
    cluster.server = reached
    if cluster.kubeconfig_path or cluster.in_cluster:
        if "kubeconfig" not in draft.secrets:
            cluster.kubeconfig = ""
        for name in () if draft.actor.local else draft.changed("kubeconfig_path", "in_cluster", "context"):
            draft.forbid(name, "This can be set only on Pullplane's machine, with `pullplane cluster add`.")
    if sum(map(bool, (cluster.kubeconfig, cluster.kubeconfig_path, cluster.in_cluster))) != 1:
        draft.refuse_any_value("kubeconfig", "Give exactly one of kubeconfig, kubeconfig_path and in_cluster.")
    elif cluster.kubeconfig and draft.changed("kubeconfig", "context"):
        _check_inline(draft)


def _check_inline(draft: Draft[Cluster]) -> None:
    from controlplane.kube.kubeconfig import parse_inline

    if "kubeconfig" not in draft.secrets:
        draft.refuse("kubeconfig", "Another context sends the login somewhere else, so give the kubeconfig again.")
        return
    try:
        parse_inline(draft.record.kubeconfig, draft.record.context)
    except InputError as error:
        draft.refuse("kubeconfig", str(error))


def _validate_cloud(draft: Draft[Cluster]) -> None:
    cluster = draft.record
    # The address that a former kubeconfig led to was not chosen by whoever now adds a cloud's login.
    inherited = draft.stored and draft.stored.uses_kubeconfig and "server" not in draft.given
    if inherited or not cluster.server:
        draft.refuse("server", "Give the API server's address, as https://host[:port].")
    elif cluster.auth == "eks" and not region_of(cluster):
        draft.refuse("region", "The server's address names no AWS region. Give it, as in eu-west-1.")
    CLOUDS[cluster.auth].validate(draft, DESTINATION)


def _validate_proxy(draft: Draft[Cluster]) -> None:
    from controlplane.network.proxies import parse_proxy

    cluster = draft.record
    cluster.proxy_url = cluster.proxy_url.strip()
    if draft.changed("proxy_url"):
        if not draft.actor.superuser:
            draft.forbid("proxy_url", "Only a superuser can set, change or remove a cluster's proxy.")
        elif cluster.proxy_url:
            try:
                parse_proxy(cluster.proxy_url)
            except InputError as error:
                draft.refuse("proxy_url", str(error))
    elif cluster.proxy_url and draft.stored and not (draft.actor.superuser or draft.faults):
        name = "kubeconfig" if cluster.uses_kubeconfig else "server"
        # The proxy may lead into a private network, and was allowed for this one server.
        if _server_of(cluster) != _server_of(draft.stored):
            draft.forbid(name, "Only a superuser can change the address of a cluster that has a proxy.")


def _server_of(cluster: Cluster) -> str:
    from controlplane.kube.kubeconfig import parse_inline

    try:
        return parse_inline(cluster.kubeconfig, cluster.context).server if cluster.kubeconfig else cluster.server
    except InputError:
        return cluster.server
