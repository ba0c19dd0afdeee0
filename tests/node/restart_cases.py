"""Deployments that the scan judges, and that are then restarted.

A case deploys, yields until its pod runs, and then does the damage, which a running pod does not notice.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from tests.support.pull_secrets import DOCKER_CONFIG_JSON, DOCKERCFG, data_for

REFUSED = re.compile("401 Unauthorized|authorization failed")
# The API server checks only that a pull Secret holds JSON.
NOT_BASE64 = {"other.invalid": {"auth": "not base64!"}}


class Case(NamedTuple):
    play: Callable
    # The scan's reason for each container.
    reasons: dict[str, str]
    # What the kubelet or the ReplicaSet must say of a failure, so that none counts that has another cause.
    words: str | re.Pattern


CASES = {}


def case(reason="Pullable", words=REFUSED, **other_containers):
    def register(play):
        CASES[play.__name__] = Case(play, {"app": reason, **other_containers}, words)
        return play

    return register


# Healthy


@case(init="Pullable")
def served_by_a_binding(app):
    app.bind()
    app.deploy(init_image=app.private.push_image(f"{app.name}/init"))
    yield


@case()
def hand_made_secret_on_the_account(app):
    app.create_secret()
    app.link("regcred")
    app.deploy()
    yield


@case()
def legacy_secret_with_a_url_for_a_key(app):
    app.create_secret(auths=app.auths(f"http://{app.private.address}/v1/"), type=DOCKERCFG)
    app.deploy(own=["regcred"])
    yield


@case()
def key_with_part_of_a_path_component(app):
    app.create_secret(auths=app.auths(f"{app.private.address}/{app.name[:3]}"))
    app.deploy(own=["regcred"])
    yield


@case()
def good_secret_after_a_dead_and_a_missing_one(app):
    app.create_dead_secret("dead")
    app.create_secret()
    app.deploy(own=["dead", "missing", "regcred"])
    yield


@case()
def public_image(app):
    app.deploy(app.public.push_image(f"{app.name}/app"))
    yield


@case()
def public_image_with_a_dead_login(app):
    app.create_dead_secret("dead", app.public.address)
    app.deploy(app.public.push_image(f"{app.name}/app"), own=["dead"])
    yield


@case()
def scaled_to_zero(app):
    app.create_secret()
    app.deploy(own=["regcred"], replicas=0)
    yield


# Broken


@case("LoginRejected")
def stale_password_in_a_hand_made_secret(app):
    app.create_secret()
    app.link("regcred")
    app.deploy()
    yield
    app.login.change_password()


@case("LoginRejected")
def stale_password_in_a_registry(app):
    app.bind()
    app.deploy()
    yield
    app.login.change_password()


@case("LoginRejected")
def scaled_to_zero_with_a_dead_login(app):
    app.create_dead_secret("dead")
    app.deploy(own=["dead"], replicas=0)
    yield


@case("TagMissing", "app:latest: not found")
def deleted_tag(app):
    app.create_secret()
    app.deploy(own=["regcred"])
    yield
    app.delete_tag(app.image)


@case(words="init:latest: not found", init="TagMissing")
def deleted_tag_of_the_init_container(app):
    init_image = app.private.push_image(f"{app.name}/init")
    app.create_secret()
    app.deploy(own=["regcred"], init_image=init_image)
    yield
    app.delete_tag(init_image)


@case("SecretMissing")
def deleted_secret(app):
    app.create_secret()
    app.deploy(own=["regcred"])
    yield
    app.kube.delete_secret(app.namespace, "regcred")


@case("SecretUndecodable", "illegal base64")
def undecodable_secret_after_a_good_one(app):
    app.create_secret()
    app.deploy(own=["regcred", "garbled"])
    yield
    app.create_secret("garbled", NOT_BASE64)


@case("SecretUndecodable", "illegal base64")
def undecodable_secret_with_a_public_image(app):
    app.deploy(app.public.push_image(f"{app.name}/app"), own=["garbled"])
    yield
    app.create_secret("garbled", NOT_BASE64)


@case("SecretWrongType")
def secret_made_again_as_opaque(app):
    app.create_secret()
    app.deploy(own=["regcred"])
    yield
    app.replace_secret(type="Opaque", data=data_for(app.auths(), DOCKER_CONFIG_JSON))


@case("NoMatchingKey")
def key_without_the_port(app):
    # Where a Registry on record can pull the image, the reason is NoBinding.
    app.use_registry(app.unrecorded)
    app.create_secret()
    app.deploy(own=["regcred"])
    yield
    app.replace_secret(app.auths(app.private.address.partition(":")[0]))


@case("NoMatchingKey")
def key_with_another_path(app):
    app.use_registry(app.unrecorded)
    app.create_secret()
    app.deploy(own=["regcred"])
    yield
    app.replace_secret(app.auths(f"{app.private.address}/another-team"))


@case("NoBinding")
def secret_unlinked_from_the_account(app):
    app.create_secret()
    app.link("regcred")
    app.deploy()
    yield
    app.kube.patch_account(app.namespace, "default", {"imagePullSecrets": None})
    app.wait_until_inherited([])


@case("OwnListOverrides")
def own_list_overrides_the_binding(app):
    app.bind()
    app.create_secret()
    app.deploy(own=["regcred"])
    yield
    app.replace_secret(app.auths(password="outdated"))


@case("PullForbidden")
def robot_of_another_project(app):
    harbor = app.scene.harbor
    granted, other = harbor.project("granted"), harbor.project("other")
    app.bind(registries=[], harbor_server="harbor", harbor_projects=[granted])
    app.deploy(harbor.push(other), replicas=0)
    yield


@case("InvalidImageName", "InvalidImageName")
def rollout_stuck_on_an_invalid_image_name(app):
    app.create_secret()
    app.deploy(own=["regcred"])
    yield
    app.set_image("web", app.image.replace("/app:", "/App:"))


@case("AccountMissing", 'serviceaccount "runner" not found')
def deleted_account(app):
    app.create_secret()
    app.kube.create_account(app.namespace, "runner")
    app.deploy(own=["regcred"], account="runner")
    yield
    app.kube.request("DELETE", f"/api/v1/namespaces/{app.namespace}/serviceaccounts/runner")
    app.wait_until_inherited(None, account="runner")
