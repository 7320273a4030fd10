"""The zones of `mesh.refine`, in which the user asks for smaller elements."""

import numpy as np

from sem.arrays import Array
from sem.config.meshing import RefinedZone
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.meshing.limits import refuse_too_many
from sem.model.materials import unknown_name
from sem.space import geometry

ROUNDING = 1e-6
"""An edge may exceed a zone's size by this fraction, and a cell that reaches no further into a zone lies outside it."""


class Zones:
    def __init__(self, config: Config, mesh: Mesh) -> None:
        """Check the zones against the mesh that is to be refined."""
        self._zones = config.mesh.refine
        self._root_masks = np.ones((len(self._zones), len(mesh.cells)), bool)
        for index, zone in enumerate(self._zones):
            place = "mesh", "refine", index
            if zone.y and mesh.dimension == 2:
                raise config.error((*place, "y"), f"{mesh.name} is 2-D, with the axes x and z")
            if zone.region is not None:
                if zone.region not in mesh.regions:
                    raise config.error(
                        (*place, "region"), unknown_name("region", zone.region, list(mesh.regions), mesh)
                    )
                self._root_masks[index] = np.isin(np.arange(len(mesh.cells)), mesh.regions[zone.region])
            if not self._overlaps(index, mesh, np.arange(len(mesh.cells))).any():
                ends = zip(mesh.points.min(axis=0), mesh.points.max(axis=0), strict=True)
                spans = ", ".join(f"[{low:.6g}, {high:.6g}]" for low, high in ends)
                raise config.error(place, f"it holds no element of {mesh.name}, which spans {spans}")

            refuse_too_many(config, (*place, "size"), self._least_count(index, mesh))

    def too_long(self, mesh: Mesh, roots: Array) -> Array:
        """Return which [cell, axis] are longer than some zone allows. The arguments are those of `Wanted`."""
        sizes = np.full(len(roots), np.inf)
        for index, zone in enumerate(self._zones):
            np.minimum(sizes, zone.size, out=sizes, where=self._overlaps(index, mesh, roots))
        return np.asarray(geometry.longest_edges(mesh, slice(None)) > (1 + ROUNDING) * sizes[:, None])

    def _least_count(self, index: int, mesh: Mesh) -> int:
        """Estimate how many elements a zone needs, so that an absurd size is refused before any is made."""
        cells = np.flatnonzero(self._overlaps(index, mesh, np.arange(len(mesh.cells))))
        zone = self._zones[index]
        nodes = mesh.points[mesh.corners[cells]]
        low, high = nodes.min(axis=1), nodes.max(axis=1)
        ranges = np.array([extent or (-np.inf, np.inf) for extent in _ranges(zone, mesh.dimension)])
        shares = (high.clip(*ranges.T) - low.clip(*ranges.T)) / (high - low)
        volumes = abs(geometry.jacobians(mesh, cells, 1)).sum(axis=1) * shares.prod(axis=1)
        return int(min((volumes.sum() ** (1 / mesh.dimension) / zone.size).clip(max=1e9) ** mesh.dimension, 1e18))

    def _overlaps(self, index: int, mesh: Mesh, roots: Array) -> Array:
        """Return a mask of the cells that lie in a zone's region, and whose bounding boxes reach into its ranges."""
        zone = self._zones[index]
        inside = self._root_masks[index, roots]
        for axis, extent in enumerate(_ranges(zone, mesh.dimension)):
            if extent:
                nodes = mesh.points[mesh.cells.T, axis]
                low, high = nodes.min(axis=0), nodes.max(axis=0)
                margin = ROUNDING * np.minimum(high - low, extent[1] - extent[0])
                inside &= (high - margin > extent[0]) & (low + margin < extent[1])
        return inside


def _ranges(zone: RefinedZone, dimension: int) -> list[tuple[float, float] | None]:
    return [zone.x, zone.y, zone.z] if dimension == 3 else [zone.x, zone.z]
