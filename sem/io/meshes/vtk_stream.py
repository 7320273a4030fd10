"""The words and arrays of a legacy VTK file, read the same way whether the arrays are text or binary."""

import re

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError
from sem.io.rows import parse_data, parse_rows

_WORD = re.compile(rb"\s*(\S*)")
_NUMBER_TYPES = {"bit": "u1", "char": "i1", "signed_char": "i1", "short": "i2", "int": "i4", "long": "i8"}
_NUMBER_TYPES |= {"unsigned_char": "u1", "unsigned_short": "u2", "unsigned_int": "u4", "unsigned_long": "u8"}
_NUMBER_TYPES |= {"vtkidtype": "i4", "float": "f4", "double": "f8", "vtktypefloat32": "f4", "vtktypefloat64": "f8"}
_NUMBER_TYPES |= {"vtktypeint8": "i1", "vtktypeint16": "i2", "vtktypeint32": "i4", "vtktypeint64": "i8"}
_NUMBER_TYPES |= {"vtktypeuint8": "u1", "vtktypeuint16": "u2", "vtktypeuint32": "u4", "vtktypeuint64": "u8"}
_TEXT_TYPES = ("string", "utf8_string", "variant")


class Stream:
    """A position in the bytes of a legacy VTK file, which moves on as words and arrays are read."""

    def __init__(self, data: bytes, position: int, binary: bool) -> None:
        self.data, self.position, self.binary = data, position, binary
        if not binary:
            blank = np.frombuffer(data + b" ", np.uint8) <= ord(" ")
            self._word_ends = np.flatnonzero(~blank[:-1] & blank[1:]) + 1

    def error(self, cause: str) -> FileError:
        return FileError(f"byte {self.position}: {cause}" if self.binary else f"line {self._line_number()}: {cause}")

    def word(self) -> str:
        """Read the next word, which is empty at the end of the file."""
        match = _WORD.match(self.data, self.position)
        assert match
        self.position = match.end()
        return match[1].decode(errors="replace")

    def skip_word(self, keyword: str) -> bool:
        """Move past the next word only if it is this keyword, and return whether it was."""
        start = self.position
        if self.word().upper() == keyword:
            return True
        self.position = start
        return False

    def count(self) -> int:
        """Read the next word as a whole number that is not negative."""
        if not re.fullmatch("[0-9]{1,18}", word := self.word()):
            raise self.error(f"expected a count, found {word[:30]!r}" if word else "the file is cut short")
        return int(word)

    def setting(self, count: int, whole: bool) -> Array:
        """Read the `count` numbers that follow a keyword, which are text even in a binary file."""
        words = " ".join(self.word() for _ in range(count))
        values = parse_rows(words, int if whole else float, self._line_number()).values
        if len(values) != count:
            raise self.error(f"expected {count} numbers, found {words[:60]!r}")
        return values

    def is_numeric(self, number_type: str) -> bool:
        return number_type.lower() not in _TEXT_TYPES

    def array(self, tuples: int, number_type: str, components: int = 1, finite: bool = True) -> Array:
        """Read `tuples * components` values into a flat array of integers or reals.

        Reals in a text file must be finite, unless `finite` is false.
        """
        count = tuples * components
        wanted = float if self._dtype(number_type).kind == "f" else int
        if not self.binary:
            line = self._line_number()
            text = self._words(count).decode(errors="replace")
            values = parse_rows(text, wanted, line).values if finite or wanted is int else parse_data(text, line)
            if len(values) != count:
                raise self.error(f"expected {count} numbers up to here, found {len(values)}")
        else:
            with np.errstate(invalid="ignore"):
                values = self._binary(count, number_type).astype(wanted)
        self._skip_metadata(components)
        return values

    def indices(self, count: int, number_type: str) -> Array:
        """Read an array that must be of an integer type."""
        if self._dtype(number_type).kind == "f":
            raise self.error(f"cells must be listed as integers, not as {number_type}")
        return self.array(count, number_type)

    def colours(self, tuples: int, components: int) -> Array:
        """Read colour values from 0 to 255, which a text file gives as fractions of 255."""
        if self.binary:
            return self.array(tuples, "unsigned_char", components)
        return np.rint(255 * self.array(tuples, "float", components).clip(0, 1))

    def skip_array(self, tuples: int, number_type: str, components: int) -> None:
        count = tuples * components
        if not self.is_numeric(number_type):
            self._line()
            for _ in range(count):
                self._skip_string(self.binary and number_type.lower() != "variant")
        elif self.binary:
            self._binary(count, number_type)
        else:
            self._words(count)
        self._skip_metadata(components)

    def _dtype(self, number_type: str) -> np.dtype:
        if number_type.lower() not in _NUMBER_TYPES:
            raise self.error(f"expected a type of number, such as int or double; found {number_type[:30]!r}")
        return np.dtype(">" + _NUMBER_TYPES[number_type.lower()])

    def _line_number(self) -> int:
        return self.data.count(b"\n", 0, self.position) + 1

    def _line(self) -> bytes:
        """Read the rest of the line."""
        end = self.data.find(b"\n", self.position) + 1 or len(self.data)
        line = self.data[self.position : end]
        self.position = end
        return line.strip()

    def _words(self, count: int) -> bytes:
        last = int(np.searchsorted(self._word_ends, self.position, "right")) + count - 1
        if last >= len(self._word_ends):
            raise self.error(f"declares {count} values, but the file ends before them, so it is cut short")
        start = self.position
        self.position = max(self.position, int(self._word_ends[last]))
        return self.data[start : self.position]

    def _binary(self, count: int, number_type: str) -> Array:
        """Read `count` binary values, in the type in which they are stored."""
        if number_type.lower() == "bit":
            return np.unpackbits(np.frombuffer(self._bytes((count + 7) // 8), np.uint8), count=count)
        dtype = self._dtype(number_type)
        return np.frombuffer(self._bytes(count * dtype.itemsize), dtype)

    def _bytes(self, count: int) -> bytes:
        """Read `count` bytes of binary values, which start on the line after their heading."""
        self._line()
        if self.position + count > len(self.data):
            raise self.error(f"declares {count} bytes, but the file ends before them, so it is cut short")
        self.position += count
        return self.data[self.position - count : self.position]

    def _skip_string(self, binary: bool) -> None:
        if self.position >= len(self.data):
            raise self.error("the file is cut short")
        if not binary:
            self._line()
            return
        # The string's length comes first. Its top two bits say whether it takes 8, 4, 2 or 1 bytes.
        size = 8 >> (self.data[self.position] >> 6)
        length = int.from_bytes(self.data[self.position : self.position + size]) % 2 ** (8 * size - 2)
        self.position = min(self.position + size + length, len(self.data))

    def _skip_metadata(self, components: int) -> None:
        """Skip the METADATA block that may follow any array.

        It ends at a blank line, but the name of a component may be blank too.
        """
        if self.skip_word("METADATA"):
            self._line()
            while line := self._line():
                if line.upper() == b"COMPONENT_NAMES":
                    for _ in range(components):
                        self._skip_string(binary=False)
