"""The command line on one machine and `serve` on another; and what only a real HTTP server shows."""

import json
import threading
from contextlib import closing
from wsgiref.simple_server import make_server

import pytest

from controlplane.documents import MAX_BYTES
from controlplane.sandbox.process import free_port
from tests.support.processes import Installed
from tests.support.product import Operator, binding, registry


@pytest.fixture(scope="module")
def served(migrated_home, tmp_path_factory):
    """A running `serve`, and a superuser's token."""
    with closing(Installed(tmp_path_factory.mktemp("server"))) as installation:
        installation.copy_home(migrated_home)
        server = installation.start("serve", wait=False)
        token = installation.admin_token()
        server.wait_until_ready()
        yield server, token


@pytest.fixture
def remote(served, never_run):
    server, token = served
    never_run.env |= {"PULLPLANE_SERVER": server.url, "PULLPLANE_TOKEN": token}
    yield never_run
    assert not never_run.home.exists()
    assert {path.name for path in never_run.folder.iterdir()} <= {"manifest.json"}


@pytest.fixture
def nearby(served, settings, monkeypatch, tmp_path):
    """As `remote`, without a process for each command."""
    settings.SERVER = served[0].url
    monkeypatch.setenv("PULLPLANE_TOKEN", served[1])
    return Operator(tmp_path)


def test_the_five_commands_work_with_no_home_and_no_database(remote, nearby, kubeconfig, kube):
    namespace = kube.namespace("a")
    remote.env["THE_PASSWORD"] = "from-the-pipeline"
    login = {key: value for key, value in registry().items() if key != "password"} | {"password_env": "THE_PASSWORD"}
    cluster = {"kind": "Cluster", "name": "main", "kubeconfig": kubeconfig}
    authority = {"kind": "CertificateAuthority", "name": "ca", "cluster": "main"}

    assert remote.apply(cluster, login, binding(kube), flags=["--owner", "ci"]).out.count("created") == 3
    remote.sync()
    assert kube.password(namespace, "pull") == "from-the-pipeline"
    assert remote.targets("pull")[namespace]["state"] == "ready"

    assert "pull deleting" in remote("delete", "binding", "pull").out
    nearby.sync()
    assert kube.secret(namespace, "pull") is None
    assert "reg deleted" in nearby("delete", "registry", "reg").out

    nearby.apply(authority)
    assert "rotation requested" in remote("rotate", "certificate-authority", "ca").out
    last = nearby.get("events", "--name", "ca", "--actor", "admin")[0]
    assert (last["door"], "rotat" in last["action"]) == ("api", True)


def test_promote_rollback_and_revoke_work_by_route_and_by_command(nearby, served):
    server, token = served
    stages = [{"cluster_selector": f"env={name}", "wait": "manual"} for name in ("dev", "staging")]

    def give(number, *flags, status=0):
        return nearby.apply(registry("staged", f"remote-{number}", rollout=stages), flags=flags, status=status)

    def command(action, *arguments, status=0):
        ran = nearby("registry", action, "staged", *arguments, status=status)
        return ran.out + ran.err

    def post(action, status=202, name="staged", **body):
        reply = server.request("POST", f"/api/v1/registries/{name}/{action}/", token=token, json=body)
        assert reply.status == status, reply.data
        return reply.json()

    give(1)
    for action in "promote", "rollback":
        assert post(action, 409)["error"]["message"] in command(action, status=2)
    assert "Give the new login first" in command("revoke", 1, status=2)
    assert "has no version 9" in command("revoke", 9, status=2)
    post("revoke", 400, login_version="first")
    post("promote", 404, name="missing")

    give(2)
    assert "goes to the stage env=staging" in command("promote")
    assert post("promote")["warnings"] == ["Version 2 goes to the remaining clusters."]
    assert "Version 1 goes back" in command("rollback")
    assert "was rolled back" in give(2, status=2).err
    give(2, "--yes")
    assert "goes to the remaining clusters" in command("promote", "--all", "--yes")
    give(3)
    assert post("rollback")["name"] == "staged"
    assert "cannot end a password at the registry" in command("revoke", 1)
    post("revoke", login_version=3)

    versions = nearby.get("versions", "--registry", "staged")
    assert [one["state"] for one in versions] == ["revoked", "current", "revoked"]
    assert "was revoked" in give(3, "--yes", status=2).err
    last = nearby.get("events", "--name", "staged", "--action", "revoked")[0]
    assert (last["actor"], last["door"]) == ("admin", "api")
    nearby("delete", "registry", "staged")


def test_other_commands_refuse_to_run_beside_a_remote(remote):
    assert "PULLPLANE_SERVER" in remote("rekey", status=2).err


def test_refusals_and_failures_keep_their_exit_statuses(nearby, served, settings, monkeypatch):
    assert "pasword" in nearby.apply(registry(pasword="x"), status=2).err
    for name in "missing", "a.b", "..", "x/sync":
        assert f'no Registry "{name}"' in nearby("get", "registry", name, status=2).err
    on_the_server = {"kind": "Cluster", "name": "local", "kubeconfig_path": "kubeconfig"}
    assert "only on Pullplane's machine" in nearby.apply(on_the_server, status=2).err

    for server, status, said in [
        (f"http://127.0.0.1:{free_port()}", 1, "Cannot reach"),
        (f"{served[0].url}/admin", 1, "does not answer as Pullplane does"),
        (served[0].url.replace("http", "ftp"), 2, "https://"),
    ]:
        settings.SERVER = server
        assert said in nearby("get", "clusters", status=status).err

    settings.SERVER = served[0].url
    for token, said in ("pullplane_made-up", "unknown, expired or revoked"), ("", "needs PULLPLANE_TOKEN"):
        monkeypatch.setenv("PULLPLANE_TOKEN", token)
        assert said in nearby("get", "clusters", status=2).err


def test_a_command_sits_out_the_rate_limit(nearby, settings):
    replies = [("429 Too Many Requests", {"error": {"message": "Throttled."}}), ("200 OK", {"name": "reg"})]

    def busy_once(environ, start_response):
        status, body = replies.pop(0)
        start_response(status, [("Retry-After", "1")])
        return [json.dumps(body).encode()]

    with make_server("127.0.0.1", 0, busy_once) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        settings.SERVER = f"http://127.0.0.1:{server.server_port}"
        ran = nearby.run("get", "registry", "reg", "-o", "json")
        server.shutdown()

    assert (ran.status, ran.json) == (0, {"name": "reg"})


def test_a_chunked_body_is_read_and_is_limited_like_any_other(served):
    server, token = served

    def put(body):
        json_body = {"Content-Type": "application/json"}
        return server.request("PUT", "/api/v1/teams/chunked/", token=token, headers=json_body, body=body)

    body = json.dumps({"groups": ["devs"]}).encode()
    assert put(iter([body[:5], body[5:]])).json()["groups"] == ["devs"]
    for too_large in b" " * MAX_BYTES + body, iter([b" " * MAX_BYTES, body]):
        reply = put(too_large)
        assert (reply.status, reply.json()["error"]["code"]) == (413, "too_large")
