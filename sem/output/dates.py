"""Convert origin times between ISO 8601 text and dates in UTC."""

from datetime import UTC, datetime

from sem.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
"""Exported traces take this as the date of time zero if none is known."""

OriginTime = str | datetime | None


def parse_date(text: str) -> datetime:
    """Convert ISO 8601 text to a date in UTC. Text without an offset is taken to be in UTC already."""
    date = datetime.fromisoformat(text)
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)


def chosen_origin(given: OriginTime, recorded: datetime | None) -> datetime | None:
    """Return the date of time zero that the user has `given`, or else the `recorded` one."""
    if given is None:
        return recorded
    try:
        return parse_date(str(given))  # the text of ObsPy's UTCDateTime has this form too
    except (ValueError, OverflowError):
        raise InputError(f"--origin-time: expected a time such as 2024-03-01T12:30:00.25, found {given!r}") from None


def date_text(date: datetime) -> str:
    return date.isoformat().replace("+00:00", "Z")
