"""A new login goes to one stage of clusters at a time."""

from datetime import timedelta

import pytest

from bindings.models import LoginVersion, Registry, Target
from controlplane.models import Installation
from tests.bindings.versions.scene import STAGES
from tests.controlplane.engine.restoring import restore_to
from tests.support.clocks import HOUR, clock_off_by
from tests.support.product import binding, registry
from tests.support.proxy import Proxy
from tests.support.watching import token_for, watching

TIMED = [{"cluster_selector": "env=dev", "wait": "10m"}, {"cluster_selector": "env=staging", "wait": "manual"}]


@pytest.fixture
def scene(staged):
    staged.begin(rollout=STAGES)
    return staged


def test_a_plan_counts_what_the_later_stages_lose_and_each_secret_once(scene):
    labelled = binding(scene.kube, secret_labels={"a": "b"})

    answer = scene.pullplane.apply(scene.record(2, rollout=STAGES), labelled, flags=["--dry-run", "-o", "json"]).json

    summary, later = answer["summary"], answer["plan"]["later_stages"]
    assert [one["cluster"] for one in later["clusters"]] == ["prod", "staging"]
    assert (summary["losses"], summary["others"]) == (["remove or swap a login in 3 Secrets"], [])
    assert scene.give(1, "--dry-run", "-o", "json").json["plan"]["later_stages"] is None


def test_the_plan_for_a_suspended_binding_has_every_stage(scene):
    documents = scene.record(2, rollout=STAGES), binding(scene.kube, suspended=True)

    later = scene.pullplane.apply(*documents, flags=["--dry-run", "-o", "json"]).json["plan"]["on_resuming"]

    assert [one["cluster"] for one in later["clusters"]] == ["dev", "prod", "staging"]


def test_each_stage_waits_as_it_says_and_waiting_clusters_are_served_as_ever(staged):
    scene = staged
    scene.begin(rollout=TIMED)
    plan = scene.give(2, "--dry-run").out.partition("Then, in the later stages")[0]
    assert ("dev: would update" in plan, "staging: would" in plan, "prod: would" in plan) == (True, False, False)

    scene.give(2)

    assert (scene.status()["phase"], scene.settle(), scene.states()) == (
        "pending",
        [2, 1, 1],
        ["current", "rolling_out"],
    )
    new = {kube.namespace("new") for kube in scene.kubes.values()}.pop()
    scene.kubes["prod"].delete_secret(scene.here, "pull")
    assert scene.settle() == scene.held(new) == [2, 1, 1]
    assert scene.pullplane.status("binding", "pull")["phase"] == "ready"
    assert scene.pullplane("explain", "prod", scene.here, "--image", scene.login.image).status == 0
    with clock_off_by(timedelta(minutes=9)):
        assert "goes to the stage env=staging at" in scene.tick()["message"]
    with clock_off_by(timedelta(minutes=11)):
        scene.tick()
    assert (scene.settle(), scene.status()["reason"]) == ([2, 2, 1], "AwaitingPromotion")
    assert "goes to the remaining clusters" in scene("promote")
    assert (scene.settle(), scene.states(), scene.status()["phase"]) == ([2, 2, 2], ["previous", "current"], "ready")
    assert "no rollout under way" in scene("promote", status=2)


def test_promote_all_starts_every_stage(scene):
    scene.give(2)
    scene("promote", "--all")

    assert scene.settle() == [2, 2, 2]


def test_a_newer_login_replaces_the_rollout_and_a_rollback_ends_both(scene):
    scene.give(2)
    scene("promote")
    assert scene.settle() == [2, 2, 1]

    scene.give(3)

    assert (scene.settle(), scene.states()) == ([3, 2, 1], ["current", "previous", "rolling_out"])
    scene("rollback")
    assert (scene.settle(), scene.states()) == ([1, 1, 1], ["current", "previous", "rolled_back"])


def test_editing_the_stages_neither_gives_nor_takes_a_version(scene):
    scene.give(2)
    scene.give(2, rollout=[{"cluster_selector": "env=prod", "wait": "manual"}, STAGES[0]])
    assert scene.settle() == [2, 1, 1]

    scene("promote")

    assert scene.settle() == [2, 1, 2]


@pytest.mark.parametrize("edited", ["binding", "cluster"])
def test_secrets_that_join_a_started_stage_hold_nothing_before_a_pass_has_tried(scene, edited):
    other = registry("other", server="other.example.com")
    scene.pullplane.apply(other, binding(scene.kube, "second", registries=["other"]))
    scene.give(2)
    scene.settle()

    if edited == "binding":
        scene.pullplane.apply(binding(scene.kube, "second", registries=["other", "reg"]))
    else:
        scene.pullplane.apply(scene.clusters["prod"] | {"labels": {"env": "dev"}})

    assert scene.tick()["reason"] == "RollingOut"
    scene.settle()
    assert scene.status()["reason"] == "AwaitingPromotion"


def test_taking_out_the_stage_that_waits_warns_that_the_rollout_goes_on(scene):
    scene.give(2)
    scene("promote")
    assert scene.settle() == [2, 2, 1]

    assert "Version 2 then goes to the remaining clusters" in scene.give(2, "--dry-run", rollout=STAGES[:1]).err
    assert "then goes to" not in scene.give(2, "--dry-run", rollout=STAGES[1:]).err
    scene.give(2, rollout=STAGES[:1])
    assert scene.settle() == [2, 2, 2]


def test_a_source_that_cannot_be_read_yet_cannot_be_staged_and_must_be_confirmed(scene):
    where = {"server": scene.login.server, "plain_http": True, "source_secret": f"dev/{scene.here}/later"}
    record = {"kind": "Registry", "name": "reg", "auth": "secret", "rollout": STAGES, **where}

    assert "at once, with no stages" in scene.pullplane.apply(record, flags=["--unverified"], status=2).err

    scene.pullplane.apply(record, flags=["--unverified", "--yes"])
    scene.kube.login_secret(scene.here, "later", scene.login.server, **scene.credentials(2))
    assert scene.settle() == [2, 2, 2]


def test_a_stage_that_matches_nothing_is_warned_of_and_still_waits(scene):
    typo = [{"cluster_selector": "env=dve", "wait": "manual"}]

    assert "matches no cluster" in scene.give(2, rollout=typo).err
    assert scene.settle() == [1, 1, 1]


@pytest.mark.parametrize("obstacle", ["suspended", "unreachable", "suspended binding", "refused write"])
def test_a_stage_that_lacks_the_version_holds_until_someone_promotes(staged, control_plane, obstacle, request):
    scene, dev = staged, staged.clusters["dev"]
    scene.begin(rollout=[{"cluster_selector": "env=dev"}, STAGES[1]])
    if obstacle == "suspended":
        scene.pullplane.apply(dev | {"suspended": True})
    elif obstacle == "suspended binding":
        scene.pullplane.apply(binding(scene.kube, "paused", clusters=["dev"]))
        scene.pullplane.sync()
        scene.pullplane.apply(binding(scene.kube, "paused", clusters=["dev"], suspended=True))
    else:
        trouble = Proxy(control_plane) if obstacle == "unreachable" else scene.kube.refuse_writes(scene.here)
        proxy = trouble.__enter__()
        request.addfinalizer(lambda: trouble.__exit__(None, None, None))
        if obstacle == "unreachable":
            scene.pullplane.apply(dev | {"kubeconfig": proxy.kubeconfig(token_for(control_plane))})
            proxy.refuse()
    scene.give(2)

    assert scene.settle()[1:] == [1, 1]
    assert (scene.status()["phase"], scene.status()["reason"]) == ("degraded", "RolloutHeld")
    scene("promote")
    assert (scene.settle()[1:], scene.status()["reason"]) == ([2, 1], "AwaitingPromotion")


def roll_back_and_restore(scene):
    backup, versions = Installation.objects.get().revision, list(LoginVersion.objects.all())
    password, targets = Registry.objects.get().password, list(Target.objects.all())
    scene("rollback")
    assert scene.settle() == [1, 1, 1]
    restore_to(backup, password)
    Registry.objects.update(username=scene.credentials(2)["username"])
    for row in (*versions, *targets):
        row.save()


def test_a_backup_from_the_wait_does_not_send_on_a_version_that_was_taken_back(staged):
    scene = staged
    scene.begin(rollout=TIMED)
    scene.give(2)
    assert scene.settle() == [2, 1, 1]
    roll_back_and_restore(scene)

    with clock_off_by(HOUR):
        assert "after the next pass over dev" in scene.tick()["message"]
        assert scene.settle() == [1, 1, 1]
        assert "the cluster dev is suspended" in scene.tick()["message"]


def test_a_restore_that_only_an_earlier_stage_reveals_holds_the_rollout(staged):
    scene, stages = staged, [{"cluster_selector": "env=dev"}, {"cluster_selector": "env=qa", "wait": "10m"}]
    scene.begin(rollout=stages)
    scene.give(2)
    assert (scene.settle(), "is in the stage env=qa" in scene.tick()["message"]) == ([2, 1, 1], True)
    roll_back_and_restore(scene)

    with clock_off_by(HOUR):
        assert "after the next pass over dev" in scene.tick()["message"]
        assert scene.settle() == [1, 1, 1]
        assert "a restored database has suspended dev" in scene.tick()["message"]


def test_a_login_that_works_again_and_is_rolled_back_to_no_longer_counts_as_rejected(scene):
    scene.give(2)
    scene.end(1)
    assert scene.settle() == [2, 2, 2]
    scene.login.registry.set_user(*scene.credentials(1).values())
    scene("rollback")
    scene.give(3, rollout=[])

    assert "End it there now" in scene("revoke", 1)


def test_once_the_old_login_is_rejected_nobody_waits(scene):
    scene.give(2)
    scene.settle()
    scene.end(1)

    with clock_off_by(HOUR):
        scene.tick()

    assert (
        "rejects version 1 and accepts version 2" in scene.pullplane.get("events", "--action", "staged")[0]["message"]
    )
    assert scene.settle() == [2, 2, 2]


@pytest.mark.parametrize("promoted", [False, True])
def test_ending_a_superseded_login_does_not_open_production(scene, promoted):
    scene.give(2)
    if promoted:
        scene("promote")
    scene.give(3)
    scene.end(2)

    assert (scene.settle(), scene.status()["reason"]) == ([3, 1, 1], "AwaitingPromotion")
    scene("promote", "--all")
    assert "Version 1 goes back" in scene("rollback")


def test_a_superseded_login_that_no_cluster_is_given_raises_no_alarm(scene):
    scene.give(2, password_expires="2020-01-01")
    scene.give(3)

    assert (scene.settle(), scene.status()["reason"]) == ([3, 1, 1], "AwaitingPromotion")
    assert "no Secret of ours holds it" in scene.pullplane.get("versions")[1]["message"]
    assert "warns until it is rejected" in scene("revoke", 2)


def test_a_new_login_that_dies_goes_no_further_and_only_its_clusters_are_in_error(scene):
    scene.give(2)
    scene.settle()
    scene.end(2)

    assert "does not work" in scene("promote", status=2)

    assert scene.settle() == [2, 1, 1]
    states = {target["cluster"]: target["state"] for target in scene.pullplane.get("targets")}
    assert states == {"dev": "error", "staging": "ready", "prod": "ready"}
    assert scene.pullplane.status("binding", "pull")["targets"]["ready"] == 2
    scene("rollback")
    assert (scene.settle(), scene.status()["phase"]) == ([1, 1, 1], "ready")


@pytest.mark.parametrize(("revoked", "held"), [(1, [3, 3, 3]), (2, [3, 1, 1]), (3, [1, 1, 1])])
def test_a_revocation_ignores_the_stages(scene, revoked, held):
    scene.give(2)
    scene("promote")
    scene.give(3)
    assert scene.settle() == [3, 2, 1]

    scene("revoke", revoked)

    assert scene.settle() == held


def test_a_new_address_cannot_be_staged_and_must_be_confirmed(scene):
    assert "every cluster gets this one at once" in scene.give(2, aliases=["alias.invalid"], status=2).err

    scene.give(2, "--yes", aliases=["alias.invalid"])

    assert scene.settle() == [2, 2, 2]


def test_apply_wait_follows_the_rollout_and_returns_at_a_manual_stage(scene):
    with watching():
        ran = scene.give(2, "--wait", "60s", rollout=[{"cluster_selector": "env=dev"}, STAGES[1]])
        assert "waits for promotion" in ran.out
        assert scene.held() == [2, 2, 1]

        scene.give(3, "--wait", "60s", rollout=[{"cluster_selector": "env=dev"}])
        assert scene.held() == [3, 3, 3]


def test_a_binding_is_not_rolled_out_from_the_moment_that_a_stage_starts(scene, monkeypatch):
    """Statuses are recomputed after the commit, and `apply --wait` may look in between."""
    scene.give(2)
    scene.settle()
    assert scene.pullplane.status("binding", "pull")["rolled_out"]
    monkeypatch.setattr("controlplane.engine.statuses.request_all", lambda: None)

    scene.pullplane("registry", "promote", "reg")

    assert not scene.pullplane.status("binding", "pull")["rolled_out"]


def test_the_start_of_a_stage_fails_no_wait_for_a_binding_that_has_always_been_suspended(scene, monkeypatch):
    scene.pullplane.apply(binding(scene.kube, "later", suspended=True))
    scene.give(2)
    scene.settle()
    monkeypatch.setattr("controlplane.engine.statuses.request_all", lambda: None)

    scene("promote")

    assert scene.pullplane.status("binding", "later")["rolled_out"]


@pytest.mark.parametrize(
    ("rollout", "words"),
    [
        ("env=dev", "must be a list"),
        ([{"wait": "10m"}], "Stage 1: Give a cluster_selector"),
        ([{"cluster_selector": "env=dev", "wait": "soon"}], "a duration, or manual"),
        ([{"cluster_selector": "env=dev", "wiat": "1m"}], "wait"),
        ([{"cluster_selector": "env in ("}], "Stage 1"),
        ([{"cluster_selector": "a=b"}, {"cluster_selector": "a=b"}], "Stage 2: An earlier stage"),
    ],
)
def test_bad_stages_are_named(pullplane, rollout, words):
    document = {"kind": "Registry", "name": "reg", "server": "*.invalid", "username": "u", "password": "p"}

    assert words in pullplane.apply(document | {"rollout": rollout}, status=2).err
