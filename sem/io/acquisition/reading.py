"""Choosing a reader by what a file holds."""

from pathlib import Path

from sem.config.acquisition import Trust
from sem.errors import InputError
from sem.input_files import naming, open_text
from sem.io.acquisition.csv_positions import read_path_csv, read_station_csv
from sem.io.acquisition.csv_sources import read_source_csv
from sem.io.acquisition.csv_table import TableHeader, find_header
from sem.io.acquisition.obspy_files import read_quakeml, read_station_xml
from sem.io.acquisition.records import Rupture, SourceList, StationList, Where
from sem.io.acquisition.ruptures import is_rupture, read_rupture
from sem.io.acquisition.solutions import is_solution, read_solution
from sem.io.acquisition.station_rows import read_station_rows
from sem.io.acquisition.station_text import fdsn_rows, fdsn_stations
from sem.io.text import Line, read_lines, without_comments

_OPENING_CHARACTERS = 200_000


def read_stations(path: Path) -> StationList:
    """Read stations from STATIONS, CSV, FDSN text or StationXML."""
    path = Path(path)
    if is_xml(opening_lines(path)):
        return read_station_xml(path)
    lines = read_lines(path)
    if (rows := fdsn_rows(path, lines)) is not None:
        return fdsn_stations(path, rows)
    header = find_header(lines)
    if header and not _only_explains_stations(header):
        return read_station_csv(path, lines, header)
    return read_station_rows(path, lines)


def read_sources(path: Path, trust: Trust | None = None) -> SourceList | Rupture:
    """Read sources from CMTSOLUTION, FORCESOLUTION, CSV, QuakeML or SRF. `trust` applies only to SRF."""
    path = Path(path)
    opening = opening_lines(path)
    if is_xml(opening):
        return read_quakeml(path)
    if is_rupture(opening):
        return read_rupture(path, trust)
    lines = read_lines(path)
    header = find_header(lines)
    if is_solution(opening) and (header is None or header.commented or ":" in lines[header.row][1]):
        return read_solution(path, lines)
    if header is None:
        raise InputError(
            f"{path}: this is not CMTSOLUTION, FORCESOLUTION, QuakeML or SRF, "
            "nor CSV with a header such as x,y,depth,fx,fy,fz"
        )
    return read_source_csv(path, lines, header)


def read_path(path: Path) -> Where:
    """Read the points of a DAS cable, in order, from a CSV file."""
    path = Path(path)
    lines = read_lines(path)
    if (header := find_header(lines)) is None:
        raise InputError(f"{path}: found no header that names the columns, such as x,y,z or latitude,longitude,depth")
    return read_path_csv(path, lines, header)


def opening_lines(path: Path) -> list[Line]:
    """Return enough lines to tell the format by. No size limit applies yet, because it depends on the format."""
    with naming(path), open_text(path) as stream:
        text = stream.read(_OPENING_CHARACTERS)
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file; unpack it, or save it as CSV in UTF-8")
    return without_comments(enumerate(text.split("\n"), 1))


def is_xml(opening: list[Line]) -> bool:
    return bool(opening) and opening[0][1].startswith("<")


def _only_explains_stations(header: TableHeader) -> bool:
    """Return whether a header is only a comment that explains the columns of SPECFEM's STATIONS.

    Such a comment says "latitude" above metres too, so it must not be taken at its word.
    """
    keys = [column.key for column in header.columns if column and column.scale == 1]
    orders = [["name", "network", *across, "elevation", "depth"] for across in (("latitude", "longitude"), ("y", "x"))]
    return header.commented and keys in orders and header.separator in " \t"
