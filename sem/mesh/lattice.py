"""The reference cell as a lattice of `size` points along each axis, numbered with the first axis fastest.

Face `2 * axis + side` is where `axis` is at its low (side 0) or high (side 1) end.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import permutations, product

import numpy as np

from sem.arrays import Array


@cache
def lattice(dimension: int, size: int) -> Array:
    """Return the integer coordinates [point, axis] of every point of the lattice."""
    return np.indices((size,) * dimension).reshape(dimension, -1)[::-1].T.copy()


def flatten(coordinates: Array, size: int) -> Array:
    """Return the index of each point with the integer `coordinates` [..., axis]. This is the inverse of `lattice`."""
    return coordinates @ size ** np.arange(coordinates.shape[-1])


@cache
def corner_points(dimension: int, size: int) -> Array:
    """Return the indices of the lattice's corners, with the first axis fastest."""
    return flatten(lattice(dimension, 2) * (size - 1), size)


@cache
def face_points(dimension: int, size: int) -> Array:
    """Return the indices [face, point] of each face's points, which form a lattice over the remaining axes."""
    points = lattice(dimension, size)
    return np.array([np.flatnonzero(points[:, axis] == end) for axis in range(dimension) for end in (0, size - 1)])


@cache
def rotations(dimension: int, size: int) -> Array:
    """Return the permutations [rotation, point] that rotate a cell's reference axes. The first is the identity.

    `cell[permutation]` is the same cell with the same handedness. There are 4 rotations in 2-D and 24 in 3-D.
    """
    points = lattice(dimension, size)
    return np.array(
        [
            flatten(np.where(flips, size - 1 - points, points)[:, axes], size)
            for axes in permutations(range(dimension))
            for flips in product((False, True), repeat=dimension)
            if np.linalg.det(np.eye(dimension)[list(axes)]) * (-1) ** sum(flips) > 0
        ]
    )


def mirror(dimension: int, size: int) -> Array:
    """Return the permutation of a cell's points that reverses its first axis, and so its handedness."""
    return np.arange(size**dimension).reshape(-1, size)[:, ::-1].ravel()


def grid_points(axes: Sequence[Array]) -> Array:
    """Return the points [point, axis] of a grid with these coordinates along its axes, the first axis fastest."""
    return np.stack([values.ravel() for values in np.meshgrid(*axes[::-1], indexing="ij")[::-1]], axis=1)


def grid_cells(counts: Sequence[int], order: int = 1) -> Array:
    """Return the cells [cell, point] of a grid with `counts` points along its axes, the first axis fastest.

    A cell spans `order` intervals along each axis, and lists its points in lattice order.
    """
    numbers = np.arange(math.prod(counts), dtype=np.int32).reshape(counts[::-1])
    firsts = numbers[(slice(0, -1, order),) * len(counts)].reshape(-1, 1)
    return firsts + (lattice(len(counts), order + 1) @ np.cumprod([1, *counts[:-1]])).astype(np.int32)
