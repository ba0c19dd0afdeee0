"""A login from Vault is checked, proved, staged and rolled back like any other."""

from tests.bindings.vault.scene import checked_at, standing
from tests.bindings.versions.conftest import single, staged, three_kubeconfigs
from tests.bindings.versions.scene import STAGES
from tests.support.product import binding

__all__ = ["single", "staged", "three_kubeconfigs"]


def test_a_changed_value_is_a_version_that_goes_through_the_stages(staged, store):
    store.put(**staged.credentials(1))
    staged.pullplane.apply(store.record(**checked_at(staged.login), rollout=STAGES), binding(staged.kube))
    assert staged.settle() == [1, 1, 1]

    store.put(**staged.credentials(2))
    assert (staged.settle(), staged.states()) == ([2, 1, 1], ["current", "rolling_out"])
    staged("promote", "--all")
    assert staged.settle() == [2, 2, 2]

    staged("rollback")
    assert (staged.settle(), standing(staged.pullplane)) == ([1, 1, 1], ("degraded", "SourceRolledBack"))


def test_a_changed_value_that_cannot_pull_an_image_in_use_is_held_back(single, harbor, store):
    pullplane, kube, projects = single.pullplane, single.kube, [harbor.project(name) for name in ("web", "pay")]
    wide, narrow = harbor.system_robot(["repository:pull"], ()), harbor.create_robot(projects[0], "narrow")
    store.put(**wide)
    pullplane.apply(store.record(server=harbor.host, plain_http=True, check_credential=True), binding(kube))
    pullplane.sync()
    kube.workload(single.here, "pay", harbor.push(projects[1]))
    pullplane.run("scan", "--namespace", single.here)

    store.put(narrow["secret"], narrow["name"])
    pullplane.sync(status=1)
    assert (standing(pullplane), kube.password(single.here, "pull")) == (
        ("degraded", "SourceUnproved"),
        wide["password"],
    )

    single("promote", "--yes")
    pullplane.sync()
    assert kube.password(single.here, "pull") == narrow["secret"]
