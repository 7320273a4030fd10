"""Divide a band into the fewest rows of elements that resolve it."""

import numpy as np

from sem.arrays import Array


def row_levels(levels: Array, rates: Array, keep_tall: bool = False) -> Array:
    """Return the levels that divide a band into rows, as fractions of its thickness from the top.

    `rates` has, for each interval between `levels`, the number of rows that the whole band would need if it were alike.
    Rows as tall as allowed would end in a sliver, so all shrink alike until the last one is whole.
    With `keep_tall`, the last row counts as no taller than the one before, so fast rock does not squeeze the others.
    """
    best = _march(levels, rates, 1.0)
    low = max(0.0, 1 - 3 / (len(best) - 1))
    high = 1.0
    for _ in range(8 if len(best) > 2 else 0):
        scale = (low + high) / 2
        trial = _march(levels, rates, scale)
        if len(trial) > len(best):
            low = scale
        else:
            best, high = trial, scale
    if keep_tall and len(best) > 2:
        best[-1] = np.clip(2 * best[-2] - best[-3], 1, max(best[-1], 1))
    return best / best[-1]


def _march(levels: Array, rates: Array, scale: float) -> Array:
    """Return the levels of rows that have `scale` times their greatest height. The last row overshoots the band."""
    ends = np.append(levels[1:-1], np.inf)
    found = [0.0]
    while found[-1] < 1 - 1e-12:
        first = int(np.searchsorted(ends, found[-1], "right"))
        reach = found[-1] + scale / np.maximum.accumulate(rates[first:])
        found.append(float(np.minimum(reach, ends[first:]).max()))
    return np.array(found)
