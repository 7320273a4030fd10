"""The nodes that a grid's cells read from other ranks, and those that it sends them."""

import numpy as np

from sem.arrays import Array
from sem.backends.interface import Halo
from sem.discretization.partition import Partition
from sem.mesh.topology import Topology
from sem.space.global_numbering import GlobalNumbering, point_columns


def find_halo(
    share: Partition, topology: Topology, identities: GlobalNumbering, cells: Array, nodes: Array, waits: Array
) -> tuple[Halo | None, Array]:
    """From a grid's `cells` that are shared, and their `nodes`. Also gives all nodes of other ranks.

    Both sides list what they have in common by its identity, so they agree without a word.
    """
    if share.ranks.size == 1:
        return None, np.zeros(0, np.int32)
    owners = share.owners[topology.entities[cells]][:, point_columns(identities.dimension, identities.degree)]
    mine = owners == share.ranks.rank
    names = identities.of(cells)

    def listed(chosen: Array) -> Array:
        return nodes[chosen][np.unique(names[chosen], return_index=True)[1]]

    theirs = {
        int(rank): (owners == rank) & mine.any(axis=1, keepdims=True)
        for rank in np.unique(owners[mine.any(axis=1)])
        if rank != share.ranks.rank
    }
    sends = {rank: listed(mine & own.any(axis=1, keepdims=True)) for rank, own in theirs.items()}
    receives = {rank: listed(own) for rank, own in theirs.items()}
    return Halo(share.ranks, sends, receives, waits) if sends else None, np.unique(nodes[~mine])
