import pytest
from django.contrib.auth.models import User

from bindings.models import Robot
from controlplane.access.roles import ADMINS
from controlplane.models import Cluster, Installation
from tests.controlplane.access.people import person
from tests.controlplane.api.caller import Caller
from tests.controlplane.engine.restoring import restore_to, resume
from tests.support.product import binding, registry
from tests.support.waiting import eventually
from tests.support.watching import watching


@pytest.fixture
def restored(fleet, kube):
    """A namespace that holds second-password, under a database that is back at first-password."""
    namespace = kube.namespace("a")
    fleet.apply(binding(kube))
    fleet.sync()
    backed_up = Installation.current_revision()
    fleet.apply(registry(password="second-password"))
    fleet.sync()
    restore_to(backed_up, "first-password")
    return namespace


def test_a_cluster_that_is_ahead_waits_for_its_dry_run_and_then_for_a_resume(fleet, kube, restored):
    with kube.audit() as audit:
        fleet.sync(status=1)
        assert "DatabaseRestored" in fleet.sync(status=1).out
    assert audit.writes == []
    assert fleet.status("cluster", "main")["phase"] == "suspended"
    assert "Read the dry run first" in resume(fleet, status=2).err

    assert f"update Secret {restored}/pull" in fleet.sync("--dry-run").out
    resume(fleet)
    fleet.sync()

    assert kube.password(restored, "pull") == "first-password"
    assert fleet.status("cluster", "main")["phase"] == "ready"


def test_the_dry_run_of_a_plan_only_token_does_not_allow_a_resume(fleet, restored):
    fleet.sync(status=1)

    Caller.of(fleet, person("platform", ADMINS), "--plan-only")("POST", "sync/", {"dry_run": True})

    assert "Read the dry run first" in resume(fleet, status=2).err


def test_a_restore_shows_even_after_the_database_has_counted_past_it(fleet, kube, restored):
    for number in range(3):
        fleet.apply(registry(f"other-{number}"))

    fleet.sync(status=1)

    assert kube.password(restored, "pull") == "second-password"


def test_the_watcher_notices_too_and_the_admin_shows_the_plan(fleet, kube, restored, client):
    with watching():
        eventually(lambda: fleet.status("cluster", "main")["reason"] == "DatabaseRestored")
    assert kube.password(restored, "pull") == "second-password"

    client.force_login(User.objects.create_superuser("admin"))
    assert b"update Secret" in client.get(f"/admin/controlplane/cluster/{Cluster.objects.get().pk}/plan/").content
    resume(fleet)


def test_a_forged_stamp_suspends_nothing(fleet, kube):
    namespace = kube.namespace("a")
    fleet.apply(binding(kube))
    fleet.sync()
    stamp = kube.secret(namespace, "pull")["metadata"]["annotations"]["pullplane/revision"]
    kube.patch_secret(namespace, "pull", {"metadata": {"annotations": {"pullplane/revision": f"999{stamp}"}}})

    fleet.sync()

    assert fleet.status("cluster", "main")["phase"] == "ready"


def test_a_robot_minted_after_the_backup_is_not_pruned_from_under_its_secret(fleet, kube, harbor):
    namespace, project = kube.namespace("a"), harbor.project("p")
    fleet.apply(harbor.record(), binding(kube, registries=[], harbor_server="harbor", harbor_projects=[project]))
    backed_up = Installation.current_revision()
    fleet.sync()
    restore_to(backed_up, "first-password")
    Robot.objects.all().delete()

    fleet.sync("--prune-orphans", status=1)

    assert harbor.robot_names(project) == {entry["username"] for entry in kube.auths(namespace, "pull").values()}
