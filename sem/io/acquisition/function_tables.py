"""Reading a time function from a text file whose first column is the time."""

import math
import re
from functools import lru_cache
from itertools import dropwhile, pairwise
from operator import not_
from pathlib import Path

from sem.config import limits
from sem.config.acquisition import check_samples
from sem.config.values import InvalidValueError, shown
from sem.errors import InputError
from sem.input_files import naming, open_text
from sem.io.acquisition.extra_columns import NOTES, UNCERTAINTIES
from sem.io.acquisition.remarks import count_numbers
from sem.io.conventions import heading_words
from sem.io.text import (
    STARTS_AS_NUMBER,
    WORD,
    Line,
    Row,
    has_decimal_commas,
    lines_of,
    number_in,
    refusal,
    row_cells,
    separator_of,
    split_headings,
    trimmed,
    without_comment,
)

_TIME_HEADER = re.compile(r"(?:t|times?)(?:[\s_(\[]+(?P<unit>[mµu]?s|[mµu]?sec|seconds|min)[)\]]?)?", re.IGNORECASE)
_POINT_OR_OTHER_SEPARATOR = re.compile(r"[.;]|\d\s+[-\d]")
_VALUE_HEADER = re.compile(
    r"val|amp|force|moment|stf|source|signal|wavelet|slip|rate|press|disp|vel|acc|scale|factor|east|north|up\b"
    r"|[fm][xyzen]|[aefmnpsuvxyz](?![a-z])",
    re.IGNORECASE,
)


def read_table(path: Path, column: int | None = None) -> tuple[list[float], list[float]]:
    """Return the checked times and values of a table, which may have titles above its samples.

    `column` is the column of the values, counted from 1.
    """
    with naming(path), open_text(path, limits.TABLE_BYTES) as stream:
        times, values = _parse(path, stream.read(), column)
    return list(times), list(values)


@lru_cache(4)  # many sources and shots share a table; keyed by its content, a changed file is never missed
def _parse(path: Path, content: str, column: int | None) -> tuple[list[float], list[float]]:
    header, rows = _rows(path, lines_of(content.split("\n")))
    if not rows:
        raise InputError(f"{path}: found no rows of two numbers, a time and a value")
    time_place, value_place = _places(path, header, rows, column)
    pairs = [(line, cell) for line, _, cells in rows for cell in _pair(cells, time_place, value_place)]
    decimal_commas = has_decimal_commas(path, pairs)
    times: list[float] = []
    values: list[float] = []
    for row in rows:
        time, value = (number_in(cell, decimal_commas) for cell in _pair(row[2], time_place, value_place))
        if not math.isfinite(time) or not math.isfinite(value):
            is_first_with_words = not times and WORD.search(row[1])
            raise _bad_row(path, row, "; if this is a title, put # before it" if is_first_with_words else "")
        times.append(time)
        values.append(value)
    try:
        check_samples(times, values)
    except InvalidValueError as error:
        where = "".join(f", line {rows[int(row)][0]}" for row in error.place[1:])
        raise InputError(f"{path}{where}: {error}") from None
    return times, values


def _pair(cells: list[str], *places: int) -> list[str]:
    return [cells[place] if place < len(cells) else "" for place in places]


def _bad_row(path: Path, row: Row, hint: str) -> InputError:
    return refusal(path, row[0], f"expected two finite numbers, a time and a value; found {shown(row[1])}{hint}")


def _places(path: Path, header: Row | None, rows: list[Row], column: int | None) -> tuple[int, int]:
    """Return the column indices of the time and the value.

    Other columns are ignored only if none of them could be the value.
    """
    first_line, _, first_cells = rows[0]
    line, _, headings = header or (first_line, "", [])
    width = min(count_numbers(path, rows, used=2)) if any(len(cells) > 2 for _, _, cells in rows) else 2
    if width > 2 and len(headings) < width - 1 and not any(_POINT_OR_OTHER_SEPARATOR.search(row[1]) for row in rows):
        raise _bad_row(path, rows[0], "; with decimal commas, put a semicolon between the columns")
    columns = [[number_in(cells[place], True) for _, _, cells in rows] for place in range(width if width > 2 else 0)]
    time_place = 0
    if columns and all(b == a + 1 for a, b in pairwise(columns[0])) and all(b > a for a, b in pairwise(columns[1])):
        # Data frames save their row numbers in a first column, with or without a heading.
        headings = ["", *headings] if len(headings) == len(first_cells) - 1 else headings
        if headings[1:] and _TIME_HEADER.fullmatch(headings[1]):
            time_place = 1
        elif not (headings and _TIME_HEADER.fullmatch(headings[0])):
            cause = "the first column could be the time or the row's number"
            raise refusal(path, line, f"{cause}; add a header that calls one column time")
    named = [(place, match) for place, heading in enumerate(headings) if (match := _TIME_HEADER.fullmatch(heading))]
    for place, match in named[:1] if len(headings) == len(first_cells) else []:
        if place > time_place and (width > 2 or _VALUE_HEADER.match(headings[0])):
            # Swapped columns of a rising function would pass every other check.
            where = "second" if place == 1 else f"in column {place + 1}"
            raise refusal(path, line, f"the header puts time {where}; it must be the first column")
        if (match["unit"] or "s").lower() not in ("s", "sec", "seconds"):
            raise refusal(path, line, f"the header gives the time in {match['unit']}; convert it to seconds")
    if column:
        return time_place, column - 1
    headings = headings if len(headings) >= width else [""] * width
    for place in range(time_place + 2, width):
        if _could_be_the_value(headings[place], columns[place], rival=headings[time_place + 1]):
            cause = f"column {time_place + 2} or column {place + 1} could hold the values"
            raise refusal(path, line, f"{cause}; say which beside the file, as in 'column: {time_place + 2}'")
    return time_place, time_place + 1


def _could_be_the_value(heading: str, numbers: list[float], rival: str) -> bool:
    """Return whether a later column could hold the values.

    `rival` is the heading of the column after the time, which is the one usually read.
    """
    words = heading_words(heading)
    varies = len(set(numbers)) > 1
    if not words:
        return varies
    if words[0] in NOTES or words[-1] in (*UNCERTAINTIES, "flag"):
        return False
    return _names_a_value(heading) or (varies and not _names_a_value(rival))


def _names_a_value(heading: str) -> bool:
    return any(map(_VALUE_HEADER.match, heading_words(heading)))


def _rows(path: Path, lines: list[Line]) -> tuple[Row | None, list[Row]]:
    """Return the last title or comment above the samples, which may be a header, and the rows of samples."""
    rows: list[Row] = []
    title = None
    separator = " "
    for line, whole in lines:
        text = without_comment(whole)
        # The first sample fixes the separator, or else a lone 1,5 among semicolons would pass as two numbers.
        separator = separator if rows else separator_of(text, ";", count=2)
        cells = list(dropwhile(not_, trimmed(row_cells(path, line, text, separator))))  # spreadsheets pad both ends
        if cells and (rows or not _is_title(text, cells)):
            rows.append((line, text, cells))
        elif not rows and any(map(str.isalpha, whole)):
            title = line, whole
    if not title:
        return None, rows
    return (*title, [heading for heading in split_headings(title[1])[separator] if heading]), rows


def _is_title(text: str, cells: list[str]) -> bool:
    """Return whether a row is a title, and not a damaged first sample."""
    words = len(WORD.findall(text))
    if STARTS_AS_NUMBER.match(cells[0]):
        return words > 1 and not any(map(STARTS_AS_NUMBER.match, cells[1:2]))
    has_number = any(math.isfinite(number_in(part, decimal_commas=False)) for part in re.split(r'[\s,;"]', text))
    return not has_number or words > 1 or (words == 1 and bool(re.search("[:=]", text)))
