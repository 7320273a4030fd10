"""The threads' private copies of shared nodes.

Each thread works on one team, which is a range of patches. It owns the team's inner nodes, and a private copy of every
shared node that an earlier team touches too. So no two threads write one address. The copies follow the mesh's nodes in
a field's arrays.
"""

from itertools import pairwise

import numpy as np

from sem.arrays import Array, offsets, ranges
from sem.backends.cpu.operations import operation_tasks
from sem.backends.cpu.tasks import CpuTask
from sem.backends.node_kernel import NodeCall, NodeList, Operand
from sem.physics import recording
from sem.space.numbering import ALIGNMENT, Numbering


class PrivateCopies:
    def __init__(self, ibool: Array, team_starts: Array, numbering: Numbering) -> None:
        """Number the copies, and point each team's part of `ibool` at its own."""
        self._shared = range(numbering.shared_start, numbering.node_count)
        self._teams = len(team_starts) - 1
        teams = [ibool[start:stop].ravel() for start, stop in pairwise(team_starts)]
        places = [np.flatnonzero(nodes >= numbering.shared_start) for nodes in teams]
        users = np.zeros(len(self._shared), np.int64)
        earlier_users = []
        for nodes, at in zip(teams, places, strict=True):
            shared = nodes[at] - numbering.shared_start
            earlier_users.append(users[shared])
            users[shared] = earlier_users[-1] + 1
        self.starts = _whole_vectors(numbering.node_count) + offsets(users - 1)
        """Where each shared node's copies start."""
        self.pitch = _whole_vectors(int(self.starts[-1]))
        """The room that a field needs for all nodes and copies."""
        for nodes, at, earlier in zip(teams, places, earlier_users, strict=True):
            nodes[at] = np.where(earlier, self.starts[nodes[at] - numbering.shared_start] + earlier - 1, nodes[at])

    def of(self, nodes: Array) -> tuple[Array, Array]:
        """Return, for each copy of any of these nodes, its node's place in the list and its own number."""
        places = np.flatnonzero(nodes >= self._shared.start)
        shared = nodes[places] - self._shared.start
        counts = self.starts[shared + 1] - self.starts[shared]
        return np.repeat(places, counts), ranges(self.starts[shared], counts)

    def update_tasks(self, slots: Array, nodes: Array | None, counters: Array) -> list[CpuTask]:
        """Return the work that updates the copies of these nodes, or of all, in `slots` [node, slot, component]."""
        nodes = np.arange(self._shared.start, self._shared.stop) if nodes is None else nodes
        places, copies = self.of(nodes)
        if not len(copies):
            return []
        originals, targets = (NodeList(numbers.astype(np.int32)) for numbers in (nodes[places], copies))
        operands = {"values": Operand(slots, originals), "copy": Operand(slots, targets, writable=True)}
        call = NodeCall(recording.copy, len(copies), operands, componentwise=True)
        return operation_tasks(call, slots.shape[2], self._teams, counters)


def _whole_vectors(nodes: int) -> int:
    return -(-nodes // ALIGNMENT) * ALIGNMENT
