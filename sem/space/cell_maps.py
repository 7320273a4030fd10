"""The polynomial maps from reference coordinates to space, for many cells or faces at once.

A map is given by its `nodes` [map, lattice point, axis], which lie at the GLL points of its `order`. Each map is
evaluated at a reference point of its own.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from sem.arrays import Array
from sem.mesh.basis import derivative_matrix, gll_points, lagrange
from sem.mesh.mesh import Mesh
from sem.physics import tensors

NODES_AT_ONCE = 2**17


def cells_at_once(mesh: Mesh) -> int:
    """Return how many cells to work on in one batch, which keeps the temporary arrays small."""
    return max(NODES_AT_ONCE // mesh.cells.shape[1], 512)


def local_nodes(mesh: Mesh, cell: Array) -> tuple[Array, Array]:
    """Return each cell's nodes [cell, node, axis] relative to its first node, and that node's position [cell, axis].

    Relative positions lose no digits where the mesh lies far from the origin.
    """
    nodes = mesh.points.take(mesh.cells[cell], axis=0)
    return nodes - nodes[:, :1], nodes[:, 0]


def evaluate(nodes: Array, order: int, reference: Array) -> tuple[Array, Array]:
    """Evaluate each map at its point in `reference` [map, reference axis].

    Return the positions x [map, axis] and the tangents ∂x/∂ξ [map, reference axis, axis].
    """
    values = lagrange(order, reference.T)
    derivatives = (values.reshape(-1, order + 1) @ derivative_matrix(order)).reshape(values.shape)
    results = _along_axes(nodes, list(np.stack([values, derivatives], axis=2)[:, :, None]))
    return results[:, 0], results[:, 2 ** np.arange(reference.shape[1])]


def restrict(nodes: Array, order: int, middle: Array, half: Array) -> Array:
    """Return the nodes of the part of each map that lies within `middle` ± `half`, both [map, reference axis]."""
    where = middle.T[:, :, None] + half.T[:, :, None] * gll_points(order)
    return _along_axes(nodes, list(lagrange(order, where)[:, :, None]))


def chebyshev_series(nodes: Array, order: int, rank: int) -> Array:
    """Return the Chebyshev coefficients [map, term, axis] of maps that have `rank` reference axes.

    No term exceeds its coefficient, so a map strays from its first coefficient by at most the sum of the others'
    magnitudes.
    """
    terms = np.moveaxis(nodes, 1, 0)
    for axis in range(rank):
        terms = _to_chebyshev(order) @ terms.reshape((order + 1) ** axis, order + 1, -1)
    return np.moveaxis(terms.reshape(nodes.shape[1], len(nodes), nodes.shape[2]), 0, 1)


def bounding_boxes(points: Array, cells: Array, order: int, rank: int) -> tuple[Array, Array]:
    """Return the low and the high corner [axis, cell] of a box around each cell or face.

    The box also holds the parts of a curved cell that bulge between its nodes. `rank` is the number of reference axes.
    """
    nodes = points.take(cells.T, axis=0)
    if order == 1:
        return nodes.min(axis=0).T.copy(), nodes.max(axis=0).T.copy()
    series = chebyshev_series(np.moveaxis(nodes - nodes[0], 0, 1), order, rank)
    middle = nodes[0] + series[:, 0]
    reach = abs(series[:, 1:]).sum(axis=1)
    return (middle - reach).T.copy(), (middle + reach).T.copy()


def cofactors(tangents: Array) -> Array:
    """Return the cofactors J ∇ξ [map, reference axis, axis], where J is the Jacobian and ξ a reference coordinate."""
    return np.moveaxis(np.array(tensors.cofactors(np.moveaxis(tangents, 0, -1))), -1, 0)


def _along_axes(nodes: Array, matrices: list[Array]) -> Array:
    """Apply one matrix [map, 1, row, node] along each reference axis, the slowest first."""
    count, size, dimension = nodes.shape
    done = 1
    for matrix in reversed(matrices):
        size //= matrix.shape[-1]
        nodes = matrix @ nodes.reshape(count, done, matrix.shape[-1], size * dimension)
        done *= matrix.shape[-2]
    return nodes.reshape(count, done, dimension)


@cache
def _to_chebyshev(order: int) -> Array:
    """Return the matrix that converts values at the GLL points to Chebyshev coefficients."""
    return np.linalg.inv(chebyshev.chebvander(gll_points(order), order))
