"""A change that would remove many Secrets waits for a confirmation, at every door."""

import pytest

from controlplane.models import Cluster
from tests.controlplane.admin.browser import Browser, filled, page_of
from tests.controlplane.api.caller import Caller, make_user
from tests.support.product import binding, registry
from tests.support.watching import cluster

OWNED = ["--owner", "ci"]


@pytest.fixture
def namespaces(fleet, kube, settings):
    """Four with the Secret. Removing two needs no confirmation."""
    settings.REMOVAL_LIMIT = 2
    names = kube.namespaces(4)
    fleet.apply(binding(kube), flags=OWNED)
    fleet.sync()
    return names


def test_every_door_refuses_with_the_count_until_it_is_confirmed(fleet, api, kube, namespaces):
    browser, page = Browser(make_user(superuser=True)), page_of("binding", "pull")
    narrow = {"namespaces": namespaces[:1]}

    def confirmed():
        was_narrowed = fleet.get("binding", "pull")["namespaces"] == narrow["namespaces"]
        fleet.apply(binding(kube))
        return was_narrowed

    assert "remove 3 Secrets" in fleet.apply(binding(kube, **narrow), status=2).err
    refusal = api("PATCH", "bindings/pull/", narrow, status=409)["error"]
    assert (refusal["code"], "remove 3 Secrets" in refusal["message"]) == ("unconfirmed", True)
    api("POST", "apply/", {"documents": [binding(kube, **narrow)]}, status=409)
    asked = browser.post(page, filled(browser.read(page), **narrow)).text
    assert "remove 3 Secrets" in asked
    assert 'type="checkbox" name="confirm"' in asked
    assert not confirmed()

    assert browser.submit(page, asked, confirm=True) == {}
    assert confirmed()
    api("PATCH", "bindings/pull/?confirm=true", narrow)
    assert confirmed()
    fleet.apply(binding(kube, **narrow), flags=["--yes"])
    fleet.sync()
    assert list(kube.secrets("pull")) == namespaces[:1]


def test_a_dry_run_and_a_change_within_the_limit_need_no_confirmation(api, namespaces):
    assert namespaces[3] in str(api("PATCH", "bindings/pull/?dry_run=true", {"namespaces": namespaces[:1]})["lines"])

    api("PATCH", "bindings/pull/", {"namespaces": namespaces[:2]})


def test_a_plan_says_in_each_form_what_the_real_apply_wants_confirmed(fleet, api, kube, namespaces):
    narrow, dry = binding(kube, namespaces=namespaces[:1]), ["--dry-run", "--skip-secrets"]
    refusal = fleet.apply(narrow, status=2).err

    for form in "text", "markdown":
        plan = fleet.apply(narrow, flags=[*dry, "-o", form]).out
        assert ("refused without --yes" in plan, "remove 3 Secrets" in plan) == (True, True)
    questions = fleet.apply(narrow, flags=[*dry, "-o", "json"]).json["summary"]["to_confirm"]
    assert " ".join(questions) in refusal
    planner = Caller.of(fleet, make_user(superuser=True), "--plan-only")
    assert planner("POST", "apply/?dry_run=true", {"documents": [narrow]})["summary"]["to_confirm"] == questions
    assert "remove 3 Secrets" in planner("PATCH", "bindings/pull/?dry_run=true", narrow)["warnings"][0]
    assert "remove 4 Secrets" in fleet.apply(registry(), flags=[*dry, *OWNED, "--prune"]).out

    assert "--yes" not in fleet.apply(narrow, flags=[*dry, "--yes"]).out
    assert "--yes" not in fleet.apply(binding(kube, namespaces=namespaces[:2]), flags=dry).out


def test_a_plan_counts_no_removal_in_a_cluster_whose_new_connection_it_may_not_try(fleet, kube, namespaces):
    planner = Caller.of(fleet, make_user(superuser=True), "--plan-only")
    moved = cluster(Cluster.objects.get().kubeconfig + "\n# Renewed.", "main") | {"labels": {"env": "prod"}}

    summary = planner("POST", "apply/?dry_run=true", {"documents": [moved]})["summary"]

    assert (summary["unknown"], summary["to_confirm"]) == (["main"], [])
    fleet.apply(moved)


def test_less_direct_ways_of_removing_are_counted_too(fleet, api, kube, namespaces):
    team = {"kind": "Team", "name": "shop", "clusters": ["*"], "namespaces": [kube.glob], "registries": ["reg"]}
    api("PATCH", "clusters/main/", {"labels": {"env": "prod"}})
    fleet.apply(team, binding(kube, "shop-pull", team="shop", cluster_selector="env=prod"))
    fleet.sync()

    assert "remove 4 Secrets" in fleet.apply(team, flags=[*OWNED, "--prune"], status=2).err
    for route, edit in [
        ("bindings/pull/", {"secret_name": "renamed"}),
        ("bindings/pull/", {"when": {"api_version": "v1", "kind": "ServiceAccount", "selector": "nobody=has-this"}}),
        ("teams/shop/", {"registries": []}),
        ("teams/shop/", {"namespaces": ["elsewhere"]}),
        ("clusters/main/", {"labels": {}}),
    ]:
        assert "remove 4 Secrets" in api("PATCH", route, edit, status=409)["error"]["message"]

    api("PATCH", "bindings/pull/", {"suspended": True, "namespaces": ["elsewhere"]})
    api("PATCH", "bindings/pull/", {"suspended": False}, status=409)


def test_a_cluster_that_cannot_be_looked_at_counts_in_full_but_never_stops_a_suspension(api, namespaces):
    api("PATCH", "clusters/main/", {"suspended": True})

    refusal = api("PATCH", "bindings/pull/", {"namespaces": namespaces[:3]}, status=409)["error"]["message"]

    assert "all of those in main" in refusal
    api("PATCH", "bindings/pull/", {"suspended": True})


def test_apply_and_sync_take_their_options_from_the_query_too(fleet, api, kube, namespaces):
    narrow = {"documents": [binding(kube, namespaces=namespaces[:1])]}
    assert namespaces[3] in str(api("POST", "apply/?dry_run=true", narrow)["plan"]["lines"])
    api("POST", "apply/?dry_run=true", narrow | {"dry_run": False, "confirm": True}, status=400)
    api("POST", "apply/?confirm=true", narrow)

    for route in "sync/", "bindings/pull/sync/":
        assert namespaces[3] in str(api("POST", f"{route}?dry_run=true", {})["lines"])
    assert len(kube.secrets("pull")) == 4


def test_a_type_that_a_secrets_readers_cannot_use_counts_as_a_removal(fleet, kube, namespaces):
    fleet.apply(registry("two", username="other"), binding(kube, secret_type="dockercfg", registries=["two"]))

    for secret_type in "config-json", "argocd-repository", "dockerconfigjson":
        changed = binding(kube, secret_type=secret_type)
        assert "remove 4 Secrets" in fleet.apply(changed, status=2).err
        fleet.apply(changed, flags=["--yes"])
        fleet.sync()
