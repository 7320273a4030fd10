"""The interpolation P from an element's nodes to its own GLL points, where some of those hang; see `sem.mesh.hanging`.

With it the stiffness is Pᵀ K P and the mass is Pᵀ M 1. So the stiffness stays symmetric and the mass diagonal, and
energy, reciprocity and the adjoint hold as they do on a conforming mesh.
"""

from functools import cache

import numpy as np

from sem.arrays import Array
from sem.mesh.basis import gll_points, lagrange
from sem.mesh.hanging import line_classes
from sem.physics.functions import where
from sem.physics.tensors import Number, Vector, dot


@cache
def _to_low_half(degree: int) -> Array:
    """Return the matrix that interpolates from the GLL points of a line to those of its low half."""
    return lagrange(degree, (gll_points(degree) - 1) / 2)


def to_half(line: Vector, half: Number, transposed: bool) -> Vector:
    """Interpolate along a line of GLL points to its low half if `half` is negative, or its high half if positive.

    Where `half` is zero, the line stays as it is. The high half is the low half of the reversed line.
    """
    matrix = _to_low_half(len(line) - 1)
    oriented = [where(half > 0, *pair) for pair in zip(line[::-1], line, strict=True)]
    new = [dot(oriented, row) for row in (matrix.T if transposed else matrix).tolist()]
    return [
        where(half > 0, high, where(half < 0, low, old)) for low, high, old in zip(new, new[::-1], line, strict=True)
    ]


def interpolate(values: Array, halves: Array, transposed: bool = False) -> Array:
    """Apply P or Pᵀ to `values` [..., cell, GLL point] in place, and return them. `halves` are those of the cells."""
    cells = np.flatnonzero(halves.any(axis=(1, 2)))
    if not len(cells):
        return values
    dimension = halves.shape[1]
    size = round(values.shape[-1] ** (1 / dimension))
    chosen = np.moveaxis(values[..., cells, :], (-1, -2), (0, -1)).copy()  # [GLL point, ..., cell]
    for axis in range(dimension)[:: -1 if transposed else 1]:
        starts = np.flatnonzero(np.arange(len(chosen)) // size**axis % size == 0)
        for start, half in zip(starts, halves[cells, axis].T[line_classes(dimension, size)[axis, starts]], strict=True):
            if half.any():
                line = slice(start, start + size ** (axis + 1), size**axis)
                chosen[line] = to_half(list(chosen[line]), half, transposed)
    values[..., cells, :] = np.moveaxis(chosen, (0, -1), (-1, -2))
    return values
