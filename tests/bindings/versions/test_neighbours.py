"""Where versions meet teams and an upgrade."""

import pytest

from bindings.models import LoginVersion
from tests.bindings.versions.scene import STAGES
from tests.bindings.versions.test_proof import Proving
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
