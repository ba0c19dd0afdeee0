"""What a Cluster's login fields accept, and who may change them. Nothing here reaches an API server."""

import base64
import json

import pytest
from django.db import connection
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.clouds.google import read_key
from controlplane.errors import InputError
from controlplane.models import Cluster
from controlplane.sandbox.authority import Authority
from tests.controlplane.admin.browser import Browser, page_of
from tests.controlplane.api.caller import Caller, make_user
from tests.controlplane.clouds.records import AUTHS, SECRET_OF, cluster, login, own_identity
from tests.support.clouds import aws, azure, google

MAIN = "clusters/main/?unverified=true"
ELSEWHERE = "https://127.0.0.1:7"
PROXY = "socks5://bob:the-proxy-password@127.0.0.1:9"
REDIRECTIONS = {
    "eks": [{"cluster_name": "other"}, {"region": "us-east-1"}, {"role_arn": f"{aws.ROLE}2"}],
    "gke": [{"impersonate": google.OTHER_ACCOUNT}],
    "aks": [],
}


def by_kubeconfig(server="https://127.0.0.1:9", token="a-token"):
    config = {"current-context": "it", "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}]}
    config |= {
        "clusters": [{"name": "it", "cluster": {"server": server}}],
        "users": [{"name": "it", "user": {"token": token}}],
    }
    return {"name": "main", "kubeconfig": json.dumps({"apiVersion": "v1", "kind": "Config", **config})}


def redirections(auth):
    return [{"server": ELSEWHERE}, {"ca_bundle": Authority("Another").pem}, *REDIRECTIONS[auth]]


def refusal(caller, method, body, status=400):
    return caller(method, MAIN, body, status=status)["error"]["message"]


@pytest.fixture
def staff_user(pullplane):
    return make_user("add_cluster", "change_cluster")


@pytest.fixture
def staff(pullplane, staff_user):
    return Caller.of(pullplane, staff_user)


@pytest.mark.parametrize("auth", AUTHS)
def test_only_a_superuser_can_use_or_redirect_our_own_identity(api, staff, clouds, auth):
    assert "Only a superuser" in refusal(staff, "PUT", own_identity(auth), 403)
    assert "Only a superuser" in refusal(staff, "PUT", own_identity(auth) | {SECRET_OF[auth]: " \n"}, 403)

    staff("PUT", MAIN, cluster(auth), status=201)
    assert "Only a superuser" in refusal(staff, "PATCH", dict.fromkeys(login(auth), ""), 403)

    answer = api("PATCH", MAIN, dict.fromkeys(login(auth), ""))
    for change in redirections(auth):
        assert (
            "Only a superuser" in staff("PATCH", "clusters/main/?dry_run=true", change, status=403)["error"]["message"]
        )
    for other in set(AUTHS) - {auth}:
        assert "Only a superuser" in refusal(staff, "PUT", own_identity(other), 403)
    assert staff("PUT", MAIN, answer | {"labels": {"env": "prod"}})["labels"] == {"env": "prod"}
    assert clouds.asked == []


@pytest.mark.parametrize("auth", AUTHS)
def test_redirecting_a_stored_secret_needs_it_again(staff, auth):
    staff("PUT", MAIN, cluster(auth), status=201)
    other_holder = {
        "eks": [{"access_key_id": "AKIAOTHER"}],
        "aks": [{"tenant_id": "a.example"}, {"client_id": azure.TENANT}],
    }

    for change in (*redirections(auth), *other_holder.get(auth, [])):
        assert f"{SECRET_OF[auth]}: Changing {next(iter(change))}" in refusal(staff, "PATCH", change)
    assert staff("PATCH", MAIN, {"server": ELSEWHERE} | login(auth))["server"] == ELSEWHERE


def test_a_cloud_login_does_not_inherit_the_address_that_a_kubeconfig_led_to(api, staff):
    staff("PUT", MAIN, by_kubeconfig(), status=201)

    assert "server: Give the API server's address" in refusal(api, "PATCH", {"auth": "gke"})


@pytest.mark.parametrize(
    "at", [by_kubeconfig, lambda server, token: cluster("aks", server=server, client_secret=token)]
)
def test_only_a_superuser_can_set_change_remove_or_redirect_a_proxy(api, staff, at):
    here = "https://127.0.0.1:9"
    assert "proxy_url: Only a superuser" in refusal(staff, "PUT", at(here, "first") | {"proxy_url": PROXY}, 403)
    api("PUT", MAIN, at(here, "first") | {"proxy_url": f"{PROXY}\n"}, status=201)

    for other in ("", "http://127.0.0.1:7"):
        assert "proxy_url: Only a superuser" in refusal(staff, "PATCH", {"proxy_url": other}, 403)
    for moved in (at(ELSEWHERE, "first"), by_kubeconfig(ELSEWHERE), cluster("gke", server=ELSEWHERE)):
        assert "that has a proxy" in refusal(staff, "PUT", moved, 403)
    staff("PUT", MAIN, at(here, "second"))
    assert Cluster.objects.get().address.proxy_url == PROXY
    assert "the-proxy-password" not in json.dumps([api("GET", "clusters/"), api("GET", "events/")])

    api("PATCH", MAIN, {"proxy_url": ""})
    assert Cluster.objects.get().address.proxy_url == ""


def test_a_field_that_could_name_another_address_or_is_out_of_place_is_refused(api, clouds):
    for auth, fields, cause in [
        ("eks", {"region": "eu-west-1.example.com/"}, "region: This is not an AWS region"),
        ("eks", {"region": "s3-us-west-1"}, "region: This is not an AWS region"),
        ("eks", {"region": ""}, "region: The server's address names no AWS region"),
        ("eks", {"role_arn": "https://127.0.0.1:7/"}, "role_arn: Write it as"),
        ("eks", {"cluster_name": "arn:aws:eks:eu-west-1:123456789012:cluster/prod"}, "not its ARN"),
        ("eks", {"cluster_name": "a\r\nHost: b"}, "cluster_name: "),
        ("eks", {"secret_access_key": ""}, "secret_access_key: Give it with access_key_id"),
        ("eks", {"access_key_id": ""}, "secret_access_key: This needs its access_key_id"),
        ("gke", {"impersonate": f"../../{google.ACCOUNT}"}, "impersonate: Write it as"),
        ("gke", {"impersonate": f"{google.ACCOUNT}?x"}, "impersonate: Write it as"),
        ("gke", {"region": "eu-west-1"}, "region: This is not used with auth: gke"),
        ("gke", {"kubeconfig": "x"}, "kubeconfig: This is not used with auth: gke"),
        ("gke", {"in_cluster": True}, "in_cluster: This is not used with auth: gke"),
        ("aks", {"tenant_id": "../other"}, "tenant_id: Give the tenant's ID"),
        ("aks", {"tenant_id": "adfs"}, "tenant_id: Give the tenant's ID"),
        ("aks", {"tenant_id": ""}, "tenant_id: Give it with client_id"),
        ("aks", {"client_id": "the~secret"}, "client_id: Give the application's client ID"),
        ("aks", {"server": ""}, "server: Give the API server's address"),
        ("aks", {"server": "http://127.0.0.1:9"}, "server: This must be https://"),
        ("eks", {"server": "https://[127.0.0.1]:9"}, "server: This has brackets around what is no IPv6"),
        ("aks", {"server": "https://[::1::]:9"}, "server: This has brackets around what is no IPv6"),
        ("aks", {"server": "https://bob:pw@127.0.0.1:9"}, "with no login"),
        ("aks", {"proxy_url": "ftp://bob:the-proxy-password@127.0.0.1"}, "proxy_url: The proxy URL must start with"),
    ]:
        said = refusal(api, "PUT", cluster(auth, **fields))
        assert (cause in said, "the-proxy-password" in said) == (True, False), said
    assert "A kubeconfig names its own server" in refusal(api, "PUT", by_kubeconfig() | {"server": ELSEWHERE})
    assert (clouds.asked, Cluster.objects.count()) == ([], 0)


def test_a_google_key_that_names_a_command_a_file_or_an_address_is_refused(staff, clouds, tmp_path):
    command = {"executable": {"command": f"touch {tmp_path / 'ran'}"}}
    for key, cause in [
        (google.google_key(type="external_account", credential_source=command), "`type`"),
        (google.google_key(type="impersonated_service_account"), "`type`"),
        (google.google_key(token_uri=f"{clouds.url}/elsewhere"), "`token_uri`"),
        (google.google_key(universe_domain="localhost"), "`universe_domain`"),
        (google.google_key(client_email="a/../b@acme.iam.gserviceaccount.com"), "`client_email`"),
        (google.google_key(private_key="/etc/key.pem"), "`private_key`"),
        (google.google_key()[:900], "not a JSON key"),
        ("/etc/key.json", "not a JSON key"),
    ]:
        said = staff("POST", "clusters/", cluster("gke", service_account_key=key), status=400)["error"]["message"]
        assert (cause in said, "BEGIN" in said) == (True, False), said
    assert (clouds.asked, list(tmp_path.glob("ran"))) == ([], [])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=3,
)
KEY_FIELDS = [
    "type",
    "token_uri",
    "universe_domain",
    "client_email",
    "private_key",
    "trust_boundary",
    "credential_source",
]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(KEY_FIELDS), JSON, min_size=1, max_size=2))
def test_whatever_a_key_holds_it_is_refused_or_only_its_harmless_parts_are_kept(changes):
    try:
        kept = read_key(google.google_key(**changes))
    except InputError:
        return
    assert kept == read_key(google.google_key())
    assert set(kept) == {"client_email", "private_key", "private_key_id", "token_uri"}


def test_a_key_is_read_as_editors_terraform_and_older_consoles_write_it():
    for text in (
        f"\ufeff{google.google_key()}",
        base64.b64encode(google.google_key().encode()).decode(),
        google.google_key().replace("\n", "\r\n"),
        google.google_key(token_uri="https://accounts.google.com/o/oauth2/token"),
    ):
        assert read_key(text) == read_key(google.google_key())


def test_the_secrets_are_stored_encrypted_and_rekey_covers_them(pullplane, settings, use_keys):
    old, new = settings.ENCRYPTION_KEYS, "n" * 32
    documents = [cluster(auth, name=auth, proxy_url=PROXY) for auth in AUTHS]
    pullplane.apply(*documents, flags=["--unverified"])
    use_keys(new, old)
    pullplane("rekey")
    use_keys(new)

    assert pullplane.apply(*documents).out.count(" unchanged") == 3
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM controlplane_cluster")
        stored = str(cursor.fetchall())
    secrets = [PROXY, aws.KEYS["secret_access_key"], "PRIVATE KEY", azure.PRINCIPAL["client_secret"]]
    assert [secret for secret in secrets if secret in stored] == []


def test_the_admin_adds_each_kind_and_removes_a_key_and_a_proxy(pullplane, staff_user):
    root, member = Browser(make_user(superuser=True)), Browser(staff_user)
    for auth in AUTHS:
        assert root.add(cluster(auth, name=auth, proxy_url=PROXY, unverified=True)) == {}
        assert getattr(Cluster.objects.get(name=auth), SECRET_OF[auth]) == login(auth)[SECRET_OF[auth]].strip()
    page = page_of("cluster", "gke")

    shown = root.read(page)
    assert ("socks5://127.0.0.1:9" in shown, "the-proxy-password" in shown, "PRIVATE KEY" in shown) == (
        True,
        False,
        False,
    )
    assert "proxy_url" not in member.read(page)
    assert member.submit(page, labels={"env": "prod"}, remove_proxy_url=True) == {}
    assert Cluster.objects.get(name="gke").proxy_url == PROXY

    assert root.submit(page, remove_proxy_url=True, remove_service_account_key=True, unverified=True) == {}
    assert Cluster.objects.filter(name="gke").values_list("proxy_url", "service_account_key").get() == ("", "")
    assert "Pullplane's own Google identity" in root.text(page)
    assert list(member.submit(page, server=ELSEWHERE, unverified=True)) == ["server"]


@pytest.mark.parametrize("before", [{"kubeconfig_path": "/etc/clusters/prod", "context": "it"}, {"in_cluster": True}])
def test_the_admin_moves_a_cluster_that_the_command_line_added_to_a_cloud_login(pullplane, before):
    Cluster.objects.create(name="main", server=ELSEWHERE, login_expires_at=timezone.now(), **before)
    root, page = Browser(make_user(superuser=True)), page_of("cluster", "main")
    assert root.submit(page, labels={"env": "prod"}) == {}
    assert Cluster.objects.values(*before).get() == before

    assert root.submit(page, auth="aks", server=ELSEWHERE, context=[], unverified=True, **login("aks")) == {}

    stored = Cluster.objects.values_list("auth", "kubeconfig_path", "context", "in_cluster", "login_expires_at")
    assert stored.get() == ("aks", "", "", False, None)
