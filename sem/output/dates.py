"""Origin times, between text and UTC."""

from datetime import UTC, datetime


def parse_date(text: str) -> datetime:
    """ISO 8601, in UTC unless it has an offset."""
    date = datetime.fromisoformat(text)
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)


def date_text(date: datetime) -> str:
    return date.isoformat().replace("+00:00", "Z")
