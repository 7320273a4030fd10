"""One field's arrays on the GPU, and the launches that work on them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array
from sem.backends.base import StateArray
from sem.backends.cuda.correlation import CudaCorrelator
from sem.backends.cuda.families import plan_launches
from sem.backends.cuda.halo import CudaHaloExchange
from sem.backends.cuda.runtime import Queue, by_value, compile_kernels, phase, structure
from sem.backends.cuda.sampling import CudaTimeSums
from sem.backends.cuda.source import THREADS, Limits, bundle_bytes, bundle_room, node_source, round_up
from sem.backends.cuda.sparse import NO_ROWS, NO_SOURCES, DeviceSources, PaddedRows, upload_rows, upload_sources
from sem.backends.cuda.sponge import bundle_lines
from sem.backends.cuda.tables import build_tables, partial_force_lists
from sem.backends.interface import FieldForcing, Operator, Pending, Probe
from sem.backends.program import Act, Order
from sem.backends.tapes import MOMENTUM, Correlation
from sem.physics.step_coefficients import StepCoefficients

NAMES = (
    "advance_shared_nodes", "push_fluid", "push_solid", "exchange", "guard", "products", "scale_field",
    "divide_by_mass", "apply_sponge", "apply_dashpots", "shift_field", "copy_halo", "place_values", "transfer",
    "keep_frame", "read_frames", "keep_history", "update_peaks", "add_to_sum",
)  # fmt: skip


class CudaField:
    """The GPU's implementation of `DeviceField`.

    q is [component, pitch] and u is [slot * components + component, pitch], where the pitch is the padded node count.
    """

    def __init__(self, operator: Operator, assembly: str, limits: Limits, queue: Queue) -> None:
        integrand = operator.integrand
        numbering = operator.numbering
        damping = operator.layer.damping
        self._operator = operator
        self._integrand = integrand
        self._constants = operator.constants
        self._queue = queue
        self._real = np.dtype(integrand.precision).type
        components = integrand.components
        self._skin = numbering.shared_start, numbering.node_count - numbering.shared_start
        self.pitch = round_up(numbering.node_count, 64)
        self._strided_blocks = 8 * limits.multiprocessors
        self._limits = limits
        tables = build_tables(operator)
        with phase("compiling its kernels"):
            self._kernels = compile_kernels(node_source(integrand, assembly, limits), *NAMES)
        self._launches = plan_launches(operator, tables, assembly, limits, queue)

        shares = partial_force_lists(tables, numbering) if assembly == "segmented" else (np.zeros(0, np.uint32),) * 2
        self.u = queue.zeros((components * (1 + integrand.memory.states), self.pitch), self._real)
        self.q, self.nodal = (queue.zeros((rows, self.pitch), self._real) for rows in (components, len(operator.nodal)))
        for row, values in enumerate(operator.nodal):
            queue.write(self.nodal[row], values)
        self._partial = queue.zeros((components, len(shares[1])), self._real)
        self._shares = [queue.upload(array) for array in shares]
        packed = tables.packed(self._launches[0].block.node_room)
        self._tables = [
            queue.upload(a) for a in (operator.coefficients, integrand.column_table(), tables.shared_nodes, packed)
        ]
        states = len(damping), integrand.pml_states, *damping.shape[1:]
        self._layer = queue.upload(damping), queue.zeros(states, self._real)
        room = bundle_room(integrand, limits)
        bundled = [bundle_lines(group, integrand.precision, room) for group in operator.sponge]
        self._sponge = [(len(arrays[0]), [queue.upload(a.view(np.uint8)) for a in arrays]) for arrays in bundled]
        self._sponge_bytes = bundle_bytes(integrand, room)
        if bundled:
            self._kernels["apply_sponge"].max_dynamic_shared_size_bytes = self._sponge_bytes
        self._dashpot_nodes = nodes = operator.dashpots.nodes
        self._dashpots = queue.upload(nodes, np.int32), queue.upload(operator.dashpots.matrices, self._real), len(nodes)
        copy = partial(self._strided, "copy_halo")
        self.halo = operator.halo and CudaHaloExchange(operator.halo, integrand.inputs, self._real, queue, copy)
        self._finer: tuple[Any, ...] = ()
        self._aside = queue.zeros(0, self._real)
        self.finer_factor = 1.0
        self._sources, self.tape = NO_SOURCES, queue.zeros(0, self._real)
        self._history = self._peak_squares = nothing = queue.zeros(0, self._real)  # until it is prepared
        self._damping = nothing, nothing, np.int32(0)
        self._sums = queue.zeros((self._strided_blocks * THREADS // 32, 2), np.float64)

    def adopt(self, finer: "CudaField", nodes: Array) -> None:
        """Link a field on the next finer level to this one. `nodes` are this field's numbers for its nodes."""
        self._aside = self._queue.zeros(finer.q.shape, self._real)
        self._finer = self._queue.upload(nodes, np.int32), finer.u, finer.q, self._aside

    def transferrer(self, act: Act, step_coefficients: StepCoefficients, q: Any = None) -> Callable[[], None]:
        """Return a function that launches a transfer between this field and the finer one."""
        count = len(self._finer[0])
        gains = self._integrand.gains(self._constants(step_coefficients), self.finer_factor)
        parent_arrays = self.u, self.q if q is None else q, self.nodal
        at = structure(*self._finer, *parent_arrays, count, self._aside.shape[1], self.pitch)
        return partial(self.launch, "transfer", count, at, np.int32(act), by_value(gains))

    def state(self) -> dict[str, StateArray]:
        count = sum(self._skin)
        components = self._integrand.components

        def by_node(array: Array) -> Array:
            return np.moveaxis(array.reshape(len(array) // components, components, array.shape[1]), -1, 0)

        arrays = {
            "u": StateArray(self.u, lambda array: by_node(array)[:count]),
            "q": StateArray(self.q, lambda array: array.T[:count]),
            "damped": StateArray(self._damping[1], by_node),
            "layer": StateArray(self._layer[1], lambda array: np.moveaxis(array, -1, 1)),
            "peaks": StateArray(self._peak_squares, lambda array: np.moveaxis(array, -1, 0)),
            "history": StateArray(self._history, lambda array: array.transpose(3, 1, 0, 2)),
        }
        if self._finer:
            arrays["aside"] = StateArray(self._aside, lambda array: array.T[: len(self._finer[0])])
        return arrays

    def set_momentum(self, nodes: Array, values: Array) -> None:
        with phase("setting the field"):
            given = self._queue.upload(nodes, np.int32), self._queue.upload(values, self._real)
            self._strided("place_values", self.q, self.pitch, *given, len(nodes))

    def restart(self, scale: float) -> None:
        if scale != 1:
            self._strided("scale_field", self.u, self.q.size, self._real(scale))
        self._queue.clear(self.q)
        self._queue.clear(self._aside)

    def momentum(self) -> Any:
        with phase("measuring the field"):
            momentum = self._queue.copy(self.q)
            if self._finer:
                self.transferrer(Act.RESTORE, StepCoefficients.frozen(0.0), momentum)()
            return momentum

    def force(self, step_coefficients: StepCoefficients, of_velocity: bool = False) -> Any:
        with phase("measuring the field"):
            force = self._queue.zeros(self.q.shape, self._real)
            u = self.u
            if of_velocity:
                u = self._queue.zeros(u.shape, self._real)
                self._strided("divide_by_mass", u, self.q, self.nodal, self.pitch)
            self.stepper(step_coefficients, state=(u, force))()
            return force

    def products(self, first: Any = None, second: Any = None) -> Pending:
        with phase("measuring the field"):
            both = (self.q if array is None else array for array in (first, second))
            self._strided("products", self.u, *both, self.nodal, self.pitch, self._sums)
            warp_sums = self._queue.download(self._sums, "measuring the field")
        return lambda: warp_sums().sum(axis=0)

    def prepare(self, stepping: FieldForcing, amplitudes: Any, steps_done: Any) -> None:
        queue = self._queue
        components = self._integrand.components
        receivers = stepping.receivers
        self._bound = stepping.bound
        self.drive(stepping.source_nodes, stepping.sources, amplitudes, steps_done)
        read = receivers.matrix.indices[np.repeat(receivers.slots == MOMENTUM, np.diff(receivers.matrix.indptr))]
        self.injects_early = not np.isin(stepping.source_nodes, np.append(read, self._dashpot_nodes)).any()
        """Whether the launch that records a step can also add the next one's sources."""
        damped = stepping.damping.shape[2]
        peaks = stepping.peak_history
        remembered = components * (1 + len(stepping.damping) * self._integrand.pml)
        previous = queue.zeros((remembered, damped), self._real)
        self._damping = queue.upload(stepping.damping, self._real), previous, np.int32(damped)
        self._receivers = self.upload_probe(receivers)
        self.samples = queue.zeros((len(amplitudes) - 1, self._receivers.count, components), self._real)
        self._peak_nodes = queue.upload(peaks.nodes, np.int32)
        self._peak_stride = peaks.stride
        self._history = queue.zeros((2, peaks.frames, components, len(peaks.nodes)), self._real)
        self._peak_squares = queue.zeros((3, 3, len(peaks.nodes)), np.float64)

    def drive(self, nodes: Array, sources: csr_array, amplitudes: Any, steps_done: Any) -> None:
        """Upload this field's sources, which read their time functions from `amplitudes` [step, time function]."""
        self._amplitudes, self._steps_done = amplitudes, steps_done
        self._sources = upload_sources(self._queue, nodes, sources, self._integrand.components, self._real)

    def stepper(
        self, step_coefficients: StepCoefficients, damped: bool = False, counter: Any = 0, state: Any = None
    ) -> Callable[[], None]:
        """Return a function that launches one step. It packs the arguments once, as that is most of a launch's cost."""
        fields = (*(state or (self.u, self.q)), self.nodal)
        shared_total = self._partial.shape[1]
        arrays = structure(*fields, *self._tables, self._partial, self.pitch, shared_total)
        constants = by_value(self._constants(step_coefficients).astype(self._real))
        skin = *fields, self.pitch, *map(np.int32, self._skin), self._partial, shared_total, *self._shares
        skin = *skin, *(self._damping if damped else (0, 0, np.int32(0))), constants, counter
        calls = [
            (
                (launch.kernel, len(launch.descriptors), launch.block.threads, arrays, launch.descriptors),
                (structure(launch.outward, *self._layer), np.int32(launch.ahead), constants),
                launch.block.shared_bytes,
                launch.waits,
            )
            for launch in self._launches
        ]

        def advance_patches(waiting: bool) -> None:
            for first, rest, shared, waits in calls:
                if waits == waiting:
                    self._queue.launch(*first, *rest, shared=shared)

        def step() -> None:
            if self.halo:
                self.halo.start(fields[0], self.pitch)
            advance_patches(False)
            if self.halo:
                self.halo.finish(fields[0], self.pitch)
                advance_patches(True)
            self.launch(
                "advance_shared_nodes", max(1, self._skin[1]), *skin
            )  # it counts steps even with no shared node

        return step

    def sponge_launcher(self, step_coefficients: StepCoefficients) -> Callable[[], None]:
        """Return a function that launches the sponge layer's damping."""
        kernel = self._kernels["apply_sponge"]
        constants = by_value(self._constants(step_coefficients).astype(self._real))
        passes = [(blocks, structure(*arrays)) for blocks, arrays in self._sponge]
        fields = self.u, self.q, self.nodal, self.pitch

        def apply_sponge() -> None:
            for blocks, tables in passes:
                self._queue.launch(kernel, blocks, THREADS, *fields, tables, constants, shared=self._sponge_bytes)

        return apply_sponge

    def dashpot_launcher(self, step_coefficients: StepCoefficients) -> Callable[[], None]:
        fields = (self.u, self.q, self.nodal)
        constants = by_value(self._constants(step_coefficients).astype(self._real))
        return partial(
            self.launch, "apply_dashpots", len(self._dashpot_nodes), *fields, self.pitch, *self._dashpots, constants
        )

    def swap(self) -> None:
        """Exchange the halo with the other ranks, if there is one."""
        if self.halo:
            self.halo.start(self.u, self.pitch)
            self.halo.finish(self.u, self.pitch)

    def store_launcher(
        self, order: Order, step_coefficients: StepCoefficients, steps: Any, masked: bool, late: bool
    ) -> Callable[[], None]:
        """Return a function that stores a frame on the tape. `steps` is as in `keep_frame`, `late` as in `inject`."""
        field = self.q if order.slot == MOMENTUM else self.u[order.slot * len(self.q) :]
        target = self.tape[0, order.frame].data.ptr - late * self.tape.strides[0], self.tape[0].size, steps
        how = (
            self._real(step_coefficients.factor * (order.slot == MOMENTUM)),
            int(masked and bool(self.halo)),
            int(order.act == Act.SUBTRACT),
        )
        threads = self.pitch * self.q.itemsize // 16
        return partial(self.launch, "keep_frame", threads, *target, field, self.nodal, self.pitch, *how)

    def tape_reader(self, frame: int, nodes: Array) -> Callable[[int, int], Pending]:
        with phase("reading the field"):
            listed = self._queue.upload(nodes, np.int32), len(nodes)

        def read(start: int, stop: int) -> Pending:
            with phase("reading the field"):
                values = self._queue.empty((stop - start, len(nodes), len(self.q)), self._real)
                first = self.tape[start, frame], self.tape[0].size, self.pitch
                self._strided("read_frames", *first, *listed, stop - start, values)
                return self._queue.download(values, "reading the field")

        return read

    def correlator(self, correlation: Correlation) -> CudaCorrelator:
        return CudaCorrelator(correlation, self._operator, self._tables[0], self._limits, Queue(self._queue.stream))

    def finish_step(self, step_coefficients: StepCoefficients) -> None:
        """Record the peak history and the receivers. If `injects_early`, also add the next step's sources."""
        _, frames, _, count = self._history.shape
        field = self.u, self.q, self.nodal, self.pitch, self._real(step_coefficients.factor)
        history = self._peak_nodes, count, self._history, frames, self._peak_stride
        self.launch("keep_history", count, *field, *history, self._steps_done)
        sources = self._sources if self.injects_early else NO_SOURCES
        self._exchange(self._receivers, self.samples, sources, self._steps_done)

    def inject(self, late: bool = False) -> None:
        """Add the sources to q. `late` says that the present step has already been counted as done."""
        self._exchange(NO_ROWS, 0, self._sources, self._steps_done if self._sources.count else 0, late)

    def guard(self, flag: Any) -> None:
        """Set `flag` if any value of u is past its bound, or is not a number."""
        self._strided("guard", self.u, self.q.size, self._real(self._bound), flag)

    def shifter(self, nodes: Array, groups: Array) -> Callable[[Array], None]:
        with phase("setting the field"):
            tables = [self._queue.upload(array, np.int32) for array in (nodes, groups)]

        def shift(values: Array) -> None:
            with phase("stepping"):
                self._strided("shift_field", self.u, *tables, self._queue.upload(values, self._real), len(nodes))

        return shift

    def upload_probe(self, probe: Probe) -> PaddedRows:
        with phase("loading the sources and receivers"):
            return upload_rows(self._queue, probe, self._real)

    def observe(self, held: PaddedRows, values: Any = None) -> Pending:
        """Apply a probe to the field, or to other `values` [component, node] in the place of u."""
        with phase("reading the field"):
            out = self._queue.zeros((held.count, self._integrand.components), self._real)
            self._exchange(held, out, NO_SOURCES, 0, values=values)
            return self._queue.download(out, "reading the field")

    def time_sums(self, probe: Probe) -> CudaTimeSums:
        return CudaTimeSums(probe, self, self._queue)

    def update_peaks(self, weights: Array) -> None:
        with phase("measuring the field"):
            _, times, frames = weights.shape
            count = len(self._peak_nodes)
            given = self._queue.upload(weights, self._real)
            self.launch("update_peaks", count, self._history, frames, count, given, times, self._peak_squares)

    def peaks(self) -> Array:
        with phase("reading the field"):
            return np.sqrt(self._queue.download(self._peak_squares, "reading the field")())

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Launch a kernel on at least `threads` threads. Python integers are passed as 64 bits."""
        self._queue.launch(self._kernels[name], -(-threads // THREADS), THREADS, *arguments)

    def _strided(self, name: str, *arguments: Any) -> None:
        self.launch(name, self._strided_blocks * THREADS, *arguments)

    def _exchange(
        self,
        receivers: PaddedRows,
        samples: Any,
        sources: DeviceSources,
        steps_done: Any,
        late: bool = False,
        values: Any = None,
    ) -> None:
        u = self.u if values is None else values
        reading = receivers.argument, np.int32(receivers.width), samples
        signals = 0, 0
        if sources.count:
            signals = self._amplitudes.data.ptr - late * self._amplitudes.strides[0], self._amplitudes.shape[1]
        threads = receivers.width * receivers.count + sources.count
        self.launch("exchange", threads, u, self.q, u.shape[1], *reading, sources.argument, *signals, steps_done)
