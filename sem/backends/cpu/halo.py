"""The exchange with other ranks, as a C function that the compiled loop can call."""

import ctypes
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from sem.arrays import Array
from sem.backends.cpu.copies import PrivateCopies
from sem.backends.cpu.tasks import CpuTask
from sem.backends.interface import Halo
from sem.compiling import compiled
from sem.space.integrand import Integrand


class CpuHaloExchange:
    def __init__(self, halo: Halo, integrand: Integrand, private_copies: PrivateCopies) -> None:
        """The threads' `private_copies` of a node receive the same values as the node."""
        self._sent, received = (nodes.astype(np.int64) for nodes in halo.nodes)
        per_node = 1 + integrand.memory.rank, integrand.components
        self._outgoing, self._incoming = (
            np.zeros((len(nodes), *per_node), integrand.precision) for nodes in (self._sent, received)
        )
        self._channel = halo.connect(self._outgoing, self._incoming)
        rows, copies = private_copies.of(received)
        self._targets = np.append(received, copies)
        self._rows = np.append(np.arange(len(received)), rows)

    def tasks(self, u: Array) -> tuple[list[CpuTask], list[CpuTask]]:
        """Return the start and the finish of the exchange of u [slot, node, record]."""
        return [_python_task(partial(self._start, u))], [_python_task(partial(self._finish, u))]

    def _start(self, u: Array) -> None:
        _pack(u, self._sent, self._outgoing)
        self._channel.start()

    def _finish(self, u: Array) -> None:
        self._channel.finish()
        _unpack(u, self._targets, self._rows, self._incoming)


def _python_task(work: Callable[[], None]) -> CpuTask:
    callback = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(lambda *arguments: work())
    function = SimpleNamespace(address=ctypes.cast(callback, ctypes.c_void_p).value)
    return CpuTask(function, [], [(0, 1)], keeps=callback)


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
