"""Plans for a pull request: their three forms, skipped secrets and plan-only tokens."""

import re

import pytest
from markdown_it import MarkdownIt

from controlplane.access.roles import ADMINS
from controlplane.management import plans
from controlplane.models import Event, Installation
from tests.bindings.registry.conftest import serve
from tests.controlplane.access.people import person, refusal, team
from tests.controlplane.api.caller import Caller, make_user
from tests.support.product import binding, registry
from tests.support.proxy import Proxy
from tests.support.pull_secrets import encoded
from tests.support.watching import cluster, token_for

__all__ = ["serve"]

DRY = ["--dry-run"]
SKIP = ["--dry-run", "--skip-secrets"]


def unread(document, secret="password"):
    return {key: value for key, value in document.items() if key != secret} | {f"{secret}_env": "NOT_SET"}


@pytest.fixture
def bound(fleet, kube):
    kube.namespace("a")
    kube.namespace("b")
    fleet.apply(binding(kube, namespaces=[kube.name("b")]))
    fleet.sync()
    return [registry(password="second-password"), binding(kube, namespaces=[kube.name("a")])]


def test_a_plan_has_the_fields_and_then_the_effect_with_the_losses_first(fleet, kube, bound):
    assert fleet.apply(*bound, flags=DRY).out.splitlines()[:6] == [
        "Registry reg updated (dry run)",
        "    password: changed",
        "PullSecretBinding pull updated (dry run)",
        f'    namespaces: ["{kube.name("b")}"] -> ["{kube.name("a")}"]',
        "Losses: it would unlink 1 ServiceAccount, delete 1 Secret.",
        "Other changes: it would create 1 Secret, link 1 ServiceAccount.",
    ]
    answer = fleet.apply(*bound, flags=[*DRY, "-o", "json"]).json
    assert answer["records"][0]["changes"] == {"password": "changed"}
    assert len(answer["summary"]["lost"]) == 2
    comment = fleet.apply(*bound, flags=[*DRY, "-o", "markdown"]).out
    assert comment.index("**Losses:**") < comment.index("**Other changes:**") < comment.index("#### Records")
    assert "second-password" not in f"{answer}{comment}"


def test_the_exit_code_tells_of_a_changed_record_and_of_drift(fleet, kube, bound):
    fleet.apply(*bound, flags=[*DRY, "--exit-code"], status=3)
    assert fleet.apply(*bound, flags=["-o", "json"]).json["changed"]
    fleet.sync()
    assert "Nothing would change" in fleet.apply(*bound, flags=[*DRY, "--exit-code", "-o", "markdown"]).out

    kube.delete_secret(kube.name("a"), "pull")

    fleet.apply(*bound, flags=[*DRY, "--exit-code"], status=3)
    assert "Add --dry-run" in fleet.apply(*bound, flags=["--exit-code"], status=2).err


@pytest.mark.parametrize("text", ["x\n```\n@everyone <img src=x> [a](b)\n/merge", "````` </details> \x1b[2J"])
def test_users_text_stays_text_in_markdown(fleet, kube, text):
    good = fleet.apply(binding(kube, secret_annotations={"note": text}), flags=[*DRY, "-o", "markdown"]).out
    bad = fleet.apply(binding(kube) | {text: 1}, flags=[*DRY, "-o", "markdown"], status=2).out

    for comment in good, bad:
        outside = [token.content for token in MarkdownIt().parse(comment) if token.type != "fence"]
        assert not re.search("everyone|img|merge|2J", "".join(outside))
        assert ("\x1b" in comment, "everyone" in comment or "2J" in comment) == (False, True)


def test_a_long_plan_fits_a_comment_and_a_long_list_shows_what_moves(fleet, kube):
    names = [f"{kube.prefix}-{n}" for n in range(40)]
    fleet.apply(binding(kube, namespaces=names))
    many = [team(f"team-{n}", namespaces=names) for n in range(150)]

    comment = fleet.apply(binding(kube, namespaces=[*names[:-1], "new"]), *many, flags=[*DRY, "-o", "markdown"]).out

    assert f'namespaces: remove "{names[-1]}"; add "new"' in comment
    assert (len(comment) < 65_536, "more lines" in comment) == (True, True)


def test_skipped_secrets_count_as_unchanged_and_a_new_record_is_planned_all_the_same(fleet, kube, harbor):
    kube.namespace("a")
    main = unread(fleet.get("cluster", "main"), "kubeconfig")
    assert fleet.apply(main, unread(registry()), flags=[*SKIP, "--exit-code"]).out.count(" unchanged") == 2
    new = unread(registry("new", server="new.invalid", check_credential=True))
    config = {"kind": "Registry", "name": "config", "server": "config.invalid", "docker_config_file": "missing.json"}
    wanted = binding(kube, registries=["new", "config"], harbor_server="harbor", harbor_projects=["shop"])

    ran = fleet.apply(
        new, config, unread(harbor.record()), unread(cluster("", "far"), "kubeconfig"), wanted, flags=SKIP
    )

    assert "create 1 Secret" in ran.out
    assert "far: skipped" in ran.out
    assert ran.err.count("has not checked") == 4
    assert "Add --dry-run" in fleet.apply(new, flags=["--skip-secrets"], status=2).err


@pytest.mark.parametrize(
    "source",
    [
        {"username": "bot", "password_env": "NOT_SET"},
        {"docker_config_file": "missing.json"},
        {"auth": "vault", "vault_url": "https://vault.invalid", "vault_path": "secret/a", "vault_token_env": "NOT_SET"},
    ],
    ids=["password", "docker_config", "vault"],
)
def test_a_login_that_was_not_read_is_not_said_to_change(fleet, kube, source):
    here = kube.namespace("a")
    fleet.apply(binding(kube))
    fleet.sync()
    kube.create_secret(here, "theirs", {"registry.example.com": {"username": "bot", "password": "first-password"}})
    new = {"kind": "Registry", "name": "new", "server": "registry.example.com", **source}
    moved, adopting = binding(kube, registries=["new"]), binding(kube, "theirs", registries=["new"], adopt=True)

    answer = fleet.apply(new, moved, adopting, flags=[*SKIP, "-o", "json"]).json

    doubt = "the login for registry.example.com was not read, and may differ"
    changes = [one for one in answer["plan"]["clusters"][0]["changes"] if one["kind"] == "Secret"]
    assert {one["name"]: (one["action"], one["why"]) for one in changes} == {
        "pull": ("compare", doubt),
        "theirs": ("adopt", doubt),
    }
    assert answer["summary"]["losses"] == []


def test_a_login_that_was_not_read_may_be_the_one_in_a_secret_that_names_no_registry(fleet, kube):
    login = encoded(username="bot", password="first-password")
    kube.create_secret(kube.namespace("a"), "pull", type="kubernetes.io/basic-auth", data=login)
    adopting = binding(kube, registries=["new"], secret_type="basic-auth", adopt=True)

    plan = fleet.apply(unread(registry("new")), adopting, flags=SKIP).out

    assert ("adopt Secret" in plan, "may differ" in plan) == (True, True), plan
    assert "CannotAdopt" in fleet.apply(unread(registry("new", username="other")), adopting, flags=SKIP).out


def test_what_is_certain_beside_a_login_that_was_not_read_is_still_planned(fleet, kube):
    kube.namespace("a")
    fleet.apply(binding(kube))
    fleet.sync()

    for registry_fields, binding_fields, words in (
        ({"username": "other"}, {}, 'changes from "bot" to "other"'),
        ({"server": "other.example.com"}, {}, "the login for registry.example.com goes"),
        ({"aliases": ["mirror.example.com"]}, {}, "a login for mirror.example.com is added"),
        ({}, {"secret_labels": {"a": "b"}}, "its labels or annotations differ"),
    ):
        documents = unread(registry("new", **registry_fields)), binding(kube, registries=["new"], **binding_fields)
        plan = fleet.apply(*documents, flags=SKIP).out
        assert ("update 1 Secret" in plan, words in plan) == (True, True), plan


def test_an_unchanged_registry_with_no_login_gets_no_placeholder(fleet, kube):
    followed = {"kind": "Registry", "name": "copy", "server": "r.invalid", "auth": "secret"}
    followed["source_secret"] = f"main/{kube.namespace('a')}/missing"
    fleet.apply(followed, binding(kube, registries=["copy"]))
    fleet.run("sync")

    plan = fleet.apply(followed, unread(registry()), flags=[*SKIP, "--exit-code"], status=1).out

    assert "CredentialMissing" in plan


def test_a_skipped_secret_is_never_sent_to_a_new_address(fleet, serve):
    server = serve(lambda request: (401, {"WWW-Authenticate": 'Basic realm="r"'}, {}))
    moved = unread(registry(server=server.address, plain_http=True, check_credential=True))

    assert server.address in fleet.apply(moved, flags=SKIP).out

    assert server.requests == []
    refusal(Caller.superuser(fleet), "POST", "apply/", {"documents": [moved], "skip_secrets": True}, 400)


def test_a_plan_only_token_plans_with_its_users_rights_and_saves_nothing(fleet, kube, bound):
    planner = Caller.of(fleet, person("platform", ADMINS), "--plan-only")
    fleet.apply(team("shop", namespaces=[kube.name("a")]))
    member = Caller.of(fleet, person("shop-dev"), "--plan-only")
    before = Installation.current_revision(), Event.objects.exclude(action="refused").count()

    assert planner("POST", "apply/", {"documents": bound, "dry_run": True})["summary"]["losses"]
    assert planner("PATCH", "bindings/pull/?dry_run=true", {"service_accounts": []})["clusters"][0]["changes"]
    assert planner("DELETE", "bindings/pull/?dry_run=true")["clusters"][0]["changes"]
    assert member("POST", "bindings/?dry_run=true", binding(kube, "shop-own", namespaces=[kube.name("a")]))["lines"]

    refusal(member, "POST", "apply/", {"documents": bound, "dry_run": True})
    for method, route, body in (
        ("POST", "apply/", {"documents": bound}),
        ("PATCH", "bindings/pull/?dry_run=false", {}),
        ("DELETE", "bindings/pull/", None),
        ("POST", "sync/", {}),
        ("POST", "scan/?dry_run=true", {}),
        ("POST", "bindings/pull/rotate/?dry_run=true", {}),
        ("POST", "registries/reg/rollback/?dry_run=true", {}),
        ("POST", "import/?dry_run=true", {}),
        ("POST", "tokens/", {"name": "stronger"}),
    ):
        assert planner.send(method, route, body).status_code in (400, 403)
    assert (Installation.current_revision(), Event.objects.exclude(action="refused").count()) == before


def test_a_plan_only_token_makes_pullplane_contact_no_new_address(fleet, kube, serve, second_control_plane):
    root, server = person("root"), serve(lambda request: (200, {}, {}))
    root.is_superuser = True
    root.save()
    planner, seen = Caller.of(fleet, root, "--plan-only"), []
    with Proxy(second_control_plane) as proxy:
        proxy.hook = seen.append
        far = cluster(proxy.kubeconfig(token_for(second_control_plane)), "far")
        documents = [
            far,
            registry("new", server=server.address, plain_http=True, check_credential=True),
            {"kind": "Registry", "name": "copy", "server": "*.invalid", "auth": "secret", "source_secret": "far/a/b"},
            {"kind": "Registry", "name": "once", "server": "*.invalid", "password_from": "far/a/b"},
            {"kind": "HarborServer", "name": "harbor", "url": server.url, "username": "u", "password": "p"},
            binding(kube, registries=["new"], harbor_server="harbor", harbor_projects=["shop"]),
        ]

        assert planner("POST", "apply/", {"documents": documents, "dry_run": True})["summary"]["unknown"] == ["far"]
        planner("PUT", "clusters/main/?dry_run=true", far | {"name": "main"})

    assert seen == server.requests == []


def test_a_plan_only_token_is_warned_that_a_binding_leaves_its_team(fleet, kube, second_control_plane):
    fleet.apply(team("shop", namespaces=[kube.namespace("own")]), binding(kube, "shop-pull", team="shop"))
    fleet.sync()
    kube.namespace("other")
    planner, seen = Caller.of(fleet, person("platform", ADMINS), "--plan-only"), []
    with Proxy(second_control_plane) as proxy:
        proxy.hook = seen.append
        documents = [binding(kube, "shop-pull"), cluster(proxy.kubeconfig(token_for(second_control_plane)), "far")]

        answer = planner("POST", "apply/", {"documents": documents, "dry_run": True})

    assert "1 more namespace would get its credential" in answer["records"][0]["warnings"][0]
    assert seen == []


def test_a_skipped_secret_that_does_not_belong_is_refused_as_the_real_apply_refuses_it(pullplane):
    stray = unread(registry()) | {"vault_token_env": "NOT_SET"}

    assert "vault_token: This is not used with auth: password" in pullplane.apply(stray, flags=SKIP, status=2).err


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (unread(registry()) | {"docker_config_file": "missing.json"}, "not both"),
        ({"kind": "Cluster", "name": "far", "in_cluster": True, "kubeconfig_env": "NOT_SET"}, "exactly one of"),
    ],
)
def test_a_skipped_secret_beside_another_login_is_refused(pullplane, document, words):
    assert words in pullplane.apply(document, flags=SKIP, status=2).err


def test_a_plan_says_that_it_has_not_tried_a_new_check_image(pullplane):
    pullplane.apply(registry())

    assert "has not checked" in pullplane.apply(unread(registry(check_image="acme/app")), flags=SKIP).err


def test_a_plan_only_token_is_told_that_a_rolled_back_login_must_be_confirmed(fleet):
    fleet.apply(again := registry(password="second-password"))
    fleet("registry", "rollback", "reg")
    planner = Caller.of(fleet, person("platform", ADMINS), "--plan-only")

    (question,) = planner("POST", "apply/", {"documents": [again], "dry_run": True})["summary"]["to_confirm"]

    assert "rolled back" in question
    assert question in fleet.apply(again, status=2).err


def test_a_plan_for_a_user_who_may_see_no_cluster_says_so(fleet, bound):
    planner = Caller.of(fleet, make_user("change_registry"), "--plan-only")

    answer = planner("POST", "apply/", {"documents": [registry()], "dry_run": True})

    comment = plans.markdown(answer, dry_run=True)
    assert ("No cluster is registered" in comment, "Nothing would change" in comment) == (False, False)
    assert "**Not known:** the effect on the clusters" in comment
    assert "the permission to view bindings" in answer["plan"]["lines"][0]


def test_a_member_who_plans_a_registry_is_told_that_its_effect_is_hidden(fleet, kube):
    user, own = make_user("change_registry"), binding(kube, "shop-pull", team="shop")
    fleet.apply(team("shop", namespaces=[kube.glob], members=[user.username]), own)
    planner = Caller.of(fleet, user, "--plan-only")

    answer = planner("POST", "apply/", {"documents": [registry(password="second-password")], "dry_run": True})

    assert "**Not known:** the effect on the clusters" in plans.markdown(answer, dry_run=True)
    assert "Only the bindings in the input were looked at" in answer["plan"]["lines"][-1]
    assert not planner("POST", "apply/", {"documents": [own], "dry_run": True})["summary"]["hidden"]


def test_a_check_for_drift_fails_for_a_user_who_may_see_no_cluster(pullplane, live_server, settings, monkeypatch):
    pullplane.apply(registry())
    monkeypatch.setenv("PULLPLANE_TOKEN", pullplane("token", "create", make_user("change_registry").username).out)
    settings.SERVER = live_server.url

    assert "Not known" in pullplane.apply(registry(), flags=[*DRY, "--exit-code"], status=1).out


def test_a_check_for_drift_fails_when_a_cluster_cannot_be_read(pullplane, second_control_plane):
    with Proxy(second_control_plane) as proxy:
        pullplane.apply(cluster(proxy.kubeconfig(token_for(second_control_plane)), "far"), registry())

    comment = pullplane.apply(registry(), flags=[*DRY, "--exit-code", "-o", "markdown"], status=1).out

    assert ("Not known" in comment, "Nothing would change" in comment) == (True, False)
    pullplane.apply(registry(), flags=DRY)


def test_a_check_for_drift_fails_while_someone_elses_secret_is_in_the_way(fleet, kube):
    kube.create_secret(kube.namespace("a"), "pull")
    fleet.apply(binding(kube))
    fleet.sync(status=1)

    assert "ForeignSecret" in fleet.apply(binding(kube), flags=[*DRY, "--exit-code"], status=1).out


def test_a_check_for_drift_fails_when_a_cluster_is_suspended(fleet):
    fleet.apply(fleet.get("cluster", "main") | {"suspended": True})

    assert "Not known" in fleet.apply(registry(), flags=[*DRY, "--exit-code"], status=1).out


def test_a_job_with_no_token_still_writes_a_comment(pullplane, settings, monkeypatch, serve):
    settings.SERVER = serve(lambda request: (200, {}, {})).url
    monkeypatch.delenv("PULLPLANE_TOKEN", raising=False)

    assert "needs PULLPLANE_TOKEN" in pullplane.apply(registry(), flags=[*DRY, "-o", "markdown"], status=2).out


def test_a_plan_shows_the_end_of_a_long_value_and_no_control_character(pullplane):
    names = [f"namespace-number-{n}" for n in range(12)]
    start = f"name notin ({','.join(names)}),tier="
    pullplane.apply(registry(), team("shop", namespace_selector=f"{start}test"))
    changed = team("shop", namespace_selector=f"{start}prod", members=["x\x1b[2J\n::error::"])

    ran = pullplane.apply(changed, team("new", namespaces=[*names, "*"]), flags=DRY)

    assert re.search(r'tier=test" -> .*tier=prod"', ran.out)
    assert '"namespace-number-11", "*"' in ran.out
    assert not re.search("\x1b|^::", ran.out + ran.err, re.MULTILINE)
