"""The directions in which the channels of a station file point."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sem.config.values import parse_date
from sem.io.acquisition.obspy_files import read_channel_inventory
from sem.io.acquisition.reading import is_xml, opening_lines
from sem.io.acquisition.station_text import fdsn_codes, fdsn_rows, plain_location
from sem.io.text import finite, read_lines, refusal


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
    return [_text_epoch(path, line, row) for line, row in fdsn_rows(path, read_lines(path)) or () if "channel" in row]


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


def _utc(date: Any) -> datetime | None:
    return None if date is None else date.datetime.replace(tzinfo=UTC)


def _text_epoch(path: Path, line: int, row: dict[str, str]) -> ChannelEpoch:
    """Return the channel in a row of FDSN text."""
    azimuth, dip = (finite(path, line, row[key], f"the {key}") if row.get(key) else None for key in ("azimuth", "dip"))
    start, end = (_date(path, line, row.get(key, "")) for key in ("starttime", "endtime"))
    return ChannelEpoch(*fdsn_codes(row), row["channel"], azimuth, dip, start, end)


def _date(path: Path, line: int, text: str) -> datetime | None:
    if (date := parse_date(text)) is None and text:
        raise refusal(path, line, f"expected a time such as 2024-03-01T12:30:00, found {text!r}")
    return date
