"""Numbers for the GLL points that are the same on every device and rank, and that need no table of them all."""

from functools import cache, cached_property

import numpy as np

from sem.arrays import Array, in_pieces, offsets
from sem.mesh.lattice import flatten, lattice
from sem.mesh.topology import Topology
from sem.space.numbering import entity_sizes, entity_views, spread


@cache
def point_columns(dimension: int, degree: int) -> Array:
    """Return, for each GLL point of a cell, the column of `Topology.entities` for the entity that it lies on."""
    indices = lattice(dimension, degree + 1)
    return flatten((indices > 0).astype(int) + (indices == degree), 3)


class GlobalNumbering:
    """A numbering of the nodes that depends on the mesh's topology alone.

    Each entity (vertex, edge, face or interior) has a run of consecutive numbers. On an edge or a face, the run starts
    at the vertex with the lowest number, and heads for the lowest vertex next to that one.
    """

    def __init__(self, topology: Topology, degree: int, cells: Array | None = None, columns: Array | None = None):
        """Number all entities, or only those of the `cells` in their `columns` [cell, n] of `Topology.entities`."""
        self.topology, self.degree, self._cells, self._columns = topology, degree, cells, columns
        self.dimension = topology.neighbours.shape[1] // 2

    @cached_property
    def _starts(self) -> Array:
        """The first number of each entity's run, followed by the count of all nodes."""
        sizes = np.zeros(self.topology.entity_count, np.int16)
        column_sizes = entity_sizes(self.dimension, self.degree)
        if self._cells is None or self._columns is None:
            sizes[self.topology.entities] = column_sizes
        else:
            sizes[self.topology.entities[self._cells[:, None], self._columns]] = column_sizes[self._columns]
        return offsets(sizes)

    @property
    def count(self) -> int:
        return int(self._starts[-1])

    def of(self, cells: Array) -> Array:
        """Return the global numbers [cell, GLL point] of the given cells' nodes."""
        landmarks = entity_views(self.dimension, self.degree)[0]
        starts = self._starts
        # Views that an entity does not have must lose the search for the lowest pair of vertices.
        unused = (landmarks[..., 0] == landmarks[..., 1]) * 2**62

        def numbers(piece: slice) -> Array:
            entities = self.topology.entities[cells[piece]]
            ends = entities.astype(np.int64)[:, landmarks]
            if not self.topology.conforming:  # as in `number_nodes`
                own = self.topology.own_entities[cells[piece]]
                ends = np.where((own == entities)[..., None, None], own[:, landmarks], ends)
            views = (ends[..., 0] << 31 | ends[..., 1] | unused).argmin(axis=2) * (unused[:, 0] == 0)
            return spread(starts[entities][None], views.astype(np.uint8)[None], self.dimension, self.degree)[0]

        empty = np.zeros((0, (self.degree + 1) ** self.dimension), np.int64)
        return np.concatenate([empty, *in_pieces(numbers, len(cells), 1024)])
