"""Who sees and starts a scan, in the admin and the API."""

import pytest

from controlplane.access.roles import ADMINS
from tests.controlplane.access.people import listed, member_of, person, refusal, team
from tests.controlplane.admin.browser import Browser, words_of
from tests.controlplane.api.caller import Caller
from tests.support.product import binding, real_registry

PAGES = ("/admin/", "/admin/inventory/", "/admin/bindings/workload/", "/admin/bindings/pullsecret/")


@pytest.fixture
def theirs(fleet, kube, here, registry_login):
    """A namespace that is not the team shop's. A workload in each of the two would fail."""
    other = kube.namespace("theirs")
    fleet.apply(
        real_registry(registry_login, "private-registry"),
        team("shop", namespaces=[here], registries=[]),
        binding(kube, "private-binding", registries=["private-registry"], secret_name="platform"),
    )
    fleet.sync()
    for namespace in here, other:
        kube.login_secret(namespace, "stale", registry_login.server, f"user-of-{namespace[-4:]}", "pw-stale")
        kube.workload(namespace, "app", registry_login.image, own=["stale"])
        kube.create_account(namespace, "builder")
        kube.workload(namespace, "build", registry_login.image, serviceAccountName="builder")
        fleet("scan", "--namespace", namespace, status=1)
    return other


def test_a_member_sees_only_the_teams_rows_and_no_other_records_name(fleet, here, theirs):
    member, browser = member_of(fleet, "shop"), Browser(person("shop-dev"))
    seen = [member("POST", "scan/", {})]
    for route, model in ("workloads/", "workload"), ("pull-secrets/", "pullsecret"):
        assert set(listed(member, route, "namespace")) == {here}
        for row in fleet.get(route.strip("/")):
            own, page = row["namespace"] == here, f"/admin/bindings/{model}/{row['id']}/change/"
            seen.append(member("GET", f"{route}{row['id']}/", status=200 if own else 404))
            seen.append(browser.read(page) if own else "")
    seen += map(browser.read, PAGES)

    assert "Would fail on restart: 1 workload, OwnListOverrides" in browser.text("/admin/")
    assert "private-binding" in str(fleet.get("workloads"))
    for hidden in theirs, "private-binding", "private-registry", "user-of-eirs":
        assert hidden not in str(seen)


def test_a_members_filters_do_not_confirm_a_hidden_name(fleet, theirs):
    member, browser = member_of(fleet, "shop"), Browser(person("shop-dev"))
    (owner,) = {row["registry"] for row in fleet.get("pull-secrets", "--managed-by", "binding/private-binding")}

    assert listed(member, "pull-secrets/?managed_by=binding", "secret") == ["platform"]
    for query in "managed_by=binding/private-binding", f"registry={owner}":
        assert listed(member, f"pull-secrets/?{query}", "secret") == []
    for query in "pullsecret/?binding=private-binding", "workload/?message__contains=private":
        assert browser.get(f"/admin/bindings/{query}").status_code == 400


def test_a_members_scan_leaves_other_namespaces_alone(fleet, theirs):
    member, before = member_of(fleet, "shop"), fleet.get("workloads", "--namespace", theirs)

    assert member("POST", "scan/", {})["clusters"][0]["namespaces"] == 1
    refusal(member, "POST", "scan/", {"namespace": theirs}, 404)
    assert fleet.get("workloads", "--namespace", theirs) == before


def test_only_a_superuser_names_hosts_or_gets_records(fleet, here, serve):
    server, admin = serve(lambda request: (200, {}, {})), person("platform", ADMINS)
    for extra in {"check_hosts": [server.url]}, {"emit_records": True}:
        assert "superuser" in refusal(Caller.of(fleet, admin), "POST", "scan/", {"namespace": here, **extra})["message"]
    assert server.requests == []
    refusal(Caller.of(fleet, admin, "--read-only"), "POST", "scan/", {"namespace": here})
    assert Caller.superuser(fleet)("POST", "scan/", {"namespace": here, "emit_records": True})["records"]


def test_text_from_a_cluster_stays_text(fleet, kube, here):
    kube.workload(here, "app", "<script>alert(1)</script>\x1b[2J", own=["<b>x</b>"])
    browser = Browser(person("platform", ADMINS))

    page = browser.post("/admin/inventory/", {"cluster": "main", "namespace": here}).content.decode()

    assert "InvalidImageName" in words_of(page)
    for text in page, *map(browser.read, PAGES):
        assert "<script>alert" not in text
        assert "<b>x" not in text
    assert "\x1b" not in fleet.run("scan", "--namespace", here).out + fleet("get", "workloads").out


def test_a_namespaces_next_team_does_not_see_the_last_ones_binding(fleet, kube, here, scan, registry_login):
    fleet.apply(team("shop", namespaces=[here]), binding(kube, "shop-hidden", team="shop", namespaces=[here]))
    fleet.sync()
    kube.workload(here, "app", registry_login.image, own=["other"])
    scan()
    assert "shop-hidden" in str(member_of(fleet, "shop")("GET", "workloads/"))

    fleet.apply(team("shop", namespaces=["gone"]), team("bank", namespaces=[here]))

    (row,) = member_of(fleet, "bank")("GET", "workloads/")["results"]
    assert (row["pull"], "shop-hidden" in str(row)) == ("fails", False)
