"""The tests that run inside the namespaces. The file's name keeps pytest from collecting them outside."""

import re

import pytest

from tests.node.restart_cases import CASES, REFUSED
from tests.node.restarts import restarts
from tests.node.scene import SECRETS, scene
from tests.node.workloads import references_of
from tests.support.waiting import eventually

__all__ = ["restarts", "scene"]


@pytest.mark.parametrize("source", SECRETS)
def test_a_pod_runs_a_private_image_through_its_binding(scene, source):
    assert references_of(scene.bound[source].running(source)) == [SECRETS[source]]


@pytest.mark.parametrize("source", SECRETS)
def test_the_same_image_is_refused_where_no_binding_reaches(scene, source):
    assert REFUSED.search(scene.unbound.pull_failure(source))


def test_a_stuck_deployment_recovers(scene):
    replacement = scene.late.running("web")
    assert (references_of(scene.first_of_web), references_of(replacement)) == ([], ["password"])
    assert replacement["metadata"]["ownerReferences"] == scene.first_of_web["metadata"]["ownerReferences"]


def test_a_bare_pod_that_predates_the_link_stays_stuck_and_explain_says_why(scene):
    scene.late.running("web")
    assert scene.explain(scene.late, "bare")["reason"] == "PodPredatesLink"
    assert REFUSED.search(scene.late.pull_failure("bare"))


def test_explain_and_the_kubelet_agree_on_a_missing_tag(scene):
    assert "lastest: not found" in scene.bound["password"].pull_failure("typo")
    assert scene.explain(scene.bound["password"], "typo")["reason"] == "TagMissing"


def test_explain_finds_no_fault_with_a_pod_that_runs(scene):
    scene.bound["harbor"].running("harbor")
    assert scene.explain(scene.bound["harbor"], "harbor", status=0)["reason"] == "Pullable"


@pytest.mark.parametrize("name", CASES)
def test_the_scan_foretells_what_a_restart_does(restarts, name):
    case, rows, failures = CASES[name], restarts.rows[name], restarts.outcome(name)
    happened = {container: "fails" if container in failures else "ok" for container in case.reasons}
    assert {container: row["pull"] for container, row in rows.items()} == happened, (rows, failures)
    assert {container: row["reason"] for container, row in rows.items()} == case.reasons, rows
    assert all(re.search(case.words, words) for words in failures.values()), failures


def test_the_scan_foretells_that_an_admission_policy_mends_an_own_list(scene, restarts):
    """Last, because admission is a setting of the whole cluster."""
    version = tuple(map(int, re.findall(r"\d+", scene.kube.request("GET", "/version")["gitVersion"])))
    if version < (1, 34, 3):
        pytest.skip("admission policies need Kubernetes 1.34.3 or later")
    name = "own_list_overrides_the_binding"
    app = restarts.apps[name]
    assert restarts.outcome(name)

    scene.pullplane.apply({"kind": "Cluster", "name": "main", "admission": True})
    eventually(lambda: app.given_to_new_pod(own=["own"]) == ["own", "bound"], message="The policy is not in force")
    scene.pullplane("scan", "--namespace", app.namespace)
    (row,) = scene.pullplane.get("workloads", "--namespace", app.namespace)
    assert (row["pull"], row["secret"]) == ("ok", "bound")
    assert app.outcome(app.restart("web")) == {}
