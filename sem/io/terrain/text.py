"""Terrain from columns of text: x y z on a grid or scattered, or x z in 2-D."""

import re
import warnings
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.config.values import shown
from sem.input_files import FileError
from sem.io.conventions import in_metres
from sem.io.terrain.area import Area
from sem.io.terrain.clues import Clue, Weight, feet_hint, from_words
from sem.io.terrain.frame import DEGREES, Frame
from sem.io.terrain.header import TerrainHeader, is_header, read_header
from sem.io.terrain.samples import GriddedSamples, Scatter, TerrainContents, with_holes
from sem.io.text import (
    MAX_TITLES,
    STARTS_AS_NUMBER,
    Line,
    has_decimal_commas,
    number_in,
    read_lines,
    row_cells,
    separator_of,
    trimmed,
    without_comment,
)
from sem.mesh.mesh import format_position

# Spreadsheets group digits with a space that does not break, as in 12 500,5.
_GROUPED_DIGITS = re.compile(r"[-+−]?[0-9]{1,3}(?: [0-9]{3})+(?:[.,][0-9]*)?")


def read_text_terrain(path: Path, surface: Surface, area: Area) -> TerrainContents:
    """Read a text file of terrain, as a grid if its points form one and otherwise as scattered points."""
    lines = read_lines(path)
    dimension = area.dimension
    first = _first_row(lines)
    titles = lines[:first]
    rows = lines[first:]
    if any(text.lower().split()[0] == "ncols" for _, text in titles):  # three columns would pass for x, y and z
        raise FileError("it is an Esri ASCII grid; convert it to GeoTIFF, as gdal_translate does")
    separator = _separator(rows[0][1])
    sample = [_cells(path, line, text, separator) for line, text in rows[:MAX_TITLES]]
    if separator == "\t":  # tabs may be doubled to align the columns
        sample += [[cell for cell in cells if cell] for cells in sample]
    widths = {*map(len, sample), *(len(trimmed(cells)) for cells in sample)}
    header = read_header(titles, widths, dimension, surface, area.geography is not None)
    table = _numbers(path, rows, separator, header).T
    places = table[:-1]
    values = with_holes(table[-1])
    angles = header.positions[0].key == "longitude"
    frame = Frame(area, surface.crs or (DEGREES if angles else None))
    for positions, column in zip(places, header.positions, strict=True):
        positions *= column.scale if angles else frame.from_unit(in_metres(column.unit))
    if frame.in_degrees and abs(places[1]).max() > 90:
        raise FileError("its latitudes exceed 90°; the columns are longitude, latitude and height, or need a header")
    return TerrainContents(_samples(frame, places, values), list(places), _clues(header, titles), frame.system)


def _clues(header: TerrainHeader, titles: list[Line]) -> list[Clue]:
    clues = [from_words("its column", header.heading, Weight.NAME)]
    clues += feet_hint("its column of x", header.positions[0].unit)
    for line, text in titles[-MAX_TITLES:]:
        if line not in header.lines:
            clues.append(from_words(f"line {line}", text.strip()[:200], Weight.HINT))
    return clues


def _first_row(lines: list[Line]) -> int:
    """Return the index of the first row of numbers. Below a header, such a row may begin with a name."""
    after_header = False
    starts = (index for index, (_, text) in enumerate(lines) if STARTS_AS_NUMBER.match(text.lstrip()))
    for index, (_, text) in enumerate(lines[: MAX_TITLES + 1]):
        cells = re.split(r'[\s,;|"]+', without_comment(text[:2000]))
        if np.isfinite([number_in(cell) for cell in cells]).sum() >= 2:
            if after_header:
                return index
            if STARTS_AS_NUMBER.match(text.lstrip()) and not any(re.match(r"[^\W\d_]{4}", cell) for cell in cells):
                break
        after_header = after_header or is_header(text)
    if (first := next(starts, None)) is None:
        raise FileError("it holds no rows of numbers; GeoTIFF and NetCDF files need the suffix .tif or .nc")
    return first


def _separator(row: str) -> str:
    """Return the separator that a row uses. A space stands for any run of blanks."""
    sample = without_comment(row)
    if (separator := separator_of(sample, ";|")) != " ":
        return separator
    # Tabs alone part the cells if these have blanks of their own, as names and grouped digits do.
    cells = [cell.strip() for cell in sample.split("\t")]
    return "\t" if len(cells) > 1 and not any(re.search(r"[0-9] +[-+.0-9]", cell) for cell in cells) else " "


def _cells(path: Path, line: int, text: str, separator: str) -> list[str]:
    """Return a row's cells, without the blanks that group digits."""
    cells = row_cells(path, line, without_comment(text), separator)
    cells = [" ".join(cell.split()) for cell in cells]
    return [cell.replace(" ", "") if _GROUPED_DIGITS.fullmatch(cell) else cell for cell in cells]


def _numbers(path: Path, lines: list[Line], separator: str, header: TerrainHeader) -> Array:
    """Return the table [row, (x, any y, value)], in which only a value may be NaN."""
    count = len(header.places)
    width = header.width
    try:  # most files are plain, and this is twenty times as quick
        with warnings.catch_warnings(action="ignore"):
            table = np.loadtxt(
                [text for _, text in lines], delimiter=separator.strip(" ") or None, comments=None, ndmin=2
            )
        if table.shape[1] == width:
            table = table[:, header.places]
            if np.isfinite(table[:, :-1]).all() and not np.isinf(table).any():
                return table
    except ValueError:
        pass
    rows = []
    for line, text in lines:
        cells = trimmed(_cells(path, line, text, separator))
        if width == count:  # with no other columns, an empty cell can only be padding
            cells = [part for cell in cells for part in (cell.split() if separator == "\t" else [cell]) if part]
        if any(cells):
            # Between blanks, a missing cell would shift the others.
            fits = len(cells) == width or (separator != " " and max(header.places) < len(cells) < width)
            rows.append((line, text, [cells[place] for place in header.places] if fits else []))
    commas = has_decimal_commas(path, [(line, cell) for line, _, cells in rows for cell in cells])
    table = np.empty((len(rows), count))
    for row, (line, text, cells) in enumerate(rows):
        numbers = [number_in(cell, commas) for cell in cells]
        if not cells or not np.isfinite(numbers[: -1 if cells[-1].lower() == "nan" else None]).all():
            names = "x, y and z" if count == 3 else "x and z, as the mesh is 2-D"
            among = f", among {width} cells" if width > count else ""
            cause = f"line {line}: expected {count} numbers, {names}{among}; found {shown(text.strip())}"
            if not header.lines and len(trimmed(_cells(path, line, text, separator))) > count:
                cause += ". Other columns need a header that names them all"
            raise FileError(cause)
        table[row] = numbers
    return table


def _samples(frame: Frame, places: Array, values: Array) -> GriddedSamples | Scatter:
    axes, indices = zip(*(np.unique(coordinates, return_inverse=True) for coordinates in places), strict=True)
    shape = tuple(map(len, axes))
    keys = np.asarray(np.ravel_multi_index(indices, shape))
    order = np.argsort(keys, kind="stable")
    if (clashes := (np.diff(keys[order]) == 0) & (abs(np.diff(values[order])) > 0)).any():
        first, second = order[clashes.argmax() :][:2]
        position = format_position(places[:, first])
        raise FileError(f"it gives two values at {position}: {values[first]:.9g} and {values[second]:.9g}")
    # A few corners and a middle also fill half of a lattice, but are no grid with holes.
    most_nodes = len(values) if min(shape) < 5 else 2 * len(values)
    if np.prod(shape) > most_nodes:
        places = frame.to_mesh(places)
        reached = np.isfinite(places).all(axis=0)
        return Scatter(places[:, reached], values[reached])
    grid = np.full(shape, np.nan)
    grid[indices] = values
    return GriddedSamples(frame, axes, grid.__getitem__)
