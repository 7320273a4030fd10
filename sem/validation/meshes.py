"""The meshes that cases run on, and a quadrature over them that does not use the solver's geometry."""

import math
from functools import reduce

import numpy as np
from numpy.polynomial import legendre, polynomial

from sem.arrays import Array
from sem.mesh.box import box_mesh
from sem.mesh.lattice import lattice
from sem.mesh.mesh import Mesh

DEFORMATION = 0.08
"""The furthest that a point moves along each axis, in sides of the box."""


def box_around(points: Array, margin: float, size: float, *, half_space: bool) -> Mesh:
    """Cubes of edge `size` that reach at least `margin` beyond the points.

    No cube straddles z = 0, where a half-space ends and a sea floor lies.
    """
    low = np.floor((points.min(axis=0) - margin) / size).astype(int)
    high = np.ceil((points.max(axis=0) + margin) / size).astype(int)
    if half_space:
        high[-1] = 0
    return box_mesh((size * np.column_stack([low, high])).tolist(), (high - low).tolist())


def within_earshot(source: Array, receivers: Array, path: float, size: float, *, half_space: bool) -> Mesh:
    """Cubes of edge `size` that cover every route, up to `path` metres long, from the source to a receiver.

    No echo from the edge of such a mesh arrives in time, and it has half the cells of the box around it.
    """
    middles = (source + receivers) / 2
    box = box_around(middles, path / 2, size, half_space=half_space)
    onward = np.linalg.norm(box.points[:, None] - receivers, axis=-1).min(axis=1)
    heard = np.linalg.norm(box.points - source, axis=-1) + onward < path
    cells = box.cells[heard[box.cells].any(axis=1)]
    used, renumbered = np.unique(cells, return_inverse=True)
    return Mesh(box.points[used], renumbered.reshape(cells.shape), name="the validation mesh")


def deformed_box(dimension: int, side: float, elements: int, order: int) -> Mesh:
    """A square or cube from the origin, with flat walls and no two cells alike. Order 2 curves the cells."""
    size = order * elements + 1
    strides = size ** np.arange(dimension)
    cells = (order * lattice(dimension, elements) @ strides)[:, None] + lattice(dimension, order + 1) @ strides
    even = lattice(dimension, size) / (size - 1)
    # The first factor keeps the points of a wall within that wall.
    phase = 4 * np.roll(even, 1, axis=1) + np.roll(even, 2, axis=1) + np.arange(dimension)
    return Mesh(side * (even + DEFORMATION * np.sin(math.pi * even) * np.cos(phase)), cells, name="the deformed box")


def quadrature(mesh: Mesh, count: int) -> tuple[Array, Array]:
    """Positions [point, axis] and volumes of `count` Gauss points along each axis of cells of order 1 or 2."""
    where, weights = legendre.leggauss(count)
    lagrange = np.linalg.inv(polynomial.polyvander(np.linspace(-1, 1, mesh.order + 1), mesh.order))
    values, slopes = (polynomial.polyval(where, terms).T for terms in (lagrange, polynomial.polyder(lagrange)))
    axes = range(mesh.dimension)

    def mapped(slope_axis: int | None) -> Array:
        basis = reduce(np.kron, [slopes if axis == slope_axis else values for axis in reversed(axes)])
        return basis @ mesh.points[mesh.cells]

    jacobians = np.linalg.det(np.stack([mapped(axis) for axis in axes], axis=-1))
    volumes = jacobians * weights[lattice(mesh.dimension, count)].prod(axis=1)
    return mapped(None).reshape(-1, mesh.dimension), volumes.ravel()
