"""Rows of numbers in text, parsed all at once but still known by their lines."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError
from sem.text import plain_spaces

# Fortran programs may separate their numbers with commas, and write 1.5D3.
_PLAIN = bytes.maketrans(b",dD", b" ee")
_WHOLE = r"[+-]?[0-9]+"
_REAL = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eEdD][+-]?[0-9]+)?"
_NOT_FINITE = re.compile(r"(?<!\S)[+-]?(?:nan(?:\(ind\))?|inf(?:inity)?)(?!\S)", re.IGNORECASE)
_MISSING = float(np.finfo(np.float64).max)
_BOUNDS: dict[type, float] = {int: 2**53, float: np.inf}


@dataclass(frozen=True, eq=False)
class TextRows:
    """The numbers of a text, with one row for each line that is not blank."""

    values: Array
    """The numbers of all rows, one after another."""
    starts: Array
    """The index in `values` at which each row starts, followed by the length of `values`."""
    lines: Array
    """The line number of each row in the file."""

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def widths(self) -> Array:
        """The count of numbers in each row."""
        return np.diff(self.starts)

    def error(self, row: int, cause: str) -> FileError:
        return FileError(f"line {self.lines[min(row, len(self) - 1)]}: {cause}" if len(self) else cause)

    def row_at(self, position: int) -> int:
        """Return the row that holds `values[position]`."""
        return int(np.searchsorted(self.starts, position, "right")) - 1

    def require_widths(self, expected: Array | int, first: int = 0, stop: int | None = None) -> None:
        """Refuse a row from `first` up to `stop` that does not hold the `expected` count of numbers."""
        widths = self.widths[first:stop]
        for row in np.flatnonzero(widths != expected)[:1]:
            wanted = np.broadcast_to(expected, widths.shape)[row]
            raise self.error(first + row, f"expected {wanted} numbers, found {widths[row]}")

    def table(self, *widths: int) -> Array:
        """Return the values as an array [row, column]. All rows must have the same width, which is one of `widths`."""
        width = int(self.widths[0]) if len(self) else widths[0]
        if width not in widths:
            raise self.error(0, f"expected {' or '.join(map(str, widths))} numbers, found {width}")
        self.require_widths(width)
        return self.values.reshape(-1, width)

    def leading(self, width: int) -> "TextRows":
        """Return the rows without the columns after the first `width`, if all rows have equally many.

        A lone row is left as it is, since nothing shows that its extra number is the last one.
        """
        if len(self) < 2 or self.widths[0] <= width or (self.widths != self.widths[0]).any():
            return self
        values = self.values.reshape(len(self), -1)[:, :width].ravel()
        return TextRows(values, width * np.arange(len(self) + 1), self.lines)

    def after_count(self) -> "TextRows":
        """Return the rows after the first, which must say how many follow."""
        if not len(self) or self.widths[0] != 1:
            raise self.error(0, "expected the number of rows that follow, alone on its line")
        if self.values[0] != len(self) - 1:
            raise self.error(0, f"declares {self.values[0]:.0f} rows, but {len(self) - 1} follow")
        return TextRows(self.values[1:], self.starts[1:] - 1, self.lines[1:])

    def whole(self, positions: Array) -> Array:
        """Return the values at `positions` as integers. They must be whole, although they were read as reals."""
        values = self.values[positions]
        for wrong in np.flatnonzero((values != np.rint(values)) | (np.abs(values) > 2**53))[:1]:
            raise self.error(self.row_at(positions[wrong]), f"expected a whole number, found {values[wrong]:g}")
        return values.astype(np.int64)

    def ids(self) -> Array:
        """Return the whole number with which each row starts."""
        return self.whole(self.starts[:-1])


def parse_rows(text: str, dtype: type[int] | type[float], first_line: int = 1) -> TextRows:
    """Parse a text of finite numbers, separated by spaces or commas. `first_line` is its line number in the file."""
    text = plain_spaces(text)
    data = text.encode().translate(_PLAIN)
    characters = np.frombuffer(b" " + data + b"\n", np.uint8)
    blank = characters <= ord(" ")
    words = np.flatnonzero(blank[:-1] & ~blank[1:])
    ends = np.searchsorted(words, np.flatnonzero(characters == ord("\n")))
    filled = np.flatnonzero(np.diff(ends, prepend=0))
    values: Array = np.empty(0, dtype)
    if len(words):
        with warnings.catch_warnings(), suppress(ValueError):
            warnings.simplefilter("ignore")  # older NumPy warns at a bad word and returns what came before it
            values = np.fromstring(data, dtype, sep=" ")
    # NumPy reads a lone sign as 0, and clips a whole number that is too large.
    lone_signs = dtype is int and (((characters[:-1] == ord("+")) | (characters[:-1] == ord("-"))) & blank[1:]).any()
    bound = _BOUNDS[dtype]
    if len(values) != len(words) or lone_signs or not -bound < values.min(initial=0) <= values.max(initial=0) < bound:
        raise _first_bad_word(text, dtype, first_line)
    return TextRows(values, np.append(0, ends[filled]), filled + first_line)


def parse_data(text: str, first_line: int = 1) -> Array:
    """Return the real numbers of a data array. A value that is not finite stands for a missing one, and gives NaN."""
    if "n" not in text and "N" not in text:
        return parse_rows(text, float, first_line).values
    values = parse_rows(_NOT_FINITE.sub(repr(_MISSING), text), float, first_line).values
    return np.where(values == _MISSING, np.nan, values)


def _first_bad_word(text: str, dtype: type, first_line: int) -> FileError:
    """Return the error that names the first word of the text that is not a number of the wanted type."""
    pattern, wanted = (re.compile(_WHOLE), "whole") if dtype is int else (re.compile(_REAL), "finite")
    for line, content in enumerate(text.split("\n"), first_line):
        for word in re.findall(r"[^\s,]+", content, re.ASCII):
            if not pattern.fullmatch(word) or abs(float(word.lower().replace("d", "e"))) >= _BOUNDS[dtype]:
                return FileError(f"line {line}: expected a {wanted} number, found {word[:30]!r}")
    return FileError(f"expected {wanted} numbers from line {first_line} on")
