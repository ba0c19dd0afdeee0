"""Where versions meet teams and an upgrade."""

import pytest
from django.test import Client

from bindings.models import LoginVersion, Registry
from tests.bindings.versions.scene import STAGES
from tests.bindings.versions.test_proof import Proving
from tests.controlplane.api.caller import make_user
from tests.support.product import binding, registry


def test_the_first_save_after_an_upgrade_is_staged_and_can_be_rolled_back(staged):
    staged.begin()
    LoginVersion.objects.all().delete()

    staged.give(2, rollout=STAGES)

    assert (staged.settle(), staged.states()) == ([2, 1, 1], ["current", "rolling_out"])


def test_a_binding_does_not_repeat_the_images_of_other_teams(single, harbor):
    one, kube, here = Proving(single, harbor), single.kube, single.here
    one.begin()
    one.run("main", one.pay)
    kube.login_secret(here, "source", harbor.host, **one.wide)
    one.give({"auth": "secret", "source_secret": f"main/{here}/source"})
    team = {"kind": "Team", "name": "shop", "clusters": ["main"], "registries": ["reg"]}
    own = [kube.namespace("shop")]
    one.pullplane.apply(team | {"namespaces": own}, binding(kube, "shop-pull", team="shop", namespaces=own))
    kube.delete_secret(here, "source")
    kube.login_secret(here, "source", harbor.host, **one.narrow)
    assert one.narrowed() == []

    assert one.pay not in one.pullplane.status("binding", "shop-pull")["message"]


def test_a_holding_ends_in_the_pass_that_gives_its_secret_to_the_platform(single):
    kube, pullplane = single.kube, single.pullplane
    team = {"kind": "Team", "name": "shop", "clusters": ["main"], "registries": ["reg"], "namespaces": [single.here]}
    pullplane.apply(single.record(1), team, binding(kube, "shop-pull", team="shop", secret_name="pull"))
    pullplane.sync()
    pullplane.apply(binding(kube))

    pullplane.run("sync")

    assert [one["binding"] for one in pullplane.get("holdings") if not one["held_until"]] == ["pull"]


@pytest.mark.parametrize("secret_type", ["dockerconfigjson", "config-json"])
@pytest.mark.parametrize("other", ["a.example.com/team", "z.example.com/team"])
def test_a_target_shows_the_new_version_where_another_registry_still_has_the_old_login(single, other, secret_type):
    pullplane = single.pullplane
    both = binding(single.kube, registries=["reg", "twin"], secret_type=secret_type)
    pullplane.apply(registry(server="m.example.com/team"), registry("twin", server=other), both)
    pullplane.sync()

    pullplane.apply(registry(password="second-password", server="m.example.com/team"))
    pullplane.run("sync")

    assert [one["login_versions"] for one in pullplane.get("targets")] == [{"reg": 2, "twin": 1}]


def test_promote_anyway_says_that_it_takes_a_held_back_login_during_a_rollout(staged, harbor):
    fleet, kube, here = Proving(staged, harbor), staged.kube, staged.here
    fleet.begin(rollout=STAGES)
    fleet.run("prod", fleet.pay)
    kube.login_secret(here, "source", harbor.host, **fleet.wider)
    fleet.give({"auth": "secret", "source_secret": f"dev/{here}/source"})
    kube.delete_secret(here, "source")
    kube.login_secret(here, "source", harbor.host, **fleet.narrow)
    client, page = Client(), f"/admin/bindings/registry/{Registry.objects.get().pk}"
    client.force_login(make_user(superuser=True))
    before = client.get(f"{page}/do/promote-anyway/").context["seen"]
    assert fleet.narrowed() == []

    question = client.get(f"{page}/do/promote-anyway/").text

    assert ("will go to" in question, "held back" in question) == (False, True)
    assert "a week or less goes to every cluster at once" in question
    assert "Promote anyway" in client.get(f"{page}/change/").text
    client.post(f"{page}/do/promote-anyway/", {"seen": before})
    assert fleet.narrowed() == []


def test_a_secret_that_holds_a_password_for_two_registries_counts_once(single):
    pullplane, both = single.pullplane, binding(single.kube, registries=["reg", "twin"])
    pullplane.apply(registry(), registry("twin", server="twin.example.com"), both)
    pullplane.sync()

    pullplane.apply(registry(password="second-password"))

    assert "it is in 1 Secret of ours" in pullplane.get("versions", "--registry", "reg")[0]["message"]


def test_the_list_of_a_versions_copies_has_those_for_other_hosts_and_registries(single):
    scene = single
    scene.pullplane.apply(scene.record(1, "other") | {"server": f"{scene.login.server}/team"})
    scene.begin()
    scene.kube.login_secret(scene.here, "mirror", "mirror.invalid", **scene.credentials(1))
    scene.kube.login_secret(scene.here, "unrelated", scene.login.server, **scene.credentials(2))
    scene.pullplane.run("scan")

    for name in "reg", "other":
        listed = scene.pullplane.get("pull-secrets", "--registry", name, "--login-version", "1")
        assert [row["secret"] for row in listed] == ["mirror", "pull"]
