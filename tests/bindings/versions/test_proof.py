"""A new login must pull the images in use that the current one pulls. Harbor's stand-in gives logins their rights."""

import pytest

from bindings.models import LoginVersion
from tests.bindings.versions.scene import STAGES
from tests.support.harbor import down
from tests.support.product import binding


class Proving:
    def __init__(self, scene, harbor):
        self.scene, self.harbor, self.pullplane = scene, harbor, scene.pullplane
        self.projects = [harbor.project(name) for name in ("web", "pay")]
        self.web, self.pay = map(harbor.push, self.projects)
        self.wide, self.wider = (harbor.system_robot(["repository:pull"], ()) for _ in range(2))
        robot = harbor.create_robot(self.projects[0], "narrow")
        self.narrow = {"username": robot["name"], "password": robot["secret"]}
        self.record = {"kind": "Registry", "name": "reg", "server": harbor.host, "plain_http": True}

    def give(self, login, *flags, status=0):
        return self.pullplane.apply(self.record | login, flags=flags, status=status)

    def begin(self, **fields):
        self.record |= fields
        self.pullplane.apply(self.record | self.wide, binding(self.scene.kube))
        self.pullplane.sync()

    def run(self, cluster, image):
        self.scene.kubes[cluster].workload(self.scene.here, image.split("/")[1][-3:], image)
        self.pullplane.run("scan", "--cluster", cluster, "--namespace", self.scene.here)

    def narrowed(self):
        """The clusters whose Secret has the narrow login, once nothing more happens."""
        for _ in range(3):
            self.pullplane.run("sync")
        kubes = self.scene.kubes.items()
        return [name for name, kube in kubes if kube.password(self.scene.here, "pull") == self.narrow["password"]]


@pytest.fixture
def fleet(staged, harbor):
    return Proving(staged, harbor)


@pytest.fixture
def one(single, harbor):
    return Proving(single, harbor)


def test_a_login_that_cannot_pull_a_production_image_never_reaches_production(fleet):
    fleet.begin(rollout=[{"cluster_selector": "env=dev"}, {"cluster_selector": "env=staging"}])
    fleet.run("dev", fleet.web)
    fleet.run("prod", fleet.pay)

    error = fleet.give(fleet.narrow, status=2).err
    assert (fleet.pay in error, fleet.web in error, fleet.narrowed()) == (True, False, [])

    fleet.give(fleet.narrow, "--yes")
    assert (fleet.narrowed(), fleet.scene.status()["reason"]) == (["dev"], "RolloutHalted")
    assert fleet.pay in fleet.scene.status()["message"]
    assert fleet.pay in fleet.scene("promote", "--all", status=2)
    fleet.give(fleet.wider)
    assert (fleet.narrowed(), fleet.scene.states()) == ([], ["previous", "previous", "current"])


def test_an_image_that_comes_into_use_during_the_rollout_stops_it(fleet):
    fleet.begin(rollout=STAGES)
    fleet.run("dev", fleet.web)
    assert "Could not check the images in" in fleet.give(fleet.narrow).err
    fleet.run("prod", fleet.pay)

    assert fleet.pay in fleet.scene("promote", status=2)

    assert fleet.narrowed() == ["dev"]
    fleet.scene("promote", "--yes")
    assert fleet.narrowed() == ["dev", "staging"]


def test_an_image_that_the_current_login_cannot_pull_either_does_not_count(one):
    one.begin()
    one.run("main", f"{one.pay}-gone")

    one.give(one.narrow)

    assert one.narrowed() == ["main"]


def test_with_no_scan_nothing_is_proved_or_said(one):
    one.begin()
    one.scene.kube.workload(one.scene.here, "pay", one.pay)

    assert one.give(one.narrow).err == ""


def test_could_not_check_is_no_failure_and_is_said(one, stand_in):
    one.begin(check_credential=False)
    one.run("main", one.pay)

    with down(stand_in):
        assert "Could not check 1 image in use" in one.give(one.narrow).err


def test_a_followed_login_is_held_back_and_the_status_says_why(one):
    kube, here = one.scene.kube, one.scene.here
    one.begin()
    one.run("main", one.pay)
    kube.login_secret(here, "source", one.harbor.host, **one.wide)
    one.give({"auth": "secret", "source_secret": f"main/{here}/source"})
    kube.delete_secret(here, "source")
    kube.login_secret(here, "source", one.harbor.host, **one.narrow)

    assert one.narrowed() == []

    status = one.scene.status()
    assert (status["phase"], status["reason"], one.pay in status["message"]) == ("degraded", "SourceUnproved", True)


def test_taking_a_held_back_login_does_not_promote_the_rollout_that_it_replaces(fleet):
    scene, kube, here = fleet.scene, fleet.scene.kube, fleet.scene.here
    fleet.begin(rollout=STAGES)
    fleet.run("prod", fleet.pay)
    kube.login_secret(here, "source", fleet.harbor.host, **fleet.wider)
    fleet.give({"auth": "secret", "source_secret": f"dev/{here}/source"})
    kube.delete_secret(here, "source")
    kube.login_secret(here, "source", fleet.harbor.host, **fleet.narrow)
    assert (fleet.narrowed(), "registry promote reg --yes" in scene.status()["message"]) == ([], True)

    scene("promote", "--yes")

    assert fleet.narrowed() == ["dev"]
    assert scene.kubes["staging"].password(here, "pull") == fleet.wide["password"]


def test_the_login_that_an_earlier_release_stored_is_proved_against(one):
    one.begin()
    one.run("main", one.pay)
    LoginVersion.objects.all().delete()

    assert one.pay in one.give(one.narrow, status=2).err


def test_a_rollback_is_proved_too(one):
    one.pullplane.apply(one.record | one.narrow)
    one.begin()
    one.run("main", one.pay)

    assert one.pay in one.scene("rollback", status=2)
    one.scene("rollback", "--yes")
    assert one.narrowed() == ["main"]


def test_an_image_that_was_scanned_before_its_registry_was_on_record_counts(one):
    one.run("main", one.pay)
    one.begin()

    assert one.pay in one.give(one.narrow, status=2).err


def test_it_says_when_the_scan_saw_only_pods(one, kubeconfig):
    one.pullplane.apply(one.scene.clusters["main"] | {"kubeconfig": kubeconfig})
    one.begin()
    one.pullplane.run("scan")

    assert "Could not check the workloads that have no pod in main" in one.give(one.narrow).err


def test_a_revocation_goes_ahead_and_names_the_images_that_its_replacement_cannot_pull(one):
    one.pullplane.apply(one.record | one.narrow, binding(one.scene.kube))
    one.give(one.wide)
    one.pullplane.sync()
    one.run("main", one.pay)

    assert one.pay in one.scene("revoke", 2)
    assert one.narrowed() == ["main"]


def test_an_image_counts_once_it_is_no_longer_ignored(one):
    one.begin(ignore_images=[one.pay])
    one.run("main", one.pay)
    assert "Needs confirming" not in one.give(one.narrow, "--dry-run").out

    assert one.pay in one.give(one.narrow | {"ignore_images": []}, status=2).err


def test_an_image_counts_when_the_same_manifest_takes_it_off_the_clusters_ignore_list(one):
    cluster = one.scene.clusters["main"]
    one.pullplane.apply(cluster | {"ignore_images": [one.pay]})
    one.begin()
    one.run("main", one.pay)

    assert one.pay in one.pullplane.apply(cluster | {"ignore_images": []}, one.record | one.narrow, status=2).err
