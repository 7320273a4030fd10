"""The CPU as a device."""

import platform
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from sem.arrays import Array, offsets
from sem.backends.cpu import loop
from sem.backends.cpu.field import CpuField
from sem.backends.cpu.threads import run
from sem.backends.interface import Level, Pending, State, Stepping
from sem.backends.program import Act, step_program
from sem.compiling import processor_features
from sem.machine import free_memory
from sem.physics.tempo import Tempo

FEWEST_POINTS_PER_THREAD = 50_000


def vector_bytes() -> int:
    features = processor_features().split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def most_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class CpuDevice:
    kind, count = "cpu", 1
    points_per_launch = 3e3
    points_ahead = 0.0

    def __init__(self, threads: int, exactly: bool) -> None:
        """Unless `exactly`, a small mesh gets fewer threads, since they would mostly wait for each other."""
        self._exactly = exactly
        self.threads, self.points_per_chunk = threads, 3e7 * threads
        count = f"{'up to ' * (threads > 1 and not exactly)}{threads} thread{'s' * (threads > 1)}"
        self.description = f"{platform.machine()} CPU, {count}, {8 * vector_bytes()}-bit SIMD"

    def enter(self) -> None:
        pass

    def free_bytes(self) -> int:
        return free_memory()

    def runs_at_once(self, points: int) -> int:
        """Only runs that take one thread each can go side by side."""
        return self.threads if points < 2 * FEWEST_POINTS_PER_THREAD and not self._exactly else 1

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

    def load(self, levels: Sequence[Level], assembly: str) -> "CpuBackend":
        return CpuBackend(levels)


class CpuBackend:
    assembly = "segmented"
    """Threads sum privately and then reduce. Atomics and colours would only be slower here."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.fields = [CpuField(operator) for operator in levels[0].operators]
        self.levels = [self.fields]
        for level in levels[1:]:
            linked = zip(level.operators, level.links, strict=True)
            self.levels.append([CpuField(own, self.levels[-1][link.parent], link.nodes) for own, link in linked])
        self._dtype = np.dtype(levels[0].operators[0].integrand.precision)
        self._couplings = [loop.pair_up(level.coupling, self._dtype) for level in levels]
        self._given, self._tempos = list(levels), [Tempo.frozen(0.0)] * len(levels)

    def _program(self, top: int) -> Array:
        """The program as the compiled loop reads it."""
        firsts, rows = offsets(np.array([len(fields) for fields in self.levels])), []
        for act, level, index in step_program(self._given, top):
            field = self.levels[level][index]
            if act == Act.RUB:
                work = [(row, 0) for row in field.friction_passes] + [(loop.DASHPOTS, 0)] * bool(
                    len(field.dashpots.nodes)
                )
            elif act in (Act.STEP, Act.PASS):
                work = field.step_work(loop.FROM_REST * (act == Act.PASS) + loop.COUPLED_SOLID * index)
            else:
                work = [(loop.TRANSFER, act)]
            rows += [(kind, firsts[level] + index, level, detail) for kind, detail in work]
        return np.array(rows + [(loop.RECORD, index, 0, 0) for index in range(len(self.fields)) if not top], np.int64)

    def memory_bytes(self) -> int:
        return sum(field.memory_bytes() for fields in self.levels for field in fields)

    def rest(self, level: int = 0) -> None:
        for fields, pairs in zip(self.levels[level:], self._couplings[level:], strict=True):
            pairs.previous.fill(0)
            for field in fields:
                field.rest()

    def restart(self, scale: float, level: int = 0) -> None:
        self._couplings[level].previous.fill(0)
        for field in self.levels[level]:
            field.restart(scale)
            field.forget_aside()

    def tune(self, level: int, tempo: Tempo) -> None:
        self._tempos[level] = tempo
        for field in self.levels[level - 1]:
            field.finer_factor = float(tempo.factor)

    def drop_finest(self) -> None:
        del self.levels[-1], self._given[-1], self._tempos[-1], self._couplings[-1]

    def free_steps(self, count: int, tempo: Tempo, level: int = 0) -> None:
        self._run(level, tempo, [field.free for field in self.fields], np.zeros((count, 0)))

    def prepare(self, steppings: Sequence[Stepping], tempo: Tempo, longest_chunk: int) -> None:
        self._tempos[0] = tempo
        for field, stepping in zip(self.fields, steppings, strict=True):
            field.prepare(stepping)

    def advance(self, amplitudes: Array) -> list[Pending]:
        loops = self._run(0, self._tempos[0], [field.prepared for field in self.fields], amplitudes)
        return [each.samples.view for each in loops[: len(self.fields)]]

    def _run(self, top: int, tempo: Tempo, whole: list[loop.Loop], amplitudes: Array) -> list[loop.Loop]:
        loops = [
            field.loop(field.free if level else whole[index], tempo if level == top else own, len(amplitudes))
            for level, (fields, own) in enumerate(zip(self.levels, self._tempos, strict=True))
            for index, field in enumerate(fields)
        ]
        run(loops, self._couplings, self._program(top), np.ascontiguousarray(amplitudes, self._dtype))
        return loops

    def save(self) -> State:
        return {key: values.copy(order="K") for key, values in self._state().items()}

    def resume(self, fill: Callable[[State], None]) -> None:
        fill(self._state())
        for field in self.fields:
            field.update_ghosts()

    def _state(self) -> State:
        state = {(n, name): view for n, field in enumerate(self.fields) for name, view in field.state().items()}
        return state | {(0, "interface"): self._couplings[0].previous}

    def blown_up(self) -> Pending:
        return np.array([field.blown_up() for field in self.fields]).view
