"""When a login expires, and from when that is cause for alarm."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from bindings.registry.dockerconfig import Login
from controlplane.documents.jwt import claims_of
from controlplane.documents.times import parse_time

NOTICE = timedelta(days=14)
# A followed login that lives no longer than this is a token that its source keeps replacing.
SHORT_LIFE = timedelta(days=7)
# Such a token's replacement is late when only this part of its life is left. Most renewers act by four fifths.
LATE = 1 / 6


class Expiry(NamedTuple):
    expires_at: datetime | None = None
    expiring_at: datetime | None = None
    # It would expire while a cluster waited for its stage.
    short_lived: bool = False


def expiry_of(login: Login, stated: str, seen_at: datetime, *, followed: bool, renewed: bool) -> Expiry:
    """`renewed` says that the login before it had an expiry too, which shows that the source replaces them."""
    claims = claims_of(login.password)
    expires_at = min(filter(None, [parse_time(stated) if stated else None, _time(claims.get("exp"))]), default=None)
    if expires_at is None:
        return Expiry()
    life = max(expires_at - (_time(claims.get("iat")) or seen_at), timedelta(0))
    if followed and life <= (2 * NOTICE if renewed else SHORT_LIFE):
        return Expiry(expires_at, expires_at - life * LATE, life <= SHORT_LIFE)
    return Expiry(expires_at, expires_at - NOTICE)


def _time(claim: object) -> datetime | None:
    """Some issuers write 0, or a time beyond any calendar, for a token that does not expire."""
    if isinstance(claim, int | float) and not isinstance(claim, bool) and claim > 0:
        with suppress(OverflowError, ValueError, OSError):
            return datetime.fromtimestamp(claim, UTC)
    return None
