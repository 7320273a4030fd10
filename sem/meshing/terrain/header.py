"""What the lines above a text file's numbers say of its columns."""

from sem.config.mesher import Surface
from sem.config.values import shown
from sem.formats.columns import POSITIONS, Column, column_of
from sem.formats.conventions import HORIZONTAL
from sem.formats.sheets import MOST_TITLES, split_headings
from sem.formats.text import Line, is_comment
from sem.meshing.terrain.frame import TerrainFault

# These would mean something else in a list of stations.
_NAMES = {
    **dict.fromkeys(["distance", "offset"], "x"),
    **dict.fromkeys(["height", "groundelevation", "surfaceelevation", "topography", "topo"], "z"),
    **dict.fromkeys(["waterdepth", "seafloordepth"], "depth"),
}

Layout = list[tuple[int, Column]]  # for x, y and the value: its place in a row, and what it holds


def terrain_column(heading: str) -> Column | None:
    column = column_of(heading, _NAMES)
    return column if column and column.key in POSITIONS else None


def read_header(lines: list[Line], dimension: int, surface: Surface) -> Layout:
    """Refuses a header that it understands only in part, since the rest may hold a sign, an order or a unit."""
    lines = lines[-MOST_TITLES:]
    # A comment is the header only if no plain line is, as NumPy writes it.
    for commented in (False, True):
        rows = [row for row in reversed(range(len(lines))) if is_comment(lines[row][1]) == commented]
        for row in rows:
            for headings in _splits(lines[row][1]):
                if _layout(headings, dimension, surface):
                    return _with_units(headings, lines[row + 1 :], dimension, surface)
        for row in rows:
            _refuse_if_header(lines[row], dimension)
    return [(place, Column(key, "", 1.0)) for place, key in enumerate("xyz" if dimension == 2 else "xz")]


def _splits(text: str) -> list[list[str]]:
    """By every separator, since a header need not have that of the rows."""
    return [[heading for heading in headings if heading] for headings in split_headings(text).values()]


def _layout(headings: list[str], dimension: int, surface: Surface) -> Layout | None:
    if len(headings) != dimension + 1:
        return None
    # The values' heading can be anything once the configuration says all that it could.
    unknown = Column("z", "", 1.0) if surface.units and surface.depths is not None else None
    found = {}
    for place, heading in enumerate(headings):
        if (column := terrain_column(heading) or unknown) is None:
            return None
        # The y of a profile is its height.
        found[min(HORIZONTAL.get(column.key, dimension), dimension)] = place, column
    if len(found) <= dimension:
        return None
    layout = [found[axis] for axis in range(dimension + 1)]
    angles = sum(column.key in ("longitude", "latitude") for _, column in layout)
    return layout if angles == 0 or (angles == dimension and layout[0][1].key == "longitude") else None


def _with_units(headings: list[str], below: list[Line], dimension: int, surface: Surface) -> Layout:
    """Units may have a row of their own."""
    for line, text in below:
        rows = [units for units in _splits(text) if len(units) == len(headings)]
        joined = [[f"{heading} {unit}" for heading, unit in zip(headings, units, strict=True)] for units in rows]
        if understood := [each for each in joined if all(map(terrain_column, each))]:
            headings = understood[0]
        elif not is_comment(text) and any(map(str.isalpha, text)):
            cause = f"{shown(text.strip())} is below the header, but is not a row of numbers or of known units"
            raise TerrainFault(f"line {line}: {cause}; correct it, or put # before it")
    layout = _layout(headings, dimension, surface)
    assert layout
    return layout


def _refuse_if_header(line: Line, dimension: int) -> None:
    number, text = line
    # Such a line is split where that gives the right count, or else the most names.
    fits, known, headings = max(
        (len(headings) == dimension + 1, sum(bool(terrain_column(heading)) for heading in headings), headings)
        for headings in _splits(text)
    )
    if fits + known < (2 if is_comment(text) else 1):
        return
    unknown = [heading for heading in headings if not terrain_column(heading)]
    if not fits:
        cause = f"the header {shown(text.strip())} has {len(headings)} cells for {dimension + 1} columns"
    elif unknown:
        cause = f"unknown column or unit in {shown(unknown[0])}"
    else:
        cause = f"the columns {shown(text.strip())} do not go together"
    places = "x and y, or longitude and latitude" if dimension == 2 else "x"
    remedy = f"Name the columns {places}, and elevation or depth, with any unit as in depth_km"
    other = "add such a header below it" if is_comment(text) else "put # before it"
    raise TerrainFault(f"line {number}: {cause}. {remedy}. If this line is no header, {other}")
