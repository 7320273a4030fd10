"""Divide each band into the fewest rows of elements that resolve it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.meshing.sizing import SizeProfile


class Row(NamedTuple):
    band: int
    start: float
    end: float
    """The levels of the row's top and bottom, as fractions of the band's thickness."""


def lay_rows(profiles: list[SizeProfile]) -> list[Row]:
    rows = []
    for band, profile in enumerate(profiles):
        levels = _levels(profile).tolist()
        rows += [Row(band, start, end) for start, end in pairwise(levels)]
    return rows


def _levels(profile: SizeProfile) -> Array:
    """Return the levels that divide a band into rows.

    Rows as tall as allowed would end in a sliver, so all shrink alike until the last one is whole.
    """
    best = _march(profile, 1.0)
    low = max(0.0, 1 - 3 / (len(best) - 1))
    high = 1.0
    for _ in range(8 if len(best) > 2 else 0):
        scale = (low + high) / 2
        levels = _march(profile, scale)
        if len(levels) > len(best):
            low = scale
        else:
            best, high = levels, scale
    return best / best[-1]


def _march(profile: SizeProfile, scale: float) -> Array:
    """Return the levels of rows that have `scale` times their greatest height. The last row overshoots the band."""
    ends = np.append(profile.levels[1:-1], np.inf)
    levels = [0.0]
    while levels[-1] < 1 - 1e-12:
        first = int(np.searchsorted(ends, levels[-1], "right"))
        reach = levels[-1] + scale / np.maximum.accumulate(profile.rates[first:])
        levels.append(float(np.minimum(reach, ends[first:]).max()))
    return np.array(levels)
