"""A kubeconfig means what it means to the real kubectl: both send a request, and a server says what arrived."""

import json
import time
from dataclasses import replace

import pytest
import yaml

from controlplane.documents import decode_text
from controlplane.kube import KubeError
from controlplane.kube.client import Client
from controlplane.kube.connection import Address
from controlplane.kube.resources import NAMESPACES, SECRETS
from controlplane.kube.stream import Stream
from tests.controlplane.kube.witness import (
    CLIENTS,
    V1,
    V1BETA1,
    Plugin,
    Witness,
    by_path,
    encoded,
    inline,
    jwt,
    kubectl,
)

CERTIFICATE, KEY = CLIENTS.client_certificate("carol", [])
PAIR = {"client-certificate-data": encoded(CERTIFICATE), "client-key-data": encoded(KEY)}
TOKEN = {"token": "hunter2"}
BASIC = {"username": "bob", "password": " pä:ss "}
EVERY_AS = {
    "as": "zoë",
    "as-uid": "0123",
    "as-groups": ["two, in one", "团队", "a"],
    "as-user-extra": {"example.com/Scope": ["read", "write"], "50% é:x": ["z"], "none": []},
}
ID_TOKEN = jwt(exp=int(time.time()) + 86400)
NO_CA = {"certificate-authority-data": None}


def oidc(witness, id_token):
    settings = {"idp-issuer-url": witness.url, "client-id": "a", "client-secret": "b", "refresh-token": "refresh-me"}
    return {"auth-provider": {"name": "oidc", "config": {**settings, "id-token": id_token}}}


@pytest.mark.parametrize(
    ("user", "cluster"),
    [
        pytest.param(TOKEN, {}, id="token"),
        pytest.param(PAIR, {}, id="certificate"),
        pytest.param(TOKEN | PAIR, {}, id="token-and-certificate"),
        pytest.param(BASIC, {}, id="password"),
        pytest.param({"username": "bob"}, {}, id="username-alone"),
        pytest.param(PAIR | {"password": "unused"}, {}, id="password-alone"),
        pytest.param(TOKEN | {"as": "limited"}, {}, id="as"),
        pytest.param(PAIR | EVERY_AS, {}, id="every-as"),
        pytest.param(TOKEN | {"As": "x", "act-as": "x"}, {}, id="unknown-fields"),
        pytest.param(TOKEN | {"as": "", "as-groups": [], "as-user-extra": {}, "exec": None}, {}, id="empty-fields"),
        pytest.param(TOKEN, {"tls-server-name": "api.internal"}, id="tls-server-name"),
        pytest.param(TOKEN, NO_CA | {"insecure-skip-tls-verify": True}, id="insecure"),
        pytest.param(TOKEN, {"disable-compression": True}, id="disable-compression"),
        pytest.param(TOKEN, {"extensions": [{"name": "minikube", "extension": {"a": 1}}]}, id="extensions"),
    ],
)
# The garbage collector may come upon an earlier test's open socket at any time.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_a_request_arrives_as_kubectls_does_by_path_and_inline(witness, path, user, cluster):
    witness.write(path, user, cluster)
    assert witness.hears_kubectl(path) == witness.hears(by_path(path)) == witness.hears(inline(path))


def test_a_path_in_the_server_comes_before_every_request(witness, path):
    witness.write(path, TOKEN, {"server": f"{witness.url}/k8s/clusters/c-1/"})
    assert witness.hears_kubectl(path) == witness.hears(by_path(path)) == witness.hears(inline(path))
    assert witness.seen[-1].path == "/k8s/clusters/c-1/version"


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"client-certificate": "../keys/a.crt", "client-key": "../keys/a.key"}, None),
        (TOKEN | {"client-key": "missing"}, "Bearer hunter2"),
        ({"tokenFile": "../keys/token"}, "Bearer from-file"),
        (TOKEN | {"tokenFile": "../keys/token"}, "Bearer from-file"),
        (TOKEN | {"tokenFile": "missing"}, "Bearer hunter2"),
    ],
)
def test_files_are_found_from_the_kubeconfigs_folder_even_when_it_is_a_link(witness, tmp_path, user, authorization):
    for folder in ("keys", "kube", "elsewhere/deeper"):
        (tmp_path / folder).mkdir(parents=True)
    for name, text in {"a.crt": CERTIFICATE, "a.key": KEY, "ca": witness.ca_pem, "token": "from-file\n"}.items():
        (tmp_path / "keys" / name).write_text(text)
    real = witness.write(tmp_path / "elsewhere/deeper/config", user, NO_CA | {"certificate-authority": "../keys/ca"})
    (path := tmp_path / "kube/config").symlink_to(real)

    assert witness.hears_kubectl(path) == witness.hears(by_path(path))
    assert witness.seen[-1].authorization == authorization


@pytest.mark.parametrize("other", [TOKEN, BASIC])
def test_a_written_login_comes_before_a_plugin_or_a_provider(witness, path, plugin, other):
    for user in plugin.user(), oidc(witness, ID_TOKEN):
        witness.write(path, user | other)
        assert witness.hears_kubectl(path) == witness.hears(by_path(path))
    assert plugin.runs == 0


@pytest.mark.parametrize("version", [V1, V1BETA1])
@pytest.mark.parametrize("provide", [True, False])
def test_a_plugin_is_given_what_kubectl_gives_it(witness, path, tmp_path, version, provide):
    plugin = Plugin(tmp_path, version)
    settings = {"audience": "0123", "port": 8443, "fips": True, "more": [{"a": None}]}
    extensions = [
        {"name": "other", "extension": {}},
        {"name": "client.authentication.k8s.io/exec", "extension": settings},
    ]
    fields = {"args": ["a b", " $HOME ", ""], "env": [{"name": "REGION", "value": " eu "}]}
    cluster = {"extensions": extensions, "disable-compression": True, "tls-server-name": "api.internal"}
    witness.write(path, plugin.user(**fields, provideClusterInfo=provide) | {"as": "limited"}, cluster)

    theirs = witness.hears_kubectl(path), plugin.input
    assert (witness.hears(by_path(path)), plugin.input) == theirs
    assert plugin.input[0]["spec"].get("cluster", {}).get("config") == (settings if provide else None)


@pytest.mark.parametrize("token", [{}, TOKEN])
def test_a_plugins_client_certificate_logs_in(witness, path, plugin, token):
    plugin.gives(clientCertificateData=CERTIFICATE, clientKeyData=KEY, **token)
    witness.write(path, plugin.user())
    assert witness.hears_kubectl(path) == witness.hears(by_path(path))
    assert witness.seen[-1].certificate == "carol"


def test_a_client_certificate_needs_no_plugin_beside_it(witness, path, plugin):
    plugin.before("exit 1")
    witness.write(path, plugin.user() | PAIR)
    assert witness.hears_kubectl(path) == witness.hears(by_path(path))


def test_a_valid_id_token_logs_in_and_the_refresh_token_is_never_spent(witness, path):
    witness.write(path, oidc(witness, ID_TOKEN))
    assert witness.hears_kubectl(path) == witness.hears(by_path(path))
    assert witness.seen[-1].authorization == f"Bearer {ID_TOKEN}"

    # The witness is the identity provider too.
    witness.seen.clear()
    before = witness.write(path, oidc(witness, jwt(exp=int(time.time()) - 5))).read_bytes()
    with pytest.raises(KubeError, match=r"expired ID token.*exec plugin") as caught:
        by_path(path).version()
    assert "refresh-me" not in caught.value.message
    assert (witness.seen, path.read_bytes()) == ([], before)


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_kubectl_proxy_needs_no_user_and_still_impersonates(path, scheme):
    with Witness(tls=False) as plain:
        for user in {}, {"as": "limited"}:
            config = plain.config(user, {"server": plain.url.replace("http://", scheme)})
            path.write_text(yaml.safe_dump(config | ({} if user else {"users": None})))
            assert plain.hears_kubectl(path) == plain.hears(by_path(path))


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        (TOKEN | {"as-groups": ["a"]}, {}, "need a user in `as`"),
        (TOKEN | {"as-uid": "a"}, {}, "need a user in `as`"),
        (TOKEN | {"as": "a", "as-user-extra": {"k": "v"}}, {}, "`k` must be a list"),
        (TOKEN | {"as": "a\nb"}, {}, "header"),
        ({"client-certificate-data": encoded(CERTIFICATE)}, {}, "needs both"),
        ({"tokenFile": "missing"}, {}, "`tokenFile`.*missing.*no file"),
        ({"auth-provider": {"name": "azure"}}, {}, '"azure" is not supported.*exec plugin'),
        ({"exec": {"apiVersion": V1}}, {}, "needs a `command`"),
        (TOKEN, NO_CA | {"certificate-authority": "missing"}, "`certificate-authority`.*no file"),
        (TOKEN, {"certificate-authority-data": encoded("junk")}, "no certificate"),
        (TOKEN, NO_CA, "TLS with"),
        (TOKEN, {"tls-server-name": "another.internal"}, "TLS with"),
        (TOKEN, {"proxy-url": "ftp://127.0.0.1"}, "must start with http"),
    ],
)
def test_what_kubectl_refuses_is_refused_with_its_cause(witness, path, user, cluster, message):
    witness.write(path, user, cluster)
    assert kubectl(path, witness.url, "version").returncode != 0
    with pytest.raises(KubeError, match=message):
        by_path(path).version()
    assert witness.seen == []


WAYS_OF_SAVING = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 as PowerShell writes it": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "between ---": lambda text: f"---\n{text}---\n".encode(),
    "comments and ...": lambda text: f"# prod é\n\n{text}...\n".encode(),
    "json": lambda text: json.dumps(yaml.safe_load(text)).encode(),
    "json with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t", ensure_ascii=False).encode(),
    "flow style": lambda text: yaml.safe_dump(yaml.safe_load(text), default_flow_style=True).encode(),
}


@pytest.mark.parametrize("way", WAYS_OF_SAVING)
def test_however_it_was_saved_it_means_the_same_by_path_as_inline(witness, path, way):
    text = yaml.safe_dump(witness.config(TOKEN | PAIR | EVERY_AS), allow_unicode=True)
    path.write_bytes(WAYS_OF_SAVING[way](text))
    pasted = Client(Address(decode_text(path.read_bytes())))
    assert witness.hears_kubectl(path) == witness.hears(by_path(path)) == witness.hears(pasted)


@pytest.mark.parametrize("line", ["token: stale\n    token: hunter2", "token: !!binary aHVudGVyMg=="])
def test_a_file_may_repeat_a_key_or_have_a_tag(witness, path, line):
    path.write_text(witness.write(path, TOKEN).read_text().replace("token: hunter2", line))
    assert witness.hears_kubectl(path) == witness.hears(by_path(path))
    assert witness.seen[-1].authorization == "Bearer hunter2"


def test_a_ca_file_may_hold_other_blocks(witness, path, tmp_path):
    (tmp_path / "ca").write_text(f"# é\n{KEY}{witness.ca_pem}")
    witness.write(path, TOKEN, NO_CA | {"certificate-authority": "ca"})
    assert witness.hears_kubectl(path) == witness.hears(by_path(path))


def test_a_write_on_an_open_connection_has_the_same_headers(witness, path, monkeypatch):
    client = by_path(witness.write(path, TOKEN | EVERY_AS | {"as": "zoe", "as-groups": ["a", "b"]}))
    read = witness.hears(client)
    monkeypatch.setattr(client.connection.pool, "urlopen", None)  # Only the fast path is left.
    client.write("POST", "/version", {"a": 1})
    assert witness.seen[-1] == replace(read, method="POST")


def test_a_real_api_server_takes_lists_watches_and_writes_as_the_impersonated_user(control_plane, kube, path):
    config = yaml.safe_load(control_plane.kubeconfig(control_plane.admin_token))
    config["users"][0]["user"] |= EVERY_AS
    path.write_text(yaml.safe_dump(config))
    theirs = json.loads(kubectl(path, control_plane.url, "auth", "whoami", "-o", "json").stdout)["status"]
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    for client in by_path(path), inline(path):
        assert client.write("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)["status"] == theirs

    config["users"][0]["user"] = {"token": control_plane.admin_token, "as": "limited"}
    path.write_text(yaml.safe_dump(config))
    client, namespace = by_path(path), kube.namespace("a")
    for attempt in (
        lambda: list(client.pages(NAMESPACES.path(), {})),
        lambda: client.write("POST", SECRETS.path(namespace), {"metadata": {"name": "wider"}}),
        lambda: Stream(client, NAMESPACES.path(), {}, "0", metadata_only=True),
    ):
        with pytest.raises(KubeError, match='User "limited" cannot'):
            attempt()
