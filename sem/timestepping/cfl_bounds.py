"""Estimates of the CFL limit of each element alone, from which the levels of local time stepping are planned."""

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.arrays import Array, in_pieces
from sem.mesh.basis import line_eigenvalue
from sem.mesh.lattice import lattice
from sem.model.materials import Model
from sem.physics.tensors import cofactors, dot
from sem.space import geometry

USUAL_EXCESS, HELD_EXCESS = 1.1, 1.7
"""An element's CFL limit over its `step_bounds`: among similar elements, and between much heavier ones."""
MAX_LOOKED_AT = 2000
"""The number of elements with the lowest bounds that `global_limit` examines."""


def _corners(body: ExtendedMesh, model: Model, cells: Array) -> tuple[Array, Array]:
    """Return the estimated squared angular frequency of the fastest mode, and the Jacobian, each as [cell, corner].

    At the corner ξʳ = ±1, the estimate is Λ = Λ₁ c² (Σ ‖∇ξʳ‖² + ‖Σ ξʳ ∇ξʳ‖²) / 2, with c the cell's fastest speed.
    """
    signs = 2.0 * lattice(body.mesh.dimension, 2).T - 1
    tangents = geometry.tangents(body.mesh, cells, 1)
    normals = cofactors(tangents)
    speeds = model.extreme_speeds(body.origins[cells])[1, :, None]
    inwards = [dot(signs, direction) for direction in zip(*normals, strict=True)]
    squares = sum(dot(normal, normal) for normal in normals) + dot(inwards, inwards)
    jacobians = dot(tangents[0], normals[0])
    return squares * (speeds / jacobians) ** 2 * (line_eigenvalue(model.degree) / 2), jacobians


def step_bounds(body: ExtendedMesh, model: Model) -> Array:
    """Return an estimate of each cell's own CFL limit in seconds: 2/√Λ at its worst corner.

    An element's fastest mode sits in a corner. For nine random elements in ten, the estimate is 2 to 14% under the
    limit from the element's true largest eigenvalue.
    """

    def bounds(piece: slice) -> Array:
        return 2 / np.sqrt(_corners(body, model, np.arange(piece.start, piece.stop))[0].max(axis=1))

    return np.concatenate(in_pieces(bounds, len(body.mesh.cells), 2048))


def global_limit(body: ExtendedMesh, model: Model, bounds: Array) -> float:
    """Estimate the CFL limit without local time stepping, in seconds, from the cells' `bounds`.

    Heavier neighbours slow down a corner's mode, so Λ is averaged over the cells at each vertex, weighted by their
    Jacobians. They cannot slow down an element's interior, so the result is at most `HELD_EXCESS` times the least
    bound.
    """
    corners = body.topology.vertices
    near = np.zeros(len(body.mesh.points), bool)
    near[corners[np.argpartition(bounds, min(MAX_LOOKED_AT, len(bounds) - 1))[:MAX_LOOKED_AT]]] = True
    cells = np.flatnonzero(near[corners].any(axis=1))
    squares, masses = _corners(body, model, cells)
    sums = [
        np.bincount(corners[cells].ravel(), values.ravel(), len(near))[near] for values in (masses * squares, masses)
    ]
    return min(USUAL_EXCESS * 2 / np.sqrt((sums[0] / sums[1]).max()), HELD_EXCESS * bounds.min())


def overlapped(body: ExtendedMesh, bounds: Array, fluid: Array) -> Array:
    """Return the bounds, with each cell in or beside a fluid taking the least one among its neighbours and itself.

    A fluid's LTS level moves only the nodes that no coarser cell touches, so it must reach one cell further.
    """
    if not fluid.any():
        return bounds
    corners = body.topology.vertices
    least = np.full(len(body.mesh.points), np.inf)
    wet = np.zeros(len(least), bool)
    wet[corners[fluid]] = True
    for column in corners.T:
        np.minimum.at(least, column, bounds)
    return np.where(wet[corners].any(axis=1), least[corners].min(axis=1), bounds)
