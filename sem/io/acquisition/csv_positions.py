"""Positions from a CSV file: of stations, of sources and along a DAS cable."""

from pathlib import Path

import numpy as np

from sem.config.values import InvalidValueError, choose
from sem.io.acquisition.columns import POSITIONS
from sem.io.acquisition.csv_table import CsvRow, CsvTable, TableHeader, read_csv_table
from sem.io.acquisition.lists import StationCodes, check_degrees, station_list
from sem.io.acquisition.records import StationList, Where
from sem.io.text import Line, number_in


def positions(table: CsvTable) -> Where:
    """Return the positions in a table. With no column for z or depth, they are on the surface."""
    across = [key for key in ("x", "y", "longitude", "latitude") if key in table.columns]
    if across not in (["x", "y"], ["x"], ["longitude", "latitude"]):
        present = ", ".join(across) or "none of them"
        raise table.error(
            f"expected the columns latitude and longitude, or x and y, or x alone in 2-D; found {present}"
        )
    if "z" in table.columns and "depth" in table.columns:
        raise table.error("there are columns for both z and depth; keep one")

    degrees = "latitude" in across
    east = table.numbers(across[0])
    north = table.numbers("latitude" if degrees else "y")
    depth = table.numbers("depth")
    z = table.numbers("z")
    assert east is not None
    given = depth is not None or z is not None
    if not given:
        depth = np.zeros_like(east)
    return Where(east, north, degrees, depth, z, [row.line for row in table.rows], vertical_given=given)


def read_station_csv(path: Path, lines: list[Line], header: TableHeader) -> StationList:
    table = read_csv_table(path, lines, header, ("name", "network", "location", *POSITIONS, "side"))
    if "name" not in table.columns:
        raise table.error("there is no column for the stations' names; call it name or station")
    codes = [StationCodes(row.text("network"), row.text("name"), row.text("location")) for row in table.rows]
    return station_list(path, codes, positions(table), [_side(row) for row in table.rows])


def read_path_csv(path: Path, lines: list[Line], header: TableHeader) -> Where:
    table = read_csv_table(path, lines, header, ("name", *POSITIONS))
    if len(table.rows) < 2:
        raise table.rows[0].error("a path needs at least 2 points, but this is the only one")
    where = positions(table)
    # On the surface, a well would become a flat cable, or a point.
    elevations = np.array([number_in(row.text("elevation"), decimal_commas=True) for row in table.rows])
    if not where.vertical_given and len(np.unique(elevations[np.isfinite(elevations)])) > 1:
        raise table.error(
            "the elevation varies, but is not used, and there is no depth or z; "
            "call the column z to place the fibre by it, or remove it to lay the fibre on the surface"
        )
    check_degrees(path, where)
    return where


def _side(row: CsvRow) -> str | None:
    try:
        return choose(side, ("solid", "fluid")) if (side := row.text("side")) else None
    except InvalidValueError as error:
        raise row.error(f"side: {error}") from None
