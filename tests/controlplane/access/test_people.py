"""A superuser adds, renames, deactivates and deletes users and groups."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test import Client
from django.utils import timezone

from controlplane.access.roles import ADMINS
from controlplane.models import ApiToken, Identity
from tests.controlplane.access.people import listed, person, team
from tests.controlplane.admin.browser import Browser, filled, page_of, words_of
from tests.controlplane.api.caller import Caller
from tests.support.product import registry

PASSWORD = "a-password-for-tests"
NEW_PASSWORD = {"password1": PASSWORD, "password2": PASSWORD}
NO_OTHER = "No other superuser can log in"
TOKENS = "/admin/controlplane/apitoken/"


@pytest.fixture
def root(pullplane):
    person("dana")
    Group.objects.create(name="devs")
    pullplane.apply(registry(), team("shop", members=["al", "dana", "zoe"]), team("bank", members=[], groups=["devs"]))
    return Browser(User.objects.create_superuser("root", password=PASSWORD))


def user_page(name, action="change"):
    return f"/admin/auth/user/{User.objects.get(username=name).pk}/{action}/"


def group_page(name, action="change"):
    return f"/admin/auth/group/{Group.objects.get(name=name).pk}/{action}/"


def send(browser, path, **typed):
    """The words of the page that follows."""
    return words_of(browser.post(path, filled(browser.read(path), **typed), follow=True).text)


def delete_from_the_list(browser, *rows):
    chosen = {"action": "delete_selected", "post": "yes", "_selected_action": [row.pk for row in rows]}
    return words_of(browser.post(f"/admin/auth/{rows[0]._meta.model_name}/", chosen, follow=True).text)


def teams_of(name):
    reply = Browser(User.objects.get(username=name)).get("/api/v1/teams/")
    return [row["name"] for row in reply.json().get("results", [])]


def history(browser, path):
    return [(event.name, event.action) for event in browser.get(path, follow=True).context["cl"].result_list]


@pytest.mark.parametrize("from_the_list", [False, True])
def test_a_namesake_does_not_inherit_the_teams_of_a_deleted_user_or_group(pullplane, root, from_the_list):
    assert "The name dana is taken out of the team shop." in root.text(user_page("dana", "delete"))
    assert "The name devs is taken out of the team bank." in root.text(group_page("devs", "delete"))
    if from_the_list:
        delete_from_the_list(root, User.objects.get(username="dana"))
        delete_from_the_list(root, Group.objects.get(name="devs"))
    else:
        send(root, user_page("dana", "delete"))
        send(root, group_page("devs", "delete"))

    assert "already listed" not in send(root, "/admin/auth/user/add/", username="dana", **NEW_PASSWORD)
    send(root, "/admin/auth/group/add/", name="devs")
    person("dana", "devs")

    assert teams_of("dana") == []
    assert history(root, user_page("dana", "history")) == [("dana", "created")]
    event = pullplane.get("events", "--kind", "Team", "--name", "shop")[0]
    assert (event["actor"], event["changes"]["members"]["after"]) == ("root", ["al", "zoe"])


def test_taking_a_name_that_a_team_lists_says_so(pullplane, root):
    pullplane.apply(team("blog", members=[], groups=["writers"]))
    person("guest")

    assert "already listed in the team shop" in send(root, "/admin/auth/user/add/", username="al", **NEW_PASSWORD)
    assert "already listed in the team shop" in send(root, user_page("guest"), username="zoe")
    assert "already listed in the team blog" in send(root, "/admin/auth/group/add/", name="writers")


def test_teams_follow_a_renamed_user_and_group(pullplane, root):
    person("dana", "devs")
    open_meanwhile = root.read(page_of("team", "shop"))

    assert "Change any manifest that has dana too" in send(root, user_page("dana"), username="dora")
    send(root, group_page("devs"), name="engineers")

    assert teams_of("dora") == ["bank", "shop"]
    assert pullplane.get("team", "shop")["members"] == ["al", "dora", "zoe"]
    assert pullplane.get("team", "bank")["groups"] == ["engineers"]
    assert "Someone else" in str(root.submit(page_of("team", "shop"), open_meanwhile, members=["dana"]))


def test_history_follows_a_user_through_renamings_and_leaves_a_namesakes_out(pullplane, root):
    send(root, user_page("dana"), email="dana@example.com")
    send(Browser(person("dana")), f"{TOKENS}add/", name="as-dana")
    send(root, user_page("dana"), username="dora")
    send(root, "/admin/auth/user/add/", username="dana", **NEW_PASSWORD)
    send(Browser(person("dana")), f"{TOKENS}add/", name="of-the-namesake")
    send(root, user_page("dora"), username="doris")

    names = ["doris", "dora", "dana"]
    assert history(root, user_page("doris", "history")) == [(name, "updated") for name in names]
    assert history(root, user_page("dana", "history")) == [("dana", "created")]
    assert ("as-dana", "created") in history(root, page_of("events") + "?q=doris")
    send(root, user_page("doris", "delete"))
    assert [event["name"] for event in pullplane.get("events", "--name", "doris")] == ["doris", *names]
    assert [event["name"] for event in pullplane.get("events", "--actor", "doris")] == ["as-dana"]


def test_history_follows_a_renamed_group(root):
    send(root, "/admin/auth/group/add/", name="ops")
    send(root, group_page("ops"), name="sre")

    assert history(root, group_page("sre", "history")) == [("sre", "updated"), ("ops", "created")]


def test_the_providers_group_keeps_its_teams_when_a_local_namesake_is_renamed_or_deleted(pullplane, root):
    Identity.objects.create(user=person("far@sso"), issuer="https://login.example.com", subject="1", groups=["devs"])
    person("dana", "devs")

    assert "The name devs stays in the team bank" in send(root, group_page("devs"), name="engineers")
    Group.objects.create(name="devs")
    assert "The name devs stays in the team bank" in send(root, group_page("devs", "delete"))

    assert (teams_of("far@sso"), teams_of("dana")) == (["bank"], ["bank", "shop"])


def test_a_built_in_group_keeps_its_name(root):
    assert "This group is built in" in send(root, group_page(ADMINS), name="Admins")
    assert not Group.objects.filter(name="Admins").exists()


def test_the_pages_of_a_user_and_a_group_list_their_teams(root):
    person("dana", "devs")

    assert "Teams: bank , through a group shop" in root.text(user_page("dana"))
    assert "Teams: bank" in root.text(group_page("devs"))


def test_reactivating_revives_no_session_and_names_the_tokens_that_it_does_revive(pullplane, root):
    dana = person("dana")
    session, caller = Browser(dana), Caller.of(pullplane, dana, "--name", "deploys")
    Caller.of(pullplane, dana, "--name", "old")
    ApiToken.objects.filter(name="old").update(expires_at=timezone.now())

    assert "would work again on reactivation: deploys." in send(root, user_page("dana"), is_active=False)
    assert "would work again if the user were reactivated: deploys ( Revoke )" in root.text(user_page("dana"))
    assert re.search("old Expired dana .* deploys User deactivated dana", root.text(TOKENS))
    assert re.search("old .* expired .*\n.* deploys .* user deactivated", pullplane("token", "list", "dana").out)
    assert [row["state"] for row in root.get("/api/v1/tokens/").json()["results"]] == ["expired", "user deactivated"]
    assert "These API tokens of dana work again: deploys." in send(root, user_page("dana"), is_active=True)

    assert session.get("/admin/").url.startswith("/admin/login/")
    assert listed(caller, "teams/") == ["shop"]


def test_a_stale_tab_does_not_undo_a_deactivation(root):
    path = user_page("dana")
    stale = root.read(path)
    send(root, path, is_active=False)

    assert "Load the current record" in root.post(path, filled(stale, first_name="Dana")).text
    assert not User.objects.get(username="dana").is_active


def test_the_last_superuser_who_can_log_in_stays_one(pullplane, root):
    User.objects.create_superuser("left", password=PASSWORD, is_active=False)
    User.objects.create_superuser("no-password")
    unset = {"usable_password": "false", "unset-password": "yes"}

    assert NO_OTHER in send(root, user_page("root"), is_superuser=False)
    assert NO_OTHER in send(root, user_page("root"), is_active=False)
    assert NO_OTHER in send(root, user_page("root", "password"), **unset)
    assert NO_OTHER in send(root, user_page("root", "delete"))
    second = User.objects.create_superuser("second", password=PASSWORD)
    assert NO_OTHER in delete_from_the_list(root, User.objects.get(username="root"), second)

    assert Client().login(username="root", password=PASSWORD)
    assert {event["name"] for event in pullplane.get("events", "--action", "refused")} == {"root", "second"}
    assert "changed successfully" in send(root, user_page("root"), is_superuser=False)


def test_two_superusers_cannot_demote_each_other_at_once(root):
    second = Browser(User.objects.create_superuser("second", password=PASSWORD))
    forms = [(root, user_page("second")), (second, user_page("root"))]
    posts = [(browser, path, filled(browser.read(path), is_superuser=False)) for browser, path in forms]

    def post(browser, path, typed):
        browser.post(path, typed)
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(post, *zip(*posts, strict=True)))

    assert User.objects.filter(is_superuser=True).count() == 1


def test_a_token_form_that_is_sent_twice_makes_one_token(root):
    path = f"{TOKENS}add/"
    typed = filled(root.read(path), name="ci")

    first, second = root.post(path, typed).text, root.post(path, typed).text

    assert "has already made the token ci" in words_of(second)
    assert listed(Caller(re.search(r"pullplane_[\w-]+", first)[0]), "tokens/") == ["ci"]
    assert "Copy it now" in send(root, path, name="ci")


@pytest.mark.parametrize("door", ["admin", "command"])
def test_a_new_password_lifts_the_lock_out(pullplane, root, door, monkeypatch):
    def log_in():
        return Client().post("/admin/login/", {"username": "dana", "password": PASSWORD}).status_code

    assert [log_in() for _ in range(6)][-1] == 429

    if door == "admin":
        send(root, user_page("dana", "password"), **NEW_PASSWORD)
    else:
        monkeypatch.setattr("getpass.getpass", lambda prompt: PASSWORD)
        pullplane("changepassword", "dana")

    assert log_in() == 302
