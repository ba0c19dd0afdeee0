"""Would each container's image be pulled, if its pod were made again now?"""

import base64

import pytest

from tests.bindings.inventory.scene import PATHS
from tests.support.product import binding, real_registry, registry
from tests.support.watching import cluster

OK = ("ok", "Pullable")
NOT_CHECKED = ("unchecked", "NotChecked")


@pytest.fixture
def bound(fleet, kube, here):
    fleet.apply(binding(kube))
    fleet.sync()


def test_each_fault_gets_the_verdict_that_explain_gives_its_pod(fleet, kube, here, scan, registry_login, bound):
    login, image = registry_login, registry_login.image
    kube.copy_of(login, here, "good")
    kube.login_secret(here, "stale", login.server, login.username, "an-old-password")
    kube.login_secret(here, "other-port", "127.0.0.1:1", login.username, login.password)
    kube.create_secret(here, "opaque", type="Opaque")
    kube.create_secret(here, "garbled", data={".dockerconfigjson": base64.b64encode(b'{"auths": 1}').decode()})
    kube.create_account(here, "builder")
    cases = {
        "inherits": (image, [], "default", OK),
        "own-secret": (image, ["good"], "default", OK),
        "second-secret": (image, ["stale", "good"], "default", OK),
        "deleted-tag": (f"{image}-gone", [], "default", ("fails", "TagMissing")),
        "own-list": (image, ["other-port"], "default", ("fails", "OwnListOverrides")),
        "garbled": (image, ["good", "garbled"], "default", ("fails", "SecretUndecodable")),
        "other-account": (image, [], "builder", ("fails", "AccountNotCovered")),
        "bad-name": (f"{login.server}/Upper Case", [], "default", ("fails", "InvalidImageName")),
    }
    for name, (its_image, own, account, _) in cases.items():
        kube.workload(here, name, its_image, own=own, serviceAccountName=account)
    kube.workload(here, "spaced", f"{image} ")
    kube.workload(here, "no-account", image, serviceAccountName="gone")

    with kube.audit() as audit:
        rows = scan.workloads()

    assert [write for write in audit.writes if "pullplane" in write.user] == []
    assert [rows.pop(name)["reason"] for name in ("no-account", "spaced")] == ["AccountMissing", "InvalidImageName"]
    assert {name: (row["pull"], row["reason"]) for name, row in rows.items()} == {n: c[3] for n, c in cases.items()}
    assert [rows[name]["secret"] for name in ("inherits", "second-secret", "garbled")] == ["pull", "good", "garbled"]
    for name, (its_image, own, account, _) in cases.items():
        kube.pod(here, name, its_image, own=own, account=account)
        (answer,) = fleet.run("explain", "main", here, name, "-o", "json").json["images"]
        same = ("pull", "reason", "message", "fix")
        assert [answer[part] for part in same] == [rows[name][part] for part in same]


def test_a_stale_hand_made_secret_is_the_cause_and_its_fix_works(fleet, kube, here, scan, registry_login):
    fleet.apply(binding(kube, "elsewhere", namespaces=["elsewhere"]))
    kube.copy_of(registry_login, here)
    kube.workload(here, "app", registry_login.image, own=["regcred"])
    kube.workload(here, "typo", registry_login.image, own=["regcerd"])
    registry_login.change_password()
    fleet.apply(real_registry(registry_login))

    rows = scan.workloads()

    assert [(row["reason"], row["secret"]) for row in rows.values()] == [
        ("LoginRejected", "regcred"),
        ("SecretMissing", "regcerd"),
    ]
    assert "secret_name: regcred and adopt: true" in rows["app"]["fix"]
    fleet.apply(binding(kube, secret_name="regcred", adopt=True))
    fleet.sync()
    assert scan.verdicts()["app"] == OK


def test_every_kind_and_init_containers_count_and_pods_go_by_their_owner(
    fleet, kube, here, scan, registry_login, bound
):
    image = registry_login.image
    made = {kind: kube.workload(here, kind.lower(), image, kind=kind, init=f"{image}-gone") for kind in PATHS}
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "statefulset", "controller": True}
    kube.pod(here, "statefulset-0", f"{image}-old", owner=owner | {"uid": made["StatefulSet"]["metadata"]["uid"]})
    replica_set = kube.controller(here, "bare")
    for name in "bare-a", "bare-b":
        kube.pod(here, name, image, owner=replica_set)
    kube.pod(here, "alone", image)
    kube.pod(here, "done", f"{image}-gone")
    kube.patch(f"/api/v1/namespaces/{here}/pods/done/status", {"status": {"phase": "Succeeded"}})

    scan()

    assert {(row["kind"], row["name"], row["container"], row["pull"]) for row in fleet.get("workloads")} == {
        *((kind, kind.lower(), *container) for kind in PATHS for container in (("app", "ok"), ("init", "fails"))),
        ("ReplicaSet", "bare", "c0", "ok"),
        ("Pod", "alone", "c0", "ok"),
    }


def test_a_pod_that_predates_the_link_would_pull_if_it_were_made_again(fleet, kube, here, scan, registry_login):
    kube.stuck(here, "early", registry_login.image)
    fleet.apply(binding(kube))
    fleet.sync()

    assert scan.verdicts() == {"early": OK}


def test_an_admission_policy_mends_an_own_list(fleet, main, kube, here, scan, registry_login, bound, admission_api):
    kube.workload(here, "app", registry_login.image, own=["own"])
    assert scan.verdicts() == {"app": ("fails", "OwnListOverrides")}

    fleet.apply(main | {"admission": True})
    fleet.sync()

    assert scan.verdicts() == {"app": OK}
    kube.wait_until_given(here, ["pull"])


def test_with_the_default_rights_it_covers_pods_and_says_what_it_left_out(fleet, kubeconfig, kube, here, scan):
    fleet.apply(cluster(kubeconfig))
    kube.workload(here, "unseen", "elsewhere.invalid/app")
    kube.pod(here, "seen", "elsewhere.invalid/app")

    assert "may not list Deployments, StatefulSets, DaemonSets, CronJobs" in scan().out
    assert scan.verdicts() == {"seen": NOT_CHECKED}


def test_what_cannot_be_judged_is_unchecked_with_the_reason(fleet, kube, here, scan, serve, registry_login):
    down, limiting = serve(lambda request: (503, {}, {})), serve(lambda request: (429, {}, {}))
    for name, server in ("down", down), ("limiting", limiting):
        fleet.apply(registry(name, server=server.address, plain_http=True))
        kube.login_secret(here, name, server.address, "someone", "pw-theirs")
        kube.workload(here, name, f"{server.address}/app", own=[name])
    kube.workload(here, "unknown", "elsewhere.invalid/app")
    kube.workload(here, "preloaded", registry_login.image, policy="Never")

    rows = scan.workloads()

    assert {row["pull"] for row in rows.values()} == {"unchecked"}
    for name, words in {"down": "503", "limiting": "429", "unknown": "not on record", "preloaded": "Never"}.items():
        assert words in rows[name]["message"]
    assert {row["login"] for row in scan.rows("pull-secrets", "secret").values()} == {"unchecked"}


def test_a_login_that_the_nodes_hold_is_no_alarm(kube, here, scan, registry_login):
    kube.workload(here, "scaled-down", registry_login.image)
    assert scan.verdicts() == {"scaled-down": ("fails", "NoBinding")}

    kube.running(kube.pod(here, "proof", registry_login.image))

    assert scan.verdicts() == {"scaled-down": NOT_CHECKED, "proof": ("unchecked", "Pulled")}


def test_a_running_pod_whose_secret_has_gone_is_no_proof_of_a_node_login(kube, here, scan, registry_login):
    kube.running(kube.pod(here, "app", registry_login.image, own=["deleted"]))

    assert scan.verdicts() == {"app": ("fails", "SecretMissing")}


@pytest.mark.parametrize("kind", ["Cluster", "Registry"])
def test_ignored_images_are_unchecked(fleet, main, kube, here, scan, registry_login, kind):
    repository = registry_login.image.removesuffix(":latest")
    for name, image in {"exact": f"{repository}:1", "glob": f"{repository}-x/y", "other": f"{repository}s"}.items():
        kube.workload(here, name, image)
    record = main if kind == "Cluster" else real_registry(registry_login)
    fleet.apply(record | {"ignore_images": [repository, f"{repository}-*"]})

    rows = scan.workloads()

    assert [row["pull"] for row in rows.values()] == ["unchecked", "unchecked", "fails"]
    assert f"The {kind} has it in ignore_images" in rows["glob"]["message"]


def test_rows_keep_their_ids_and_follow_the_cluster(fleet, kube, here, scan):
    other = kube.namespace("other")
    for namespace, name in (here, "stays"), (here, "goes"), (other, "untouched"):
        kube.workload(namespace, name, "elsewhere.invalid/app")
    fleet("scan", "--namespace", other)
    before = scan.workloads()
    kube.request("DELETE", f"/apis/apps/v1/namespaces/{here}/deployments/goes")

    after = scan.workloads()

    assert after["stays"]["id"] == before["stays"]["id"]
    assert after["stays"]["scanned_at"] > before["stays"]["scanned_at"]
    assert {row["name"] for row in fleet.get("workloads")} == {"stays", "untouched"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--cluster", "nowhere"), 'no Cluster "nowhere"'),
        (("--namespace", "nowhere"), "no namespace nowhere"),
        (("--check-host", "*.example.com"), "Name one host in full"),
    ],
)
def test_a_question_about_nothing_is_an_error_and_no_clean_result(fleet, flags, words):
    ran = fleet.run("scan", *flags)

    assert ran.status != 0
    assert words in ran.err


def test_a_misspelt_filter_is_no_all_clear(fleet):
    assert "takes one of ok, fails, unchecked" in fleet("get", "workloads", "--pull", "failing", status=2).err


def test_a_secret_on_demand_is_no_alarm_between_its_uses(fleet, kube, here, scan, registry_login):
    fleet.apply(binding(kube, when={"api_version": "v1", "kind": "Pod"}))
    fleet.sync()
    kube.workload(here, "nightly", registry_login.image, kind="CronJob")

    assert scan.verdicts() == {"nightly": NOT_CHECKED}
