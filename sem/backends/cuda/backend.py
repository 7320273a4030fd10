"""An NVIDIA GPU as a device. Steps are replayed from CUDA graphs, and no kernel waits for another block."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any

import cupy
import numpy as np

from sem.arrays import Array
from sem.backends.base import BaseBackend
from sem.backends.cuda.field import CudaField
from sem.backends.cuda.runtime import Queue, phase, structure
from sem.backends.cuda.source import Limits, choose_lanes
from sem.backends.interface import Coupling, FieldForcing, Level, Pending
from sem.backends.program import Act, Order, step_program, taped_program
from sem.backends.tapes import Tapes
from sem.physics.step_coefficients import StepCoefficients

STEPS_PER_GRAPH = 32  # of all levels; in longer graphs, each launch was measured to start later
BUSY_POINTS, MAX_STREAMS = 4_000_000, 8
SHARED_ON_ANY_CARD = 48 * 1024
"""Bytes of shared memory that a block gets without asking. Cards before the V100 offer no more."""


class CudaDevice:
    """The GPU's implementation of `Device`."""

    kind = "cuda"
    points_per_chunk = 1.4e9
    points_per_launch = 6e5
    points_ahead = 4e9
    tape_price, tape_share = 0.0, 0.8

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
            queue = Queue()
            size = 2**29
            repeats = 20
            source, target = queue.zeros((2, size), np.uint8)
            begin = queue.stream.record()
            for _ in range(repeats):
                target.data.copy_from_device_async(source.data, size, queue.stream)
            end = queue.stream.record()
            end.synchronize()
            return 2e3 * size * repeats / cupy.cuda.get_elapsed_time(begin, end)

    def load(self, levels: Sequence[Level], assembly: str, beside: Any = None) -> "CudaBackend":
        """Atomics are the fastest on every benchmark case; see docs/performance.md."""
        return CudaBackend(levels, "atomics" if assembly == "auto" else assembly, self.limits, beside)


class CudaBackend(BaseBackend):
    def __init__(self, levels: Sequence[Level], assembly: str, limits: Limits, beside: "CudaBackend | None") -> None:
        super().__init__(levels)
        self.assembly = assembly
        self._real = np.dtype(levels[0].operators[0].integrand.precision).type
        with phase("loading the mesh"):
            self._queue: Queue = Queue(beside._queue.stream if beside else None)
            queue = self._queue
            self._tapes: Tapes | None = None
            self.levels = [
                [CudaField(operator, assembly, limits, queue) for operator in level.operators] for level in levels
            ]
            self.fields = self.levels[0]
            self._talks = any(field.halo for fields in self.levels for field in fields)
            """Whether there is a halo. The host then has a part in each step, so no CUDA graph can hold one."""
            for parents, fields, level in zip(self.levels, self.levels[1:], levels[1:], strict=False):
                for field, link in zip(fields, level.links, strict=True):
                    parents[link.parent].adopt(field, link.nodes)
            self._flag, self._steps_done = queue.zeros(1, np.int32), queue.zeros(3, np.int32)
            self._interfaces = {n: self._upload(level.coupling) for n, level in enumerate(levels) if level.coupling}

    def _upload(self, coupling: Coupling) -> tuple[Any, ...]:
        """Upload the arrays of `Interface` in nodes.cu. The last holds the fluid's previous momenta."""
        queue = self._queue
        nodes = (queue.upload(array, np.int32) for array in (coupling.fluid_nodes, coupling.solid_nodes))
        return *nodes, queue.upload(coupling.normals, self._real), queue.zeros(len(coupling.fluid_nodes), self._real)

    def memory_bytes(self) -> int:
        return self._queue.pool.total_bytes()

    def zero(self, level: int = 0) -> None:
        super().zero(level)
        with phase("setting the field"):
            self._queue.clear(self._flag)

    def restart(self, scale: float, level: int = 0) -> None:
        with phase("finding the time step"):
            if level in self._interfaces:
                self._queue.clear(self._interfaces[level][-1])
            for field in self.levels[level]:
                field.restart(scale)

    def free_steps(self, count: int, step_coefficients: StepCoefficients, level: int = 0) -> None:
        with phase("finding the time step"):
            for stage in self._stages(step_program(self._given, level), level, step_coefficients, False) * count:
                stage()

    def prepare(
        self, forcings: Sequence[FieldForcing], step_coefficients: StepCoefficients, longest_chunk: int
    ) -> None:
        self._level_coefficients[0], self._graphs = step_coefficients, dict[tuple[int, bool], Any]()
        with phase("loading the sources and receivers"):
            self._amplitudes = self._queue.zeros((longest_chunk + 1, forcings[0].sources.shape[1]), self._real)
            for field, forcing in zip(self.fields, forcings, strict=True):
                field.prepare(forcing, self._amplitudes, self._steps_done)
            for fields, sources in zip(self.levels[1:], forcings[0].finer_sources, strict=False):
                fields[0].drive(*sources, self._amplitudes, self._steps_done)
            programs = [step_program(self._given), *([taped_program(self._given, self._tapes)] if self._tapes else [])]
            finish = [partial(field.finish_step, step_coefficients) for field in self.fields]
            self._steps: list[list[Callable[[], None]]] = [
                [*self._stages(program, 0, step_coefficients, True), *finish] for program in programs
            ]
            """The launches of a plain step, and then those of a taped step if there are tapes."""

    def advance(self, amplitudes: Array, tape_step: int | None = None, steps_done: int = 0) -> list[Pending]:
        queue = self._queue
        taped = tape_step is not None
        with phase("stepping"):
            # Each step ends by adding the next one's sources. The last adds zeros, and leaves that to the next chunk.
            queue.write(self._amplitudes, np.pad(np.ascontiguousarray(amplitudes, self._real), ((0, 1), (0, 0))))
            queue.write(self._steps_done, np.array([0, tape_step or 0, steps_done], np.int32))
            for field in self.fields:
                if field.injects_early:
                    field.inject()
            at_once = max(1, STEPS_PER_GRAPH >> len(self.levels) - 1)
            for start in range(0, len(amplitudes), at_once):
                key = min(at_once, len(amplitudes) - start), taped
                if self._talks:
                    self._launch_steps(*key)
                    continue
                if key not in self._graphs:
                    self._graphs[key] = queue.capture(partial(self._launch_steps, *key))
                self._graphs[key].launch(queue.stream)
            return [queue.download(field.samples[: len(amplitudes)], "stepping") for field in self.fields]

    def allocate_tapes(self, tapes: Tapes | None) -> None:
        """The tapes share a memory pool with the copies of the state, so both go back to the driver together."""
        with phase("making room for the forward field"):
            self._queue.stream.record().synchronize()
            self._tapes, self._spare, self._steps = tapes, Queue(self._queue.stream), []
            for level, fields in enumerate(self.levels):
                for index, field in enumerate(fields):
                    shape = (tapes.steps, tapes.frames(level, index)) if tapes else (0, 0)
                    field.tape = self._spare.empty((*shape, *field.q.shape), self._real)

    def frame_bytes(self, level: int, field: int) -> int:
        return self.levels[level][field].q.nbytes

    def _doing(self, work: str) -> AbstractContextManager[None]:
        return phase(work)

    def _interface_momenta(self, level: int) -> Any:
        return self._interfaces[level][-1]

    def _clear(self, array: Any) -> None:
        self._queue.clear(array)

    def _copy(self, array: Any) -> Any:
        return self._spare.copy(array)

    def _assign(self, target: Any, source: Any) -> None:
        self._queue.assign(target, source)

    def _to_host(self, array: Any) -> Array:
        return self._queue.fetch(array)

    @contextmanager
    def _editing(self, arrays: list[Any]) -> Iterator[list[Array]]:
        blanks = [np.zeros(array.shape, array.dtype) for array in arrays]
        yield blanks
        for array, values in zip(arrays, blanks, strict=True):
            self._queue.write(array, values)

    def blown_up(self) -> Pending:
        with phase("stepping"):
            for field in self.fields:
                field.guard(self._flag)
            return self._queue.download(self._flag, "stepping")

    def _stages(
        self, program: list[Order], top: int, step_coefficients: StepCoefficients, prepared: bool
    ) -> list[Callable[[], None]]:
        """Return the launches of one step of the level `top`."""
        level_coefficients = [
            step_coefficients if level == top else stored for level, stored in enumerate(self._level_coefficients)
        ]

        @cache
        def stages(order: Order, counted: bool) -> list[Callable[[], None]]:
            act, level, index = order[:3]
            field = self.levels[level][index]
            if act in (Act.SPONGE, Act.DASHPOTS):
                return [
                    (field.sponge_launcher if act == Act.SPONGE else field.dashpot_launcher)(level_coefficients[level])
                ]
            if act in (Act.DRIVE, Act.SWAP):
                return [partial(field.inject, counted) if act == Act.DRIVE else field.swap]
            if act in (Act.KEEP, Act.SUBTRACT):
                masked = bool(self._tapes and self._tapes.masked)
                return [field.store_launcher(order, level_coefficients[level], self._steps_done, masked, counted)]
            if act >= Act.RESTRICT:
                parent = self.levels[level - 1][self._given[level].links[index].parent]
                return [parent.transferrer(act, level_coefficients[level - 1])]
            driven = prepared and act == Act.STEP
            counter = self._steps_done if driven and field is self.fields[-1] else 0
            before = [field.inject] if driven and not field.injects_early else []
            return [*before, *self._push(level, index, act), field.stepper(level_coefficients[level], driven, counter)]

        counting = max(n for n, order in enumerate(program) if order.act == Act.STEP)
        return [stage for n, order in enumerate(program) for stage in stages(order, n > counting)]

    def _push(self, level: int, index: int, act: Act) -> list[Callable[[], None]]:
        """Return the launch that loads a field from across the fluid-solid interface, if its level has one."""
        if level not in self._interfaces:
            return []
        (fluid, solid), arrays = self.levels[level], self._interfaces[level]
        at = structure(*arrays, len(arrays[0]), fluid.q, solid.u, solid.q, fluid.nodal, solid.pitch)
        kernel, *arguments = ("push_solid", at, int(act == Act.PASS)) if index else ("push_fluid", at)
        return [partial(solid.launch, kernel, len(arrays[0]), *arguments)]

    def _launch_steps(self, steps: int, taped: bool) -> None:
        for stage in self._steps[taped] * steps:
            stage()
