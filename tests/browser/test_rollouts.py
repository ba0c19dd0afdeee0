"""A password change in the admin: the stages, Promote, Roll back, Revoke, and who held it."""

from tests.bindings.versions.conftest import single
from tests.controlplane.admin.browser import page_of

__all__ = ["single"]


def test_a_new_password_is_staged_promoted_rolled_back_and_revoked(tab, single):
    scene = single
    scene.begin()
    tab.page.goto(page_of("registry", "reg"))
    login = scene.credentials(2)
    stages = "- {cluster_selector: env=dev, wait: manual}"
    tab.fill({"Username": login["username"], "Password": login["password"], "Rollout": stages})
    tab.press("Save")
    assert scene.settle() == [1]

    tab.page.goto("/admin/")
    tab.follow("See the rollout")
    tab.sees("main 1 Secret on version 1")
    tab.audit()
    tab.press("Promote")
    tab.sees("Version 2 will go to the remaining clusters")
    asked = tab.page.evaluate(
        "[location.pathname, Object.fromEntries(new FormData(document.querySelector('#content form')))]"
    )
    tab.press("Promote")
    assert scene.settle() == [2]
    scene.give(3)
    assert "has changed since you were asked" in tab.page.request.post(asked[0], form=asked[1]).text()

    tab.page.reload()
    tab.press("Roll back")
    tab.press("Roll back")
    assert (scene.settle(), scene.states()) == ([2], ["previous", "current", "rolled_back"])

    tab.follow("Version 1")
    tab.audit()
    tab.press("Revoke")
    tab.press("Revoke")
    tab.sees_status("Revoked")
    tab.follow("who held it")
    tab.sees(scene.here)
    tab.audit()
    with tab.page.expect_download() as download:
        tab.main.get_by_role("link", name="Download as CSV").click()
    assert [line.split(",")[:2] for line in download.value.path().read_text().splitlines()][1:] == [['"reg"', '"1"']]
    tab.fill({"Since": "yesterday"})
    tab.press("Filter")
    tab.sees("is not a time")
