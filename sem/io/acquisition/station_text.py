"""The text that an FDSN station service returns, at the level of stations or of channels."""

from pathlib import Path

from sem.io.acquisition.lists import StationCodes
from sem.io.acquisition.records import StationList
from sem.io.acquisition.sensors import merge_sensors
from sem.io.acquisition.sheets import MAX_TITLES, split_headings
from sem.io.text import Line, finite, is_comment, refusal


def find_fdsn_header(lines: list[Line]) -> int | None:
    """Return the index of an FDSN header among the lines, or None.

    Its column of start times tells it from a CSV file with | between its columns.
    """
    for row, (_, text) in enumerate(lines[:MAX_TITLES]):
        if {"network", "starttime"} <= set(_headings(text)):
            return row
    return None


def read_station_text(path: Path, lines: list[Line]) -> StationList:
    """Read stations from FDSN text, whose `lines` start with the header."""
    headings = _headings(lines[0][1])
    for key in ("station", "latitude", "longitude"):
        if key not in headings:
            cause = f"this FDSN text has no column for the {key}; download it with level=station or level=channel"
            raise refusal(path, lines[0][0], cause)
    entries = []
    for line, text in lines[1:]:
        if is_comment(text):
            continue
        # Nothing is quoted in this format, and a site's name may hold quotes and comment marks.
        cells = [cell.strip() for cell in text.split("|")]
        if len(cells) != len(headings):
            raise refusal(path, line, f"its {len(cells)} cells do not fit the {len(headings)} columns of the header")
        row = {"location": "", "depth": "0"} | dict(zip(headings, cells, strict=True))
        east, north, depth = (finite(path, line, row[key], f"the {key}") for key in ("longitude", "latitude", "depth"))
        location = row["location"].replace("--", "")  # as requests spell an empty code
        entries.append((StationCodes(row["network"], row["station"], location), (east, north, depth)))
    return merge_sensors(path, entries, "by removing rows or with starttime and endtime in the request")


def _headings(text: str) -> list[str]:
    return [heading.lower() for heading in split_headings(text)["|"]]
