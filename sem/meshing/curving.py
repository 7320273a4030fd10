"""Quadratic elements, of which those near a surface bend with it."""

from dataclasses import replace

import numpy as np

from sem.arrays import in_pieces
from sem.mesh.basis import tensor_basis
from sem.mesh.mesh import Mesh
from sem.mesh.topology import build_topology
from sem.meshing.stack import Stack
from sem.space import geometry


def curve(mesh: Mesh, stack: Stack, degree: int, reach: float) -> Mesh:
    """Return the mesh with quadratic elements that follow the surfaces.

    The bending fades within `reach` metres of its surface, so most elements stay straight and cheap.
    """
    topology = build_topology(mesh)
    weights = tensor_basis(1, geometry.grid_points(mesh.dimension, 2))
    owners = np.empty(topology.entity_count, np.int64)
    owners[topology.entities.ravel()] = np.arange(topology.entities.size)
    at_corners = stack.heights(mesh.points.T[:-1])
    above = mesh.points[:, -1] - at_corners
    reaches = np.pad(np.minimum(-np.diff(at_corners, axis=0), reach), ((1, 1), (0, 0)), "edge")
    nearness = (1 - abs(above) / np.where(above > 0, reaches[:-1], reaches[1:])).clip(0)
    points = np.empty((topology.entity_count, mesh.dimension))
    for start in range(0, len(points), geometry.POINTS_PER_PIECE):
        piece = slice(start, start + geometry.POINTS_PER_PIECE)
        cells, nodes = np.divmod(owners[piece], len(weights))
        corners = mesh.cells[cells]
        corner_weights = weights[nodes]
        points[piece] = np.einsum("nc,nca->na", corner_weights, mesh.points[corners])
        bends = stack.heights(points[piece].T[:-1]) - (at_corners[:, corners] * corner_weights).sum(axis=2)
        points[piece, -1] += (bends * (nearness[:, corners] * corner_weights).sum(axis=2)).sum(axis=0)
    curved = replace(mesh, points=points, cells=topology.entities)
    min_jacobians = np.concatenate(
        in_pieces(lambda piece: geometry.jacobians(curved, piece, degree).min(axis=1), len(mesh.cells), 1024)
    )
    if min_jacobians.min() <= 0:
        cause = (
            f"the surfaces bend so sharply that {curved.describe_cell(int(min_jacobians.argmin()))} would be tangled"
        )
        raise stack.config.error(("mesh", "curved"), f"{cause}; leave this key out, or raise the frequency")
    return curved
