"""Graves's Standard Rupture Format (SRF), versions 1.0 and 2.0."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sem.arrays import Array, offsets, ranges
from sem.errors import InputError
from sem.formats.lists import check_degrees
from sem.formats.mechanisms import double_couple, fault_normal
from sem.formats.records import Rupture, Where
from sem.formats.text import LARGEST, Line, finite, opened, refusal, without_comment

MOST_BYTES = 2_000_000_000
SLIP_TOLERANCE = 0.05
"""The share of the stated slip by which the integral of the rates may differ from it."""

_SLIP_ROUNDING = 0.01  # cm: slips are often written with two decimals
_CHUNK = 2**18
# The two keywords ride among the numbers as values that no number may have.
_POINTS, _PLANE = math.inf, -math.inf
_KEYWORDS = {"POINTS": _POINTS, "PLANE": _PLANE}
_PLANE_WIDTH = 11
_FIRST_LINE_WIDTHS = {1.0: 8, 2.0: 10}  # lon lat dep stk dip area tinit dt, then vs den
_SECOND_LINE_WIDTH = 7  # rake, then slip and count of each component


@dataclass(frozen=True)
class _Numbers:
    """All numbers of a file. Records wrap freely, so lines matter only for checks and messages."""

    path: Path
    values: Array
    line_starts: Array

    def line(self, at: int | Array) -> Array:
        return np.searchsorted(self.line_starts, at, side="right")

    def on_line(self, at: int) -> int:
        """How many numbers its line has from there on."""
        return int(self.line_starts[self.line(at)]) - at if at < len(self.values) else 0

    def error(self, at: int, cause: str) -> InputError:
        return refusal(self.path, int(self.line(min(at, len(self.values) - 1))), cause)

    def count(self, at: int, what: str) -> int:
        if at >= len(self.values):
            raise self.error(at, f"the file is cut short before {what}")
        value = float(self.values[at])
        if value < 0 or not value.is_integer():
            raise self.error(at, f"expected a whole number for {what}, found {value:g}; is a value missing above?")
        return int(value)


def is_rupture(lines: list[Line]) -> bool:
    return any(re.fullmatch(r"(?:PLANE|POINTS)\s+\d+", text.upper()) for _, text in lines[:2])


def read_rupture(path: Path) -> Rupture:
    numbers = _read_numbers(path)
    width = _FIRST_LINE_WIDTHS.get(float(numbers.values[0]))
    if width is None:
        raise numbers.error(0, "expected the SRF version, 1.0 or 2.0")
    starts = _subfault_starts(numbers, width)
    fields = numbers.values[starts[:, None] + np.arange(width + _SECOND_LINE_WIDTH)]
    _check_subfaults(numbers, starts, fields, width)

    counts = fields[:, width + 2 :: 2].astype(np.int64)
    firsts = (starts + width + _SECOND_LINE_WIDTH)[:, None] + counts.cumsum(axis=1) - counts
    slips = fields[:, width + 1 :: 2]
    subfault, component = np.nonzero(_moving(numbers, starts, firsts, counts, slips, fields[:, 7]))
    if not len(subfault):
        raise InputError(f"{path}: no subfault slips, so the source would do nothing")

    terms, counts, firsts = fields[subfault], counts[subfault, component], firsts[subfault, component]
    east, north, depth, strike, dip, area, start, interval = terms[:, :8].T.copy()
    where = Where(east, north, True, 1000 * depth, None, numbers.line(starts[subfault]))
    check_degrees(path, where)
    # The components are along the rake, 90° further on in the fault, and along its normal.
    tensors = double_couple(strike, dip, terms[:, width] + 90 * component)
    opening = component == 2
    normals = fault_normal(strike[opening], dip[opening])
    tensors[opening] = normals[:, :, None] * normals[:, None, :]
    rigidity = np.full(len(terms), np.nan)
    if width > 8:
        speed, density = terms[:, 8] / 100, terms[:, 9] * 1000
        rigidity = np.where((speed > 0) & (density > 0), density * speed**2, np.nan)
    rates = numbers.values[ranges(firsts, counts)]
    rates /= 100
    return Rupture(where, tensors, area / 1e4, rigidity, start, interval, offsets(counts), rates, opening)


def _read_numbers(path: Path) -> _Numbers:
    values, counts, first = [], [], 1
    with opened(path, MOST_BYTES) as stream:
        while lines := stream.readlines(_CHUNK):
            chunk = _plain_numbers("".join(lines))
            if chunk is None:
                lines = [without_comment(text) for text in lines]
                chunk = _spelled_numbers(path, first, lines)
            values.append(chunk)
            counts.append(np.fromiter(map(len, map(str.split, lines)), np.int64))
            first += len(lines)
    return _Numbers(path, np.concatenate(values), offsets(np.concatenate(counts)))


def _plain_numbers(text: str) -> Array | None:
    """The fast way, for text that holds nothing else."""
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


def _subfault_starts(numbers: _Numbers, width: int) -> Array:
    values, at = numbers.values, 1
    planes, promised = 0, 0
    if len(values) > at and values[at] == _PLANE:
        planes = numbers.count(at + 1, "the number of planes")
        at += 2
        for _ in range(planes):
            promised += math.prod(numbers.count(at + place, "a plane's number of subfaults") for place in (2, 3))
            at += _PLANE_WIDTH
    starts, blocks = [], 0
    keywords = np.append(np.flatnonzero(np.isinf(values)), len(values))
    while at < len(values) or not blocks:
        if at >= len(values):
            raise numbers.error(at, "the file is cut short before POINTS")
        if values[at] != _POINTS:
            raise numbers.error(at, "expected POINTS or the end of the file; a count above is too small")
        points = numbers.count(at + 1, "the number of points")
        end = int(keywords[np.searchsorted(keywords, at, side="right")])
        at += 2
        if (found := numbers.on_line(at)) in _FIRST_LINE_WIDTHS.values() and found != width:
            raise numbers.error(
                at, f"in version {values[0]:.1f}, a subfault starts with {width} numbers; found {found}"
            )
        for point in range(points):
            starts.append(at)
            at += width + _SECOND_LINE_WIDTH
            if at <= end:
                at += sum(numbers.count(at - back, "the number of slip rates") for back in (5, 3, 1))
            if at > end:
                raise numbers.error(starts[-1], f"the data are cut short in subfault {point + 1} of {points}")
        blocks += 1
    if blocks < planes and len(starts) < promised:
        raise numbers.error(
            at, f"the file is cut short: its planes have {promised} subfaults, but {len(starts)} follow"
        )
    return np.array(starts, np.int64)


def _check_subfaults(numbers: _Numbers, starts: Array, fields: Array, width: int) -> None:
    checks = [
        (
            numbers.line_starts[numbers.line(starts) - 1] != starts,
            "a subfault starts in mid-line; check the counts above",
        ),
        ((fields[:, 4] < 0) | (fields[:, 4] > 180), "the dip must be from 0 to 180°"),
        (fields[:, 5] <= 0, "the area must be above zero"),
        ((fields[:, 7] <= 0) & fields[:, width + 2 :: 2].any(axis=1), "the time between slip rates must be above zero"),
    ]
    if width > 8:
        speed, density = fields[:, 8], fields[:, 9]
        checks += [
            ((speed > 0) & ((speed < 8e3) | (speed > 2e6)), "the S speed must be in cm/s, or -1 if unknown"),
            ((density > 0) & ((density < 0.5) | (density > 20)), "the density must be in g/cm³, or -1 if unknown"),
        ]
    for wrong, cause in checks:
        if wrong.any():
            raise numbers.error(starts[wrong.argmax()], cause)


def _moving(numbers: _Numbers, starts: Array, firsts: Array, counts: Array, slips: Array, intervals: Array) -> Array:
    """[subfaults, 3]: which components have a rate that is not zero. Their rates must add up to their slip."""
    used = counts > 0
    first, last = firsts[used], (firsts + counts - 1)[used]
    sums, ends, moving = np.zeros(counts.shape), np.zeros(counts.shape), np.zeros(counts.shape, bool)
    if used.any():
        # reduceat runs its last range to the end of the array, so that range needs no bound.
        bounds, values = np.column_stack([first, last + 1]).ravel()[:-1], numbers.values[: last[-1] + 1]
        with np.errstate(invalid="ignore"):  # the ranges in between hold the keywords
            sums[used] = np.add.reduceat(values, bounds)[::2]
        moving[used] = np.logical_or.reduceat(values != 0, bounds)[::2]
        ends[used] = (values[first] + values[last]) / 2
    # Writers scale the rates by the rule of rectangles or by that of trapezoids.
    misses = np.abs(np.stack([sums, sums - ends]) * intervals[:, None] - slips).min(axis=0)
    if len(wrong := np.argwhere(misses > SLIP_TOLERANCE * np.abs(slips) + _SLIP_ROUNDING)):
        at, component = wrong[0]
        raise numbers.error(
            starts[at],
            f"the rates of slip {component + 1} integrate to {sums[at, component] * intervals[at]:.4g} cm, but the "
            f"subfault states {slips[at, component]:.4g} cm; rates must be in cm/s, and not normalised",
        )
    return moving
