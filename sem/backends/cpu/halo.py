"""The exchange with other ranks, as a C function that the compiled loop can call."""

import ctypes

import numpy as np

from sem.arrays import Array, ranges
from sem.backends.interface import Halo
from sem.compiling import compiled


class CpuHaloExchange:
    def __init__(self, halo: Halo, slots: Array, components: int, shared_start: int, ghost_starts: Array) -> None:
        """`slots` holds the slots of u that the elements read, as [slot, node, component]."""
        self._slots = slots
        self._sent, received = (nodes.astype(np.int64) for nodes in halo.nodes)
        self._outgoing, self._incoming = (
            np.zeros((len(nodes), len(slots), components), slots.dtype) for nodes in (self._sent, received)
        )
        self._channel = halo.connect(self._outgoing, self._incoming)
        shared_rows = np.flatnonzero(received >= shared_start)
        firsts, counts = (
            per_node[received[shared_rows] - shared_start] for per_node in (ghost_starts, np.diff(ghost_starts))
        )
        self._targets = np.append(received, ranges(firsts, counts))
        self._rows = np.append(np.arange(len(received)), np.repeat(shared_rows, counts))
        self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(self._call)
        self.address = int(ctypes.cast(self._function, ctypes.c_void_p).value or 0)

    def _call(self, _: int, finishing: int, *unused: int) -> None:
        if finishing:
            self._channel.finish()
            _unpack(self._slots, self._targets, self._rows, self._incoming)
        else:
            _pack(self._slots, self._sent, self._outgoing)
            self._channel.start()


@compiled
def _pack(slots: Array, nodes: Array, buffer: Array) -> None:
    for row in range(len(nodes)):
        for slot in range(buffer.shape[1]):
            for c in range(buffer.shape[2]):
                buffer[row, slot, c] = slots[slot, np.uint64(nodes[row]), c]


@compiled
def _unpack(slots: Array, nodes: Array, rows: Array, buffer: Array) -> None:
    for n in range(len(nodes)):
        for slot in range(buffer.shape[1]):
            for c in range(buffer.shape[2]):
                slots[slot, np.uint64(nodes[n]), c] = buffer[np.uint64(rows[n]), slot, c]
