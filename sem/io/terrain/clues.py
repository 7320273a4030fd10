"""What a terrain file says of its values: their unit, their direction, and the level that they count from."""

import re
from collections.abc import Mapping
from enum import IntEnum
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from sem.io.conventions import LENGTHS, heading_words
from sem.io.datum import stated_level
from sem.io.gridded.projection import vertical_axis
from sem.io.terrain.frame import coordinate_system

US_SURVEY_FOOT = 1200 / 3937
_LENGTHS = {
    **LENGTHS,
    **dict.fromkeys(["cm", "centimetre", "centimetres", "centimeter", "centimeters"], 0.01),
    **dict.fromkeys(["dm", "decimetre", "decimetres", "decimeter", "decimeters"], 0.1),
    **dict.fromkeys(["mm", "millimetre", "millimetres", "millimeter", "millimeters"], 0.001),
    **dict.fromkeys(["ftus", "usft"], US_SURVEY_FOOT),
    **dict.fromkeys(["masl", "mamsl", "mbsl", "mbgl", "mbsf"], 1.0),
}
OTHER_UNITS = re.compile(r"fathom|yard|\byd\b|mile|gal\b|/|\b(m?s|m?sec|(milli)?seconds?|twtt?)\b", re.IGNORECASE)
"""Units for which no value of the key `units` is right. Seismic horizons often come in two-way time."""
_DOWN = re.compile(r"depth|\b(dep|below|tvdss|m?bgl|mbsf|m?bsl)\b")
_UP = re.compile(r"\b(elevations?|elev|heights?|altitudes?|topography|topo|above|asl|masl|mamsl)\b")
_ABOVE = re.compile(r"(above|relative to) (the )?(ground|sea ?floor|sea ?bed)")
_SOUNDINGS = re.compile(r"\b(bathy|sounding)")  # these come with either sign
_POSITIVE = re.compile(r"\bpositive (up|down)")
_THICKNESS = re.compile(r"thick(ness|s?\b)|isopach|isochore|\bthk\b")
# Maps with no more than such a name mostly hold the thickness of the sediments, or a depth below the ground.
_COVER = re.compile(r"\b(globsed|sed|sediments?|overburden|z ?1 ?p? ?0|z ?2 ?p? ?5)\b")
_BOUNDARY = re.compile(r"\b(base|bottom|top|surface|interface|horizon|z)\b")
# Geologists count these from the ground about as often as from sea level.
_BURIED = re.compile(r"basement|bedrock|sediment|basin|depth to (?!(the )?sea ?(floor|bed))")


class Weight(IntEnum):
    """How far a clue is trusted."""

    HINT = 0
    """A title or a file's name. It may be about something else, so it can only raise a doubt."""
    NAME = 1
    """What the values are called."""
    STATEMENT = 2
    """An attribute or a coordinate system that exists to say this."""


class Clue(NamedTuple):
    """What one part of a file says. Whatever it leaves open is None."""

    origin: str
    """The part of the file that the clue comes from, as a message names it."""
    weight: Weight
    metres: float | None = None
    downwards: bool | None = None
    datum: Literal["zero", "ground", "either"] | None = None
    """The level that depths are measured from. A thickness counts from the ground, or from a buried layer's top."""
    unknown_unit: str | None = None


def length_of(unit: str) -> float | None:
    """Return the metres in a unit such as `km`, `US survey foot` or `metres below sea level`, or else None."""
    words = heading_words(unit)
    bare = [word for word in words if word not in ("us", "u", "s", "survey", "international", "intl")]
    if not bare or (metres := _LENGTHS.get(bare[0])) is None:
        return None
    if metres == LENGTHS["ft"]:
        return US_SURVEY_FOOT if {"us", "survey"} & set(words) else metres
    # A speed or an area also begins with a length.
    return None if re.search(r"[/^*]", unit) or {"s", "per"} & set(words) else metres


def from_words(origin: str, text: str, weight: Weight) -> Clue:
    """Return the clue in a name or a description, such as `depth_ft` or `Sediment thickness (km)`."""
    words = heading_words(text)
    phrase = " ".join(words)
    units = [*re.findall(r"[(\[]([^)\]]*)", text), *re.findall(r"\bin (\w+)", phrase)]
    # A unit after a number is the grid's spacing, as in "Elevation at 1 km".
    # One at the start is more likely a fort, as in "ft_collins".
    bare = [word for before, word in pairwise(["", *words]) if not before.isdigit() and (before or len(words) == 1)]
    units += [word for word in bare if word in ("ft", "feet", "ftus", "usft") or word == words[-1]]
    clue = Clue(f"{origin}, {text[:60]!r},", weight, next(filter(None, map(length_of, units)), None))
    level = stated_level(phrase)
    from_ground = level in ("ground", "sea floor")
    thickness = bool(_THICKNESS.search(phrase))
    up = bool(_UP.search(re.sub(r"(below|beneath|under|from|relative to) (the )?topo\w*", "", phrase)))
    down = thickness or bool(_DOWN.search(phrase))
    if positive := _POSITIVE.search(phrase):
        down = positive[1] == "down"
    elif not (down or up) and (_SOUNDINGS.search(phrase) or (_COVER.search(phrase) and not _BOUNDARY.search(phrase))):
        return clue._replace(weight=Weight.HINT, downwards=True)
    elif down == up:
        return clue
    if not down:
        return clue._replace(downwards=False, datum="ground" if from_ground and _ABOVE.search(phrase) else None)
    if thickness or from_ground:
        return clue._replace(downwards=True, datum="ground")
    if level == "sea level":
        return clue._replace(downwards=True, datum="zero")
    return clue._replace(downwards=True, datum="either" if _BURIED.search(phrase) else None)


def from_attributes(attributes: Mapping[str, Any]) -> list[Clue]:
    """Return the clues in the CF attributes of a NetCDF variable, which GDAL also copies to a GeoTIFF band.

    A band's own unit is its `unit_type`.
    """
    texts = {key.lower(): str(value).strip() for key, value in attributes.items() if value is not None}
    names = "standard_name", "long_name", "netcdf_varname"
    clues = [from_words(f"its {key}", texts[key], Weight.NAME) for key in names if texts.get(key)]
    if (positive := texts.get("positive", "").lower()) in ("up", "down"):
        clues.append(Clue(f"its attribute positive: {positive}", Weight.STATEMENT, downwards=positive == "down"))
    clues.append(from_words("its description", texts.get("description", ""), Weight.HINT))
    if "positive down" in texts.get("comment", "").lower():
        clues.append(Clue("its comment", Weight.HINT, downwards=True))
    if code := re.fullmatch(r"(?:EPSG:)?(\d+)", texts.get("vert_crs_epsg", "")):  # as NOAA's grids have it
        clues += from_system(coordinate_system(f"EPSG:{code[1]}"))
    return from_unit(texts.get("unit_type")) + clues + from_unit(texts.get("units") or texts.get("unit"))


def from_file_attributes(attributes: Mapping[str, Any]) -> list[Clue]:
    """Return the hints in the attributes of a whole file, which may be about another of its variables."""
    clues = []
    for key, value in attributes.items():
        name, text = key.removeprefix("nc_global#"), str(value).strip()
        if name in ("title", "tifftag_imagedescription"):
            clues.append(from_words("its title", text, Weight.HINT))
        elif re.fullmatch(r"(geospatial_)?(vertical|elevation|z)_?units?", name):
            clues.append(Clue(f"its attribute {key}", Weight.HINT, length_of(text)))
        elif name == "geospatial_vertical_positive" and text.lower() == "down":
            clues.append(Clue(f"its attribute {key}", Weight.HINT, downwards=True))
    return clues


def from_unit(unit: str | None) -> list[Clue]:
    """Return the clues in a stated unit: its length, and any direction that it names."""
    if not unit:
        return []
    metres = length_of(unit)
    clue = from_words("its unit", unit, Weight.STATEMENT)
    # The rest of a unit such as "metres below sea level" counts as a name does.
    direction = clue._replace(weight=Weight.NAME, metres=None)
    return [Clue(clue.origin, Weight.STATEMENT, metres, unknown_unit=None if metres else unit), direction]


def from_system(system: Any) -> list[Clue]:
    """Return the clues in a `pyproj.CRS`, which may be None."""
    if system is None:
        return []
    origin = f"the coordinate system {system.name!r}"
    if axis := vertical_axis(system):
        return [Clue(origin, Weight.STATEMENT, axis.unit_conversion_factor, axis.direction == "down", "zero")]
    return feet_hint(origin, system.axis_info[0].unit_name)


def feet_hint(origin: str, horizontal_unit: str) -> list[Clue]:
    """Return a hint if the positions are in feet, since the heights of such maps may be in feet or in metres."""
    metres = length_of(horizontal_unit)
    return [Clue(origin, Weight.HINT, metres)] if metres in (LENGTHS["ft"], US_SURVEY_FOOT) else []
