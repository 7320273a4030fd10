"""One field's arrays on the GPU, and the launches that work on them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array
from sem.backends.cuda.correlation import CudaCorrelator
from sem.backends.cuda.families import plan_launches
from sem.backends.cuda.halo import CudaHaloExchange
from sem.backends.cuda.runtime import CudaQueue, Launch, by_value, compile_kernels, phase, structure
from sem.backends.cuda.sampling import CudaTimeSums
from sem.backends.cuda.source import (
    THREADS,
    Limits,
    bundle_bytes,
    bundle_room,
    items_per_thread,
    node_source,
    operation_source,
    round_up,
)
from sem.backends.cuda.sparse import NO_ROWS, NO_SOURCES, DeviceSources, PaddedRows, upload_rows, upload_sources
from sem.backends.cuda.sponge import bundle_lines
from sem.backends.cuda.tables import build_tables, pack_halves, partial_force_lists
from sem.backends.field import DeviceField, last_axis_first
from sem.backends.interface import FieldForcing, Operator, Pending, Probe
from sem.backends.node_kernel import NodeCall, NodeKernel
from sem.backends.state import StateArray
from sem.backends.tapes import MOMENTUM, Correlation
from sem.physics.node_operation import Stage
from sem.physics.step_coefficients import StepCoefficients

NAMES = (
    "advance_shared_nodes", "assemble_shared_nodes", "exchange", "find_blow_up", "products", "scale_field",
    "apply_sponge", "shift_field", "copy_halo", "place_values", "read_frames", "update_peaks", "add_to_sum",
)  # fmt: skip


class CudaField(DeviceField):
    """A field on the GPU. u is [slot, component, pitch] and q is [component, pitch]: the pitch is the padded nodes."""

    queue: CudaQueue

    def __init__(self, operator: Operator, queue: CudaQueue, assembly: str, limits: Limits) -> None:
        integrand = operator.integrand
        numbering = operator.numbering
        tables = build_tables(operator)
        with phase("compiling its kernels"):
            self._kernels = compile_kernels(node_source(integrand, assembly, limits), *NAMES)
        self._launches = plan_launches(operator, tables, assembly, limits, queue)
        super().__init__(operator, queue, round_up(numbering.node_count, 64))
        self._limits = limits
        self._strided_blocks = 8 * limits.multiprocessors
        self._shared_count = numbering.node_count - numbering.shared_start

        self._segmented = assembly == "segmented"
        lists = partial_force_lists(tables, numbering) if self._segmented else (np.zeros(0, np.uint32),) * 2
        self._partial_forces = queue.zeros((integrand.components, len(lists[1])), self.real)
        self._force_lists = [queue.upload(array) for array in lists]
        packed = tables.packed(self._launches[0].block.node_room)
        self._tables = [queue.upload(array) for array in (integrand.column_table(), tables.shared_nodes, packed)]
        self._layer_damping = queue.upload(operator.layer.damping)
        self._hanging_lines = queue.upload(pack_halves(operator.halves[operator.hanging_patches]))
        room = bundle_room(integrand, limits)
        bundled = [bundle_lines(group, integrand.precision, room) for group in operator.sponge]
        self._sponge = [(len(arrays[0]), [queue.upload(a.view(np.uint8)) for a in arrays]) for arrays in bundled]
        self._sponge_bytes = bundle_bytes(integrand, room)
        if bundled:
            self._kernels["apply_sponge"].max_dynamic_shared_size_bytes = self._sponge_bytes
        copy = partial(self._strided, "copy_halo")
        self._halo = operator.halo and CudaHaloExchange(operator.halo, integrand.inputs, self.real, queue, copy)
        self._sources = NO_SOURCES
        self._sums = queue.zeros((self._strided_blocks * THREADS // 32, 2), np.float64)
        self._flag = queue.zeros(1, np.int32)

    def prepare(self, forcing: FieldForcing, amplitudes: Any) -> None:
        """Sources go in a step early unless a receiver or damping would then read a momentum that they have changed."""
        super().prepare(forcing, amplitudes)
        matrix, slots = forcing.receivers.matrix, forcing.receivers.slots
        read = [matrix.indices[np.repeat(slots == MOMENTUM, np.diff(matrix.indptr))]]
        for operation in self.operator.operations:
            read += [nodes.indices for nodes in operation.nodes.values() if operation.stage == Stage.DAMPING]
        self.injects_early = not np.isin(forcing.source_nodes, np.concatenate(read)).any()

    def vector_array(self, shape: tuple[int, ...], count: int, room: int) -> StateArray:
        return StateArray(self.queue.zeros((*shape, room), self.real), lambda array: last_axis_first(array)[:count])

    def node_tasks(self, call: NodeCall) -> list[Launch]:
        kernel, addresses = call.describe(lambda array: array.data.ptr, False)
        lists = (nodes.numbers for nodes in call.lists)
        arguments = structure(*addresses, *lists, self.queue.counters, call.count, *call.frames)
        constants = by_value(call.constant_values.astype(self.real))
        blocks = -(-call.count // (THREADS * items_per_thread(kernel)))
        launch = partial(self.queue.launch, _operation_kernel(kernel), blocks, THREADS)

        def apply(arrays_in_use: NodeCall = call) -> None:
            launch(arguments, constants)

        return [apply]

    def sponge_tasks(self, step: StepCoefficients) -> list[Launch]:
        launch = partial(self.queue.launch, self._kernels["apply_sponge"], shared=self._sponge_bytes)
        field = self.u, self.q, self.nodal, self.pitch
        constants = self._constants(step)
        return [
            partial(launch, count, THREADS, *field, structure(*arrays), constants) for count, arrays in self._sponge
        ]

    def set_sources(self, nodes: Array, sources: csr_array, amplitudes: Any) -> None:
        self._amplitudes = amplitudes
        self._sources = upload_sources(self.queue, nodes, sources, self.integrand.components, self.real)

    def set_damping(self, damping: Array) -> None:
        self._damping = self.queue.upload(damping, self.real)

    def source_tasks(self, late: bool = False) -> list[Launch]:
        return [self._exchange(NO_ROWS, 0, self._sources, self.queue.counters, late)]

    def halo_tasks(self) -> tuple[list[Launch], list[Launch]]:
        if not self._halo:
            return [], []
        return [partial(self._halo.start, self.u, self.pitch)], [partial(self._halo.finish, self.u, self.pitch)]

    def patch_tasks(self, step: StepCoefficients, waiting: bool) -> list[Launch]:
        """The arguments are packed here and once, as that is most of a launch's cost."""
        fields = self.u, self.q, self.nodal, self.coefficients
        arrays = structure(*fields, *self._tables, self._partial_forces, self.pitch, self._partial_forces.shape[1])
        layer, law = self.arrays["layer"].array, self.arrays["law"].array
        return [
            partial(
                self.queue.launch,
                *(launch.kernel, len(launch.descriptors), launch.block.threads, arrays, launch.descriptors),
                structure(launch.outward, self._layer_damping, layer, launch.law_blocks, law),
                structure(launch.hanging_blocks, self._hanging_lines),
                *(np.int32(launch.ahead), self._constants(step)),
                shared=launch.block.shared_bytes,
            )
            for launch in self._launches
            if launch.waits == waiting
        ]

    def assembly_tasks(self) -> list[Launch]:
        """The other strategies sum the forces into q from the start."""
        arguments = self._shared_count, self.q, self.pitch, *self._shared_arguments(False)
        return [partial(self.launch, "assemble_shared_nodes", *arguments)] if self._segmented else []

    def update_tasks(
        self, step: StepCoefficients, *, damped: bool = False, assembled: bool = False, counts: bool = False
    ) -> list[Launch]:
        remembered = self.arrays["damped"].array
        damping = (self._damping, remembered, np.int32(remembered.shape[-1])) if damped else (0, 0, np.int32(0))
        arguments = self.u, self.q, self.nodal, self.pitch, *self._shared_arguments(assembled), *damping
        threads = max(1, self._shared_count)  # it counts steps even with no shared node
        counter = self.queue.counters if counts else 0
        return [partial(self.launch, "advance_shared_nodes", threads, *arguments, self._constants(step), counter)]

    def record_tasks(self) -> list[Launch]:
        sources = self._sources if self.injects_early else NO_SOURCES
        return [self._exchange(self.receivers, self.samples, sources, self.queue.counters)]

    def set_momentum(self, nodes: Array, values: Array) -> None:
        with phase("setting the field"):
            given = self.queue.upload(nodes, np.int32), self.queue.upload(values, self.real)
            self._strided("place_values", self.q, self.pitch, *given, len(nodes))

    def scale_u(self, scale: float) -> None:
        self._strided("scale_field", self.u, self.q.size, self.real(scale))

    def blown_up(self) -> Pending:
        self.queue.clear(self._flag)
        self._strided("find_blow_up", self.u, self.q.size, self.real(self.bound), self._flag)
        return self.queue.download(self._flag, "stepping")

    def products(self, first: Any = None, second: Any = None) -> Pending:
        with phase("measuring the field"):
            both = (self.q if array is None else array for array in (first, second))
            self._strided("products", self.u, *both, self.nodal, self.pitch, self._sums)
            warp_sums = self.queue.download(self._sums, "measuring the field")
        return lambda: warp_sums().sum(axis=0)

    def shifter(self, nodes: Array, groups: Array) -> Callable[[Array], None]:
        with phase("setting the field"):
            tables = [self.queue.upload(array, np.int32) for array in (nodes, groups)]

        def shift(values: Array) -> None:
            with phase("stepping"):
                self._strided("shift_field", self.u, *tables, self.queue.upload(values, self.real), len(nodes))

        return shift

    def upload_probe(self, probe: Probe) -> PaddedRows:
        with phase("loading the sources and receivers"):
            return upload_rows(self.queue, probe, self.real)

    def observe(self, probe: PaddedRows, values: Any = None) -> Pending:
        """Apply a probe to the field, or to other `values` [component, node] in the place of u."""
        with phase("reading the field"):
            samples = self.queue.zeros((probe.count, self.integrand.components), self.real)
            self._exchange(probe, samples, NO_SOURCES, 0, values=values)()
            return self.queue.download(samples, "reading the field")

    def time_sums(self, probe: Probe) -> CudaTimeSums:
        return CudaTimeSums(probe, self)

    def update_peaks(self, weights: Array) -> None:
        with phase("measuring the field"):
            _, times, frames = weights.shape
            history, squares = self.arrays["history"].array, self.arrays["peaks"].array
            count = squares.shape[-1]
            given = self.queue.upload(weights, self.real)
            self.launch("update_peaks", count, history, frames, count, given, times, squares)

    def correlator(self, correlation: Correlation) -> CudaCorrelator:
        return CudaCorrelator(correlation, self.operator, self.coefficients, self._limits, self.queue.beside())

    def tape_reader(self, frame: int, nodes: Array) -> Callable[[int, int], Pending]:
        with phase("reading the field"):
            listed = self.queue.upload(nodes, np.int32), len(nodes)

        def read(start: int, stop: int) -> Pending:
            with phase("reading the field"):
                values = self.queue.empty((stop - start, len(nodes), len(self.q)), self.real)
                first = self.tape[start, frame], self.tape[0].size, self.pitch
                self._strided("read_frames", *first, *listed, stop - start, values)
                return self.queue.download(values, "reading the field")

        return read

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Launch a kernel on at least `threads` threads. Python integers are passed as 64 bits."""
        self.queue.launch(self._kernels[name], -(-threads // THREADS), THREADS, *arguments)

    def _strided(self, name: str, *arguments: Any) -> None:
        self.launch(name, self._strided_blocks * THREADS, *arguments)

    def _constants(self, step: StepCoefficients) -> Array:
        return by_value(self.operator.constants(step).astype(self.real))

    def _shared_arguments(self, assembled: bool) -> tuple[Any, ...]:
        """Return the first shared node, their number, and `PartialForces` of nodes.cu."""
        starts, places = self._force_lists
        forces = structure(self._partial_forces, 0 if assembled else starts, places, self._partial_forces.shape[1])
        return np.int32(self.operator.numbering.shared_start), np.int32(self._shared_count), forces

    def _exchange(
        self,
        receivers: PaddedRows,
        samples: Any,
        sources: DeviceSources,
        counters: Any,
        late: bool = False,
        values: Any = None,
    ) -> Launch:
        """Return the launch that samples the receivers and adds the sources."""
        u = self.u if values is None else values
        reading = receivers.argument, np.int32(receivers.width), samples
        signals = 0, 0
        if sources.count:
            signals = self._amplitudes.data.ptr - late * self._amplitudes.strides[0], self._amplitudes.shape[1]
        threads = receivers.width * receivers.count + sources.count
        arguments = u, self.q, u.shape[-1], *reading, sources.argument, *signals, counters
        return partial(self.launch, "exchange", threads, *arguments)


@cache
def _operation_kernel(kernel: NodeKernel) -> Any:
    with phase("compiling its kernels"):
        return compile_kernels(operation_source(kernel), "apply_operation")["apply_operation"]
