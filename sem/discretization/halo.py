"""The nodes that a grid's cells read from other ranks, and those that it sends them."""

import numpy as np

from sem.arrays import Array
from sem.backends.interface import Halo
from sem.discretization.partition import Partition
from sem.mesh.topology import Topology
from sem.space.global_numbering import GlobalNumbering, point_columns


def find_halo(
    partition: Partition, topology: Topology, numbering: GlobalNumbering, cells: Array, nodes: Array, waits: Array
) -> tuple[Halo | None, Array]:
    """Return a grid's halo, or None if it exchanges nothing, and all its nodes that other ranks own.

    `cells` are the grid's cells that hold nodes of other ranks, and `nodes` are their nodes [cell, GLL point]. `waits`
    marks the patches that need the halo. Sender and receiver both sort their common nodes by global number, so they
    agree on the order without communicating.
    """
    if partition.ranks.size == 1:
        return None, np.zeros(0, np.int32)
    owners = partition.owners[topology.entities[cells]][:, point_columns(numbering.dimension, numbering.degree)]
    owned = owners == partition.ranks.rank
    global_numbers = numbering.of(cells)

    def listed(chosen: Array) -> Array:
        return nodes[chosen][np.unique(global_numbers[chosen], return_index=True)[1]]

    theirs = {
        int(rank): (owners == rank) & owned.any(axis=1, keepdims=True)
        for rank in np.unique(owners[owned.any(axis=1)])
        if rank != partition.ranks.rank
    }
    sends = {rank: listed(owned & their_nodes.any(axis=1, keepdims=True)) for rank, their_nodes in theirs.items()}
    receives = {rank: listed(their_nodes) for rank, their_nodes in theirs.items()}
    return Halo(partition.ranks, sends, receives, waits) if sends else None, np.unique(nodes[~owned])
