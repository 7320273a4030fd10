"""The meshes that cases run on, and a quadrature over them that does not use the solver's geometry."""

import math
from functools import reduce

import numpy as np
from numpy.polynomial import legendre, polynomial

from sem.arrays import Array
from sem.mesh.box import box_mesh
from sem.mesh.lattice import flatten, lattice
from sem.mesh.mesh import Mesh

DEFORMATION = 0.08
"""The furthest that `deformed_box` moves a point along each axis, as a fraction of the box's side."""


def box_around(points: Array, margin: float, size: float, *, half_space: bool) -> Mesh:
    """Build a box of cubes with the edge `size` that reaches at least `margin` beyond the points. Both are in m.

    No cube straddles z = 0, where a half-space ends and a sea floor lies.
    """
    low = np.floor((points.min(axis=0) - margin) / size).astype(int)
    high = np.ceil((points.max(axis=0) + margin) / size).astype(int)
    if half_space:
        high[-1] = 0
    return box_mesh((size * np.column_stack([low, high])).tolist(), (high - low).tolist())


def mesh_around_paths(source: Array, receivers: Array, path: float, size: float, *, half_space: bool) -> Mesh:
    """Build a mesh of cubes that covers every route, up to `path` metres long, from the source to a receiver.

    No spurious reflection from the edge of such a mesh arrives in time, and it has half the cells of the box around it.
    The cubes have the edge `size`, in m.
    """
    middles = (source + receivers) / 2
    box = box_around(middles, path / 2, size, half_space=half_space)
    to_receiver = np.linalg.norm(box.points[:, None] - receivers, axis=-1).min(axis=1)
    reached = np.linalg.norm(box.points - source, axis=-1) + to_receiver < path
    cells = box.cells[reached[box.cells].any(axis=1)]
    used, renumbered = np.unique(cells, return_inverse=True)
    return Mesh(box.points[used], renumbered.reshape(cells.shape), name="the validation mesh")


def deformed_box(dimension: int, side: float, elements: int, order: int) -> Mesh:
    """Build a square or cube from the origin, with flat walls and no two cells alike. Order 2 curves the cells."""
    size = order * elements + 1
    cells = flatten(order * lattice(dimension, elements)[:, None] + lattice(dimension, order + 1), size)
    undeformed = lattice(dimension, size) / (size - 1)
    # The first factor keeps the points of a wall within that wall.
    phase = 4 * np.roll(undeformed, 1, axis=1) + np.roll(undeformed, 2, axis=1) + np.arange(dimension)
    return Mesh(
        side * (undeformed + DEFORMATION * np.sin(math.pi * undeformed) * np.cos(phase)), cells, name="the deformed box"
    )


def quadrature(mesh: Mesh, count: int) -> tuple[Array, Array]:
    """Return the positions [point, axis] and volumes [point] of a Gauss rule over the mesh.

    The rule has `count` points along each axis of every cell. The cells are of order 1 or 2.
    """
    abscissae, weights = legendre.leggauss(count)
    lagrange = np.linalg.inv(polynomial.polyvander(np.linspace(-1, 1, mesh.order + 1), mesh.order))
    values, derivatives = (polynomial.polyval(abscissae, terms).T for terms in (lagrange, polynomial.polyder(lagrange)))
    axes = range(mesh.dimension)

    def mapped(slope_axis: int | None) -> Array:
        basis = reduce(np.kron, [derivatives if axis == slope_axis else values for axis in reversed(axes)])
        return basis @ mesh.points[mesh.cells]

    jacobians = np.linalg.det(np.stack([mapped(axis) for axis in axes], axis=-1))
    volumes = jacobians * weights[lattice(mesh.dimension, count)].prod(axis=1)
    return mapped(None).reshape(-1, mesh.dimension), volumes.ravel()
