"""The longest step that each element could take alone."""

from functools import cache

import numpy as np

from sem.arrays import Array, in_pieces
from sem.layer.body import Body
from sem.mesh.lattice import lattice
from sem.model.materials import Model
from sem.physics.tensors import cofactors, dot
from sem.space import geometry
from sem.space.basis import derivative_matrix, gll_weights


@cache
def _line_eigenvalue(degree: int) -> float:
    """The largest of one element of length 2, in one dimension."""
    roots = np.sqrt(gll_weights(degree))
    return float(np.linalg.norm(roots[:, None] * derivative_matrix(degree) / roots, 2) ** 2)


def step_bounds(body: Body, model: Model) -> Array:
    """[cell], in seconds. An element's fastest mode sits in a corner, so this looks at those.

    For nine random elements in ten, it is 2 to 14% under the limit from their own largest eigenvalue.
    """
    signs = 2.0 * lattice(body.mesh.dimension, 2).T - 1

    def bounds(piece: slice) -> Array:
        tangents = geometry.tangents(body.mesh, piece, 1)
        normals = cofactors(tangents)
        inwards = [dot(signs, direction) for direction in zip(*normals, strict=True)]
        squares = sum(dot(normal, normal) for normal in normals) + dot(inwards, inwards)
        return (squares / dot(tangents[0], normals[0]) ** 2).max(axis=1) ** -0.5

    sizes = np.concatenate(in_pieces(bounds, len(body.mesh.cells), 2048))
    speeds = model.speed_limits(np.arange(len(model.mesh.cells)))[1][body.origins]
    return sizes / speeds * np.sqrt(8 / _line_eigenvalue(model.degree))


def overlapped(body: Body, bounds: Array, fluid: Array) -> Array:
    """A fluid's level moves only the nodes inside it. So cells in or at a fluid take the least bound around."""
    if not fluid.any():
        return bounds
    corners, least = body.mesh.corners, np.full(len(body.mesh.points), np.inf)
    wet = np.zeros(len(least), bool)
    wet[corners[fluid]] = True
    for column in corners.T:
        np.minimum.at(least, column, bounds)
    return np.where(wet[corners].any(axis=1), least[corners].min(axis=1), bounds)
