"""Positions from a CSV file: of stations, of sources and along a DAS cable."""

from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.config.values import InvalidValueError, choose
from sem.io.acquisition.columns import POSITIONS
from sem.io.acquisition.lists import StationCodes, check_degrees, station_list
from sem.io.acquisition.records import StationList, Where
from sem.io.acquisition.sheets import CsvTable, TableHeader, read_sheet
from sem.io.text import Line, number_in


def positions(sheet: CsvTable) -> Where:
    """Return the positions in a table. With no column for z or depth, they are on the surface."""
    across = [key for key in ("x", "y", "longitude", "latitude") if key in sheet.columns]
    if across not in (["x", "y"], ["x"], ["longitude", "latitude"]):
        present = ", ".join(across) or "none of them"
        raise sheet.error(
            f"expected the columns latitude and longitude, or x and y, or x alone in 2-D; found {present}"
        )
    if "z" in sheet.columns and "depth" in sheet.columns:
        raise sheet.error("there are columns for both z and depth; keep one")

    def column(*keys: str) -> Array | None:
        key = next((key for key in keys if key in sheet.columns), None)
        return np.array([sheet.number(key, row) for row in range(len(sheet.lines))]) if key else None

    east = column(across[0])
    north = column("y", "latitude")
    depth = column("depth")
    z = column("z")
    assert east is not None
    given = depth is not None or z is not None
    if not given:
        depth = np.zeros_like(east)
    return Where(east, north, "latitude" in across, depth, z, sheet.lines, vertical_given=given)


def read_station_sheet(path: Path, lines: list[Line], header: TableHeader) -> StationList:
    sheet = read_sheet(path, lines, header, ("name", "network", "location", *POSITIONS, "side"))
    if "name" not in sheet.columns:
        raise sheet.error("there is no column for the stations' names; call it name or station")
    rows = range(len(sheet.lines))
    codes = [
        StationCodes(sheet.text("network", row), sheet.text("name", row), sheet.text("location", row)) for row in rows
    ]
    return station_list(path, codes, positions(sheet), [_side(sheet, row) for row in rows])


def read_path_sheet(path: Path, lines: list[Line], header: TableHeader) -> Where:
    sheet = read_sheet(path, lines, header, ("name", *POSITIONS))
    if len(sheet.lines) < 2:
        raise sheet.error("a path needs at least 2 points, but this is the only one", 0)
    where = positions(sheet)
    # On the surface, a well would become a flat cable, or a point.
    elevations = np.array([number_in(cell, decimal_commas=True) for cell in sheet.cells.get("elevation", [])])
    if not where.vertical_given and len(np.unique(elevations[np.isfinite(elevations)])) > 1:
        raise sheet.error(
            "the elevation varies, but is not used, and there is no depth or z; "
            "call the column z to place the fibre by it, or remove it to lay the fibre on the surface"
        )
    check_degrees(path, where)
    return where


def _side(sheet: CsvTable, row: int) -> str | None:
    try:
        return choose(side, ("solid", "fluid")) if (side := sheet.text("side", row)) else None
    except InvalidValueError as error:
        raise sheet.error(f"side: {error}", row) from None
