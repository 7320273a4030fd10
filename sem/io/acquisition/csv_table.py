"""A CSV file as named columns of cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.config.values import shown
from sem.errors import InputError
from sem.io.acquisition.columns import POSITIONS, Column, column_of, is_numeric
from sem.io.acquisition.extra_columns import why_not_skipped
from sem.io.conventions import heading_words
from sem.io.text import (
    MAX_TITLES,
    THOUSANDS,
    Line,
    finite,
    has_decimal_commas,
    is_comment,
    number_in,
    refusal,
    row_cells,
    split_headings,
    without_late_comment,
)

# Of several columns that could give the name, the one that comes first here does.
_NAME_HEADINGS = ("stationcode", "station", "sta", "stn", "code", "stationid", "name", "stationname", "receiver", "id")


class TableHeader(NamedTuple):
    row: int
    """The header's index among the lines."""
    separator: str
    headings: list[str]
    columns: list[Column | None]
    commented: bool


@dataclass(frozen=True)
class CsvRow:
    """The cells of one row, by column key."""

    path: Path
    line: int
    columns: dict[str, Column]
    cells: dict[str, str]
    decimal_commas: bool

    def text(self, key: str) -> str:
        """Return a cell's text, or an empty string if there is no such column."""
        return self.cells.get(key, "")

    def number(self, key: str) -> float:
        """Return a cell's number, in SI units or degrees."""
        return finite(self.path, self.line, self.cells[key], key, self.decimal_commas) * self.columns[key].scale

    def error(self, cause: str) -> InputError:
        return refusal(self.path, self.line, cause)


@dataclass(frozen=True)
class CsvTable:
    """The columns of a CSV file that are read, and its rows."""

    path: Path
    header_line: int
    columns: dict[str, Column]
    rows: list[CsvRow]

    def numbers(self, key: str) -> Array | None:
        """Return a column's numbers, in SI units or degrees, or None if there is no such column."""
        return np.array([row.number(key) for row in self.rows]) if key in self.columns else None

    def error(self, cause: str) -> InputError:
        """Return an error that names the header's line."""
        return refusal(self.path, self.header_line, cause)


def find_header(lines: list[Line]) -> TableHeader | None:
    """Return the early row that names the most columns, or None.

    It may be a comment, as NumPy writes it, if no plain row does.
    """
    best = None
    most = (False, 0)
    for row, (_, text) in enumerate(lines[:MAX_TITLES]):
        commented = is_comment(text)
        for separator, headings in split_headings(text).items():
            columns = [column_of(heading) for heading in headings]
            known = [column.key for column in columns if column]
            unknown = sum(map(bool, headings)) - len(known)
            if len(known) < 2 or set(known).isdisjoint(POSITIONS):
                continue
            if commented and unknown and not _heads_next_row(lines[row + 1 : row + 2], separator, headings, known):
                continue
            # A row of data can hold such words too: station X in network NET.
            if not _has_numbers(headings) and (not commented, len(known)) > most:
                best = TableHeader(row, separator, headings, columns, commented)
                most = (not commented, len(known))
    return best


def read_csv_table(path: Path, lines: list[Line], header: TableHeader, allowed: Sequence[str]) -> CsvTable:
    """Return the table below a header, with those of its columns whose keys are `allowed`."""
    header_line = lines[header.row][0]
    rows = _rows(path, lines[header.row + 1 :], header.separator)
    places = _places(path, header_line, header, rows, allowed)
    columns = {key: column for key, place in places.items() if (column := header.columns[place])}
    for line, cells in _rows(path, lines[: header.row], header.separator):
        if len(cells) == len(header.headings) and _has_numbers(cells):
            raise refusal(path, line, f"this row of data is above the header on line {header_line}")
    if not rows:
        raise refusal(path, header_line, "there are no rows below the header")
    _check_widths(path, rows, header)
    keyed = {line: {key: cells[place] for key, place in places.items()} for line, cells in rows}
    commas = _decimal_commas(path, keyed, columns, header.separator)
    table = [CsvRow(path, line, columns, cells, commas) for line, cells in keyed.items()]
    return CsvTable(path, header_line, columns, table)


def _has_numbers(cells: list[str]) -> bool:
    return sum(math.isfinite(number_in(cell, decimal_commas=True)) for cell in cells) >= 2


def _heads_next_row(following: list[Line], separator: str, headings: list[str], known: list[str]) -> bool:
    """Return whether a comment with unknown words is a header, not a sentence or a key to the columns of STATIONS."""
    if known[:2] == ["name", "network"] and separator in " \t":
        return False
    if not following or is_comment(following[0][1]) or not {"x", "longitude"} & set(known):
        return False
    cells = split_headings(following[0][1])[separator]
    return len(cells) == len(headings) <= 2 * len(known) and _has_numbers(cells)


def _places(
    path: Path, line: int, header: TableHeader, rows: list[tuple[int, list[str]]], allowed: Sequence[str]
) -> dict[str, int]:
    """Return the index of each column that is read, and refuse an unread one that could change the result."""
    places: dict[str, int] = {}
    unread = []
    for place, (heading, column) in enumerate(zip(header.headings, header.columns, strict=True)):
        if column is None or column.key not in (*allowed, "comment"):
            unread.append((place, heading))
        elif column.key == "name" and "name" in places and heading != header.headings[places["name"]]:
            places["name"] = min(places["name"], place, key=lambda index: _name_rank(header.headings[index]))
        elif column.key in places:
            raise refusal(path, line, f"{shown(heading)} is a second column for the {column.key}; keep one")
        elif column.key != "comment":
            places[column.key] = place
    for place, heading in unread:
        filled = [cells[place] for _, cells in rows if place < len(cells) and cells[place]]
        if reason := why_not_skipped(heading, filled, places.keys(), allowed):
            raise refusal(
                path,
                line,
                f"unknown column or unit in {shown(heading)}: {reason}. Rename or remove it, or start its heading with "
                f"note_ to have it passed over. The columns that are read are {', '.join(allowed)}",
            )
    return places


def _name_rank(heading: str) -> int:
    name = "".join(heading_words(heading))
    return _NAME_HEADINGS.index(name) if name in _NAME_HEADINGS else len(_NAME_HEADINGS)


def _rows(path: Path, lines: list[Line], separator: str) -> list[tuple[int, list[str]]]:
    rows = []
    for line, text in lines:
        if is_comment(text):
            continue
        cells = row_cells(path, line, without_late_comment(text), separator)
        if any(cells):
            rows.append((line, cells))
    return rows


def _check_widths(path: Path, rows: list[tuple[int, list[str]]], header: TableHeader) -> None:
    """Refuse a row that does not fit the header, since one cell too many or too few would shift the rest unseen."""
    named = {place for place, heading in enumerate(header.headings) if heading}
    width = max(named) + 1
    # Data frames save their row numbers in a first column with no name.
    if all(cells[0].isdecimal() for _, cells in rows):
        named.add(0)
    for line, cells in rows:
        if len(cells) < width or any(cell and place not in named for place, cell in enumerate(cells)):
            hint = ""
            if header.separator == "," and len(cells) > width:
                hint = "; with decimal commas, put semicolons between the columns"
            raise refusal(path, line, f"its {len(cells)} cells do not fit the {width} columns of the header{hint}")


def _decimal_commas(path: Path, rows: dict[int, dict[str, str]], keys: Iterable[str], separator: str) -> bool:
    """Return whether the numbers mark decimals with a comma. `rows` holds the cells of each line by their `keys`."""
    cells = [
        (line, row[key])
        for key in keys
        if is_numeric(key) and key != "elevation"
        for line, row in rows.items()
        if ":" not in row[key]
    ]
    # An angle has no thousands, so a mark in one is a decimal mark.
    angles = "".join(row.get(key, "") for key in ("latitude", "longitude") for row in rows.values())
    points = [(line, cell) for line, cell in cells if "." in cell]
    if "," in angles and not points:
        return True
    if has_decimal_commas(path, cells):
        return True
    if separator == ";" and points and "." not in angles and all(THOUSANDS.fullmatch(cell) for _, cell in points):
        cause = f"between semicolons, the point in {shown(points[0][1])} could mark decimals or thousands"
        raise refusal(path, points[0][0], f"{cause}; drop the thousands separators, or put commas between the columns")
    return False
