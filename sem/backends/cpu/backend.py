"""The CPU as a device."""

import platform
import timeit
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from sem.arrays import Array
from sem.backends.cpu import loop
from sem.backends.cpu.field import CpuField
from sem.backends.cpu.threads import run
from sem.backends.interface import Coupling, Operator, Pending, Stepping
from sem.compiling import processor_features
from sem.physics.tempo import Tempo

FEWEST_POINTS_PER_THREAD = 50_000


def vector_bytes() -> int:
    features = processor_features().split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def most_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class CpuDevice:
    kind = "cpu"
    points_ahead = 0.0

    def __init__(self, threads: int, exactly: bool) -> None:
        """Unless `exactly`, a small mesh gets fewer threads, since they would mostly wait for each other."""
        self._exactly = exactly
        self.threads, self.points_per_chunk = threads, 3e7 * threads
        count = f"{'up to ' * (threads > 1 and not exactly)}{threads} thread{'s' * (threads > 1)}"
        self.description = f"{platform.machine()} CPU, {count}, {8 * vector_bytes()}-bit SIMD"

    def lanes(self, dimension: int, degree: int, precision: str, inputs: int) -> int:
        return max(4, vector_bytes() // np.dtype(precision).itemsize)

    def teams(self, patches: int, points_each: int) -> Array:
        worthwhile = patches if self._exactly else max(1, patches * points_each // FEWEST_POINTS_PER_THREAD)
        busy = min(self.threads, patches, worthwhile)
        return (np.arange(patches) * busy // patches).astype(np.int32)

    def copy_bandwidth(self) -> float:
        source, target = np.ones((2, self.threads, 2**26 // self.threads))
        with ThreadPoolExecutor(self.threads) as pool:
            seconds = min(timeit.repeat(lambda: list(pool.map(np.copyto, target, source)), number=1, repeat=3))
        return 2 * source.nbytes / seconds

    def load(self, operators: Sequence[Operator], coupling: Coupling | None, assembly: str) -> "CpuBackend":
        return CpuBackend(operators, coupling)


class CpuBackend:
    assembly = "segmented"
    """Threads sum privately and then reduce. Atomics and colours would only be slower here."""

    def __init__(self, operators: Sequence[Operator], coupling: Coupling | None) -> None:
        self.fields = [CpuField(operator) for operator in operators]
        self._dtype = np.dtype(operators[0].integrand.precision)
        self._pairs = loop.pair_up(coupling, self._dtype)

    def memory_bytes(self) -> int:
        return sum(field.memory_bytes() for field in self.fields)

    def rest(self) -> None:
        self._pairs.previous.fill(0)
        for field in self.fields:
            field.rest()

    def restart(self, scale: float) -> None:
        self._pairs.previous.fill(0)
        for field in self.fields:
            field.restart(scale)

    def free_steps(self, count: int, tempo: Tempo) -> None:
        loops = [field.loop(field.free, tempo, count) for field in self.fields]
        run(loops, self._pairs, np.zeros((count, 0), self._dtype))

    def prepare(self, steppings: Sequence[Stepping], tempo: Tempo, longest_chunk: int) -> None:
        self._tempo = tempo
        for field, stepping in zip(self.fields, steppings, strict=True):
            field.prepare(stepping)

    def advance(self, amplitudes: Array) -> list[Pending]:
        loops = [field.loop(field.prepared, self._tempo, len(amplitudes)) for field in self.fields]
        run(loops, self._pairs, np.ascontiguousarray(amplitudes, self._dtype))
        return [each.samples.view for each in loops]

    def blown_up(self) -> Pending:
        return np.array([field.blown_up() for field in self.fields]).view
