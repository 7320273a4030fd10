"""The height of a meshed surface above horizontal positions."""

import numpy as np

from sem.arrays import Array
from sem.mesh.basis import gll_points, tensor_basis
from sem.mesh.lattice import face_points, mirror
from sem.mesh.mesh import Mesh
from sem.space import geometry
from sem.space.location import locate

STEEPEST = 1e-6
"""A face is a wall if, seen from above, it covers less than this fraction of the faces' median area."""


class GroundSurface:
    """Some faces of a mesh, projected onto the horizontal plane so that the face over a position can be found."""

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
        plan = np.where(areas[:, None] < 0, plan[:, mirror(2, size)], plan)
        plan = plan[abs(areas) > STEEPEST * np.median(abs(areas))]
        self._plan = Mesh(np.ascontiguousarray(points[:, :2]), plan)
        self._heights = points[:, 2]

    def heights(self, horizontal: Array) -> Array:
        """Return the height of the highest face over each position in `horizontal` [point, axis], or NaN if none is."""
        hits = locate(self._plan, np.pad(horizontal, ((0, 0), (0, 2 - horizontal.shape[1]))))
        basis = tensor_basis(self._plan.order, hits.reference)
        hit_heights = (basis * self._heights[self._plan.cells[hits.cell]]).sum(axis=1)
        heights = np.full(len(horizontal), np.nan)
        np.fmax.at(heights, hits.point, hit_heights)
        return heights
