"""Point sources from a CSV file."""

import math
from datetime import datetime
from itertools import chain
from pathlib import Path

from sem.config.values import parse_date, shown
from sem.input_files import FileError, naming
from sem.io.acquisition.columns import CARTESIAN_MOMENTS, FAULT_ANGLES, FORCES, POSITIONS, SPHERICAL_MOMENTS
from sem.io.acquisition.csv_positions import positions
from sem.io.acquisition.csv_table import CsvRow, CsvTable, TableHeader, read_csv_table
from sem.io.acquisition.lists import source_list
from sem.io.acquisition.mechanisms import (
    CARTESIAN,
    fault_tensor,
    from_spherical,
    magnitude_of,
    plausible_moment,
    scalar_moment,
)
from sem.io.acquisition.records import PointSource, SourceList, Where
from sem.io.text import Line, number_in

_KINDS = {
    "cartesian": CARTESIAN_MOMENTS,
    "spherical": SPHERICAL_MOMENTS,
    "force": FORCES,
    "pressure": ("pressure",),
    "fault": (*FAULT_ANGLES, "magnitude", "moment"),
}
_ALLOWED = ("name", *POSITIONS, *chain(*_KINDS.values()), "delay", "time", "date", "magnitude_type")
_CHOICES = "mxx…, mrr…, fx…, pressure, or strike, dip and rake"
_DEEPEST_EARTHQUAKE_KM = 800
_MAGNITUDE_TOLERANCE = 0.1  # catalogues round to one decimal, and differ in their formula by 0.03
_LONGEST_DELAY = 20_000  # s: below the day numbers that spreadsheets turn dates into


def read_source_csv(path: Path, lines: list[Line], header: TableHeader) -> SourceList:
    table = read_csv_table(path, lines, header, _ALLOWED)
    where = positions(table)
    _check_columns(table, where)
    sources, dates = [], []
    for row in table.rows:
        with naming(f"{path}, line {row.line}"):
            date, delay = _timing(row)
            sources.append(_source(row, delay, flat=where.north is None))
        dates.append(date)
    return source_list(path, sources, where, dates)


def _check_columns(table: CsvTable, where: Where) -> None:
    """Refuse a table of sources that lacks a needed column, or leaves a unit in doubt."""
    columns = table.columns
    if not where.vertical_given:
        raise table.error("sources need a column depth or z; an elevation is not used")
    # Catalogues use km and dyne·cm, and a mistake in either would pass every later check.
    earthquakes = any(row.text(key) for key in ("magnitude", "moment", *SPHERICAL_MOMENTS) for row in table.rows)
    unstated = (where.degrees or earthquakes) and "depth" in columns and not columns["depth"].unit
    if unstated and where.depth is not None and 0 < where.depth.max() < _DEEPEST_EARTHQUAKE_KM:
        raise table.error("these depths could be in m or in km; call the column depth_m or depth_km")
    for key in SPHERICAL_MOMENTS:
        if key in columns and not columns[key].unit:
            raise table.error(f"{key} could be in N·m or in dyne·cm; call the column {key}_Nm or {key}_dyne_cm")
    for keys in (SPHERICAL_MOMENTS, FAULT_ANGLES):
        missing = [key for key in keys if key not in columns]
        if 0 < len(missing) < len(keys):
            raise table.error(f"{', '.join(keys)} go together, but there is no column {missing[0]}")


def _source(row: CsvRow, delay: float, flat: bool) -> PointSource:
    """Return the source in one row. `flat` says that the table is 2-D."""
    sizes = [key for key in ("magnitude", "moment") if row.text(key)]
    scale = row.text("magnitude_type")
    if scale and "magnitude" in sizes and not scale.lower().startswith("mw"):
        if sizes == ["magnitude"] and row.text("strike"):
            raise FileError(f"the magnitude is of type {shown(scale)}, but only Mw gives a moment; convert it")
        sizes.remove("magnitude")
    kinds = [kind for kind, keys in _KINDS.items() if any(row.text(key) for key in keys if key not in sizes)]
    if len(kinds) != 1:
        raise FileError(f"expected values for exactly one of {_CHOICES}; found {len(kinds)}")
    kind = kinds[0]
    if sizes and kind in ("force", "pressure"):
        raise FileError(f"the {sizes[0]} goes only with strike, dip and rake, or with a moment tensor")
    given = {
        key: row.number(key)
        for key in _KINDS[kind]
        if key in row.cells and (key in sizes or key not in ("magnitude", "moment"))
    }
    tensor, force = None, None
    if kind == "cartesian":
        tensor = {key: given.get(f"m{key}", 0.0) for key in CARTESIAN}
    elif kind == "spherical":
        tensor = from_spherical(given[key] for key in SPHERICAL_MOMENTS)
    elif kind == "force":
        force = _force(given, flat)
    elif kind == "fault":
        if not sizes:
            raise FileError("strike, dip and rake need one of magnitude and moment")
        moment = given["moment"] if "moment" in given else plausible_moment(given["magnitude"])
        tensor = fault_tensor(given["strike"], given["dip"], given["rake"], moment)
    if tensor and any(tensor.values()):
        _check_sizes(scalar_moment(tensor), {key: row.number(key) for key in sizes})
    return PointSource(tensor, force, given.get("pressure"), delay, None, {"format": "CSV", **row.cells})


def _check_sizes(moment: float, stated: dict[str, float]) -> None:
    """Refuse a stated magnitude or scalar moment that contradicts the tensor's `moment`, in N·m."""
    magnitude = magnitude_of(moment)
    for key, value in stated.items():
        stated_magnitude = value if key == "magnitude" else magnitude_of(value) if value > 0 else -math.inf
        if abs(stated_magnitude - magnitude) > _MAGNITUDE_TOLERANCE:
            raise FileError(
                f"the {key}, {value:.4g}, contradicts the other columns, which give a moment of {moment:.4g} N·m and "
                f"Mw {magnitude:.2f}; check the units. The {key} sets the size only with strike, dip and rake alone"
            )


def _force(given: dict[str, float], flat: bool) -> tuple[float, ...]:
    x, y, z = (given.get(key, 0.0) for key in FORCES)
    if not flat:
        return x, y, z
    if y and (x or z):
        raise FileError("a 2-D force has fx and fz, or fy for SH waves, but not both")
    return (y,) if y else (x, z)


def _timing(row: CsvRow) -> tuple[datetime | None, float]:
    """Return the row's date, if it has one, and the delay in s after it."""
    stamps, delays = [], []
    for key in ("date", "time", "delay"):
        if key not in row.cells:
            continue
        if not (text := row.text(key)):
            raise FileError(f"the {key} is missing")
        if key == "date" or math.isnan(number_in(text, row.decimal_commas)):
            stamps.append(text)
        else:
            delays.append(row.number(key))
    if len(delays) > 1:
        raise FileError("both time and delay are in seconds; keep one")
    if abs(sum(delays)) > _LONGEST_DELAY:
        raise FileError(f"a delay of {sum(delays):.12g} s is not plausible; write a date as 2011-08-23T17:51:04.6")
    if (date := parse_date(stamp := " ".join(stamps))) is None and stamps:
        raise FileError(f"expected seconds, or a date such as 2011-08-23T17:51:04.6; found {shown(stamp)}")
    return date, sum(delays, 0.0)
