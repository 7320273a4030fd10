"""An NVIDIA GPU as a device. Steps are replayed from CUDA graphs, and no kernel waits for another block."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np

from sem.arrays import Array
from sem.backends.cuda.field import CudaField
from sem.backends.cuda.runtime import Queue, phase, structure
from sem.backends.cuda.source import Limits, choose_lanes
from sem.backends.interface import Coupling, Operator, Pending, Stepping
from sem.physics.tempo import Tempo

STEPS_PER_GRAPH = 32  # in longer graphs, each launch was measured to start later


class CudaDevice:
    kind = "cuda"
    points_per_chunk = 1.4e9
    points_ahead = 4e9

    def __init__(self) -> None:
        with phase("starting up"):
            facts = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        self.description = facts["name"].decode()
        self.limits = Limits(
            facts["multiProcessorCount"],
            facts["sharedMemPerBlockOptin"],
            facts["sharedMemPerMultiprocessor"],
            facts["maxThreadsPerMultiProcessor"],
            facts["regsPerMultiprocessor"],
        )

    def lanes(self, dimension: int, degree: int, precision: str, inputs: int) -> int:
        return choose_lanes(dimension, degree, precision, inputs, self.limits)

    def teams(self, patches: int, points_each: int) -> Array:
        return np.arange(patches, dtype=np.int32)

    def copy_bandwidth(self) -> float:
        with phase("measuring its bandwidth"):
            queue, size, repeats = Queue(), 2**29, 20
            source, target = queue.zeros((2, size), np.uint8)
            begin = queue.stream.record()
            for _ in range(repeats):
                target.data.copy_from_device_async(source.data, size, queue.stream)
            end = queue.stream.record()
            end.synchronize()
            return 2e3 * size * repeats / cupy.cuda.get_elapsed_time(begin, end)

    def load(self, operators: Sequence[Operator], coupling: Coupling | None, assembly: str) -> "CudaBackend":
        """Atomics are the fastest on every benchmark case; see docs/performance.md."""
        return CudaBackend(operators, coupling, "atomics" if assembly == "auto" else assembly, self.limits)


class CudaBackend:
    def __init__(self, operators: Sequence[Operator], coupling: Coupling | None, assembly: str, limits: Limits) -> None:
        self.assembly, self._real = assembly, np.dtype(operators[0].integrand.precision).type
        self._pushes: list[Callable[[], None]] = [lambda: None] * len(operators)
        with phase("loading the mesh"):
            self._queue = queue = Queue()
            self.fields = [CudaField(operator, assembly, limits, queue) for operator in operators]
            self._flag, self._steps_done = queue.zeros(1, np.int32), queue.zeros(1, np.int32)
            self._previous = queue.zeros(len(coupling.fluid_nodes) if coupling else 0, self._real)
            if coupling:
                self._couple(coupling, *self.fields)

    def _couple(self, coupling: Coupling, fluid: CudaField, solid: CudaField) -> None:
        nodes = (self._queue.upload(array, np.int32) for array in (coupling.fluid_nodes, coupling.solid_nodes))
        self._pairs, count = (*nodes, self._queue.upload(coupling.normals, self._real)), len(self._previous)
        at = structure(*self._pairs, self._previous, count, fluid.q, solid.u, solid.q, fluid.nodal, solid.pitch)
        self._pushes = [partial(solid.launch, name, count, at) for name in ("push_fluid", "push_solid")]

    def memory_bytes(self) -> int:
        return self._queue.pool.total_bytes()

    def rest(self) -> None:
        with phase("setting the field"):
            for array in self._flag, self._previous, *(array for field in self.fields for array in field.state()):
                self._queue.clear(array)

    def restart(self, scale: float) -> None:
        with phase("finding the time step"):
            self._queue.clear(self._previous)
            for field in self.fields:
                field.restart(scale)

    def free_steps(self, count: int, tempo: Tempo) -> None:
        with phase("finding the time step"):
            step = self._stepper(tempo, False)
            for _ in range(count):
                step()

    def prepare(self, steppings: Sequence[Stepping], tempo: Tempo, longest_chunk: int) -> None:
        self._tempo, self._graphs = tempo, dict[int, Any]()
        with phase("loading the sources and receivers"):
            self._amplitudes = self._queue.zeros((longest_chunk + 1, steppings[0].sources.shape[1]), self._real)
            for field, stepping in zip(self.fields, steppings, strict=True):
                field.prepare(stepping, self._amplitudes, self._steps_done)

    def advance(self, amplitudes: Array) -> list[Pending]:
        queue = self._queue
        with phase("stepping"):
            # Each step ends by adding the next one's sources. The last adds zeros, and leaves that to the next chunk.
            queue.write(self._amplitudes, np.pad(np.ascontiguousarray(amplitudes, self._real), ((0, 1), (0, 0))))
            queue.clear(self._steps_done)
            for field in self.fields:
                field.inject()
            for start in range(0, len(amplitudes), STEPS_PER_GRAPH):
                steps = min(STEPS_PER_GRAPH, len(amplitudes) - start)
                if steps not in self._graphs:
                    self._graphs[steps] = queue.capture(partial(self._launch_steps, steps))
                self._graphs[steps].launch(queue.stream)
            return [queue.download(field.samples[: len(amplitudes)], "stepping") for field in self.fields]

    def blown_up(self) -> Pending:
        with phase("stepping"):
            for field in self.fields:
                field.guard(self._flag)
            return self._queue.download(self._flag, "stepping")

    def _stepper(self, tempo: Tempo, prepared: bool) -> Callable[[], None]:
        stages: list[Callable[[], None]] = []
        for field, push in zip(self.fields, self._pushes, strict=True):
            counter = self._steps_done if prepared and not stages else 0
            stages += field.rubber(tempo), push, field.stepper(tempo, prepared, counter)

        def step() -> None:
            for stage in stages:
                stage()

        return step

    def _launch_steps(self, steps: int) -> None:
        step = self._stepper(self._tempo, True)
        for _ in range(steps):
            step()
            for field in self.fields:
                field.finish_step(self._tempo)
