"""Spaces out the tries of a login that a server refuses, since failed logins can lock the account.

The wait belongs to the login and not to a record. So records that share a login share its wait, a new password has
none, and neither an edit of a followed Secret nor a restart ends one.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.crypto import salted_hmac

from bindings.models import LoginBackoff
from bindings.registry.dockerconfig import Login
from controlplane.models import awaited_lease, writing
from controlplane.runtime.clock import horizon, is_due

FIRST_WAIT = timedelta(minutes=5)
GROWTH = 3
LONGEST_WAIT = timedelta(days=1)
FORGOTTEN_AFTER = timedelta(days=7)
LEASE_LIFE = timedelta(seconds=30)
# Longer than a check may take, so that a worker which waits for another sees its result.
PATIENCE_SECONDS = 12
# In place of an image: the scan's wait, which is longer than a record's and does not hold a record's checks back.
SCAN = "(scan)"
_NEXT_TRY = " The next try is at "


class Attempts:
    """The tries of one login at one address. An answer about `image` holds back only the checks of that image."""

    def __init__(self, address: str, login: Login, image: str = "") -> None:
        self._key, self._image_key, self._scan_key = (_key(address, login, scope) for scope in ("", image, SCAN))
        self._account = _key(address, Login(login.username, ""), "")
        self._rows = LoginBackoff.objects.filter(key__in=(self._key, self._image_key))

    @contextmanager
    def turn(self, asked_at: datetime | None) -> Iterator[LoginBackoff | None]:
        """Lets one worker at a time try the account. Yields the answer to go by instead, if it must not be tried.

        Harbor refuses the right password while it is answering a wrong one for the same user.
        `asked_at` is when a person asked for this check. Only an answer that came after that holds it back.
        """
        with awaited_lease(f"login:{self._account}", LEASE_LIFE, PATIENCE_SECONDS):
            yield self.holding(asked_at)

    def holding(self, asked_at: datetime | None = None) -> LoginBackoff | None:
        return next((row for row in self._rows.order_by("-retry_at") if _holds(row, asked_at)), None)

    def note(
        self, reason: str, message: str, *, failed: bool, retry_after: timedelta, of_image: bool = False
    ) -> LoginBackoff | None:
        """Starts a wait if the login `failed`, or if the server asked for one."""
        if not (failed or retry_after):
            return None
        now, key = timezone.now(), self._image_key if of_image else self._key
        with writing():
            LoginBackoff.objects.filter(retry_at__lt=now - FORGOTTEN_AFTER).delete()
            failures = (LoginBackoff.objects.filter(key=key).values_list("failures", flat=True).first() or 0) + failed
            wait = FIRST_WAIT * GROWTH ** min(failures - 1, 10) if failed else retry_after
            retry_at = now + min(max(wait, retry_after), LONGEST_WAIT)
            row = LoginBackoff(key, failures, now, retry_at, reason, _with_next_try(message, retry_at))
            row.save()
        return row

    def restart(self) -> None:
        """Goes back to the first wait. However often it is called, tries stay that far apart."""
        with writing():
            for row in self._rows.all():
                row.failures, row.retry_at = 0, min(row.retry_at, row.tried_at + FIRST_WAIT)
                row.message = _with_next_try(without_next_try(row.message), row.retry_at)
                row.save()

    def clear(self) -> None:
        """Call it when the server has accepted the login."""
        if (rows := self._rows | LoginBackoff.objects.filter(key=self._scan_key)).exists():
            with writing():
                rows.delete()


def without_next_try(message: str) -> str:
    return message.partition(_NEXT_TRY)[0]


def _with_next_try(message: str, retry_at: datetime) -> str:
    return f"{message}{_NEXT_TRY}{timezone.localtime(retry_at):%Y-%m-%d %H:%M} UTC."


def _key(address: str, login: Login, image: str) -> str:
    # Keyed, so that a copy of the database does not let anyone test guesses of the password.
    text = json.dumps([address, login.username, login.password, image])
    return salted_hmac("pullplane.login-backoff", text, algorithm="sha256").hexdigest()


def _holds(row: LoginBackoff, asked_at: datetime | None) -> bool:
    if asked_at:
        return asked_at < row.tried_at <= timezone.now()
    return row.tried_at <= horizon() and not is_due(row.retry_at, LONGEST_WAIT)
