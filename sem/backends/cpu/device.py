"""The CPU as a device."""

import platform
import timeit
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.cpu.field import CpuField
from sem.backends.cpu.queue import CpuQueue
from sem.backends.interface import Level
from sem.compiling import processor_features
from sem.machine import free_memory

MIN_POINTS_PER_THREAD = 50_000


def vector_bytes() -> int:
    """Return the width of this processor's SIMD registers in bytes."""
    features = processor_features().split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def max_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class CpuDevice:
    """The CPU's implementation of `Device`."""

    kind, count = "cpu", 1
    points_per_launch = 3e3
    points_ahead = 0.0
    tape_price = 2.0
    tape_fraction = 0.5

    def __init__(self, threads: int, exactly: bool) -> None:
        """Unless `exactly`, a small mesh gets fewer threads, since they would mostly wait for each other."""
        self._exactly = exactly
        self.threads = threads
        self.points_per_chunk = 3e7 * threads
        prefix = "up to " if threads > 1 and not exactly else ""
        plural = "s" if threads > 1 else ""
        count = f"{prefix}{threads} thread{plural}"
        self.description = f"{platform.machine()} CPU, {count}, {8 * vector_bytes()}-bit SIMD"

    def enter(self) -> None:
        pass

    def free_bytes(self) -> int:
        return free_memory()

    def runs_at_once(self, points: int) -> int:
        """Only runs that take one thread each can go side by side."""
        return self.threads if points < 2 * MIN_POINTS_PER_THREAD and not self._exactly else 1

    def lanes(self, dimension: int, degree: int, precision: str, inputs: int) -> int:
        return max(4, vector_bytes() // np.dtype(precision).itemsize)

    def teams(self, patches: int, points_each: int) -> Array:
        worthwhile = patches if self._exactly else max(1, patches * points_each // MIN_POINTS_PER_THREAD)
        busy = min(self.threads, patches, worthwhile)
        return (np.arange(patches) * busy // patches).astype(np.int32)

    def copy_bandwidth(self) -> float:
        source, target = np.ones((2, self.threads, 2**26 // self.threads))
        with ThreadPoolExecutor(self.threads) as pool:
            seconds = min(timeit.repeat(lambda: list(pool.map(np.copyto, target, source)), number=1, repeat=3))
        return 2 * source.nbytes / seconds

    def load(self, levels: Sequence[Level], assembly: str, beside: Backend | None = None) -> Backend:
        """Threads sum privately and then reduce. Atomics and colours would only be slower here."""
        queue = CpuQueue()
        return Backend(levels, queue, partial(CpuField, queue=queue), "segmented")
