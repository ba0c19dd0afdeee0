"""What each shape writes, and that it reads back whatever it wrote."""

import json
import random

import pytest

from bindings.planner.desired import Content
from bindings.planner.observed import credential_id, feeds_for
from bindings.registry.dockerconfig import Login
from bindings.shapes import SHAPES
from tests.support.pull_secrets import values_of

LOGIN = Login("bot", "secret")
HOSTS = ("ghcr.io", "docker.io", "reg.example.com:443", "10.0.0.1:5000", "[fd00::1]:5000")


def written(shape, *servers):
    content = Content.of(SHAPES[shape], dict.fromkeys(servers, LOGIN))
    return values_of(content.patch), content.marks


@pytest.mark.parametrize(
    ("server", "key"), [("ghcr.io/acme", "ghcr.io"), ("docker.io/acme", "https://index.docker.io/v1/")]
)
def test_config_json_has_the_key_that_buildkit_looks_up(server, key):
    values, marks = written("config-json", server)
    assert (json.loads(values["config.json"])["auths"][key]["auth"], marks) == ("Ym90OnNlY3JldA==", {})


@pytest.mark.parametrize(
    ("servers", "urls"),
    [
        (["ghcr.io/acme", "mirror.example.com"], ["https://ghcr.io", "https://mirror.example.com"]),
        (["docker.io", "registry-1.docker.io"], ["https://index.docker.io/v1/"]),
        (["reg.io:443", "reg.io"], ["https://reg.io:443", "https://reg.io"]),
    ],
)
def test_basic_auth_names_each_host_to_tekton_once(servers, urls):
    annotations = {f"tekton.dev/docker-{number}": url for number, url in enumerate(urls)}
    assert written("basic-auth", *servers) == ({"username": "bot", "password": "secret"}, {"annotations": annotations})


def test_an_argocd_repository_is_at_the_registrys_own_server():
    values, marks = written("argocd-repository", "ghcr.io/acme", "alias.example.com")

    about = {"url": "ghcr.io/acme", "name": "ghcr-io-acme", "type": "helm", "enableOCI": "true"}
    assert values == about | {"username": "bot", "password": "secret"}
    assert marks == {"labels": {"argocd.argoproj.io/secret-type": "repository"}}


def any_login(chance):
    password = "".join(chance.choices("aZ09 :$\"'\\{}=+/é€😀\t\n", k=chance.randint(0, 40))) + "x"
    return Login(chance.choice(["AWS", "_json_key", "robot$apps+pullplane-1", "zoë@example.com"]), password)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_what_a_shape_wrote_is_recognised_with_every_login(shape):
    chance = random.Random(shape.name)
    for _ in range(200):
        servers = [host + chance.choice(["", "/team", "/a/b-c"]) for host in chance.sample(HOSTS, 3)]
        one = any_login(chance)
        logins = {server: one if shape.one_login else any_login(chance) for server in servers[: chance.randint(1, 3)]}
        content = Content.of(shape, logins)
        metadata = {"name": "s", "namespace": "n", "uid": "u", "resourceVersion": "1", "creationTimestamp": ""}
        raw = {"metadata": metadata | content.marks, "type": shape.type, **content.patch}

        found = feeds_for("us").secrets.parse(raw).contents

        assert (found.shapes, found.digests) == ((shape,), {content.digest}), logins
        assert found.logins >= content.logins, logins
        assert {login.password for login in found.logins} == {login.password for login in content.logins}
        assert found.credentials == set(map(credential_id, logins.values()))
