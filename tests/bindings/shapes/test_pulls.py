"""A Secret that pods are not given is no cause and no fix of a pull. The scan still finds its login."""

import pytest

from tests.bindings.inventory.conftest import fleet, main, scan
from tests.controlplane.access.people import listed, member_of, team
from tests.support.product import binding
from tests.support.proxy import Proxy
from tests.support.pull_secrets import encoded
from tests.support.watching import cluster, token_for

__all__ = ["fleet", "main", "scan"]

BASIC_AUTH, ARGO = "kubernetes.io/basic-auth", {"argocd.argoproj.io/secret-type": "repository"}
not_for_pods = pytest.mark.parametrize("fields", [{"secret_type": "config-json"}, {"link_as": ["secrets"]}], ids=str)


def explain(fleet, namespace, *question):
    return fleet.run("explain", "main", namespace, *question, "-o", "json").json


@not_for_pods
def test_it_gets_no_policy_and_no_pod_is_told_to_use_it(fleet, main, kube, here, registry_login, admission_api, fields):
    fleet.apply(main | {"admission": True}, binding(kube))
    fleet.sync()
    assert len(kube.policy_objects()) == 2

    fleet.apply(binding(kube, **fields))
    fleet.sync()
    kube.wait_until_given(here, [])
    kube.stuck(here, "web", registry_login.image, owner=kube.controller(here))
    fleet.sync()

    answer = explain(fleet, here, "web")
    assert (kube.policy_objects(), fleet.get("events", "--action", "stuck")) == ([], [])
    assert (answer["reason"], answer["fix"]) == ("NoBinding", "Add a binding of reg for it.")


def test_a_pod_that_names_such_a_secret_itself_is_told_the_truth(fleet, kube, here, registry_login):
    fleet.apply(binding(kube, link_as=["secrets"]), binding(kube, "build", secret_type="config-json"))
    fleet.sync()
    for name in "pull", "build":
        kube.pod(here, name, registry_login.image, own=[name])

    wrong = explain(fleet, here, "build")
    assert (wrong["reason"], "secret_type: dockerconfigjson" in wrong["fix"]) == ("SecretWrongType", True)
    assert explain(fleet, here, "pull")["reason"] == "Pullable"
    registry_login.change_password()
    assert explain(fleet, here, "pull")["fix"].startswith("Give the Registry a working credential.")


def test_the_scan_finds_every_copy_of_a_login(fleet, kube, here, scan, registry_login):
    server, login = registry_login.server, encoded(username=registry_login.username, password=registry_login.password)
    ours = ("dockerconfigjson", "config-json", "basic-auth", "argocd-repository")
    fleet.apply(*(binding(kube, name, secret_type=name, link_as=["secrets"]) for name in ours))
    fleet.sync()
    tekton, charts = {"tekton.dev/docker-0": f"https://{server}"}, encoded(url=f"{server}/charts", enableOCI="true")
    kube.create_secret(here, "tekton", type=BASIC_AUTH, data=login, annotations=tekton)
    kube.create_secret(here, "argo", type="Opaque", data=login | charts, labels=ARGO)
    kube.create_secret(here, "bare", type=BASIC_AUTH, data=login)
    kube.create_secret(here, "git", type="Opaque", data=login | encoded(url=f"https://{server}/x.git"), labels=ARGO)
    kube.create_secret(here, "database", type=BASIC_AUTH, data=encoded(username="postgres", password="unrelated"))
    kube.create_secret(
        here, "ssh", type="Opaque", data=encoded(url="git@example.com:x", sshPrivateKey="k"), labels=ARGO
    )

    emitted = scan("--emit-records").out
    rows = fleet.get("pull-secrets", "--namespace", here)

    assert {row["secret"]: (row["server"], row["login"], row["managed_by"], row["accounts"]) for row in rows} == {
        **{name: (server, "accepted", f"binding/{name}", 1) for name in ours},
        "tekton": (server, "accepted", "nobody", 0),
        "argo": (f"{server}/charts", "accepted", "nobody", 0),
        **dict.fromkeys(["bare", "git"], ("(no registry)", "unchecked", "nobody", 0)),
    }
    assert len(rows) == 8
    assert {(row["fingerprint"], row["registry"], row["login_version"]) for row in rows} == {
        (fleet.get("versions")[0]["fingerprint"], "reg", 1)
    }
    assert ("for another tool" in emitted, "kind:" in emitted, "database" in emitted) == (True, False, False)


def test_no_plan_says_that_nothing_depends_on_a_secret_whose_readers_the_scan_cannot_see(
    fleet, kube, here, registry_login
):
    tekton = {"tekton.dev/docker-0": f"https://{registry_login.server}"}
    kube.create_secret(
        here, "theirs", type=BASIC_AUTH, data=encoded(username="old", password="old"), annotations=tekton
    )
    ours = binding(kube, "build", secret_type="config-json"), binding(kube, "tekton", link_as=["secrets"])
    fleet.apply(*ours)
    fleet.sync()
    fleet.run("scan")

    adopting = binding(kube, "theirs", secret_type="basic-auth", adopt=True)
    plan = fleet.apply(*(one | {"exclude_namespaces": [here]} for one in ours), adopting, flags=["--dry-run"]).out

    assert (plan.count("delete Secret"), "adopt Secret" in plan, "workload" in plan) == (2, True, False), plan


def test_the_scan_lists_opaque_secrets_only_by_a_label(fleet, here, scan, control_plane):
    with Proxy(control_plane) as proxy:
        fleet.apply(cluster(proxy.kubeconfig(token_for(control_plane))))
        scan()

    lists = [request.query for request in proxy.requests if request.path.endswith("/secrets")]
    assert all(query["fieldSelector"].startswith("type=") for query in lists)
    assert ["labelSelector" in query for query in lists if query["fieldSelector"] == "type=Opaque"] == [True, True]


def test_a_members_list_does_not_say_whose_password_a_secret_has(fleet, kube, here, scan, registry_login):
    login = encoded(username=registry_login.username, password=registry_login.password)
    tekton = {"tekton.dev/docker-0": f"https://{registry_login.server}"}
    kube.create_secret(here, "guess", type=BASIC_AUTH, data=login)
    kube.create_secret(here, "tekton", type=BASIC_AUTH, data=login, annotations=tekton)
    fleet.apply(team("shop", namespaces=[here], registries=[]))
    scan()
    member = member_of(fleet, "shop")

    rows = member("GET", "pull-secrets/")["results"]
    assert [(row["secret"], row["registry"], row["login_version"]) for row in rows] == [("tekton", "", None)]
    assert listed(member, "pull-secrets/?login_version=1", "secret") == []
    fleet.apply(team("shop", namespaces=[here]))
    assert listed(member, "pull-secrets/?login_version=1", "secret") == ["guess", "tekton"]


def test_a_members_scan_does_not_say_whether_a_password_is_known_elsewhere(fleet, kube, here, registry_login):
    fleet.apply(team("shop", namespaces=[here], registries=[]))
    member = member_of(fleet, "shop")
    before = member("POST", "scan/", {})

    login = encoded(username=registry_login.username, password=registry_login.password)
    kube.create_secret(here, "guess", type=BASIC_AUTH, data=login)

    assert member("POST", "scan/", {}) == before
    assert [row["secret"] for row in fleet.get("pull-secrets", "--namespace", here)] == ["guess"]


def test_a_plan_does_not_say_that_nothing_uses_a_tools_secret_that_was_adopted_after_the_scan(
    fleet, kube, here, registry_login
):
    tekton = {"tekton.dev/docker-0": f"https://{registry_login.server}"}
    kube.create_secret(here, "pull", type=BASIC_AUTH, data=encoded(username="old", password="old"), annotations=tekton)
    fleet.run("scan")
    adopting = binding(kube, secret_type="basic-auth", adopt=True)
    fleet.apply(adopting)
    fleet.sync()

    plan = fleet.apply(adopting | {"exclude_namespaces": [here]}, flags=["--dry-run"]).out

    assert ("delete Secret" in plan, "workload" in plan) == (True, False), plan
