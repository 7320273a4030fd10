"""What the columns of a CSV file may be called, and in which units."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from sem.io.acquisition.mechanisms import CARTESIAN, SPHERICAL
from sem.io.conventions import LENGTHS, heading_words

_ANGLE = {"deg": 1.0, "degree": 1.0, "degrees": 1.0, "dd": 1.0, "rad": 180 / math.pi}
_MOMENT = {"nm": 1.0, "dynecm": 1e-7, "dyncm": 1e-7}
_FORCE = {"n": 1.0, "kn": 1e3}
_TIME = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "utc": 1.0}

# For each column: its other names, and the factors from its units to ours. Text has None.
_COLUMNS: dict[str, tuple[str, dict[str, float] | None]] = {
    "name": ("station sta stn code id stationname stationcode stationid receiver event eventid eventname source", None),
    "network": ("net networkcode", None),
    "location": ("loc locationcode", None),
    "side": ("medium", None),
    "comment": ("comments note notes remarks description site sitename", None),
    "latitude": ("lat", {**_ANGLE, "n": 1.0, "degn": 1.0, "degreesnorth": 1.0}),
    "longitude": ("lon long lng", {**_ANGLE, "e": 1.0, "dege": 1.0, "degreeseast": 1.0}),
    "x": ("easting east xutm utmx utmeasting", LENGTHS),
    "y": ("northing north yutm utmy utmnorthing", LENGTHS),
    "z": ("", LENGTHS),
    "depth": ("dep burial burialdepth", LENGTHS),
    "elevation": ("elev ele altitude alt", LENGTHS),
    **{f"m{key}": (f"m{key[::-1]}", _MOMENT) for key in CARTESIAN + SPHERICAL},
    **{f"f{axis}": (f"force{axis}", _FORCE) for axis in "xyz"},
    "pressure": ("", {"pam": 1.0}),
    "strike": ("stk", _ANGLE),
    "dip": ("", _ANGLE),
    "rake": ("", _ANGLE),
    "magnitude": ("mw mag momentmagnitude", {"mw": 1.0}),
    "magnitude_type": ("magnitudetype magtype", None),
    "moment": ("m0 scalarmoment", _MOMENT),
    "delay": ("timeshift shift", _TIME),
    "time": ("origintime datetime", _TIME),
    "date": ("", None),
}
_KEYS = {name: key for key, (names, _) in _COLUMNS.items() for name in (key, *names.split())}
POSITIONS = ("latitude", "longitude", "x", "y", "z", "depth", "elevation")
CARTESIAN_MOMENTS = tuple(f"m{key}" for key in CARTESIAN)
SPHERICAL_MOMENTS = tuple(f"m{key}" for key in SPHERICAL)
FORCES = ("fx", "fy", "fz")
FAULT_ANGLES = ("strike", "dip", "rake")


class Column(NamedTuple):
    """A recognised column, with the factor `scale` that converts its values to SI units or degrees."""

    key: str
    unit: str
    """The unit in the heading, or an empty string if it states none."""
    scale: float


def column_of(heading: str, more_names: Mapping[str, str] | None = None) -> Column | None:
    """Return the column that a heading such as `Depth (km)` or `depth_km` stands for, or None.

    `more_names` maps further headings to keys.
    """
    if len(heading) > 60:
        return None
    words = heading_words(heading)
    for count in range(len(words), 0, -1):
        name = "".join(words[:count])
        if key := (more_names or {}).get(name) or _KEYS.get(name):
            unit = "".join(words[count:])
            units = {"": 1.0, **(_COLUMNS[key][1] or {})}
            if unit in units:
                return Column(key, unit, units[unit])
    return None


def names_of(key: str) -> list[str]:
    """Return every name by which a heading may call the column `key`."""
    return [key, *_COLUMNS[key][0].split()]


def is_numeric(key: str) -> bool:
    return _COLUMNS[key][1] is not None
