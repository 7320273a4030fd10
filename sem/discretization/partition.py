"""The partition of the cells and nodes among MPI ranks.

METIS partitions the user's cells, and the cells of an absorbing layer follow those that they were extruded from. A node
is owned by one of the ranks that have a cell at it. That rank also computes the other cells around the node, so it has
everything that acts on the node, and ranks exchange only the values of u that those cells read.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.arrays import Array
from sem.errors import InputError
from sem.parallel.communicator import Communicator


@dataclass(frozen=True, eq=False)
class Partition:
    """The partition as one rank sees it."""

    ranks: Communicator
    owners: Array
    """The rank that owns each entity (vertex, edge, face or interior). It is empty if there is only one rank."""
    local: Array
    """A mask of the cells of the extended mesh that this rank computes."""
    shared: Array
    """A mask of the local cells that hold nodes of other ranks."""


def partition_mesh(
    ranks: Communicator, body: ExtendedMesh, neighbours: Array, weights: Callable[[], Array], wanted: list[Array]
) -> Partition:
    """Partition the extended mesh among the ranks.

    `neighbours` [cell, face] are those of the user's cells, and `weights` gives the work in each cell of `body`. Each
    rank gets at least one cell of each group in `wanted`, even if it owns no node there, so that all ranks have the
    same fields.
    """
    count = len(body.mesh.cells)
    entities = body.topology.entities
    if ranks.size == 1:
        return Partition(ranks, np.zeros(0, np.int32), np.ones(count, bool), np.zeros(count, bool))
    if len(neighbours) < ranks.size:
        raise InputError(f"{body.mesh.name} has {len(neighbours):,} elements, too few for {ranks.size} ranks")
    parts = ranks.broadcast(
        _metis_partition(neighbours, np.bincount(body.origins, weights()), ranks.size) if ranks.is_root else None
    )
    owners = _choose_owners(body, np.asarray(parts), ranks.size)
    owned = (owners == ranks.rank)[entities]
    local = owned.any(axis=1)
    for cells in wanted:
        local[cells[0]] |= not local[cells].any()
    return Partition(ranks, owners, local, local & ~owned.all(axis=1))


def _choose_owners(body: ExtendedMesh, parts: Array, size: int) -> Array:
    """Return the owner of each entity, given the rank `parts` of each of the user's cells.

    It is the lowest rank at the entity, or the highest on the dark squares of a chequerboard, which evens out the work.
    It depends only on the user's cells that the entity's cells were extruded from, so a line of nodes through the
    absorbing layer has one owner.
    """
    mesh = body.mesh
    corners = mesh.points[mesh.corners[: len(parts), 0]]
    squares = math.ceil(2 * size ** (1 / mesh.dimension))
    places = (corners - corners.min(axis=0)) / (1.001 * np.ptp(corners, axis=0) + 1e-300) * squares
    dark = places.astype(int).sum(axis=1) % 2
    keys = np.where(dark, 2 * size - 1 - parts, parts).astype(np.int32)
    lowest = np.full(body.topology.entity_count, 2 * size, np.int32)
    for column in body.topology.entities.T:
        np.minimum.at(lowest, column, keys[body.origins])
    return np.where(lowest < size, lowest, 2 * size - 1 - lowest)


def _metis_partition(neighbours: Array, weights: Array, parts: int) -> Array:
    try:
        import pymetis
    except ImportError:
        raise InputError('more than one rank needs pymetis; install the extra "[mpi]" or "[mpich]"') from None
    index = pymetis.zero_copy_dtype()
    pairs = np.nonzero(neighbours >= 0)[0], neighbours[neighbours >= 0]
    links = csr_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(neighbours),) * 2)
    links += links.T  # a coarse face names only one of the finer cells behind it
    graph = pymetis.CSRAdjacency(links.indptr.astype(index), links.indices.astype(index))
    integer_weights = np.ceil(weights * min(100 / weights.min(), 1e9 / weights.sum())).astype(index)
    return np.asarray(
        pymetis.part_graph(parts, graph, vweights=integer_weights, options=pymetis.Options(seed=0))[1], np.int32
    )
