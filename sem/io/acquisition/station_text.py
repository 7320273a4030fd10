"""The text that an FDSN station service returns, at the level of stations or of channels."""

from pathlib import Path

from sem.io.acquisition.lists import StationCodes
from sem.io.acquisition.records import StationList
from sem.io.acquisition.sensors import merge_sensors
from sem.io.text import MAX_TITLES, Line, by_heading, finite, is_comment, refusal, split_headings

FdsnRow = tuple[int, dict[str, str]]  # a line's number, and its cells by their headings in lower case

_DEFAULTS = {"location": "", "depth": "0"}


def fdsn_rows(path: Path, lines: list[Line]) -> list[FdsnRow] | None:
    """Return the rows of FDSN text, or None if the lines have no such header.

    Its column of start times tells it from a CSV file with | between its columns.
    """
    for row, (line, text) in enumerate(lines[:MAX_TITLES]):
        headings = [heading.lower() for heading in split_headings(text)["|"]]
        if {"network", "starttime"} <= set(headings):
            for key in ("station", "latitude", "longitude"):
                if key not in headings:
                    remedy = "download it with level=station or level=channel"
                    raise refusal(path, line, f"this FDSN text has no column for the {key}; {remedy}")
            # Nothing is quoted in this format, and a site's name may hold quotes and comment marks.
            return [
                (line, _DEFAULTS | by_heading(path, line, [cell.strip() for cell in text.split("|")], headings))
                for line, text in lines[row + 1 :]
                if not is_comment(text)
            ]
    return None


def fdsn_stations(path: Path, rows: list[FdsnRow]) -> StationList:
    """Return the stations that the rows list, with the epochs and channels at one place merged."""
    entries = []
    for line, row in rows:
        east, north, depth = (finite(path, line, row[key], f"the {key}") for key in ("longitude", "latitude", "depth"))
        entries.append((fdsn_codes(row), (east, north, depth)))
    return merge_sensors(path, entries, "by removing rows or with starttime and endtime in the request")


def fdsn_codes(row: dict[str, str]) -> StationCodes:
    return StationCodes(row["network"], row["station"], plain_location(row["location"]))


def plain_location(code: str) -> str:
    """Return a location code without the two dashes or the blanks that also spell an empty one."""
    return code.replace("--", "").strip()
