"""The user's mesh together with its absorbing layer."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.mesh.lattice import flatten, lattice
from sem.mesh.mesh import Mesh
from sem.mesh.topology import Topology
from sem.model.boundaries import Boundaries


@dataclass(frozen=True, eq=False)
class ExtendedMesh:
    """The user's cells come first, as they were. An added cell has the axes of the cell that it grew from."""

    mesh: Mesh
    topology: Topology
    coordinates: Array
    boundaries: Boundaries
    """Its outer faces. One that is still `absorbing` has no layer, and is taken as `stacey`."""
    origins: Array
    """The user's cell whose material each cell has."""
    ends: Array
    """[cell, axis]: -1 or 1 if the material is that of the origin's low or high face along this axis, and else 0."""
    sides: Array
    """[cell, axis]: the side whose layer leads outwards along this axis, or -1."""
    depths: Array
    """[cell, axis, (low, high)]: how far into that layer the cell's two faces lie, in metres."""

    @property
    def in_layer(self) -> Array:
        return np.asarray((self.sides >= 0).any(axis=1))

    def picks(self, cells: Array, degree: int) -> Array | None:
        """[cell, grid point]: the origin's point that each has the material of. None if all are their own."""
        ends = self.ends[cells]
        dimension = self.mesh.dimension
        if not ends.any():
            return None
        spots = lattice(dimension, 3)[:, None]
        points = lattice(dimension, degree + 1)
        return flatten(np.where(spots == 1, points, spots // 2 * degree), degree + 1)[flatten(ends + 1, 3)]


def bare_body(mesh: Mesh, topology: Topology, coordinates: Array, boundaries: Boundaries) -> ExtendedMesh:
    shape = len(mesh.cells), mesh.dimension
    arrays = np.arange(shape[0]), np.zeros(shape, np.int8), np.full(shape, -1, np.int8), np.zeros((*shape, 2))
    return ExtendedMesh(mesh, topology, coordinates, boundaries, *arrays)
