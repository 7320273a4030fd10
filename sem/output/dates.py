"""Convert origin times between ISO 8601 text and dates in UTC."""

from datetime import UTC, datetime


def parse_date(text: str) -> datetime:
    """Convert ISO 8601 text to a date in UTC. Text without an offset is taken to be in UTC already."""
    date = datetime.fromisoformat(text)
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)


def date_text(date: datetime) -> str:
    return date.isoformat().replace("+00:00", "Z")
