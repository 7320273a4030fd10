"""Convert origin times between ISO 8601 text and dates in UTC."""

from datetime import UTC, datetime

from sem.config.values import parse_date
from sem.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
"""Exported traces take this as the date of time zero if none is known."""

OriginTime = str | datetime | None


def chosen_origin(given: OriginTime, recorded: datetime | None) -> datetime | None:
    """Return the date of time zero that the user has `given`, or else the `recorded` one."""
    if given is None:
        return recorded
    if (date := parse_date(str(given))) is None:  # it reads the text of ObsPy's UTCDateTime too
        raise InputError(f"--origin-time: expected a time such as 2024-03-01T12:30:00.25, found {given!r}")
    return date


def date_text(date: datetime) -> str:
    return date.isoformat().replace("+00:00", "Z")
