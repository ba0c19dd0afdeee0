"""Plans, previews and delete pages count the workloads that depend on what would go."""

import pytest

from tests.controlplane.admin.browser import Browser, page_of
from tests.controlplane.api.caller import Caller, make_user
from tests.support.product import binding, real_registry, registry

DRY = ["--dry-run"]


@pytest.fixture(autouse=True)
def workloads(fleet, kube, here, scan, registry_login):
    """Three have the Secret `pull` for the real registry, of which one names it itself."""
    fleet.apply(registry("spare", server="*.example.com"), binding(kube, registries=["reg", "spare"]))
    fleet.sync()
    for name, own in {"a": [], "b": [], "named": ["pull"], "unrelated": ["other"]}.items():
        kube.workload(here, name, registry_login.image, own=own, init=registry_login.image)
    scan()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"exclude_namespaces": ["*-here"]}, "3 workloads depend on what goes"),
        ({"service_accounts": []}, "2 workloads depend on what goes"),
        ({"registries": ["spare"]}, "3 workloads depend on what goes"),
    ],
)
def test_a_plan_counts_them(fleet, kube, edit, words):
    assert words in fleet.apply(binding(kube, registries=["reg", "spare"]) | edit, flags=DRY).out


def test_a_new_password_takes_nothing_away(fleet, registry_login):
    registry_login.change_password()

    plan = fleet.apply(real_registry(registry_login), flags=DRY).out

    assert "update Secret" in plan
    assert "workload" not in plan


def test_deleting_says_so_at_every_door(fleet):
    plan = Caller.superuser(fleet)("DELETE", "bindings/pull/?dry_run=true")
    assert '"workloads": 3' in str(plan).replace("'", '"')
    assert "3 workloads depend" in Browser(make_user(superuser=True)).text(page_of("binding", "pull", "delete"))
    ran = fleet("delete", "binding", "pull")
    assert "3 workloads depend" in ran.out + ran.err


def test_none_is_said_only_after_a_scan_that_saw_everything(fleet, kube):
    assert "workload" not in fleet.apply(binding(kube), flags=DRY).out

    fleet.run("scan")

    assert "no workload depends on it" in fleet.apply(binding(kube), flags=DRY).out


def test_a_reference_from_an_admission_policy_counts(fleet, main, kube, scan, admission_api):
    fleet.apply(main | {"admission": True})
    fleet.sync()
    scan()

    assert "1 workload depends on what goes" in fleet.apply(main, flags=DRY).out
    unlinked = binding(kube, registries=["reg", "spare"], service_accounts=[])
    assert "3 workloads depend on what goes" in fleet.apply(unlinked, flags=DRY).out


def test_a_secret_that_was_adopted_after_the_scan_counts(fleet, kube, here, scan, registry_login):
    kube.login_secret(here, "other", registry_login.server, registry_login.username, registry_login.password)
    scan()
    fleet.apply(binding(kube, "other", adopt=True, service_accounts=[]))
    fleet.sync()

    ran = fleet("delete", "binding", "other")

    assert "1 workload depends" in ran.out + ran.err
