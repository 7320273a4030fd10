"""Refine a mesh from a file or a box to a tolerance."""

from collections.abc import Sequence

import numpy as np

from sem.accuracy.mesh_columns import MeshColumns
from sem.accuracy.target import Target
from sem.acquisition.listing import Listing
from sem.arrays import Array
from sem.mesh.mesh import Mesh
from sem.meshing.near_sources import NearSources
from sem.model.assignment import build_model
from sem.model.material_field import Earth
from sem.space import geometry
from sem.space.point_tree import nearest

ROUNDING = 1 + 1e-5


class CellSizes:
    """The longest edges that meet the tolerance in each cell of a mesh, and in any part of it."""

    def __init__(self, earth: Earth, listings: Sequence[Listing], mesh: Mesh) -> None:
        degree = earth.config.mesh.degree or mesh.degree or 4
        model = build_model(earth, geometry.unmirror(mesh, degree)[0], degree)
        target = Target(earth.config, listings, float(np.linalg.norm(np.ptp(mesh.points, axis=0))))
        columns = MeshColumns(model)
        materials = columns.materials
        smooth = target.sizes(materials, degree)
        rough = target.across_jump(degree, columns.contrast, materials.slowest)
        self._middles = mesh.points[mesh.corners].mean(axis=1)

        # A cell that no column passes through takes the size beside it, as far as its own speed allows.
        slowest, fastest = model.speed_limits(np.arange(len(mesh.cells)))
        beside = columns.index_at(self._middles)
        self._sizes = np.full((2, len(mesh.cells)), np.inf)
        for sizes, values in zip(self._sizes, (smooth, rough), strict=True):
            np.minimum.at(sizes, columns.cells, values)
        scaled = smooth[beside] * np.minimum(1, slowest / materials.slowest[beside])
        self._sizes[0] = np.where(np.isfinite(self._sizes[0]), self._sizes[0], scaled)

        def local(positions: Array) -> tuple[Array, Array, Array]:
            cells = nearest(self._middles, positions)
            return self._sizes[0, cells], (fastest / slowest)[cells], model.fluid[cells]

        self._near_sources = NearSources(target, degree, earth.geography, columns.heights, local)
        self.least_count = int(
            min(np.ceil(geometry.longest_edges(mesh, slice(None)) / self._sizes[0, :, None]).prod(axis=1).sum(), 1e18)
        )

    def too_long(self, mesh: Mesh, roots: Array) -> Array:
        """Return which [cell, axis] to halve. The arguments are those of `Wanted`."""
        edges = geometry.longest_edges(mesh, slice(None))
        smooth, across_jump = self._sizes[:, roots]
        sizes = np.minimum(smooth, self._near_sources.sizes(*geometry.bounding_boxes(mesh)))[:, None].repeat(
            mesh.dimension, 1
        )
        upright = np.arange(len(roots)), geometry.upright_axes(mesh, slice(None))
        sizes[upright] = np.minimum(sizes[upright], across_jump)
        return np.asarray(edges > ROUNDING * sizes)
