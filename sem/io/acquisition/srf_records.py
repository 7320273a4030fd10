"""The planes and subfaults of an SRF file, found among its numbers and still in its units."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sem.arrays import Array, offsets
from sem.errors import InputError
from sem.input_files import naming, open_text
from sem.io.text import LARGEST, finite, refusal, without_comment
from sem.text import plain_spaces

MAX_BYTES = 2_000_000_000

_CHUNK = 2**18
# The two keywords are stored among the numbers, as values that no number may have.
_POINTS = math.inf
_PLANE = -math.inf
_KEYWORDS = {"POINTS": _POINTS, "PLANE": _PLANE}
_PLANE_WIDTH = 11
_FIRST_LINE_WIDTHS = {1.0: 8, 2.0: 10}  # lon lat dep stk dip area tinit dt, then vs den
_SECOND_LINE_WIDTH = 7  # rake, then slip and count of each component


@dataclass(frozen=True)
class SrfNumbers:
    """All numbers of a file. Records wrap freely, so lines matter only for checks and messages."""

    path: Path
    values: Array
    line_starts: Array

    def line(self, at: int | Array) -> Array:
        """Return the number, from 1, of the line that holds the value with the index `at`."""
        return np.searchsorted(self.line_starts, at, side="right")

    def on_line(self, at: int) -> int:
        """Return how many numbers there are from the index `at` to the end of its line."""
        return int(self.line_starts[self.line(at)]) - at if at < len(self.values) else 0

    def error(self, at: int, cause: str) -> InputError:
        return refusal(self.path, int(self.line(min(at, len(self.values) - 1))), cause)

    def count(self, at: int, what: str) -> int:
        """Return the number at the index `at`, which must be whole and not negative."""
        if at >= len(self.values):
            raise self.error(at, f"the file is cut short before {what}")
        value = float(self.values[at])
        if value < 0 or not value.is_integer():
            raise self.error(at, f"expected a whole number for {what}, found {value:g}; is a value missing above?")
        return int(value)


@dataclass(frozen=True)
class SrfPlane:
    start: int
    """The index of the plane's first number among all numbers."""
    along: int
    down: int
    """The numbers of subfaults along the strike and down the dip."""
    length: float
    width: float
    """The plane's length and width, in km."""


@dataclass(frozen=True)
class Records:
    """The subfaults of an SRF file, in its own units: degrees, km, cm and s."""

    numbers: SrfNumbers
    planes: list[SrfPlane]
    starts: Array
    """The index of each subfault's first number among all numbers."""
    points: Array
    """For each subfault: longitude, latitude, depth, strike, dip, area, start, interval, and perhaps vs and density."""
    rakes: Array
    slips: Array
    """The stated slips in cm, as [subfault, component]."""
    counts: Array
    """The number of slip rates, as [subfault, component]."""
    first_rates: Array
    """The index of the first slip rate among all numbers, as [subfault, component]."""

    @property
    def areas(self) -> Array:
        return self.points[:, 5]

    @property
    def intervals(self) -> Array:
        return self.points[:, 7]

    def error(self, subfault: int | np.integer, cause: str) -> InputError:
        return self.numbers.error(self.starts[subfault], cause)


def read_records(path: Path) -> Records:
    numbers = _read_numbers(path)
    if float(numbers.values[0]) not in _FIRST_LINE_WIDTHS:
        raise numbers.error(0, "expected the SRF version, 1.0 or 2.0")
    planes, at = _planes(numbers)
    width = _first_line_width(numbers, at + 2)
    starts = _subfault_starts(numbers, at, width, planes)
    fields = numbers.values[starts[:, None] + np.arange(width + _SECOND_LINE_WIDTH)]
    counts = fields[:, width + 2 :: 2].astype(np.int64)
    first_rates = (starts + width + _SECOND_LINE_WIDTH)[:, None] + counts.cumsum(axis=1) - counts
    slips = fields[:, width + 1 :: 2]
    return Records(numbers, planes, starts, fields[:, :width], fields[:, width], slips, counts, first_rates)


def _read_numbers(path: Path) -> SrfNumbers:
    values = []
    counts = []
    first = 1
    with naming(path), open_text(path, MAX_BYTES) as stream:
        while lines := stream.readlines(_CHUNK):
            chunk = _plain_numbers(plain_spaces("".join(lines)))
            if chunk is None:
                lines = [without_comment(text) for text in lines]
                chunk = _spelled_numbers(path, first, lines)
            values.append(chunk)
            counts.append(np.fromiter(map(len, map(str.split, lines)), np.int64))
            first += len(lines)
    return SrfNumbers(path, np.concatenate(values), offsets(np.concatenate(counts)))


def _plain_numbers(text: str) -> Array | None:
    """Parse text that holds only numbers, which is fast. Return None if it holds anything else."""
    try:
        values = np.array(text.replace("D", "e").replace("d", "e").split(), np.float64)
    except ValueError:
        return None
    return values if text.isascii() and "_" not in text and (np.abs(values) < LARGEST).all() else None


def _spelled_numbers(path: Path, first: int, lines: list[str]) -> Array:
    return np.array(
        [
            _KEYWORDS.get(word.upper()) or finite(path, line, word, "the rupture")
            for line, text in enumerate(lines, first)
            for word in text.split()
        ]
    )


def _planes(numbers: SrfNumbers) -> tuple[list[SrfPlane], int]:
    """Return the planes, and the index among the numbers at which they end."""
    if len(numbers.values) < 2 or numbers.values[1] != _PLANE:
        return [], 1
    planes = []
    at = 3
    for _ in range(numbers.count(2, "the number of planes")):
        along, down = (numbers.count(at + place, "a plane's number of subfaults") for place in (2, 3))
        if at + _PLANE_WIDTH > len(numbers.values):
            raise numbers.error(at, "the file is cut short before POINTS")
        planes.append(SrfPlane(at, along, down, *numbers.values[at + 4 : at + 6].tolist()))
        at += _PLANE_WIDTH
    return planes, at


def _first_line_width(numbers: SrfNumbers, at: int) -> int:
    """Return how many numbers a subfault's first line has.

    Files of either version come with and without vs and density, so the first subfault decides if it can.
    """
    for width in _FIRST_LINE_WIDTHS.values():
        if numbers.on_line(at) in (width, width + _SECOND_LINE_WIDTH):
            return width
    return _FIRST_LINE_WIDTHS[float(numbers.values[0])]


def _subfault_starts(numbers: SrfNumbers, at: int, width: int, planes: list[SrfPlane]) -> Array:
    values = numbers.values
    starts: list[int] = []
    blocks = 0
    keywords = np.append(np.flatnonzero(np.isinf(values)), len(values))
    while at < len(values) or not blocks:
        if at >= len(values):
            raise numbers.error(at, "the file is cut short before POINTS")
        if values[at] != _POINTS:
            if _is_lone_first_line(numbers, at, width, starts):
                break
            raise numbers.error(at, "expected POINTS or the end of the file; a count above is too small")
        points = numbers.count(at + 1, "the number of points")
        end = int(keywords[np.searchsorted(keywords, at, side="right")])
        at += 2
        if (on_line := numbers.on_line(at)) in _FIRST_LINE_WIDTHS.values() and on_line != width:
            raise numbers.error(at, f"the subfaults above start with {width} numbers, but this one with {on_line}")
        for point in range(points):
            starts.append(at)
            at += width + _SECOND_LINE_WIDTH
            if at <= end:
                at += sum(numbers.count(at - back, "the number of slip rates") for back in (5, 3, 1))
            if at > end:
                raise numbers.error(starts[-1], f"the data are cut short in subfault {point + 1} of {points}")
        blocks += 1
    promised = sum(plane.along * plane.down for plane in planes)
    if blocks < len(planes) and len(starts) < promised:
        raise numbers.error(
            at, f"the file is cut short: its planes have {promised} subfaults, but {len(starts)} follow"
        )
    return np.array(starts, np.int64)


def _is_lone_first_line(numbers: SrfNumbers, at: int, width: int, starts: list[int]) -> bool:
    """Return whether the file ends with a position that has no slip, as one that was shortened by hand does.

    Its area and interval, which are those of the subfault above, tell it from a line of slip rates.
    """
    rest = numbers.values[at:]
    if not starts or len(rest) != width or numbers.on_line(at) != width:
        return False
    return bool((rest[[5, 7]] == numbers.values[starts[-1] + np.array([5, 7])]).all())
