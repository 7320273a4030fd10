"""The map x(ξ) from the reference cell to each cell, and the measures that follow from it.

It is computed in float64 and relative to each cell, so that a distant origin costs no digits. A "direction" is a
component of x, and a "reference axis" one of ξ. Lengths are in the unit of the mesh's points.
"""

from dataclasses import replace
from functools import cache, reduce

import numpy as np

from sem.arrays import Array, in_pieces
from sem.errors import InputError
from sem.mesh.basis import gll_points, lagrange, tensor_basis
from sem.mesh.lattice import corner_points, face_points, lattice, mirror
from sem.mesh.mesh import Mesh
from sem.physics.tensors import determinant

Cells = Array | slice
POINTS_PER_PIECE = 2**17


@cache
def grid_points(dimension: int, degree: int) -> Array:
    """Return the reference coordinates [point, axis] of an element's GLL points."""
    return gll_points(degree)[lattice(dimension, degree + 1)]


@cache
def _interpolation(dimension: int, order: int, degree: int, slope_axis: int | None = None) -> Array:
    """Return the matrix [node, GLL point] that interpolates from the GLL points of `order` to those of `degree`.

    With a `slope_axis`, it gives the derivative along that reference axis instead.
    """
    return tensor_basis(order, grid_points(dimension, degree), slope_axis).T.copy()


def _apply(values: Array, matrix: Array) -> Array:
    """Return `values @ matrix`, computed as one large product, which is far quicker than a stack of small ones."""
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:-1], matrix.shape[1])


def _relative(mesh: Mesh, cells: Cells) -> tuple[Array, Array]:
    """Return the cells' points [direction, cell, point] relative to each cell's first point, and that first point."""
    points = mesh.points.take(mesh.cells[cells], axis=0).transpose(2, 0, 1)
    return np.subtract(points, points[..., :1], order="C"), points[..., :1]


def _corners(mesh: Mesh, cells: Cells) -> Array:
    """Return the cells' corners [direction, cell, corner] relative to each cell's first point."""
    relative = _relative(mesh, cells)[0]
    return relative if mesh.order == 1 else relative[..., corner_points(mesh.dimension, mesh.order + 1)]


def positions(mesh: Mesh, cells: Cells, degree: int) -> Array:
    """Return the positions [direction, cell, GLL point] of the cells' GLL points."""
    relative, origin = _relative(mesh, cells)
    result = _apply(relative, _interpolation(mesh.dimension, mesh.order, degree))
    result += origin
    return result


def tangents(mesh: Mesh, cells: Cells, degree: int) -> list[Array]:
    """Return ∂x/∂ξ at the GLL points, as one array [direction, cell, GLL point] for each reference axis."""
    relative = _relative(mesh, cells)[0]
    return [
        _apply(relative, _interpolation(mesh.dimension, mesh.order, degree, axis)) for axis in range(mesh.dimension)
    ]


def tangents_at(mesh: Mesh, cells: Array, reference: Array) -> Array:
    """Return ∂x/∂ξ [cell, reference axis, direction] at one point of each cell, given by `reference` [cell, axis]."""
    relative = _relative(mesh, cells)[0]
    derivatives = np.array([tensor_basis(mesh.order, reference, axis) for axis in range(mesh.dimension)])
    return np.einsum("dcp,acp->cad", relative, derivatives)


def jacobians(mesh: Mesh, cells: Cells, degree: int) -> Array:
    """Return the Jacobian J = det(∂x/∂ξ) as an array [cell, GLL point]."""
    exact = mesh.dimension * mesh.order - 1  # the determinant is a polynomial of this degree
    if exact >= degree:
        return determinant(tangents(mesh, cells, degree))
    return jacobians(mesh, cells, exact) @ _interpolation(mesh.dimension, exact, degree)


def edge_lengths(mesh: Mesh, cells: Cells) -> Array:
    """Return the length [cell, edge] of each edge, measured straight from corner to corner."""
    corners = _corners(mesh, cells)
    ends = face_points(mesh.dimension, 2)
    return np.sqrt(((corners[..., ends[1::2].ravel()] - corners[..., ends[::2].ravel()]) ** 2).sum(axis=0))


def longest_edges(mesh: Mesh, cells: Cells) -> Array:
    """Return the length [cell, reference axis] of the longest edge along each axis."""
    return np.asarray(edge_lengths(mesh, cells).reshape(-1, mesh.dimension, 2 ** (mesh.dimension - 1)).max(axis=2))


def edge_vectors(mesh: Mesh, cells: Cells) -> Array:
    """Return the mean of the edges along each axis, as [cell, reference axis, direction]."""
    return 2 * monomials(mesh, cells)[..., 2 ** np.arange(mesh.dimension)].transpose(1, 2, 0)


def upright_axes(mesh: Mesh, cells: Cells) -> Array:
    """Return the reference axis of each cell that is nearest to the vertical."""
    edges = edge_vectors(mesh, cells)
    return np.asarray((abs(edges[..., -1]) / np.linalg.norm(edges, axis=2)).argmax(axis=1))


def bounding_boxes(mesh: Mesh) -> tuple[Array, Array]:
    """Return the lowest and the highest coordinates [cell, direction] of each cell's nodes."""
    low = mesh.points[mesh.cells[:, 0]]
    high = low.copy()
    for nodes in mesh.cells.T[1:]:
        points = mesh.points.take(nodes, axis=0)
        np.minimum(low, points, out=low)
        np.maximum(high, points, out=high)
    return low, high


def on_lines(mesh: Mesh, cells: Array, axes: Array, across: Array, along: Array) -> Array:
    """Return the positions [direction, cell, line, sample] on lines that follow one reference axis of each cell.

    `across` [line, other axis] holds the lines' other reference coordinates, and `along` [cell, line, sample], or
    anything that broadcasts to that, those on the `axes` themselves.
    """
    relative, origin = _relative(mesh, cells)
    size = mesh.order + 1
    nodes = np.empty((mesh.dimension, len(cells), len(across), size))
    for axis in np.unique(axes).tolist():
        references = np.insert(across.repeat(size, axis=0), axis, np.tile(gll_points(mesh.order), len(across)), axis=1)
        on_axis = _apply(relative[:, axes == axis], tensor_basis(mesh.order, references).T)
        nodes[:, axes == axis] = on_axis.reshape(mesh.dimension, -1, len(across), size)
    weights = lagrange(mesh.order, along.ravel()).reshape(*along.shape, size)
    return np.asarray(origin[..., None] + sum(nodes[..., node, None] * weights[..., node] for node in range(size)))


def thicknesses(mesh: Mesh, cells: Array, faces: Array) -> Array:
    """Return the distance from the middle of one face of each cell to the middle of the opposite face."""
    return 2 * np.linalg.norm(monomials(mesh, cells)[:, np.arange(len(cells)), 2 ** (faces // 2)], axis=0)


def monomials(mesh: Mesh, cells: Cells) -> Array:
    """Return the coefficients [direction, cell, term] of the multilinear map through each cell's corners.

    Bit `axis` of a term's index is the power of that reference coordinate, so in 2-D the terms are 1, ξ, η and ξη.
    """
    return _corners(mesh, cells) @ reduce(np.kron, [np.array([[0.5, -0.5], [0.5, 0.5]])] * mesh.dimension)


def bulges(mesh: Mesh, cells: Cells) -> Array:
    """Return how far, in any one direction, each cell's nodes depart from the multilinear map through its corners."""
    straight = _corners(mesh, cells) @ _interpolation(mesh.dimension, 1, mesh.order)
    return np.abs(_relative(mesh, cells)[0] - straight).max(axis=(0, 2))


def unmirror(mesh: Mesh, degree: int) -> tuple[Mesh, int]:
    """Return the mesh with its left-handed cells renumbered to be right-handed, and how many there were.

    Refuse a cell whose Jacobian vanishes or changes sign.
    """
    # The corners settle nearly every straight cell, and the mass matrix looks at all GLL points later.
    degree = 1 if mesh.order == 1 else degree

    def handedness(piece: slice) -> Array:
        values = jacobians(mesh, piece, degree).T.copy()
        low, high = values.min(axis=0), values.max(axis=0)
        flat = 1e-9 * np.maximum(high, -low)
        return (low > flat).astype(np.int8) - (high < -flat)

    size = min(4096, POINTS_PER_PIECE // (degree + 1) ** mesh.dimension)
    signs = np.concatenate(in_pieces(handedness, len(mesh.cells), size))
    if not signs.all():
        raise tangled(mesh, np.flatnonzero(signs == 0))
    mirrored = signs < 0
    if mirrored.any():
        renumbered = mesh.cells[:, mirror(mesh.dimension, mesh.order + 1)]
        mesh = replace(mesh, cells=np.where(mirrored[:, None], renumbered, mesh.cells))
    return mesh, int(mirrored.sum())


def tangled(mesh: Mesh, cells: Array) -> InputError:
    """Return the error for cells whose Jacobian vanishes or changes sign."""
    others = f", as are {len(cells) - 1} more" if len(cells) > 1 else ""
    return InputError(
        f"{mesh.name}: {mesh.describe_cell(cells[0])} is tangled or flat{others}: its Jacobian vanishes or changes "
        "sign. Smooth the mesh there, or check the order of its nodes."
    )
