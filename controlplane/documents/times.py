"""Dates and times, as people write them. One with no zone is in UTC."""

from datetime import UTC, datetime, timedelta

from controlplane.documents.durations import parse_duration
from controlplane.documents.words import quoted
from controlplane.errors import InputError

EXAMPLES = "2027-06-30 or 2027-06-30T09:30:00Z"
DATE_LENGTH = len("2027-06-30")


def parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{quoted(text)} is not a date or a time. Write it as {EXAMPLES}.") from None
    if not 1970 < moment.year < 9999:
        raise InputError(f"The year {moment.year} is out of range. Write it as {EXAMPLES}.")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_bound(text: str, *, upper: bool) -> datetime:
    """For `since` and `until`. A duration is that long ago, and a date takes in its whole day."""
    try:
        if text.endswith(tuple("smhd")):
            return datetime.now(UTC) - parse_duration(text)
        whole_day = upper and len(text) <= DATE_LENGTH
        return parse_time(text) + (timedelta(days=1, microseconds=-1) if whole_day else timedelta(0))
    except (InputError, OverflowError):
        raise InputError(f"{quoted(text)} is not a time. Write it as {EXAMPLES}, or as an age such as 12h.") from None
