"""Refine a mesh from a file or a box to a tolerance."""

from collections.abc import Sequence

import numpy as np

from sem.accuracy.mesh_columns import MeshColumns
from sem.accuracy.target import Target
from sem.acquisition.listing import Listing
from sem.arrays import Array
from sem.config.meshing import USUAL_DEGREE
from sem.mesh.mesh import Mesh
from sem.meshing.boxes import ROUNDING
from sem.meshing.near_sources import NearSources
from sem.model.assignment import build_model
from sem.model.material_field import Earth
from sem.space import geometry
from sem.space.point_tree import nearest

MISSED = 0.5
"""The columns have missed a slow place in a cell, if its speed asks for less than this fraction of their size."""


def _middles(mesh: Mesh) -> Array:
    return np.asarray(mesh.points[mesh.corners].mean(axis=1))


class CellSizes:
    """The longest edges that meet the tolerance in each cell of a mesh, and in any part of it."""

    def __init__(self, earth: Earth, listings: Sequence[Listing], mesh: Mesh, is_first: bool) -> None:
        """Unless it `is_first`, the `mesh` is an earlier refinement of the one that will be refined."""
        degree = earth.config.mesh.degree or mesh.degree or USUAL_DEGREE
        model = build_model(earth, geometry.unmirror(mesh, degree)[0], degree)
        target = Target(earth.config, listings, float(np.linalg.norm(np.ptp(mesh.points, axis=0))))
        columns = MeshColumns(model)
        materials = columns.materials
        smooth = target.sizes(materials, degree)
        rough = target.across_jump(degree, columns.contrast, materials.slowest)
        coverage = float(np.mean(columns.prominence.any(axis=1)))
        around_thin_layers = target.around_thin_layer(degree, columns.prominence, coverage)
        rough = np.minimum(rough, np.maximum(around_thin_layers, materials.thickness))
        self._middles = _middles(mesh)
        self._is_first = is_first

        # The columns may miss a cell, or a slow place in it. Then the size beside it is scaled to its own speed.
        slowest, fastest = model.speed_limits(np.arange(len(mesh.cells)))
        beside = columns.index_at(self._middles)
        self._sizes = np.full((2, len(mesh.cells)), np.inf)
        for sizes, values in zip(self._sizes, (smooth, rough), strict=True):
            np.minimum.at(sizes, columns.cells, values)
        scaled = smooth[beside] * np.minimum(1, slowest / materials.slowest[beside])
        self._sizes[0] = np.where(scaled < MISSED * self._sizes[0], scaled, self._sizes[0])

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
        smooth, across_jump = self._sizes[:, roots if self._is_first else nearest(self._middles, _middles(mesh))]
        sizes = np.minimum(smooth, self._near_sources.sizes(*geometry.bounding_boxes(mesh)))[:, None].repeat(
            mesh.dimension, 1
        )
        upright = np.arange(len(roots)), geometry.upright_axes(mesh, slice(None))
        sizes[upright] = np.minimum(sizes[upright], across_jump)
        return np.asarray(edges > ROUNDING * sizes)
