"""An NVIDIA GPU as a device. No kernel waits for another block."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.cuda.field import CudaField
from sem.backends.cuda.runtime import CudaQueue, phase
from sem.backends.cuda.source import Limits, choose_lanes
from sem.backends.interface import Level

BUSY_POINTS, MAX_STREAMS = 4_000_000, 8
SHARED_ON_ANY_CARD = 48 * 1024
"""Bytes of shared memory that a block gets without asking. Cards before the V100 offer no more."""


class CudaDevice:
    """The GPU's implementation of `Device`."""

    kind = "cuda"
    points_per_chunk = 1.4e9
    points_per_launch = 6e5
    points_ahead = 4e9
    tape_price = 0.0
    tape_fraction = 0.8

    def __init__(self, local_rank: int) -> None:
        with phase("starting up"):
            self.count = cupy.cuda.runtime.getDeviceCount()
            self._index = local_rank % self.count
            facts = cupy.cuda.runtime.getDeviceProperties(self._index)
        self.description = facts["name"].decode()
        self.limits = Limits(
            facts["multiProcessorCount"],
            max(facts["sharedMemPerBlockOptin"], SHARED_ON_ANY_CARD),
            facts["sharedMemPerMultiprocessor"],
            facts["maxThreadsPerMultiProcessor"],
            facts["regsPerMultiprocessor"],
        )

    def enter(self) -> None:
        cupy.cuda.runtime.setDevice(self._index)

    def free_bytes(self) -> int:
        with phase("starting up"):
            return cupy.cuda.runtime.memGetInfo()[0]

    def runs_at_once(self, points: int) -> int:
        """Each run has a stream of its own, so that the launches of one hide behind the work of another."""
        return min(max(BUSY_POINTS // points, 1), MAX_STREAMS)

    def lanes(self, dimension: int, degree: int, precision: str, inputs: int) -> int:
        return choose_lanes(dimension, degree, precision, inputs, self.limits)

    def teams(self, patches: int, points_each: int) -> Array:
        return np.arange(patches, dtype=np.int32)

    def copy_bandwidth(self) -> float:
        with phase("measuring its bandwidth"):
            queue = CudaQueue()
            size = 2**29
            repeats = 20
            source, target = queue.zeros((2, size), np.uint8)
            begin = queue.stream.record()
            for _ in range(repeats):
                target.data.copy_from_device_async(source.data, size, queue.stream)
            end = queue.stream.record()
            end.synchronize()
            return 2e3 * size * repeats / cupy.cuda.get_elapsed_time(begin, end)

    def load(self, levels: Sequence[Level], assembly: str, beside: Any = None) -> Backend:
        """Atomics are the fastest on every benchmark case; see docs/performance.md."""
        assembly = "atomics" if assembly == "auto" else assembly
        with phase("loading the mesh"):
            queue = beside.queue.beside() if beside else CudaQueue()
        return Backend(levels, queue, partial(CudaField, queue=queue, assembly=assembly, limits=self.limits), assembly)
