"""A preview and a dry run name all that saving would change."""

import pytest

from tests.controlplane.access.people import person, team
from tests.controlplane.admin.browser import Browser, filled, page_of, words_of
from tests.support.product import binding, registry
from tests.support.watching import cluster


def preview(browser, **typed):
    form = filled(browser.read(page_of("binding", "pull")), **typed)
    return words_of(browser.post(page_of("binding", "pull", "preview"), form).text)


def test_changing_the_accounts_shows_the_references_and_accounts_that_come_and_go(fleet, browser, kube):
    namespace = kube.namespace("a")
    fleet.apply(binding(kube, service_accounts=["default", "ci"], create_service_accounts=True))
    fleet.sync()

    shown = preview(browser, service_accounts=["deploy"])

    assert f"1 ServiceAccount loses a reference {namespace}/default : remove pull" in shown
    assert f"1 ServiceAccount is deleted {namespace}/ci" in shown
    assert f"1 ServiceAccount is created {namespace}/deploy : add pull" in shown
    assert "Nothing changes" not in shown
    assert "Nothing changes here." in preview(browser)
    mistyped = preview(browser, service_accounts=["defualt"], create_service_accounts=False)
    assert f"1 would wait for a ServiceAccount that does not exist {namespace}" in mistyped


def test_dropping_one_of_two_registries_shows_the_login_that_goes(fleet, browser, kube):
    namespace = kube.namespace("a")
    fleet.apply(registry("other", server="other.example.com"), binding(kube, registries=["reg", "other"]))
    fleet.sync()

    shown = preview(browser, registries=["reg"])

    assert f"1 Secret is updated {namespace}/pull" in shown
    assert "login for other.example.com goes" in shown


def test_narrowing_while_suspended_shows_what_resuming_will_remove(fleet, browser, kube):
    kept, lost = kube.namespace("kept"), kube.namespace("lost")
    fleet.apply(binding(kube))
    fleet.sync()
    fleet.apply(binding(kube, suspended=True))

    now, _, later = preview(browser, namespaces=[kept]).partition("Then, when it is resumed")
    printed = fleet.apply(binding(kube, namespaces=[kept]), flags=["--dry-run"]).out

    assert "Nothing changes here while it is suspended" in now
    assert f"1 loses the Secret {lost}" in later
    assert f"- delete Secret {lost}/pull" in printed.partition("Then, when it is resumed:")[2]
    assert "only when it is resumed" in fleet.apply(binding(kube, namespaces=[kept])).err


def test_a_secret_that_another_binding_takes_over_is_not_shown_as_lost(fleet, browser, kube):
    kept, passed = kube.namespace("kept"), kube.namespace("passed")
    fleet.apply(binding(kube))
    fleet.sync()
    fleet.apply(binding(kube, "heir", secret_name="pull", namespaces=[passed]))
    fleet.run("sync")

    shown = preview(browser, namespaces=[kept])

    assert f"1 Secret is updated {passed}/pull" in shown
    assert "loses the Secret" not in shown


def test_a_dry_run_has_what_it_makes_others_do_and_not_what_they_have_pending(fleet, kube):
    first = kube.namespace("first")
    fleet.apply(binding(kube, "everyone", service_accounts=["*"]))
    fleet.sync()
    pending = kube.namespace("pending")

    creating = binding(kube, namespaces=[first], service_accounts=["ci"], create_service_accounts=True)
    printed = fleet.apply(creating, flags=["--dry-run"]).out

    assert f"create ServiceAccount {first}/ci: add everyone, add pull" in printed
    assert pending not in printed


def test_a_conflict_is_shown_with_its_cause_and_not_as_a_gain(fleet, browser, kube):
    taken = kube.namespace("taken")
    kube.create_secret(taken, "pull")
    fleet.apply(binding(kube, namespaces=[kube.name("absent")]))

    shown = preview(browser, namespaces=[taken])

    assert f"1 would not be served: ForeignSecret {taken} : A Secret of this name exists" in shown
    assert "gains the Secret" not in shown


def test_a_dry_run_sees_past_the_minting_of_a_robot(scene, kube, harbor):
    namespace = kube.namespace("a")

    printed = scene.pullplane.apply(scene.binding("{namespace}", create_projects=True), flags=["--dry-run"]).out

    for line in "mint Robot", f"create Project {namespace}: if it is missing", f"create Secret {namespace}/pull":
        assert f"+ {line}" in printed
    assert f"+ link ServiceAccount {namespace}/default" in printed
    assert namespace not in harbor.projects()


def test_a_dry_run_warns_of_a_project_that_another_binding_created(scene, kube):
    namespace = kube.namespace("a")
    scene.bind("{namespace}", create_projects=True)
    scene.pullplane.sync()

    second = scene.binding("{namespace}", name="second", create_projects=True)
    printed = scene.pullplane.apply(second, flags=["--dry-run"]).out

    assert f"keep Project {namespace}: one that this binding did not create gets no robot" in printed


def test_a_preview_names_the_robot_that_would_go(scene, browser, kube):
    namespace, project = scene.delivered()

    shown = preview(browser, namespaces=[kube.name("absent")])

    assert f"1 Robot is deleted {project}/{scene.robot(namespace).rpartition('+')[2]}" in shown


def test_a_dry_run_sees_the_secret_of_an_account_that_is_yet_to_be_created(pullplane, kube, kubeconfig_with):
    namespace = kube.namespace("a")
    inside = {"kind": "Registry", "name": "reg", "auth": "service_account", "cluster": "main", "server": "a.example"}
    pullplane.apply(cluster(kubeconfig_with("--account-tokens")), inside)
    pullplane.sync()

    wanted = binding(kube, service_accounts=["ci"], create_service_accounts=True)
    printed = pullplane.apply(wanted, flags=["--dry-run"]).out

    assert printed.count(f"+ create ServiceAccount {namespace}/ci") == 1
    assert f"+ create Secret {namespace}/pull-ci" in printed
    assert f"+ link ServiceAccount {namespace}/ci" in printed


@pytest.mark.usefixtures("admission_api")
def test_a_bindings_dry_run_has_its_own_admission_policy_and_no_other(pullplane, kube, kubeconfig_with):
    pullplane.apply(cluster(kubeconfig_with("--admission"), admission=True), registry(), binding(kube, "other"))

    printed = pullplane.apply(binding(kube), flags=["--dry-run"]).out

    (policy,) = (line for line in printed.splitlines() if "+ create MutatingAdmissionPolicy " in line)
    assert ".pull " in policy


def test_the_question_about_a_large_removal_names_all_that_goes(fleet, kube, settings):
    settings.REMOVAL_LIMIT = 1
    kube.namespaces(2)
    fleet.apply(binding(kube, service_accounts=["default", "ci"], create_service_accounts=True))
    fleet.sync()

    asked = fleet.apply(binding(kube, namespaces=[kube.name("absent")]), status=2).err

    assert all(part in asked for part in ("remove 2 Secrets", "unlink 2 ServiceAccounts", "delete 2 ServiceAccounts"))


def test_previewing_a_new_binding_under_a_name_in_use_says_so(fleet, browser, kube):
    fleet.apply(binding(kube))
    form = filled(browser.read(f"{page_of('bindings')}add/"), name="pull", registries=["reg"], namespaces=["x"])

    assert "Binding pull already exists" in words_of(browser.post(f"{page_of('bindings')}0/preview/", form).text)


def test_a_member_whose_team_has_no_cluster_is_not_told_that_none_is_registered(fleet, kube):
    fleet.apply(team("shop", clusters=["later-*"], namespaces=[kube.glob]), binding(kube, "shop-pull", team="shop"))
    browser = Browser(person("shop-dev"))
    form = filled(browser.read(page_of("binding", "shop-pull")))

    shown = words_of(browser.post(page_of("binding", "shop-pull", "preview"), form).text)

    assert "No cluster was looked at" in shown
