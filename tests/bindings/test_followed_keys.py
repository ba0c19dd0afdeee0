"""`auth: secret` with a Secret that holds a plain user name and password."""

import base64

from bindings.models import Registry
from tests.bindings.test_sources import content, follower, standing
from tests.controlplane.api.caller import Caller, make_user
from tests.support.product import binding


def encoded(**values):
    return {key: base64.b64encode(value).decode() for key, value in values.items()}


def test_plain_keys_are_followed_and_a_bad_value_leaves_the_last_good_copy(fleet, kube):
    here = kube.namespace("a")
    kube.create_secret(here, "source", type="Opaque", data=encoded(username=b"bot", password=b"first\n"))
    fleet.apply(follower(here), binding(kube, registries=["followed"]))
    fleet.sync()
    assert kube.password(here, "pull") == "first"

    for data, cause in (encoded(password=b"\xff"), "is not text"), ({"password": None}, "name another in password_key"):
        kube.patch_secret(here, "source", {"data": data})
        fleet.sync(status=1)
        assert standing(fleet, "registry", "followed") == ("degraded", "SourceInvalid")
        assert cause in fleet.status("registry", "followed")["message"]
        assert kube.password(here, "pull") == "first"

    kube.patch_secret(here, "source", {"data": encoded(password=b"second")})
    fleet.sync()
    assert kube.password(here, "pull") == "second"


def test_a_docker_config_comes_first_unless_a_superuser_names_other_keys(fleet, kube):
    here, plain = kube.namespace("a"), encoded(username=b"bot", password=b"usual", token=b"named")
    kube.create_secret(here, "source", data=content("from-the-config") | plain)
    fleet.apply(follower(here))
    assert Registry.objects.get(name="followed").fetched_password == "from-the-config"

    Caller.of(fleet, make_user("change_registry"))("PATCH", "registries/followed/", {"password_key": "token"}, 403)
    fleet.apply(follower(here, password_key="token"))
    assert Registry.objects.get(name="followed").fetched_password == "named"


def test_keys_with_other_names_are_pointed_to_their_fields(fleet, kube):
    here = kube.namespace("a")
    kube.create_secret(here, "source", type="Opaque", data=encoded(user=b"bot", token=b"first"))

    assert "name them in username_key and password_key" in fleet.apply(follower(here)).err
