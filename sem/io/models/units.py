"""The spellings of units in files, and the factors that make them SI."""

import re

from sem.config.models import Units
from sem.input_files import FileError
from sem.io.conventions import in_metres
from sem.io.models.contents import GridAxis

KINDS = {
    "vp": "speed",
    "vs": "speed",
    "density": "density",
    "x": "length",
    "y": "length",
    "z": "length",
    "depth": "length",
}
FACTORS = {
    "length": {"m": 1.0, "km": 1e3},
    "speed": {"m/s": 1.0, "km/s": 1e3},
    "density": {"kg/m3": 1.0, "g/cm3": 1e3},
}
_RESPELLINGS = [
    ("kilo", "k"), ("centi", "c"), ("met(er|re)s?", "m"), ("sec(ond)?s?", "s"), ("grams?|gm|gr", "g"), ("cc", "cm3"),
    (r" +(below .*|above .*|[ab]\.?s\.?l\.?)$", ""),
    (r"\bper\b", "/"), (r"\*\*|[\^{}()]", ""), ("³", "3"), ("⁻", "-"), ("¹", "1"),
    (r"[ .*·]*(s|cm|dm|m)-([13])$", r"/\1\2"), (r"s1$", "s"), (" ", ""),
    ("^(mg/m3|t/m3|kg/dm3)$", "g/cm3"),  # the first is Mg/m3, since no medium is as light as milligrams
]  # fmt: skip


def factor(name: str, stated: str | None, units: Units | None) -> float | None:
    """Return the factor that converts the property or axis `name` to SI units, or None if its unit is nowhere given.

    The configured `units` override the unit that the file has `stated`.
    """
    if name not in KINDS:
        return 1.0
    kind = KINDS[name]
    unit = getattr(units, kind, None) or stated
    if not unit:
        return None
    if kind == "length" and (metres := in_metres(unit)):
        return metres
    spelling = unit.lower()
    for pattern, replacement in _RESPELLINGS:
        spelling = re.sub(pattern, replacement, spelling)
    if spelling not in FACTORS[kind]:
        choices = " or ".join(FACTORS[kind])
        raise FileError(f"the unit of {name} is {unit!r}; if that means {choices}, say so with units: {{{kind}: ...}}")
    return FACTORS[kind][spelling]


def axis_factor(name: str, axis: GridAxis, units: Units | None) -> float | None:
    """Return the `factor` of an axis, whose unit may also come from the file's coordinate system."""
    if axis.metres_per_unit and not (units and units.length):
        return axis.metres_per_unit
    return factor(name, axis.unit, units)


def offer(name: str) -> str:
    """Return the advice for numbers that are too small to be in SI units."""
    small, large = FACTORS[KINDS[name]]
    remedy = f"Add units: {{{KINDS[name]}: {large}}}, or {small} if so meant"
    return f"that looks like {large}, but would be read as {small}. {remedy}"
