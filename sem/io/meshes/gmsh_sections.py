"""The sections of a Gmsh file, read the same way whether they are text or binary."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, as_text
from sem.io.rows import TextRows, parse_rows


class GmshSection:
    """The bytes between `$Name` and `$EndName`."""

    def __init__(self, name: str, data: bytes, start: int, stop: int) -> None:
        self.name, self.data, self.start, self.stop = name, data, start, stop

    @property
    def text(self) -> str:
        return as_text(self.data[self.start : self.stop])

    @property
    def first_line(self) -> int:
        return self.data.count(b"\n", 0, self.start) + 1

    def rows(self, dtype: type[int] | type[float]) -> TextRows:
        return parse_rows(self.text, dtype, self.first_line)


def split_sections(data: bytes) -> Iterator[GmshSection]:
    # The bytes beyond ASCII are those of no-break spaces.
    opening = re.compile(rb"\$(\w+)[ \t\r\x80-\xff]*\n")
    position = 0
    while match := opening.search(data, position):
        name = match[1].decode()
        stop = data.find(b"$End" + match[1], match.end())
        if stop < 0:
            raise FileError(f"${name} has no $End{name}, so the file is cut short or damaged")
        yield GmshSection(name, data, match.end(), stop)
        position = stop + 1
    if position and b"$" in data[position:]:
        raise FileError(f"is cut short after $End{name}")


class SectionNumbers(ABC):
    """A reader that hands out the numbers of a section in order. A `kind` is "int", "size" or "real"."""

    @abstractmethod
    def error(self, cause: str) -> FileError:
        """Return an error that names the section, and the place that has been reached in it."""

    @abstractmethod
    def take(self, kind: str, count: int) -> Array:
        """Return the next `count` numbers, and move past them."""

    @abstractmethod
    def has_more(self) -> bool:
        """Return whether anything is left to be read."""

    def size(self) -> int:
        """Return the next number, which counts what follows it, and move past it."""
        return self.take("size", 1).item()

    def table(self, kind: str, count: int, width: int) -> Array:
        """Return the next `count` rows as an array [row, `width`], and move past them."""
        return self.take(kind, count * width).reshape(count, width)

    def finish(self) -> None:
        """Refuse a section that has numbers left over."""
        if self.has_more():
            raise self.error("holds more than it declares")


class TextNumbers(SectionNumbers):
    """The numbers of a text section, in which each row of a table is a line."""

    def __init__(self, section: GmshSection, dtype: type[int] | type[float]) -> None:
        self.name = section.name
        self.rows = section.rows(dtype)
        self.position = 0

    def error(self, cause: str) -> FileError:
        return self.rows.error(self.rows.row_at(self.position), f"${self.name} {cause}")

    def take(self, kind: str, count: int) -> Array:
        if not 0 <= count <= len(self.rows.values) - self.position:
            raise self.error("holds less than it declares")
        start = self.position
        self.position += count
        if kind != "real" and self.rows.values.dtype.kind == "f":
            return self.rows.whole(np.arange(start, self.position))
        return self.rows.values[start : self.position]

    def table(self, kind: str, count: int, width: int) -> Array:
        first = self.rows.row_at(self.position)
        self.rows.require_widths(width, first, first + max(count, 0))
        return super().table(kind, count, width)

    def has_more(self) -> bool:
        return self.position < len(self.rows.values)


class BinaryNumbers(SectionNumbers):
    """The numbers of a binary section. Here a `kind` may also be "node": a number and a position."""

    def __init__(self, section: GmshSection, size_bytes: int) -> None:
        self.section = section
        self.position = section.start
        self.types = {"int": "<i4", "size": f"<i{size_bytes}", "real": "<f8", "node": "<i4,(3,)<f8"}

    def error(self, cause: str) -> FileError:
        return FileError(f"byte {self.position}: ${self.section.name} {cause}")

    def ahead(self, kind: str) -> Array:
        """Return the rest of the section as numbers of one kind, without moving on."""
        dtype = np.dtype(self.types[kind])
        return np.frombuffer(
            self.section.data, dtype, (self.section.stop - self.position) // dtype.itemsize, self.position
        )

    def take(self, kind: str, count: int) -> Array:
        values = self.ahead(kind)
        if not 0 <= count <= len(values):
            raise self.error("holds less than it declares")
        self.position += count * values.itemsize
        return values[:count]

    def count_line(self) -> int:
        """Read a count on a line of its own, which format 2.2 gives as text even in a binary file."""
        match = re.compile(rb"\s*(\d{1,18})\r?\n").match(self.section.data, self.position)
        if not match:
            raise self.error("does not start with a count")
        self.position = match.end()
        return int(match[1])

    def has_more(self) -> bool:
        return bool(self.section.data[self.position : self.section.stop].strip())
