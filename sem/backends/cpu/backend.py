"""The CPU as a device."""

import platform
import timeit
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numba
import numpy as np

from sem.arrays import Array, in_pieces, offsets
from sem.backends.base import BaseBackend
from sem.backends.cpu import loop
from sem.backends.cpu.field import IDLE, CpuField
from sem.backends.cpu.threads import run
from sem.backends.interface import FieldForcing, Level, Pending
from sem.backends.program import Act, step_program, taped_program
from sem.backends.tapes import Tapes
from sem.compiling import processor_features
from sem.machine import free_memory
from sem.physics.step_coefficients import StepCoefficients

MIN_POINTS_PER_THREAD = 50_000
VALUES_CLEARED_AT_ONCE = 2**22


def vector_bytes() -> int:
    """Return the width of this processor's SIMD registers in bytes."""
    features = processor_features().split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def most_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class CpuDevice:
    """The CPU's implementation of `Device`."""

    kind, count = "cpu", 1
    points_per_launch = 3e3
    points_ahead = 0.0
    tape_price, tape_share = 2.0, 0.5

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

    def load(self, levels: Sequence[Level], assembly: str, beside: object = None) -> "CpuBackend":
        return CpuBackend(levels)


class CpuBackend(BaseBackend):
    assembly = "segmented"
    """Threads sum privately and then reduce. Atomics and colours would only be slower here."""

    def __init__(self, levels: Sequence[Level]) -> None:
        super().__init__(levels)
        self.fields = [CpuField(operator) for operator in levels[0].operators]
        self.levels = [self.fields]
        for level in levels[1:]:
            linked = zip(level.operators, level.links, strict=True)
            self.levels.append(
                [CpuField(operator, self.levels[-1][link.parent], link.nodes) for operator, link in linked]
            )
        self._dtype = np.dtype(levels[0].operators[0].integrand.precision)
        self._couplings = [loop.pair_up(level.coupling, self._dtype) for level in levels]
        self._tapes: Tapes | None = None

    def _program(self, top: int, tapes: Tapes | None) -> Array:
        """Return one step's program as the rows that the compiled loop reads; see `loop._run`."""
        firsts = offsets(np.array([len(fields) for fields in self.levels]))
        rows = []
        for act, level, index, *kept in taped_program(self._given, tapes) if tapes else step_program(self._given, top):
            field = self.levels[level][index]
            if act == Act.SPONGE:
                work = [(row, 0) for row in field.sponge_passes]
            elif act == Act.DASHPOTS:
                work = [(loop.DASHPOTS, 0)] if len(field.dashpots.nodes) else []
            elif act in (Act.STEP, Act.PASS):
                work = [(loop.SOURCES, 0)] if act == Act.STEP else []
                work += field.step_work(loop.FROM_REST * (act == Act.PASS) + loop.COUPLED_SOLID * index)
            elif act == Act.DRIVE:
                work = [(loop.SOURCES, 0)]
            elif act == Act.SWAP:
                work = field.swap_work
            elif act == Act.KEEP:
                work = [(loop.KEEP, loop.MASKED if tapes and tapes.masked and field.swap_work else loop.PLAIN)]
            else:
                work = [(loop.KEEP, loop.SUBTRACTED) if act == Act.SUBTRACT else (loop.TRANSFER, act)]
            rows += [(kind, firsts[level] + index, level, detail, *kept) for kind, detail in work]
        records = [(loop.RECORD, index, 0, 0, 0, 0) for index in range(len(self.fields)) if not top]
        return np.array(rows + records, np.int64)

    def memory_bytes(self) -> int:
        return sum(field.memory_bytes() for fields in self.levels for field in fields)

    def restart(self, scale: float, level: int = 0) -> None:
        self._couplings[level].previous.fill(0)
        for field in self.levels[level]:
            field.restart(scale)
            field.forget_aside()

    def drop_finest(self) -> None:
        super().drop_finest()
        del self._couplings[-1]

    def free_steps(self, count: int, step_coefficients: StepCoefficients, level: int = 0) -> None:
        self._run(level, step_coefficients, False, np.zeros((count, 0)))

    def prepare(
        self, forcings: Sequence[FieldForcing], step_coefficients: StepCoefficients, longest_chunk: int
    ) -> None:
        self._level_coefficients[0] = step_coefficients
        for field, forcing in zip(self.fields, forcings, strict=True):
            field.prepare(forcing)
        for fields, (nodes, sources) in zip(self.levels[1:], forcings[0].finer_sources, strict=False):
            fields[0].prepare(replace(IDLE, source_nodes=nodes, sources=sources))

    def advance(self, amplitudes: Array, tape_step: int | None = None, steps_done: int = 0) -> list[Pending]:
        loops = self._run(0, self._level_coefficients[0], True, amplitudes, tape_step, steps_done)
        return [field_loop.samples.view for field_loop in loops[: len(self.fields)]]

    def _run(
        self,
        top: int,
        step_coefficients: StepCoefficients,
        prepared: bool,
        amplitudes: Array,
        tape_step: int | None = None,
        steps_done: int = 0,
    ) -> list[loop.Loop]:
        loops = [
            field.loop(
                field.prepared if prepared else field.free,
                step_coefficients if level == top else level_coefficients,
                len(amplitudes),
                tape_step,
                steps_done,
            )
            for level, (fields, level_coefficients) in enumerate(
                zip(self.levels, self._level_coefficients, strict=True)
            )
            for field in fields
        ]
        program = self._program(top, None if tape_step is None else self._tapes)
        run(loops, self._couplings, program, np.ascontiguousarray(amplitudes, self._dtype))
        return loops

    def allocate_tapes(self, tapes: Tapes | None) -> None:
        self._tapes = tapes
        for level, fields in enumerate(self.levels):
            for index, field in enumerate(fields):
                field.allocate_tape(*((tapes.steps, tapes.frames(level, index)) if tapes else (0, 0)))

    def frame_bytes(self, level: int, field: int) -> int:
        return self.levels[level][field].frame_bytes

    def _interface_momenta(self, level: int) -> Array:
        return self._couplings[level].previous

    def _clear(self, array: Array) -> None:
        """Clear it in threads, since the first touch of fresh memory is slow."""
        values = array.reshape(-1)
        in_pieces(lambda piece: values[piece].fill(0), len(values), VALUES_CLEARED_AT_ONCE)

    def _copy(self, array: Array) -> Array:
        return array.copy()

    _to_host = _copy

    def _assign(self, target: Array, source: Array) -> None:
        target[...] = source

    @contextmanager
    def _editing(self, arrays: list[Array]) -> Iterator[list[Array]]:
        yield arrays
        for field in self.fields:
            field.update_ghosts()

    def blown_up(self) -> Pending:
        return np.array([field.blown_up() for field in self.fields]).view
