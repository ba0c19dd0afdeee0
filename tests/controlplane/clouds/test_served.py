"""Cloud clusters against a real API server, whose token webhook checks what arrives."""

import base64
import json
from secrets import token_hex

import pytest
from django.db import connection

from controlplane.engine import jobs
from controlplane.engine.cluster_status import verify_identity
from controlplane.kube.client import Client
from controlplane.models import Cluster
from controlplane.sandbox.authority import Authority
from tests.controlplane.admin.browser import Browser
from tests.controlplane.api.caller import make_user
from tests.controlplane.clouds.records import AUTHS, SECRET_OF, cluster, login
from tests.support.audit import Audit
from tests.support.clouds import aws, azure, google
from tests.support.forward_proxy import ForwardProxy
from tests.support.kube import Kube
from tests.support.product import binding, registry
from tests.support.waiting import eventually
from tests.support.watching import is_idle, wait_until_served, watching

HOLDERS = {"eks": aws.ROLE, "gke": google.ACCOUNT, "aks": azure.CLIENT}


@pytest.mark.parametrize("auth", AUTHS)
def test_registered_through_the_api_alone_it_is_served_after_its_tokens_have_expired(api, clouds, managed, auth):
    """The API server remembers a good token for ten seconds, so the audit log has to show that newer ones wrote."""
    kube = Kube(managed)
    clouds.set_life(2)

    def oldest_token_that_serves_a_namespace(serve):
        with Audit(managed.audit_log) as audit:
            (namespace,) = kube.namespaces(1)
            serve()
            wait_until_served(kube, namespace)
        writers = [write.user.partition("#") for write in audit.writes if write.namespace == namespace]
        assert {holder for holder, _, _ in writers} == {HOLDERS[auth]}
        return min(int(number) for _, _, number in writers)

    def served_with_new_tokens(serve):
        earlier = list(clouds.accepted)
        eventually(lambda: not any(map(clouds.holder_of, earlier)))
        # A client counts a token's life from the cloud's answer, so for it the token ends a moment later.
        eventually(lambda: oldest_token_that_serves_a_namespace(serve) >= len(earlier) > 0, timeout=5)

    saved = api("POST", "clusters/", cluster(auth, managed), status=201)
    assert (saved["status"]["version"][:3], "warnings" in saved) == ("v1.", False)
    api("POST", "registries/", registry(), status=201)
    api("POST", "bindings/", binding(kube), status=201)
    jobs.pass_cluster("main")

    served_with_new_tokens(
        lambda: api("PATCH", "clusters/main/", {"labels": {"a": token_hex(4)}}) and jobs.pass_cluster("main")
    )
    with watching() as watcher:
        eventually(lambda: watcher.share.watchers and is_idle(watcher))
        served_with_new_tokens(lambda: None)
    status = api("GET", "clusters/main/")["status"]
    assert (status["phase"], status["server"], status["login_expires_at"]) == ("ready", managed.url, None)


@pytest.mark.parametrize(
    ("auth", "fields", "cause"),
    [
        ("eks", {"cluster_name": "another"}, "rejected the token. Check the keys, cluster_name"),
        ("eks", {"role_arn": "", "secret_access_key": "wrong"}, "rejected the token. Check the keys"),
        ("gke", {"impersonate": "nobody@acme.iam.gserviceaccount.com"}, "serviceAccountTokenCreator"),
        ("aks", {"client_secret": "wrong"}, "Invalid client secret"),
    ],
)
def test_a_login_that_cannot_work_is_not_saved(pullplane, managed, auth, fields, cause):
    assert cause in pullplane.apply(cluster(auth, managed, **fields), status=2).err
    assert pullplane.get("clusters") == []


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"cluster_name": "another"}, "that the cluster has an access entry"),
        ({"ca_bundle": ""}, "Check the Cluster's server and ca_bundle"),
        ({"ca_bundle": Authority("Another").pem}, "Check the Cluster's server and ca_bundle"),
        ({}, "kubectl create clusterrolebinding"),
    ],
    ids=["no access entry", "no CA", "another CA", "no role binding"],
)
def test_a_pass_and_the_connection_test_give_advice_that_fits_a_cloud(pullplane, managed, monkeypatch, fields, advice):
    monkeypatch.setattr("tests.support.clouds.server.GROUP", "nobody")
    pullplane.apply(cluster("eks", managed, **fields), flags=["--unverified"])
    pullplane.sync(status=1)

    status = pullplane.status("cluster", "main")["message"]
    assert (advice in status, "kubeconfig" in status, "Save the cluster again" in status) == (True, False, False)
    Cluster.objects.update(message="")
    assert advice in Browser(make_user(superuser=True)).press("cluster", "main", "test")


def test_a_clusters_proxy_carries_its_requests_and_not_its_clouds(pullplane, managed, monkeypatch, tmp_path):
    (tmp_path / "kubeconfig").write_text(managed.kubeconfig(managed.token))
    add = ("cluster", "add", "main", "--kubeconfig", tmp_path / "kubeconfig", "--proxy-url-env", "TUNNEL")

    with ForwardProxy("socks5", ("bob", "the-proxy-password")) as proxy:
        monkeypatch.setenv("TUNNEL", proxy.url)
        for register in (lambda: pullplane(*add), lambda: pullplane.apply(cluster("gke", managed))):
            register()
            proxy.targets.clear()
            pullplane.sync()
            assert {f"https://{host}:{port}" for host, port in proxy.targets} == {managed.url}

        wrong = cluster("gke", managed, proxy_url=proxy.url_with(("bob", "hunter2")))
        said = pullplane.apply(wrong, status=2).err
        assert ("rejected the username and password" in said, "hunter2" in said) == (True, False)


def test_a_slow_first_pass_does_not_undo_a_new_address(pullplane, managed):
    pullplane.apply(cluster("aks", managed), flags=["--unverified"])
    as_the_pass_read_it = Cluster.objects.get()
    pullplane.apply(cluster("aks"), flags=["--unverified"])

    verify_identity(as_the_pass_read_it, Client(as_the_pass_read_it.address), claim=True)
    assert pullplane.get("cluster", "main")["server"] == cluster("aks")["server"]


def test_while_its_cloud_is_down_a_new_cluster_is_saved_and_a_working_one_is_kept(pullplane, clouds, managed):
    clouds.fault = lambda request: google.answer({}, 503)
    assert "will be tried again" in pullplane.apply(cluster("aks", managed)).err
    assert pullplane.status("cluster", "main")["reason"] == "LoginFailed"

    clouds.fault = None
    pullplane.sync()
    clouds.fault = lambda request: google.answer({}, 503)
    assert "Nothing was saved" in pullplane.apply(cluster("aks", managed, client_secret="new"), status=2).err
    assert pullplane.status("cluster", "main")["phase"] == "ready"


def test_a_cluster_moves_between_logins_keeps_no_old_secret_and_its_answer_can_be_sent_back(api, pullplane, managed):
    by_kubeconfig = {"kind": "Cluster", "name": "main", "kubeconfig": managed.kubeconfig(managed.token)}
    columns = ["kubeconfig", *SECRET_OF.values()]

    for document in (by_kubeconfig, *(cluster(auth, managed) for auth in AUTHS), by_kubeconfig):
        pullplane.apply(document)
        pullplane.sync()
        answer = api("GET", "clusters/main/")
        assert (answer["server"], answer["status"]["server"]) == (document.get("server", ""), managed.url)
        assert api("PUT", "clusters/main/", answer)["generation"] == answer["generation"]
        assert "unchanged" in pullplane.apply(document).out
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {', '.join(columns)} FROM controlplane_cluster")
            stored = [name for name, value in zip(columns, cursor.fetchone(), strict=True) if value]
        assert stored == [name for name in columns if name in document]


@pytest.mark.parametrize("remote", [False, True], ids=["locally", "with PULLPLANE_SERVER"])
def test_cluster_add_takes_each_login(pullplane, managed, monkeypatch, settings, request, tmp_path, remote):
    if remote:
        monkeypatch.setenv("PULLPLANE_TOKEN", pullplane("token", "create", make_user(superuser=True).username).out)
        settings.SERVER = request.getfixturevalue("live_server").url
    (tmp_path / "ca").write_text(base64.b64encode(managed.ca_pem.encode()).decode())
    (tmp_path / "kubeconfig").write_text(managed.kubeconfig(managed.token))
    reached = f" at {managed.url}\n"

    first = pullplane("cluster", "add", "main", "--kubeconfig-file", tmp_path / "kubeconfig", "--label", "env=prod").out
    assert first.startswith("Cluster main created: Kubernetes v1.")
    for auth in AUTHS:
        fields = cluster(auth, server=managed.url.removeprefix("https://"))
        monkeypatch.setenv("THE_SECRET", fields.pop(SECRET_OF[auth]))
        flags = {name: fields[name] for name in fields.keys() - {"kind", "name", "ca_bundle"}}
        flags |= {f"{SECRET_OF[auth]}_env": "THE_SECRET", "ca_bundle_file": tmp_path / "ca"}
        command = ("cluster", "add", "main", *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items()))
        for outcome in ("updated", "unchanged"):
            said = pullplane(*command).out
            assert (said.startswith(f"Cluster main {outcome}: Kubernetes v1."), said.endswith(reached)) == (True, True)
        stored = pullplane.get("cluster", "main")
        assert (stored["auth"], stored["labels"]) == (auth, {"env": "prod"})

    closed = ("--auth=gke", "--server=127.0.0.1:9", f"--service-account-key-file={tmp_path / 'key'}")
    assert "--service-account-key-file: " in pullplane("cluster", "add", "other", *closed, status=2).err
    (tmp_path / "key").write_text(login("gke")["service_account_key"])
    assert (
        "is registered (created), but its connection fails"
        in pullplane("cluster", "add", "other", *closed, status=1).err
    )
    if remote:
        assert "--kubeconfig-file" in pullplane("cluster", "add", "main", "--in-cluster", status=2).err
    assert azure.PRINCIPAL["client_secret"] not in json.dumps([pullplane.get("events"), pullplane.get("clusters")])
