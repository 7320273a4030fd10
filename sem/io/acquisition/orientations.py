"""The directions in which the channels of a station file point."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sem.io.acquisition.obspy_files import read_channel_inventory
from sem.io.acquisition.reading import is_xml, opening_lines
from sem.io.acquisition.sheets import split_headings
from sem.io.acquisition.station_text import find_fdsn_header
from sem.io.text import Line, finite, is_comment, read_lines, refusal


class ChannelEpoch(NamedTuple):
    """One channel over one span of time. Whatever the file leaves out is None."""

    network: str
    station: str
    location: str
    channel: str
    azimuth: float | None
    """The azimuth in degrees, clockwise from true north."""
    dip: float | None
    """The dip in degrees down from the horizontal, so -90 is up."""
    start: datetime | None
    end: datetime | None

    def covers(self, time: datetime) -> bool:
        return (self.start is None or self.start <= time) and (self.end is None or time < self.end)


def read_channel_epochs(path: Path) -> list[ChannelEpoch]:
    """Read the channels of a file that `read_stations` accepts. Only StationXML and FDSN text list any."""
    if is_xml(opening_lines(path)):
        return inventory_epochs(read_channel_inventory(path))
    lines = read_lines(path)
    header = find_fdsn_header(lines)
    return [] if header is None else _text_epochs(path, lines[header:])


def inventory_epochs(inventory: Any) -> list[ChannelEpoch]:
    """List the channels of an ObsPy Inventory."""
    return [
        ChannelEpoch(
            network.code,
            station.code,
            plain_location(channel.location_code),
            channel.code,
            None if channel.azimuth is None else float(channel.azimuth),
            None if channel.dip is None else float(channel.dip),
            _utc(channel.start_date),
            _utc(channel.end_date),
        )
        for network in inventory
        for station in network
        for channel in station
    ]


def plain_location(code: str) -> str:
    """Return a location code without the two dashes or the blanks that also spell an empty one."""
    return code.replace("--", "").strip()


def _utc(date: Any) -> datetime | None:
    return None if date is None else date.datetime.replace(tzinfo=UTC)


def _text_epochs(path: Path, lines: list[Line]) -> list[ChannelEpoch]:
    headings = [heading.lower() for heading in split_headings(lines[0][1])["|"]]
    if "channel" not in headings:
        return []
    epochs = []
    for line, text in lines[1:]:
        if is_comment(text):
            continue
        row = dict(zip(headings, map(str.strip, text.split("|")), strict=False))
        azimuth, dip = (
            finite(path, line, row[key], f"the {key}") if row.get(key) else None for key in ("azimuth", "dip")
        )
        start, end = (_date(path, line, row.get(key, "")) for key in ("starttime", "endtime"))
        codes = row["network"], row["station"], plain_location(row.get("location", "")), row["channel"]
        epochs.append(ChannelEpoch(*codes, azimuth, dip, start, end))
    return epochs


def _date(path: Path, line: int, text: str) -> datetime | None:
    if not text:
        return None
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        raise refusal(path, line, f"expected a time such as 2024-03-01T12:30:00, found {text!r}") from None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
