"""The exchange with other ranks. Messages pass through the host, unless the MPI library reads the GPU's memory."""

from collections.abc import Callable
from typing import Any

import cupyx
import numpy as np

from sem.backends.cuda.runtime import CudaQueue
from sem.backends.interface import Halo


class CudaHaloExchange:
    def __init__(self, halo: Halo, rows: int, real: type, queue: CudaQueue, copy: Callable[..., None]) -> None:
        """`copy` launches `copy_halo`."""
        self._queue = queue
        self._copy = copy
        self._rows = rows
        self._direct = halo.ranks.reads_gpu_memory
        self._nodes = [queue.upload(nodes, np.int32) for nodes in halo.nodes]
        self._messages = [queue.zeros((len(nodes), rows), real) for nodes in self._nodes]
        self._buffers = self._messages if self._direct else [cupyx.empty_pinned(m.shape, real) for m in self._messages]
        self._channel = halo.connect(*self._buffers)

    def start(self, u: Any, pitch: int) -> None:
        """Pack the nodes to be sent, without waiting for the GPU."""
        message = self._messages[0]
        self._copy(u, pitch, self._nodes[0], len(message), self._rows, message, 0)
        if not self._direct:
            message.data.copy_to_host_async(self._buffers[0].ctypes.data, message.nbytes, self._queue.stream)
        self._packed = self._queue.stream.record()

    def finish(self, u: Any, pitch: int) -> None:
        """The host sends and waits here, while the GPU works on what was launched since `start`."""
        self._packed.synchronize()
        self._channel.start()
        self._channel.finish()
        message = self._messages[1]
        if not self._direct:
            self._queue.write(message, self._buffers[1])
        self._copy(u, pitch, self._nodes[1], len(message), self._rows, message, 1)
