"""The height of a meshed surface above horizontal positions."""

import numpy as np

from sem.arrays import Array
from sem.mesh.basis import gll_points, tensor_basis
from sem.mesh.lattice import face_points, mirror
from sem.mesh.mesh import Mesh
from sem.space import geometry
from sem.space.location import locate

STEEPEST = 1e-6
"""A face that covers less than this share of the usual area, seen from above, is a wall."""


class GroundSurface:
    """Some faces of a mesh, seen from above."""

    def __init__(self, mesh: Mesh, cells: Array, faces: Array) -> None:
        size = mesh.order + 1
        used, plan = np.unique(
            mesh.cells[cells[:, None], face_points(mesh.dimension, size)[faces]], return_inverse=True
        )
        points = mesh.points[used]
        plan = plan.reshape(len(cells), size ** (mesh.dimension - 1))
        if mesh.dimension == 2:  # a line becomes a strip, so that one search serves both dimensions
            across = np.repeat(gll_points(mesh.order) * np.ptp(points[:, 0]), len(points))
            plan = np.hstack([plan + row * len(points) for row in range(size)])
            points = np.insert(np.tile(points, (size, 1)), 1, across, axis=1)
        areas = geometry.jacobians(Mesh(points[:, :2], plan), slice(None), 1).mean(axis=1)
        plan = np.where(areas[:, None] < 0, plan[:, mirror(2, size)], plan)[
            abs(areas) > STEEPEST * np.median(abs(areas))
        ]
        self._plan = Mesh(np.ascontiguousarray(points[:, :2]), plan)
        self._heights = points[:, 2]

    def heights(self, horizontal: Array) -> Array:
        """Of the highest face over each of `horizontal` [point, axis], or NaN where there is none."""
        found = locate(self._plan, np.pad(horizontal, ((0, 0), (0, 2 - horizontal.shape[1]))))
        hits = (tensor_basis(self._plan.order, found.reference) * self._heights[self._plan.cells[found.cell]]).sum(
            axis=1
        )
        heights = np.full(len(horizontal), np.nan)
        np.fmax.at(heights, found.point, hits)
        return heights
