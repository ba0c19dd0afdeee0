"""A password's date, stated or in the token itself."""

import base64
import json
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.controlplane.admin.browser import Browser
from tests.controlplane.api.caller import make_user
from tests.controlplane.monitoring.test_monitoring import scrape
from tests.support.clocks import DAY, HOUR, clock_off_by, scheduled_chores
from tests.support.product import registry

__all__ = ["scrape"]


def jwt(**claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.signature"


def reason_after(pullplane, jump):
    with clock_off_by(jump):
        scheduled_chores()
        return pullplane.status("registry", "reg")["reason"]


@pytest.mark.parametrize("stated", [True, False])
def test_it_shows_as_coming_up_and_degrades_two_weeks_ahead(pullplane, scrape, stated):
    ends = timezone.now().replace(microsecond=0) + 20 * DAY
    pullplane.apply(
        registry(password_expires=ends.isoformat()) if stated else registry(password=jwt(exp=ends.timestamp()))
    )

    assert "The password of reg" in Browser(make_user(superuser=True)).text("/admin/")
    assert scrape("expiry_timestamp_seconds", kind="password", name="reg") == [ends.timestamp()]
    assert (reason_after(pullplane, 5 * DAY), scrape("password_expiring")) == ("NotChecked", [0])
    assert reason_after(pullplane, 7 * DAY) == "PasswordExpiring"
    with clock_off_by(7 * DAY):
        assert scrape("password_expiring") == [1]
    assert reason_after(pullplane, 21 * DAY) == "PasswordExpired"
    pullplane.apply(registry(password="a-new-one"))
    assert pullplane.status("registry", "reg")["phase"] == "ready"


def test_a_changed_date_counts_at_once_and_an_unchanged_one_is_questioned(pullplane):
    pullplane.apply(registry(password_expires=f"{timezone.now() + 3 * DAY:%Y-%m-%d}"))
    assert pullplane.status("registry", "reg")["phase"] == "degraded"

    pullplane.apply(registry(password_expires="2099-06-30"))

    assert pullplane.status("registry", "reg")["phase"] == "ready"
    assert "is still 2099-06-30" in pullplane.apply(registry(password="next", password_expires="2099-06-30")).err
    assert "not a date" in pullplane.apply(registry(password_expires="30.6.2099"), status=2).err


@pytest.mark.parametrize("exp", [0, -1, 1e300, "soon", True, None])
def test_a_claim_that_is_no_time_is_no_expiry(pullplane, exp):
    pullplane.apply(registry(password=jwt(exp=exp)))

    assert [version["expires_at"] for version in pullplane.get("versions")] == [None]


def test_a_short_lived_followed_login_is_no_alarm_until_its_replacement_is_late(single):
    def renew():
        token = jwt(iat=time.time(), exp=time.time() + 12 * 3600)
        kube.login_secret(here, "source", "*.example.com", "bot", token)

    kube, here, pullplane = single.kube, single.here, single.pullplane
    renew()
    source = {
        "auth": "secret",
        "source_secret": f"main/{here}/source",
        "rollout": [{"cluster_selector": "a=b", "wait": "manual"}],
    }
    pullplane.apply({"kind": "Registry", "name": "reg", "server": "*.example.com", "check_credential": False, **source})

    assert reason_after(pullplane, 9 * HOUR) == "NotChecked"
    assert reason_after(pullplane, 11 * HOUR) == "PasswordExpiring"
    with clock_off_by(11 * HOUR):
        kube.delete_secret(here, "source")
        renew()
    assert reason_after(pullplane, 11 * HOUR + timedelta(minutes=1)) == "NotChecked"
    assert single.states() == ["previous", "current"]
