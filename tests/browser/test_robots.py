import re

from tests.bindings.harbor.scene import Scene
from tests.support.harbor import read_only


def test_a_revocation_that_must_wait_is_warned_of_and_shows_among_the_robots(tab, fleet, kube, harbor, stand_in):
    scene = Scene(fleet, kube, harbor)
    fleet.apply(harbor.record())
    scene.delivered()
    scene.rotate()
    fleet.sync()

    tab.menu("Bindings")
    tab.follow("pull")
    tab.follow("1 active, 1 retired")
    tab.sees(re.compile(r"in (8|9|10) min"))
    tab.audit()
    tab.page.go_back()
    with read_only(stand_in):
        tab.press("Revoke and rotate")
        tab.sees("Until then the old robots can still pull.")
        tab.audit()
        tab.press("Revoke and rotate")
        fleet.sync(status=1)
        tab.sees("A revocation waits until the Harbor server harbor leaves read-only mode.")
        tab.follow("2 revoked")
        tab.follow("pullplane-")
        tab.sees_status("Revoked")
        tab.audit()
