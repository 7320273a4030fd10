"""What the lines above a text file's numbers say of its columns."""

import re
from typing import NamedTuple

from sem.config.mesher import Surface
from sem.config.values import shown
from sem.input_files import FileError
from sem.io.acquisition.columns import POSITIONS, Column, column_of
from sem.io.conventions import heading_words
from sem.io.terrain.clues import length_of
from sem.io.text import MAX_TITLES, Line, is_comment, split_headings, trimmed

# These would mean something else in a list of stations.
_NAMES = {**dict.fromkeys(["distance", "offset"], "x"), **dict.fromkeys(["height", "topography", "topo"], "z")}
# A longer heading of the values has one of the first words, and otherwise only the second or a unit.
_MEASURE = re.compile(r"\w*(depth|thickness|thick|elevation|height)s?|elev|isopach|isochore|z")
_QUALIFIER = re.compile(
    r"to|of|the|in|below|above|total|mean|layer|top|base|bottom|water|sea|floor|bed|level|seafloor|seabed|msl|ground"
    r"|land|surface|ice|soil|sed|sediments?|sedimentary|basin|basement|bedrock|crust|crustal|moho|us|survey"
    r"|asl|bsl|amsl|bgl|navd\d*|ngvd\d*|egm\d*"
)


class TerrainHeader(NamedTuple):
    places: list[int]
    """The column indices of x, of y if there is one, and of the value."""
    width: int
    """The number of cells in a row."""
    positions: list[Column]
    """The columns of x, and of y if there is one."""
    heading: str = ""
    """The heading of the column of values."""
    lines: tuple[int, ...] = ()
    """The line numbers of the header and of any row of units. There are none if the file has no header."""


def is_header(text: str) -> bool:
    """Return whether a line names at least two columns that a terrain file may have."""
    return any(_count_known(headings) >= 2 for headings in _splits(text))


def read_header(lines: list[Line], widths: set[int], dimension: int, surface: Surface, on_earth: bool) -> TerrainHeader:
    """Find the header of rows whose number of cells is among `widths`.

    A mesh that is `on_earth` prefers degrees to x and y. A header that is understood only in part is refused, since the
    rest may hold a sign, an order or a unit.
    """
    lines = lines[-MAX_TITLES:]
    degrees = surface.crs.lower() in ("degrees", "epsg:4326") if surface.crs else on_earth
    # A comment is the header only if no plain line is, as NumPy writes it.
    for commented in (False, True):
        rows = [row for row in reversed(range(len(lines))) if is_comment(lines[row][1]) == commented]
        for row in rows:
            for headings in _splits(lines[row][1]):
                if len(headings) in widths and (places := _choose(headings, dimension, surface, degrees)):
                    headings, unit_lines = _with_units(headings, places, lines[row + 1 :])
                    positions = [column for place in places[:-1] if (column := _column(headings[place]))]
                    return TerrainHeader(
                        places, len(headings), positions, headings[places[-1]], (lines[row][0], *unit_lines)
                    )
        for row in rows:
            _refuse_if_header(lines[row], widths, dimension, surface)
    if surface.variable:
        raise FileError(f"it has no header, so no column {surface.variable!r}")
    return TerrainHeader(list(range(dimension + 1)), dimension + 1, [Column(key, "", 1.0) for key in "xy"[:dimension]])


def _column(heading: str) -> Column | None:
    """Return the column that a heading names.

    Every column of values gets the key z, and the clues say later what its values mean.
    """
    column = column_of(heading, _NAMES)
    if column and column.key in ("x", "y", "longitude", "latitude"):
        return column
    words = [word for word in heading_words(heading) if not (_QUALIFIER.fullmatch(word) or length_of(word))]
    is_value = (column and column.key in POSITIONS) or (len(words) == 1 and _MEASURE.fullmatch(words[0]))
    return Column("z", "", 1.0) if is_value else None


def _count_known(headings: list[str]) -> int:
    return sum(_column(heading) is not None for heading in headings)


def _splits(text: str) -> list[list[str]]:
    """Split a line by every separator, since a header need not have the separator of the rows.

    Each split comes with and without its empty cells, which may be padding or the unnamed index that pandas writes.
    """
    splits = []
    for headings in split_headings(text).values():
        splits += [trimmed(headings), [heading for heading in headings if heading]]
    return splits


def _choose(headings: list[str], dimension: int, surface: Surface, degrees: bool) -> list[int] | None:
    """Return the column indices of x, any y and the value, or None if the headings do not settle them."""
    keys = [column.key if (column := _column(heading)) else None for heading in headings]
    choices = [["x"]] if dimension == 1 else [["x", "y"], ["longitude", "latitude"]]
    choices = [choice for choice in choices if all(keys.count(key) == 1 for key in choice)]
    if not choices or {"unit", "units"} & {heading.lower() for heading in headings}:
        return None
    places = [keys.index(key) for key in choices[-1 if degrees else 0]]
    # The y of a profile is its height.
    values = [place for place, key in enumerate(keys) if key == "z" or (key == "y" and dimension == 1)]
    # The values' heading can be anything once the configuration says all that it could.
    if surface.units and (surface.depths is not None or surface.depth_from) and (surface.variable or not values):
        values += [place for place, key in enumerate(keys) if key is None]
    if surface.variable:
        values = [place for place in values if heading_words(headings[place]) == heading_words(surface.variable)]
    return [*places, *values] if len(values) == 1 else None


def _with_units(headings: list[str], places: list[int], below: list[Line]) -> tuple[list[str], list[int]]:
    """Return the headings joined with any rows of units below them, and the line numbers of those rows."""
    unit_lines = []
    for line, text in below:
        rows = [units for units in _splits(text) if len(units) == len(headings)]
        joined = [[f"{heading} {unit}" for heading, unit in zip(headings, units, strict=True)] for units in rows]
        if understood := [candidate for candidate in joined if all(_column(candidate[place]) for place in places)]:
            headings = understood[0]
            unit_lines.append(line)
        elif not is_comment(text) and any(map(str.isalnum, text)):
            cause = f"{shown(text.strip())} is below the header, but is not a row of numbers or of known units"
            raise FileError(f"line {line}: {cause}; correct it, or put # before it")
    return headings, unit_lines


def _refuse_if_header(line: Line, widths: set[int], dimension: int, surface: Surface) -> None:
    """Refuse a line that looks like a header but could not be understood, and say why."""
    number, text = line
    # Such a line is split where that gives the right count, or else the most names.
    fits, known, headings = max(
        (len(headings) in widths, _count_known(headings), headings) for headings in _splits(text)
    )
    if fits + known < (2 if is_comment(text) else 1):
        return
    unknown = [heading for heading in headings if heading and not _column(heading)]
    values = [heading for heading in headings if (column := _column(heading)) and column.key == "z"]
    if fits and surface.variable and heading_words(surface.variable) not in map(heading_words, headings):
        raise FileError(f"line {number}: it has no column {surface.variable!r}. It has: {', '.join(headings)}")
    if fits and len(values) > 1 and known >= dimension + len(values) and not surface.variable:
        raise FileError(f"line {number}: say with variable which column holds the surface: {', '.join(values)}")
    if not fits:
        cause = f"the header {shown(text.strip())} has {len(headings)} cells for {max(widths)} columns"
    elif unknown:
        cause = f"unknown column or unit in {' and '.join(map(shown, unknown[:4]))}"
    else:
        cause = f"the columns {shown(text.strip())} do not go together"
    places = "x and y, or longitude and latitude" if dimension == 2 else "x, as the mesh is 2-D"
    remedy = f"Name the columns {places}, and elevation or depth or thickness, with any unit as in depth_km"
    other = "add such a header below it" if is_comment(text) else "put # before it"
    raise FileError(f"line {number}: {cause}. {remedy}. If this line is no header, {other}")
