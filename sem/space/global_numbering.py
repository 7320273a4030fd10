"""Numbers for the grid points that are the same on every device and rank, and that need no table of them all."""

from functools import cache, cached_property

import numpy as np

from sem.arrays import Array, in_pieces, offsets
from sem.mesh.lattice import flatten, lattice
from sem.mesh.topology import Topology
from sem.space.numbering import entity_sizes, entity_views, spread


@cache
def point_columns(dimension: int, degree: int) -> Array:
    """The column of `Topology.entities` that holds each of a cell's grid points."""
    spots = lattice(dimension, degree + 1)
    return flatten((spots > 0).astype(int) + (spots == degree), 3)


class GlobalNumbering:
    """Each entity has a run of numbers. It starts at the entity's lowest vertex and heads for the next lowest."""

    def __init__(self, topology: Topology, degree: int, cells: Array | None = None, columns: Array | None = None):
        """By default of all entities; else only of the `columns` [cell, n] of some `cells`."""
        self._topology, self.degree, self._cells, self._columns = topology, degree, cells, columns
        self.dimension = topology.neighbours.shape[1] // 2

    @cached_property
    def _starts(self) -> Array:
        sizes = np.zeros(self._topology.entity_count, np.int16)
        each = entity_sizes(self.dimension, self.degree)
        if self._cells is None or self._columns is None:
            sizes[self._topology.entities] = each
        else:
            sizes[self._topology.entities[self._cells[:, None], self._columns]] = each[self._columns]
        return offsets(sizes)

    @property
    def count(self) -> int:
        return int(self._starts[-1])

    def of(self, cells: Array) -> Array:
        """[cell, grid point]."""
        landmarks = entity_views(self.dimension, self.degree)[0]
        starts = self._starts
        unused = (landmarks[..., 0] == landmarks[..., 1]) * 2**62

        def numbers(piece: slice) -> Array:
            entities = self._topology.entities[cells[piece]]
            ends = entities.astype(np.int64)[:, landmarks]
            views = (ends[..., 0] << 31 | ends[..., 1] | unused).argmin(axis=2) * (unused[:, 0] == 0)
            return spread(starts[entities][None], views.astype(np.uint8)[None], self.dimension, self.degree)[0]

        none = np.zeros((0, (self.degree + 1) ** self.dimension), np.int64)
        return np.concatenate([none, *in_pieces(numbers, len(cells), 1024)])
