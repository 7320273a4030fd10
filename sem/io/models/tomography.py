"""SPECFEM3D's and SPECFEM2D's tomography files: four header rows, then one row for each sample with x fastest."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.config.medium import LOWEST_Q
from sem.input_files import FileError
from sem.io.models.contents import MAX_VALUES, GridAxis, ModelContents, Stored
from sem.io.models.headings import ELASTIC, USUAL_ORDER, Heading, columns_of, headings_in, usual_columns
from sem.io.models.text import blocks, rows_of, without_comments
from sem.io.rows import TextRows
from sem.mesh.mesh import format_position
from sem.text import plain_spaces

STIFFNESS_COLUMNS = (22, 24)
# Printing few digits may change a position by this fraction of the spacing, and a value by this fraction of itself.
POSITION_ROUNDING = 0.05
VALUE_ROUNDING = 1e-5
HEADER_ROWS = 4
_STARTS_WITH_NUMBER = re.compile(r"[\s,]*[-+]?\.?\d")
_SEMICOLONS = re.compile(r"\d *; *[-+.\d]")


def read_tomography(path: Path) -> ModelContents:
    texts = blocks(path)
    header, headings, start = _split_header(texts)
    axes, ranges = _header(header)
    dimension = len(axes)
    parts = (_samples(text, line, dimension + 3) for line, text in chain([start], texts))
    first = next(parts)
    shape = tuple(len(axis) for axis in reversed(axes.values()))
    total = math.prod(shape)
    width = int(first.widths[0]) - dimension
    if width in STIFFNESS_COLUMNS:
        raise first.error(0, "the rows hold 21 elastic constants, and only isotropic tomography files can be read")
    if width < 3:
        raise first.error(
            0, f"expected {' '.join(axes)} vp vs density, and perhaps Qp Qs; found {width + dimension} numbers"
        )
    named = columns_of(headings, dimension, width)
    # SPECFEM3D takes two more columns as Qp and Qs.
    layout = named or usual_columns(axes, 5 if width >= 5 else 3)
    columns = layout.places
    values = np.empty((len(columns), total), np.float32)
    done = 0
    has_fractions = np.zeros(width, bool)
    declared = f"the header declares {' × '.join(map(str, shape[::-1]))} = {total:,} rows"
    for rows in chain([first], parts):
        table = rows.table(dimension + width)
        if done + len(table) > total:
            raise rows.error(total - done, f"{declared}, but more follow; correct the header")
        positions, samples = np.hsplit(table, [dimension])
        _check_positions(rows, positions, list(axes.values()), done)
        _check_ranges(rows, samples, columns, ranges)
        values[:, done : done + len(table)] = samples[:, list(columns.values())].T
        has_fractions[3:] |= (samples[:, 3:] % 1 != 0).any(axis=0)
        done += len(table)
    if done < total:
        raise FileError(f"{declared}, but only {done:,} follow; the file is cut short, or its header is wrong")
    order = tuple(reversed(axes))
    properties = {
        key: Stored(order, shape, row.reshape(shape).__getitem__, layout.units.get(key))
        for key, row in zip(columns, values, strict=True)
    }
    unused = list(layout.unused)
    if not named:
        if width > 4 and values[3:].max() < LOWEST_Q and has_fractions[3:5].any():
            del properties["qp"], properties["qs"]  # too small for a Q, so perhaps Thomsen's parameters
        # Columns of whole numbers count or label the rows.
        others = range(len(properties), width)
        unused = [f"column {dimension + column + 1}" for column in others if has_fractions[column]]
    lines = {name: GridAxis(axes[name], heading.unit) for name, heading in zip(axes, layout.positions, strict=True)}
    return ModelContents(lines, properties, unused=tuple(unused), metres_by_format=True)


def read_ranges(path: Path) -> Array:
    """Return the header's ranges, as [(vp, vs, density), (lowest, highest)]. The samples are left unread."""
    return _header(_split_header(blocks(path))[0])[1]


def _split_header(texts: Iterator[tuple[int, str]]) -> tuple[TextRows, list[list[Heading]], tuple[int, str]]:
    """Return the four header rows, any lines of column headings, and the samples' first line and text.

    They are taken from the first of the blocks in `texts`.
    """
    _, text = next(texts, (1, ""))
    if re.search(r"#.*coordinate format.*lon\s*/\s*lat\s*/\s*depth", text, re.IGNORECASE):
        raise FileError("its coordinates are lon / lat / depth; models in degrees are read from NetCDF or HDF5")
    header = []
    headings = []
    rows = 0
    for number, match in enumerate(re.finditer(".*\n?", text), 1):
        line = _plain(without_comments(match[0])).strip()
        if not _STARTS_WITH_NUMBER.match(line):
            if names := headings_in(match[0], "x"):
                headings.append(names)
            header.append("")
        elif rows == HEADER_ROWS:
            return rows_of("\n".join(header)), headings, (number, text[match.start() :])
        else:
            header.append(_without_words(line, 2))
            rows += 1
    raise FileError("a tomography file has four header rows and then its samples, but this one ends before them")


def _samples(text: str, line: int, needed: int) -> TextRows:
    """Parse a block of samples that starts at `line`. Words may follow the first `needed` numbers of a row."""
    text = _plain(without_comments(text))
    try:
        return rows_of(text, line)
    except FileError:  # searching for words is slow, so it waits until there is one
        return rows_of(_without_words(text, needed), line)


def _plain(text: str) -> str:
    """Replace a spreadsheet's quotes and semicolons by blanks. Beside semicolons, a comma is a decimal mark."""
    text = plain_spaces(text).replace('"', " ")
    return text.replace(",", ".").replace(";", " ") if ";" in text and _SEMICOLONS.search(text) else text


def _without_words(text: str, needed: int) -> str:
    """Remove any words after a line's first `needed` numbers, since Fortran stops reading once it has those."""
    numbers = rf"^([ \t,]*(?:[-+.\d][-+.\deEdD]*[ \t,]+){{{needed},}}+)"
    return re.sub(rf"{numbers}(?!nan\b|inf\b|infinity\b|na\b|#)[^-+.\d\s].*", r"\1", text, flags=re.M | re.I)


def _header(rows: TextRows) -> tuple[dict[str, Array], Array]:
    """Return the axes, and the ranges of the values as [(vp, vs, density), (lowest, highest)]."""
    if rows.widths[0] < 4:
        raise rows.error(0, f"expected x0 y0 z0 x1 y1 z1, or x0 z0 x1 z1 in 2-D; found {rows.widths[0]} numbers")
    dimension = 3 if rows.widths[0] >= 6 and rows.widths[1:3].max() >= 3 else 2
    # Fortran does not read the numbers after those that it needs.
    needed = [2 * dimension, dimension, dimension, 6]
    rows.require_widths(np.maximum(rows.widths, needed))
    box, steps, sizes, ranges = (start + np.arange(count) for start, count in zip(rows.starts, needed, strict=False))
    starts, ends = rows.values[box].reshape(2, -1)
    spacings = rows.values[steps]
    counts = rows.whole(sizes).tolist()
    if min(counts) < 1 or math.prod(counts) * len(USUAL_ORDER) > MAX_VALUES:
        raise rows.error(2, f"the counts must be above zero, and make at most {MAX_VALUES // len(USUAL_ORDER):,} rows")
    names = "xyz" if dimension == 3 else "xz"
    axes = {}
    for name, start, end, spacing, count in zip(names, starts, ends, spacings, counts, strict=True):
        reached = start + (count - 1) * spacing
        if abs(reached - end) > POSITION_ROUNDING * abs(spacing) or (count > 1 and not spacing):
            raise rows.error(
                1,
                f"{count} samples {spacing:.9g} apart lead from {name} = {start:.9g} to {reached:.9g}, "
                f"but the header ends {name} at {end:.9g}; correct the header",
            )
        axes[name] = np.linspace(start, end, count)
    return axes, rows.values[ranges].reshape(3, 2)


def _check_positions(rows: TextRows, positions: Array, axes: list[Array], done: int) -> None:
    """Refuse a row that is not where the header puts it. `done` is the number of rows in earlier blocks."""
    indices = np.unravel_index(np.arange(done, done + len(positions)), [len(axis) for axis in axes], order="F")
    expected = np.column_stack([axis[index] for axis, index in zip(axes, indices, strict=True)])
    spacings = np.array([abs(axis[1] - axis[0]) if len(axis) > 1 else np.inf for axis in axes])
    for row in np.nonzero(np.abs(positions - expected) > POSITION_ROUNDING * spacings)[0][:1]:
        raise rows.error(
            row,
            f"this row is at {format_position(positions[row])}, but the header puts it at "
            f"{format_position(expected[row])}; correct the header, or list the rows with x fastest and z slowest",
        )


def _check_ranges(rows: TextRows, table: Array, columns: dict[str, int], ranges: Array) -> None:
    """Refuse a value outside the range that the header declares."""
    keys = [key for key in ELASTIC if key in columns]
    values = table[:, [columns[key] for key in keys]]
    ranges = ranges[[ELASTIC.index(key) for key in keys]]
    low, high = (ranges + VALUE_ROUNDING * np.abs(ranges) * [-1, 1]).T
    for row, column in np.argwhere((values < low) | (values > high))[:1]:
        raise rows.error(
            row,
            f"{keys[column]} is {values[row, column]:.9g}, outside the header's range of {ranges[column, 0]:.9g} "
            f"to {ranges[column, 1]:.9g}. SPECFEM would clip it; widen the range, or correct the value",
        )
