"""Add from many cells into one array, in threads."""

import math
from collections.abc import Callable

import numpy as np

from sem.arrays import Array, in_pieces
from sem.space.geometry import POINTS_PER_PIECE

MAX_COPIES = 8


def sum_in_pieces(add: Callable[[Array, Array], None], cells: Array, points: int, shape: tuple[int, ...]) -> Array:
    """Return the array of `shape` that `add(cells, sums)` accumulates, when called on a few `cells` at a time.

    Each cell has this many `points`. Threads add into copies of their own, whose number follows from the sizes alone,
    so any machine gives the same bits.
    """
    size = POINTS_PER_PIECE // points
    copies = int(np.clip(min(2 * len(cells) * points / math.prod(shape), len(cells) / size), 1, MAX_COPIES))

    def work(part: slice) -> Array:
        sums = np.zeros(shape)
        thread_cells = cells[part]
        for start in range(0, len(thread_cells), size):
            add(thread_cells[start : start + size], sums)
        return sums

    total, *others = in_pieces(work, len(cells), math.ceil(len(cells) / copies))
    for other in others:
        total += other
    return total
