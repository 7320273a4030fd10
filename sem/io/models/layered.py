"""TauP's 1-D models: rows of depth, vp, vs and density in km, km/s and g/cm³, and in `.nd` files perhaps Qp and Qs."""

import re
from pathlib import Path

import numpy as np

from sem.config.values import NUMBER
from sem.input_files import FileError
from sem.io.datum import stated_level
from sem.io.models.contents import GridAxis, ModelContents, Stored
from sem.io.models.headings import Heading, columns_of, headings_in, usual_columns
from sem.io.models.text import BLOCK, blocks, rows_of, without_comments
from sem.text import plain_spaces

UNITS = {"vp": "km/s", "vs": "km/s", "density": "g/cm3"}
TITLES = 2
"""A `.tvel` file starts with up to this many title lines."""
_DEPTH = r"dep(?!.*top)|[dhz]$"
_FIRST_COLUMN = r"dep|top|thick|thk|rad|[dhzr]$"
_STARTS_WITH_NUMBER = re.compile(r'[\s,;"]*[-+]?[.,]?\d')
_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9])")
# Words may follow the numbers of a row. NaN and its like are damaged numbers.
_REMARK = re.compile(r"""(?<=[0-9.])[\s;,"]+\(?(?!(?:nan|inf|infinity|na)\b)[^\W\d]{2}.*""", re.IGNORECASE)


def read_nd(path: Path) -> ModelContents:
    # A line of words names the discontinuity that follows.
    names = re.compile(r"[\s\"';,]*(?!(?:nan|inf|infinity|na)\b)[^\W\d]\D*", re.IGNORECASE)
    lines, headers = _lines(path)
    return _contents(["" if names.fullmatch(line) else line for line in lines], headers, (4, 6))


def read_tvel(path: Path) -> ModelContents:
    lines, headers = _lines(path)
    for index in [index for index, line in enumerate(lines) if line.strip(' \t;,"')][:TITLES]:
        words = re.sub('[,;"]', " ", _REMARK.sub("", lines[index])).split()
        if sum(bool(NUMBER.fullmatch(word)) for word in words) >= max(len(words) - 1, 3):  # a row, if a damaged one
            break
        lines[index] = ""
    return _contents(lines, headers, (4,))


def _lines(path: Path) -> tuple[list[str], list[list[Heading]]]:
    """Return the file's lines, with comments and headers blanked, and the headers."""
    parts = blocks(path)
    _, text = next(parts, (1, ""))
    if next(parts, None):
        raise FileError(f"is larger than the limit of {BLOCK // 10**6} MB for a 1-D model")
    text = plain_spaces(text)
    lines = without_comments(text).split("\n")
    headers = []
    for index, line in enumerate(text.split("\n")):
        if _STARTS_WITH_NUMBER.match(line):
            break
        if headings := headings_in(line, _FIRST_COLUMN):
            headers.append(headings)
            lines[index] = ""
    return lines, headers


def _with_decimal_points(lines: list[str]) -> list[str]:
    """Return the rows with decimal points, and blanks or commas between the numbers, however they were saved."""
    lines = [re.sub(r'"\s*,\s*"', " ", line).replace('"', " ").replace(";", " ") for line in lines]
    marked = [number for number, line in enumerate(lines, 1) if _has_decimal_comma(line)]
    if not marked:
        return lines
    for number, line in enumerate(lines, 1):
        if "." in line:
            raise FileError(f"line {marked[0]}: it has a decimal comma, but line {number} has a point; use one mark")
    return [_DECIMAL_COMMA.sub(".", line) for line in lines]


def _has_decimal_comma(line: str) -> bool:
    """Whether a row's commas mark decimals, as they do where blanks alone separate the columns."""
    words = line.split()
    return len(words) > 3 and bool(_DECIMAL_COMMA.search(line)) and all(word.strip(",") == word for word in words)


def _contents(lines: list[str], headers: list[list[Heading]], widths: tuple[int, ...]) -> ModelContents:
    """Parse the rows of a 1-D model. Without a header, their number of columns must be one of the `widths`."""
    rows = rows_of("\n".join(_with_decimal_points([_REMARK.sub("", line) for line in lines])))
    if len(rows) < 2:
        raise FileError("expected two or more rows of depth, vp, vs and density")
    width = int(np.median(rows.widths))
    named = columns_of(headers, 1, width - 1)
    depths, *columns = (rows.table(width) if named else rows.table(*widths)).T
    named = named or usual_columns(["depth"], len(columns))
    depth = named.positions[0]
    if not re.match(_DEPTH, depth.name, re.IGNORECASE):
        raise FileError(
            f"its first column is {depth.name!r}, but the format has depths, with values that vary linearly from row "
            "to row. For uniform layers, give each a row at its top and a row at its bottom"
        )
    for row in np.flatnonzero(np.diff(depths) < 0)[:1] + 1:
        raise rows.error(row, f"the depth {depths[row]:g} follows {depths[row - 1]:g}; list the rows from the top down")
    properties = {
        key: Stored(("depth",), depths.shape, columns[place].__getitem__, named.units.get(key) or UNITS.get(key))
        for key, place in named.places.items()
    }
    axis = GridAxis(depths, depth.unit or "km", level=stated_level(f"{depth.name} {depth.remark}"))
    return ModelContents({"depth": axis}, properties, unused=named.unused)
