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
    """The user's cells, unchanged, followed by those of the layer.

    An added cell has the reference axes of the cell that it was extruded from.
    """

    mesh: Mesh
    topology: Topology
    coordinates: Array
    """These are the cells' lattice coordinates [cell, axis], which guide their grouping into patches."""
    boundaries: Boundaries
    """These are the outer faces of the whole. One that is still `absorbing` has no layer behind it."""
    origins: Array
    """For each cell, this is the user's cell whose material it has."""
    ends: Array
    """For each [cell, axis], this is -1 or 1 if the material is that of the origin's low or high face, and else 0."""
    sides: Array
    """For each [cell, axis], this is the index of the side whose layer leads outwards along that axis, or -1."""
    depths: Array
    """These are the depths of the cells' faces into that layer, as [cell, axis, (low, high)], in metres."""

    @property
    def in_layer(self) -> Array:
        """Whether each cell lies in the absorbing layer."""
        return np.asarray((self.sides >= 0).any(axis=1))

    def picks(self, cells: Array, degree: int) -> Array | None:
        """Return, for each [cell, GLL point], the GLL point of the origin cell whose material it takes.

        The result is None if none of the `cells` is an added one, so that every point has its own material.
        """
        ends = self.ends[cells]
        dimension = self.mesh.dimension
        if not ends.any():
            return None
        end_choices = lattice(dimension, 3)[:, None]
        points = lattice(dimension, degree + 1)
        return flatten(np.where(end_choices == 1, points, end_choices // 2 * degree), degree + 1)[flatten(ends + 1, 3)]


def bare_body(mesh: Mesh, topology: Topology, coordinates: Array, boundaries: Boundaries) -> ExtendedMesh:
    """Return the user's mesh as an extended mesh with no layer."""
    shape = len(mesh.cells), mesh.dimension
    arrays = np.arange(shape[0]), np.zeros(shape, np.int8), np.full(shape, -1, np.int8), np.zeros((*shape, 2))
    return ExtendedMesh(mesh, topology, coordinates, boundaries, *arrays)
