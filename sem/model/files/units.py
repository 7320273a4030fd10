"""The spellings of units in files, and the factors that make them SI."""

import re

from sem.arrays import Array
from sem.config.models import Units
from sem.formats.conventions import in_metres
from sem.mesh.readers.files import MeshFault

KINDS = {"vp": "speed", "vs": "speed", "density": "density", "x": "length", "y": "length", "z": "length"}
KINDS["depth"] = "length"
FACTORS = {
    "length": {"m": 1.0, "km": 1e3},
    "speed": {"m/s": 1.0, "km/s": 1e3},
    "density": {"kg/m3": 1.0, "g/cm3": 1e3},
}
FARTHEST_KM = {"x": 20_040, "y": 20_040, "z": 6400, "depth": 6400}
"""Half way round the Earth, and down to its centre."""
_RESPELLINGS = [
    ("kilo", "k"), ("centi", "c"), ("met(er|re)s?", "m"), ("sec(ond)?s?", "s"), ("grams?|gm", "g"), ("cc", "cm3"),
    (r"\bper\b", "/"), (r"\*\*|[\^{}()]", ""), ("³", "3"), ("⁻", "-"), ("¹", "1"),
    (r"[ .*·]*(s|cm|m)-([13])$", r"/\1\2"), (r"s1$", "s"), (" ", ""),
]  # fmt: skip


def factor(name: str, stated: str | None, units: Units | None) -> float | None:
    """For the property or axis `name`, whose unit the file has `stated`. None if its unit is nowhere given."""
    if name not in KINDS:
        return 1.0
    kind = KINDS[name]
    unit = getattr(units, kind, None) or stated
    if unit is None:
        return None
    if kind == "length" and (metres := in_metres(unit)):
        return metres
    spelling = unit.lower()
    for pattern, replacement in _RESPELLINGS:
        spelling = re.sub(pattern, replacement, spelling)
    if spelling not in FACTORS[kind]:
        choices = " or ".join(FACTORS[kind])
        raise MeshFault(f"the unit of {name} is {unit!r}; if that means {choices}, say so with units: {{{kind}: ...}}")
    return FACTORS[kind][spelling]


def looks_like_kilometres(name: str, positions: Array, low: float, high: float) -> bool:
    """Whether a rising axis of no stated unit fits a mesh from `low` to `high` better as km than as m."""
    first, last = positions[[0, -1]]
    if max(-first, last) > FARTHEST_KM[name]:
        return False
    # Shares are compared, since hills stand above a model's top in either unit.
    as_metres, as_kilometres = (max(min(scale * last, high) - max(scale * first, low), 0) for scale in (1, 1000))
    return bool(as_kilometres - as_metres > 1e-3 * (high - low) or 0 < 200 * (last - first) < high - low)


def offer(name: str) -> str:
    """The remedy for numbers that are too small for SI units."""
    small, large = FACTORS[KINDS[name]]
    return (
        f"that looks like {large}, and no unit is stated. Add units: {{{KINDS[name]}: {large}}}, or {small} if so meant"
    )
