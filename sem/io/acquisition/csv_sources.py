"""Point sources from a CSV file."""

import math
from datetime import datetime
from pathlib import Path

from sem.config.values import parse_date, shown
from sem.input_files import FileError, naming
from sem.io.acquisition.columns import POSITIONS
from sem.io.acquisition.csv_positions import positions
from sem.io.acquisition.csv_table import CsvTable, TableHeader, read_csv_table
from sem.io.acquisition.lists import source_list
from sem.io.acquisition.mechanisms import (
    CARTESIAN,
    SPHERICAL,
    fault_tensor,
    from_spherical,
    magnitude_of,
    plausible_moment,
    scalar_moment,
)
from sem.io.acquisition.records import PointSource, SourceList, Where
from sem.io.text import Line, number_in

_KINDS = {
    "cartesian": tuple(f"m{key}" for key in CARTESIAN),
    "spherical": tuple(f"m{key}" for key in SPHERICAL),
    "force": ("fx", "fy", "fz"),
    "pressure": ("pressure",),
    "fault": ("strike", "dip", "rake", "magnitude", "moment"),
}
_ALLOWED = ("name", *POSITIONS, *(key for keys in _KINDS.values() for key in keys), "delay", "time", "date")
_ALLOWED += ("magnitude_type",)
_CHOICES = "mxx…, mrr…, fx…, pressure, or strike, dip and rake"
_DEEPEST_EARTHQUAKE_KM = 800
_MAGNITUDE_TOLERANCE = 0.1  # catalogues round to one decimal, and differ in their formula by 0.03
_LONGEST_DELAY = 20_000  # s: below the day numbers that spreadsheets turn dates into


def read_source_csv(path: Path, lines: list[Line], header: TableHeader) -> SourceList:
    table = read_csv_table(path, lines, header, _ALLOWED)
    where = positions(table)
    _check_columns(table, where)
    sources, dates = [], []
    for row, line in enumerate(table.lines):
        with naming(f"{path}, line {line}"):
            date, delay = _timing(table, row)
            sources.append(_source(table, row, delay, flat=where.north is None))
        dates.append(date)
    return source_list(path, sources, where, dates)


def _check_columns(table: CsvTable, where: Where) -> None:
    """Refuse a table of sources that lacks a needed column, or leaves a unit in doubt."""
    columns = table.columns
    if "z" not in columns and "depth" not in columns:
        raise table.error("sources need a column depth or z; an elevation is not used")
    # Catalogues use km and dyne·cm, and a mistake in either would pass every later check.
    earthquakes = any(any(table.cells.get(key, ())) for key in ("magnitude", "moment", *_KINDS["spherical"]))
    unstated = (where.degrees or earthquakes) and "depth" in columns and not columns["depth"].unit
    if unstated and where.depth is not None and 0 < where.depth.max() < _DEEPEST_EARTHQUAKE_KM:
        raise table.error("these depths could be in m or in km; call the column depth_m or depth_km")
    for key in _KINDS["spherical"]:
        if key in columns and not columns[key].unit:
            raise table.error(f"{key} could be in N·m or in dyne·cm; call the column {key}_Nm or {key}_dyne_cm")
    for keys in (_KINDS["spherical"], _KINDS["fault"][:3]):
        missing = [key for key in keys if key not in columns]
        if 0 < len(missing) < len(keys):
            raise table.error(f"{', '.join(keys)} go together, but there is no column {missing[0]}")


def _source(table: CsvTable, row: int, delay: float, flat: bool) -> PointSource:
    """Return the source in one row. `flat` says that the table is 2-D."""
    sizes = [key for key in ("magnitude", "moment") if table.text(key, row)]
    scale = table.text("magnitude_type", row)
    if scale and "magnitude" in sizes and not scale.lower().startswith("mw"):
        if sizes == ["magnitude"] and table.text("strike", row):
            raise FileError(f"the magnitude is of type {shown(scale)}, but only Mw gives a moment; convert it")
        sizes.remove("magnitude")
    kinds = [kind for kind, keys in _KINDS.items() if any(table.text(key, row) for key in keys if key not in sizes)]
    if len(kinds) != 1:
        raise FileError(f"expected values for exactly one of {_CHOICES}; found {len(kinds)}")
    kind = kinds[0]
    if sizes and kind in ("force", "pressure"):
        raise FileError(f"the {sizes[0]} goes only with strike, dip and rake, or with a moment tensor")
    given = {
        key: table.number(key, row)
        for key in _KINDS[kind]
        if key in table.columns and (key in sizes or key not in ("magnitude", "moment"))
    }
    tensor, force = None, None
    if kind == "cartesian":
        tensor = {key: given.get(f"m{key}", 0.0) for key in CARTESIAN}
    elif kind == "spherical":
        tensor = from_spherical({key: given[f"m{key}"] for key in SPHERICAL})
    elif kind == "force":
        force = _force(given, flat)
    elif kind == "fault":
        if not sizes:
            raise FileError("strike, dip and rake need one of magnitude and moment")
        moment = given["moment"] if "moment" in given else plausible_moment(given["magnitude"])
        tensor = fault_tensor(given["strike"], given["dip"], given["rake"], moment)
    if tensor and any(tensor.values()):
        _check_sizes(scalar_moment(tensor), {key: table.number(key, row) for key in sizes})
    raw = {"format": "CSV", **{key: cells[row] for key, cells in table.cells.items()}}
    return PointSource(tensor, force, given.get("pressure"), delay, None, raw)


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
    x, y, z = (given.get(key, 0.0) for key in _KINDS["force"])
    if not flat:
        return x, y, z
    if y and (x or z):
        raise FileError("a 2-D force has fx and fz, or fy for SH waves, but not both")
    return (y,) if y else (x, z)


def _timing(table: CsvTable, row: int) -> tuple[datetime | None, float]:
    """Return the row's date, if it has one, and the delay in s after it."""
    stamps, delays = [], []
    for key in ("date", "time", "delay"):
        if key not in table.columns:
            continue
        if not (text := table.text(key, row)):
            raise FileError(f"the {key} is missing")
        if key == "date" or math.isnan(number_in(text, table.decimal_commas)):
            stamps.append(text)
        else:
            delays.append(table.number(key, row))
    if len(delays) > 1:
        raise FileError("both time and delay are in seconds; keep one")
    if abs(sum(delays)) > _LONGEST_DELAY:
        raise FileError(f"a delay of {sum(delays):.12g} s is not plausible; write a date as 2011-08-23T17:51:04.6")
    if (date := parse_date(stamp := " ".join(stamps))) is None and stamps:
        raise FileError(f"expected seconds, or a date such as 2011-08-23T17:51:04.6; found {shown(stamp)}")
    return date, sum(delays, 0.0)
