"""An NVIDIA GPU as a device. Steps are replayed from CUDA graphs, and no kernel waits for another block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, offsets
from sem.backends.cuda.runtime import Queue, compile_module, phase, structure
from sem.backends.cuda.source import Block, Limits, choose_lanes, node_source
from sem.backends.cuda.tables import build_tables, colour_patches, skin_shares
from sem.backends.interface import Operator, Pending, Probe, Stepping

THREADS = 256
STEPS_PER_GRAPH = 32  # in longer graphs, each launch was measured to start later
HARMLESS_SPILL = 24  # bytes per thread
NAMES = "advance_skin", "exchange", "track_peaks", "guard", "products", "scale_field", "place_values"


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

    def lanes(self, dimension: int, degree: int, precision: str) -> int:
        return choose_lanes(dimension, degree, precision, self.limits)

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

    def load(self, operator: Operator, assembly: str) -> "CudaBackend":
        """Atomics are the fastest on every benchmark case; see docs/performance.md."""
        return CudaBackend(operator, "atomics" if assembly == "auto" else assembly, self.limits)


@dataclass(frozen=True)
class _Rows:
    """A sparse matrix on the device."""

    arrays: tuple[Any, ...]
    count: int
    length: int
    displacement_rows: int = 0

    @cached_property
    def argument(self) -> Array:
        return structure(*self.arrays, self.count, self.length)

    @property
    def width(self) -> int:
        """Threads that share a row."""
        return 32 if self.length > 4 else 1


_NO_ROWS = _Rows((0, 0), 0, 0)


def _patch_kernel(block: Block, assembly: str) -> tuple[Any, int]:
    """The kernel that keeps most blocks on a multiprocessor without spilling its registers, and that number."""
    for resident in range(block.most_resident, 0, -1):
        kernel = compile_module(block.source(assembly, resident)).get_function("advance_patches")
        # One block alone hides no waiting, so a second is worth some spills.
        if kernel.local_size_bytes <= (HARMLESS_SPILL if resident > 2 else 8 * HARMLESS_SPILL):
            break
    kernel.max_dynamic_shared_size_bytes = block.shared_bytes
    return kernel, resident


class CudaBackend:
    def __init__(self, operator: Operator, assembly: str, limits: Limits) -> None:
        integrand, numbering = operator.integrand, operator.numbering
        self.assembly, self._real, self._components = assembly, np.dtype(integrand.precision).type, integrand.components
        self._skin = numbering.skin_start, numbering.node_count - numbering.skin_start
        self._pitch, self._strided_blocks = -(-numbering.node_count // 64) * 64, 8 * limits.multiprocessors
        tables = build_tables(operator)
        lanes = operator.patches.members.shape[1]
        block = Block(integrand, lanes, tables.most_inner, tables.most_skin, tables.most_nodes, limits)
        self._shape = block.threads, block.shared_bytes
        with phase("compiling its kernels"):
            module = compile_module(node_source(integrand, assembly))
            self._kernels = {name: module.get_function(name) for name in NAMES}
            self._kernels["advance_patches"], resident = _patch_kernel(block, assembly)
        self._ahead = limits.multiprocessors * resident  # a prefetch is for the patch one wave of blocks later

        colours = colour_patches(operator) if assembly == "coloring" else np.zeros(len(tables.descriptors), int)
        shares = skin_shares(tables, numbering) if assembly == "segmented" else (np.zeros(0, np.uint32),) * 2
        with phase("loading the mesh"):
            self._queue = queue = Queue()
            self._u, self._q = (queue.zeros((self._components, self._pitch), self._real) for _ in "uq")
            self._inverse_mass = queue.zeros(self._pitch, self._real)
            queue.write(self._inverse_mass, operator.inverse_mass)
            self._partial = queue.zeros((self._components, len(shares[1])), self._real)
            self._shares = [queue.upload(array) for array in shares]
            indices = operator.coefficients, integrand.column_table(), tables.skin_nodes, tables.packed(block.node_room)
            self._constants = [queue.upload(array) for array in indices]
            descriptors = queue.upload(
                tables.descriptors[np.argsort(colours, kind="stable")].view(np.uint8).reshape(len(colours), -1)
            )
            self._launches = [descriptors[start:stop] for start, stop in pairwise(offsets(np.bincount(colours)))]
            self._sums = queue.zeros((self._strided_blocks * THREADS // 32, 2), np.float64)
            self._flag = queue.zeros(1, np.int32)
        self._spare: Any = None

    def memory_bytes(self) -> int:
        return self._queue.pool.total_bytes()

    def set_momentum(self, nodes: Array, values: Array) -> None:
        with phase("setting the field"):
            for array in self._u, self._q, self._flag:
                self._queue.clear(array)
            given = self._queue.upload(nodes, np.int32), self._queue.upload(values, self._real)
            self._strided("place_values", self._q, self._pitch, *given, len(nodes))

    def restart(self, scale: float) -> None:
        with phase("finding the time step"):
            if scale != 1:
                self._strided("scale_field", self._u, self._u.size, self._real(scale))
            self._queue.clear(self._q)

    def free_steps(self, count: int, factor: float) -> None:
        with phase("finding the time step"):
            step = self._stepper(self._q, factor)
            for _ in range(count):
                step()

    def products(self, of_force: bool = False) -> Pending:
        with phase("measuring the field"):
            other = self._q
            if of_force:
                if self._spare is None:
                    self._spare = self._queue.zeros(self._q.shape, self._real)
                other = self._spare
                self._queue.clear(other)
                self._stepper(other, 0.0)()
            self._strided("products", self._u, self._q, other, self._inverse_mass, self._pitch, self._sums)
            shares = self._queue.download(self._sums, "measuring the field")
        return lambda: shares().sum(axis=0)

    def prepare(self, stepping: Stepping) -> None:
        queue, components, receivers = self._queue, self._components, stepping.receivers
        self._stepping, self._graphs = stepping, dict[int, Any]()
        read = receivers.matrix.indices[receivers.matrix.indptr[receivers.displacement_rows] :]
        self._exchange_at_once = not np.isin(stepping.source_nodes, read).any()
        damped, tracked = stepping.damping.shape[2], len(stepping.peak_nodes)
        with phase("loading the sources and receivers"):
            self._damping = queue.upload(stepping.damping, self._real), queue.zeros((components, damped), self._real)
            self._sources, self._source_nodes = (
                self._rows(stepping.sources),
                queue.upload(stepping.source_nodes, np.int32),
            )
            self._receivers = self.hold(receivers)
            self._amplitudes = queue.zeros((stepping.longest_chunk + 1, stepping.sources.shape[1]), self._real)
            self._samples = queue.zeros((stepping.longest_chunk, self._receivers.count, components), self._real)
            self._steps_done = queue.zeros(1, np.int32)
            self._peak_nodes = queue.upload(stepping.peak_nodes, np.int32)
            self._peaks = queue.zeros((3, 3, tracked), np.float64), queue.zeros((components, tracked), self._real)

    def advance(self, amplitudes: Array) -> Pending:
        queue = self._queue
        with phase("stepping"):
            # Each step ends by adding the next one's sources. The last adds zeros, and leaves that to the next chunk.
            queue.write(self._amplitudes, np.pad(np.ascontiguousarray(amplitudes, self._real), ((0, 1), (0, 0))))
            queue.clear(self._steps_done)
            self._exchange(_NO_ROWS, 0, self._sources, self._steps_done)
            for start in range(0, len(amplitudes), STEPS_PER_GRAPH):
                steps = min(STEPS_PER_GRAPH, len(amplitudes) - start)
                if steps not in self._graphs:
                    self._graphs[steps] = queue.capture(partial(self._launch_steps, steps))
                self._graphs[steps].launch(queue.stream)
            return queue.download(self._samples[: len(amplitudes)], "stepping")

    def blown_up(self) -> Pending:
        with phase("stepping"):
            self._strided("guard", self._u, self._u.size, self._real(self._stepping.bound), self._flag)
            return self._queue.download(self._flag, "stepping")

    def hold(self, probe: Probe) -> _Rows:
        with phase("loading the sources and receivers"):
            return self._rows(probe.matrix, probe.displacement_rows)

    def observe(self, held: _Rows) -> Pending:
        with phase("reading the field"):
            out = self._queue.zeros((held.count, self._components), self._real)
            self._exchange(held, out, _NO_ROWS, 0)
            return self._queue.download(out, "reading the field")

    def peaks(self) -> Array:
        with phase("reading the field"):
            return np.sqrt(self._queue.download(self._peaks[0], "reading the field")())

    def _rows(self, matrix: csr_array, displacement_rows: int = 0) -> _Rows:
        lengths = np.diff(matrix.indptr)
        used = np.arange(lengths.max(initial=0)) < lengths[:, None]
        columns, weights = np.zeros(used.shape, np.int32), np.zeros(used.shape, self._real)
        columns[used], weights[used] = matrix.indices, matrix.data
        arrays = self._queue.upload(columns), self._queue.upload(weights)
        return _Rows(arrays, len(used), used.shape[1], displacement_rows)

    def _launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Python integers go to the kernel as 64 bits."""
        self._queue.launch(self._kernels[name], -(-threads // THREADS), THREADS, *arguments)

    def _strided(self, name: str, *arguments: Any) -> None:
        self._launch(name, self._strided_blocks * THREADS, *arguments)

    def _stepper(
        self, q: Any, factor: float, damping: tuple[Any, Any] = (0, 0), damped: int = 0, steps_done: Any = 0
    ) -> Callable[[], None]:
        """What launches one step. The arguments are put together once, which is most of a launch's cost."""
        fields, skin_total, real_factor = (self._u, q, self._inverse_mass), self._partial.shape[1], self._real(factor)
        arrays = structure(*fields, *self._constants, self._partial, self._pitch, skin_total)
        kernel, (threads, shared), ahead = self._kernels["advance_patches"], self._shape, np.int32(self._ahead)
        skin = *fields, self._pitch, *map(np.int32, self._skin), self._partial, skin_total, *self._shares
        skin = *skin, *damping, np.int32(damped), real_factor, steps_done

        def step() -> None:
            for patches in self._launches:
                self._queue.launch(kernel, len(patches), threads, arrays, patches, ahead, real_factor, shared=shared)
            self._launch("advance_skin", max(1, self._skin[1]), *skin)  # it counts the steps even with no skin

        return step

    def _exchange(self, receivers: _Rows, samples: Any, sources: _Rows, steps_done: Any) -> None:
        reading = receivers.argument, np.int32(receivers.width), np.int32(receivers.displacement_rows), samples
        signals = (self._source_nodes, self._amplitudes, self._amplitudes.shape[1]) if sources.count else (0, 0, 0)
        writing = sources.argument, *signals, steps_done
        self._launch(
            "exchange",
            receivers.width * receivers.count + sources.count,
            self._u,
            self._q,
            self._pitch,
            *reading,
            *writing,
        )

    def _launch_steps(self, steps: int) -> None:
        stepping, tracked, done = self._stepping, len(self._peak_nodes), self._steps_done
        advance = self._stepper(self._q, stepping.factor, self._damping, stepping.damping.shape[2], done)
        peaks = self._u, self._q, self._inverse_mass, self._pitch, self._peak_nodes, tracked, *self._peaks
        for _ in range(steps):
            advance()
            self._launch("track_peaks", tracked, *peaks, self._real(stepping.factor))
            self._exchange(self._receivers, self._samples, self._sources if self._exchange_at_once else _NO_ROWS, done)
            if not self._exchange_at_once:
                self._exchange(_NO_ROWS, 0, self._sources, done)
