"""Where requests to Vault go, and what they carry."""

import json
import threading
from contextlib import contextmanager

import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from controlplane.clouds import calls
from controlplane.clouds.errors import CloudError
from controlplane.clouds.vault import Vault, normalize_url
from tests.support.forward_proxy import ForwardProxy


@contextmanager
def answering(answer):
    """Yields the URL of a server that is not a real Vault, and the requests that it has had."""
    asked = []

    @Request.application
    def serve(request):
        asked.append(request)
        return answer(request)

    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}", asked
    finally:
        server.shutdown()


def as_json(body, status=200):
    return Response(json.dumps(body), status, content_type="application/json")


def namespaced(request):
    """Only Vault Enterprise has namespaces."""
    if "/sys/internal/ui/mounts/" in request.path:
        return as_json({"data": {"type": "kv", "path": "team/kv/", "options": {"version": "2"}}})
    return as_json({"data": {"data": {"key": "value"}}, "auth": {"client_token": "t", "renewable": False}})


def test_each_request_names_the_namespace_and_nothing_comes_from_the_environment(monkeypatch, tmp_path):
    (tmp_path / ".vault-token").write_text("from-the-file")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "VAULT_TOKEN", "VAULT_NAMESPACE", "VAULT_ADDR":
        monkeypatch.setenv(name, "from-the-environment")

    with answering(namespaced) as (url, asked):
        vault = Vault(url, "admin/team")
        assert vault.read(vault.log_in("approle", {}, secret="", fix="").token, "kv/app") == {"key": "value"}
        Vault(url).log_in("approle", {}, secret="", fix="")

    assert [(one.path, one.headers.get("X-Vault-Namespace"), one.headers.get("X-Vault-Token")) for one in asked] == [
        ("/v1/auth/approle/login", "admin/team", None),
        ("/v1/sys/internal/ui/mounts/kv/app", "admin/team", "t"),
        ("/v1/kv/data/app", "admin/team", "t"),
        ("/v1/auth/approle/login", None, None),
    ]


def test_a_redirect_is_not_followed():
    with (
        answering(namespaced) as (elsewhere, reached),
        answering(lambda request: Response("", 307, {"Location": elsewhere + request.path})) as (url, _),
        pytest.raises(CloudError, match="redirect, which is not followed"),
    ):
        Vault(url).read("the-token", "kv/app")

    assert reached == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (as_json({"errors": ["no such token: the-token"]}, 500), r"HTTP 500: no such token: \*\*\*\.$"),
        (Response("<html>Blocked the-token</html>", 403), "HTTP 403, and not as Vault does"),
        (as_json({"data": "the-token"}), "HTTP 200, and not as Vault does"),
    ],
)
def test_an_odd_answer_is_an_outage_and_its_secrets_are_not_quoted(answer, cause):
    with answering(lambda _: answer) as (url, _), pytest.raises(CloudError, match=cause) as raised:
        Vault(url).read("the-token", "kv/app")

    assert (raised.value.final, "the-token" in raised.value.message) == (False, False)


def test_a_silent_vault_is_given_up(monkeypatch):
    monkeypatch.setattr(calls, "CALL_SECONDS", 0.3)
    given_up = threading.Event()

    with answering(lambda _: given_up.wait(30) and Response()) as (url, _):
        with pytest.raises(CloudError, match="no answer"):
            Vault(url).read("the-token", "kv/app")
        given_up.set()


def test_its_ca_must_be_given(store):
    with pytest.raises(CloudError, match=r"not trusted .* See vault_ca_bundle"):
        Vault(store.vault.url).read(store.token()["vault_token"], store.path)


def test_the_proxy_of_the_environment_is_used(monkeypatch):
    with answering(namespaced) as (url, _), ForwardProxy("socks5") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "other.test")
        # Only the proxy resolves this name.
        assert Vault(url.replace("127.0.0.1", "vault.test")).read("the-token", "kv/app") == {"key": "value"}

    assert {host for host, _ in proxy.targets} == {"vault.test"}


@pytest.mark.parametrize(
    ("pasted", "stored"),
    [
        ("Vault.Example.com:8200/", "https://vault.example.com:8200"),
        ("https://example.com/vault/ui/vault/secrets", "https://example.com/vault"),
        ("http://vault.vault.svc:8200/v1/", "http://vault.vault.svc:8200"),
    ],
)
def test_a_pasted_address_is_cleaned(pasted, stored):
    assert normalize_url(pasted) == stored
