"""Quadratic elements, of which those near a surface bend with it."""

from dataclasses import replace

import numpy as np

from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.mesh.basis import tensor_basis
from sem.mesh.mesh import Mesh
from sem.mesh.topology import Topology
from sem.meshing.stack import Stack
from sem.space import geometry


def curve(mesh: Mesh, topology: Topology, stack: Stack, reach: Array | float) -> Mesh:
    """Return the mesh with quadratic elements that follow the surfaces.

    The bending fades within `reach` metres of its surface, so most elements stay straight and cheap. That distance may
    be given for each point.
    """
    weights = tensor_basis(1, geometry.grid_points(mesh.dimension, 2))
    owners = np.empty(topology.entity_count, np.int64)
    owners[topology.own_entities.ravel()] = np.arange(topology.own_entities.size)
    at_corners = stack.heights(mesh.points.T[:-1])
    above = mesh.points[:, -1] - at_corners
    reaches = np.pad(np.minimum(-np.diff(at_corners, axis=0), reach), ((1, 1), (0, 0)), "edge")
    fading = np.where(above > 0, reaches[:-1], reaches[1:])  # it is zero under the top of a sea that has run dry
    nearness = (1 - np.divide(abs(above), fading, out=np.ones_like(above), where=fading > 0)).clip(0)
    points = np.empty((topology.entity_count, mesh.dimension))
    for start in range(0, len(points), geometry.POINTS_PER_PIECE):
        piece = slice(start, start + geometry.POINTS_PER_PIECE)
        cells, nodes = np.divmod(owners[piece], len(weights))
        corners = mesh.cells[cells]
        corner_weights = weights[nodes]
        points[piece] = np.einsum("nc,nca->na", corner_weights, mesh.points[corners])
        bends = stack.heights(points[piece].T[:-1]) - (at_corners[:, corners] * corner_weights).sum(axis=2)
        points[piece, -1] += (bends * (nearness[:, corners] * corner_weights).sum(axis=2)).sum(axis=0)
    return replace(mesh, points=points, cells=topology.own_entities)


def tangled_cell(mesh: Mesh, degree: int) -> int | None:
    """Return a cell whose Jacobian is not positive at all GLL points, or None if there is none."""
    degree = 1 if mesh.order == 1 else degree
    lowest = in_pieces(lambda piece: geometry.jacobians(mesh, piece, degree).min(axis=1), len(mesh.cells), 1024)
    jacobians = np.concatenate(lowest)
    return int(jacobians.argmin()) if jacobians.min() <= 0 else None


def refuse_tangled(config: Config, mesh: Mesh, degree: int) -> None:
    if (cell := tangled_cell(mesh, degree)) is not None:
        cause = f"the surfaces bend so sharply that {mesh.describe_cell(cell)} would be tangled"
        raise config.error(("mesh", "curved"), f"{cause}; leave this key out, or raise the frequency")
