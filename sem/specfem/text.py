"""SPECFEM's small text files, as lines that know their file and line number.

Values are taken as Fortran's list-directed input takes them, so whatever follows the last one is a remark.
"""

import itertools
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sem.config.values import shown
from sem.errors import InputError
from sem.input_files import naming, read_text
from sem.io.text import LARGEST, number_in, refusal, without_fortran_comments
from sem.text import counted

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]*,[0-9]+(?:[eEdD][-+]?[0-9]+)?")
_GROUPED_DIGITS = re.compile(r"[-+]?[0-9]{1,3}\s[0-9]{3}(?![0-9])")
_REPEAT = re.compile(r"([0-9]{1,3})\*(.+)")
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
# A slash ends the values. Before a digit it is more likely a fraction, which Fortran would misread.
_SLASH = re.compile(r"(?<=[0-9.])/(?![0-9.]).*")


@dataclass(frozen=True)
class InputLine:
    """One line of an input file. Its methods read the value with the index `place`, or raise an error at the line."""

    path: Path
    number: int
    text: str

    @cached_property
    def words(self) -> list[str]:
        """The line's values, with 3*0 as three zeros. A value that is left out between two commas is empty."""
        words = []
        for word in _SEPARATOR.split(self.text.rstrip(",; ")) if self.text else ():
            repeat = _REPEAT.fullmatch(word)
            words += [repeat[2]] * int(repeat[1]) if repeat else [word]
        return words

    @property
    def numbers(self) -> int:
        """The number of values at the start of the line that are numbers."""
        return next(place for place in itertools.count() if not self.has_number_at(place))

    def error(self, cause: str) -> InputError:
        return refusal(self.path, self.number, cause)

    def word(self, place: int = 0) -> str:
        if place >= len(self.words):
            raise self.error(f"expected at least {counted(place + 1, 'value')}, found {len(self.words)}")
        return self.words[place]

    def name(self, place: int = 0) -> str:
        """Return a value that is text, without any quotes."""
        return self.word(place).strip("\"'")

    def spelled_out(self) -> str:
        """Return the values with blanks between them and no quotes. A dash stands for one that is left out."""
        return " ".join(_SLASH.sub("", word).strip("\"'") or "-" for word in self.words)

    def holding(self, count: int, what: str = "a value") -> "InputLine":
        """Return this line, after checking that it has at least `count` values.

        More may follow, unless they are the halves of numbers with decimal commas.
        """
        self.word(count - 1)
        if self.has_number_at(count):
            for word in filter(_DECIMAL_COMMA.fullmatch, re.split(r"[\s;]+", self.text)[:count]):
                raise self.error(f"{what} is {word}; use a decimal point and no thousands separators")
        return self

    def has_number_at(self, place: int) -> bool:
        return place < len(self.words) and not math.isnan(_number(self.words[place]))

    def single(self, what: str) -> "InputLine":
        """Return this line, checked as one value. Fortran would end 4 000 at the blank, which is never meant."""
        if grouped := _GROUPED_DIGITS.match(self.text):
            raise self.error(f"{what} is {grouped[0]}; use no thousands separators")
        return self.holding(1, what)

    def real(self, place: int = 0) -> float:
        value = _number(self.word(place))
        if not abs(value) < LARGEST:
            raise self.error(f"expected a number, found {shown(self.word(place))}")
        return value

    def reals(self, first: int, stop: int) -> list[float]:
        return [self.real(place) for place in range(first, stop)]

    def positive(self, place: int = 0) -> float:
        if (value := self.real(place)) < 1 / LARGEST:
            raise self.error(f"expected a number above zero, found {self.word(place)}")
        return value

    def whole(self, place: int = 0, least: int = -(10**9), most: int = 10**9) -> int:
        value = self.real(place)
        if value % 1 or not least <= value <= most:
            limits = f" from {least:,} to {most:,}" if value % 1 == 0 else ""
            raise self.error(f"expected a whole number{limits}, found {self.word(place)}")
        return int(value)

    def flag(self) -> bool:
        """Return a logical value. As in Fortran, only the first letter after any dot counts."""
        value = truth(self.word().removeprefix(".")[:1])
        if value is None:
            raise self.error(f"expected .true. or .false., found {shown(self.word())}")
        return value


class InputLines:
    """The lines of a file that hold anything but comments, to be taken in turn."""

    def __init__(self, path: Path) -> None:
        with naming(path):
            texts = map(str.strip, without_fortran_comments(read_text(path)).split("\n"))
        self.path = path
        self.all = [InputLine(path, number, text) for number, text in enumerate(texts, 1) if text]
        self._rest = iter(self.all)

    def take(self, what: str) -> InputLine:
        if line := next(self._rest, None):
            return line
        raise InputError(f"{self.path}: the file ends before {what}")

    def finish(self, what: str) -> None:
        """Refuse a further line of numbers, which means that a count is too low. Remarks may follow."""
        if line := next((line for line in self._rest if line.numbers), None):
            raise line.error(f"expected no number after {what}; correct a count above, or put # before this line")


def pairs(rows: list[InputLine]) -> list[InputLine]:
    """Return rows that were checked to start with two numbers.

    Further columns are ignored, but a row that is longer than others and repeats its first number is refused.
    """
    fewest = min(row.holding(2).numbers for row in rows)
    for row in rows:
        if row.numbers > max(fewest, 2) and row.word(0) == row.word(1):
            raise row.error(f"this row is longer than others and starts with {row.word()} twice; keep two numbers")
    return rows


def by_number(rows: list[InputLine], place: int = 0, least: int = -(10**9)) -> dict[str, InputLine]:
    """Return rows of materials by the number that each has at `place`, and refuse a number that is used twice."""
    numbered: dict[str, InputLine] = {}
    for row in rows:
        if (first := numbered.setdefault(number := str(row.whole(place, least)), row)) is not row:
            raise row.error(f"material {number} is already listed on line {first.number}")
    return numbered


def _number(word: str) -> float:
    """Return the number in a word, or NaN if it is no number."""
    return number_in(_SLASH.sub("", word))


def truth(word: str) -> bool | None:
    return {"true": True, "t": True, "false": False, "f": False}.get(word.lower().strip("."))


def find_file(name: str, *folders: Path) -> Path | None:
    """Return the file of this name, gzipped or not, from the first folder that has one, or else None."""
    paths = (folder / f"{name}{ending}" for folder in folders for ending in ("", ".gz"))
    try:
        return next((path for path in paths if path.is_file()), None)
    except OSError:  # such as a name that is too long
        return None
