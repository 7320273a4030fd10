"""One field's arrays on the CPU, and the tasks that work on them."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, in_pieces, offsets
from sem.backends.cpu.copies import PrivateCopies
from sem.backends.cpu.correlation import CpuCorrelator
from sem.backends.cpu.halo import CpuHaloExchange
from sem.backends.cpu.lanes import record_length
from sem.backends.cpu.nodes import emit_shared_nodes
from sem.backends.cpu.operations import operation_tasks
from sem.backends.cpu.patches import emit_patches, patch_tables, patch_variant
from sem.backends.cpu.queue import CpuQueue
from sem.backends.cpu.sampling import CpuTimeSums, products, update_peaks
from sem.backends.cpu.sparse import SparseRows, sampling_task, source_task
from sem.backends.cpu.sponge import bundle_lines, emit_sponge
from sem.backends.cpu.tasks import CpuTask, emitted_task, split
from sem.backends.field import DeviceField
from sem.backends.interface import Operator, Pending, Probe
from sem.backends.node_kernel import NodeCall, NodeList
from sem.backends.state import StateArray
from sem.backends.tapes import Correlation
from sem.backends.tracing import damping_text, node_text
from sem.physics.step_coefficients import StepCoefficients

NODES_PER_PIECE = 2**18


class CpuField(DeviceField):
    """A field on the CPU. u is [slot, node, record] and q is [node, record], where a record holds the components.

    After the mesh's nodes come the threads' private copies of shared nodes; see `sem.backends.cpu.copies`.
    """

    queue: CpuQueue

    def __init__(self, operator: Operator, queue: CpuQueue) -> None:
        integrand = operator.integrand
        self._numbering = operator.numbering
        self._width = operator.patches.members.shape[1]
        self._team_starts = offsets(np.bincount(operator.teams))
        self._teams = len(self._team_starts) - 1
        ibool = queue.upload(operator.numbering.ibool.swapaxes(1, 2))
        self._copies = PrivateCopies(ibool, self._team_starts, operator.numbering)
        super().__init__(operator, queue, self._copies.pitch)
        tables = patch_tables(operator, ibool, self.pitch, self._teams)
        self._patch_tables = {name: queue.upload(table) for name, table in tables.items()}
        self._patch_variant = patch_variant(integrand, self._width)
        self._node_variant = node_text(integrand), damping_text(integrand), integrand.precision, integrand.memory
        self._load_sponge()
        self._exchange = None
        if halo := operator.halo:
            self._exchange = CpuHaloExchange(halo, integrand, self._copies)
        self._damping = self._amplitudes = np.zeros((0, 0), self.real)
        self._sources: SparseRows | None = None

    def refill(self, operator: Operator) -> None:
        super().refill(operator)
        self._load_sponge()

    def vector_array(self, shape: tuple[int, ...], count: int, room: int) -> StateArray:
        *outer, components = shape
        array = self.queue.zeros((*outer, room, record_length(components)), self.real)
        order = len(outer), *range(len(outer)), -1
        return StateArray(array, lambda values: values.transpose(order)[:count, ..., :components])

    def select(self, nodes: Array | None) -> NodeList:
        numbers = super().select(nodes).numbers
        gathered = self.arrays["u"].view(self.u)[:, : 1 + self.integrand.memory.rank]
        return NodeList(numbers, cache(partial(self._copies.update_tasks, gathered, numbers, self.queue.counters)))

    def node_tasks(self, call: NodeCall) -> list[CpuTask]:
        return operation_tasks(call, self.integrand.components, self._teams, self.queue.counters)

    def sponge_tasks(self, step: StepCoefficients) -> list[CpuTask]:
        arrays = self._field_arrays(step) | self._bundles
        variant = self.integrand.precision, self._width, self.integrand.components
        emit = partial(emit_sponge, *variant)
        return [emitted_task(emit, variant, arrays, split(*span, self._teams)) for span in pairwise(self._passes)]

    def set_sources(self, nodes: Array, sources: csr_array, amplitudes: Array) -> None:
        places = nodes[:, None].astype(np.int64) * self.q.shape[1] + np.arange(self.integrand.components)
        self._sources = SparseRows.of(sources, places.ravel(), self.real) if len(nodes) else None
        self._amplitudes = amplitudes

    def set_damping(self, damping: Array) -> None:
        self._damping = self.queue.upload(damping, self.real)

    def source_tasks(self, late: bool = False) -> list[CpuTask]:
        if not self._sources:
            return []
        return [source_task(self._sources, self.q, self._amplitudes, self.queue.counters, late, self._teams)]

    def halo_tasks(self) -> tuple[list[CpuTask], list[CpuTask]]:
        return self._exchange.tasks(self.u) if self._exchange else ([], [])

    def patch_tasks(self, step: StepCoefficients, waiting: bool) -> list[CpuTask]:
        """A team's patches that wait for the halo are its last ones."""
        operator = self.operator
        starts, stops = self._team_starts[:-1], self._team_starts[1:]
        first_waiting = stops - (np.bincount(operator.teams, operator.halo.waits).astype(int) if operator.halo else 0)
        spans = list(zip(*((first_waiting, stops) if waiting else (starts, first_waiting)), strict=True))
        arrays = self._field_arrays(step) | self._patch_tables
        arrays |= {"coefficients": self.coefficients, "layer": self.arrays["layer"].array}
        arrays["law"] = self.arrays["law"].array
        return [emitted_task(partial(emit_patches, self.integrand, self._width), self._patch_variant, arrays, spans)]

    def assembly_tasks(self) -> list[CpuTask]:
        return self._shared_node_tasks(StepCoefficients.frozen(0.0), moves=False, damped=False, counts=False)

    def update_tasks(
        self, step: StepCoefficients, *, damped: bool = False, assembled: bool = False, counts: bool = False
    ) -> list[CpuTask]:
        """Assembly leaves zeros in the copies, so summing those again does no harm."""
        return self._shared_node_tasks(step, moves=True, damped=damped, counts=counts)

    def record_tasks(self) -> list[CpuTask]:
        return [sampling_task(self.receivers, self.u, self.q, self.samples, self.queue.counters, self._teams)]

    def set_momentum(self, nodes: Array, values: Array) -> None:
        self.q[nodes, : self.integrand.components] = values

    def scale_u(self, scale: float) -> None:
        u = self.u[0]
        in_pieces(lambda at: np.multiply(u[at], self.real(scale), out=u[at]), len(u), NODES_PER_PIECE)

    def blown_up(self) -> Pending:
        u = self.u[0]
        largest = np.max(in_pieces(lambda at: max(u[at].max(), -u[at].min()), len(u), NODES_PER_PIECE))
        return np.array(not largest < self.bound).view

    def products(self, first: Array | None = None, second: Array | None = None) -> Pending:
        inverse_mass = self.operator.inverse_mass
        arrays = self.u[0], *(self.q if array is None else array for array in (first, second)), inverse_mass
        parts = in_pieces(lambda at: products(*(array[at] for array in arrays)), len(inverse_mass), NODES_PER_PIECE)
        return lambda: np.sum(parts, axis=0)

    def shifter(self, nodes: Array, groups: Array) -> Callable[[Array], None]:
        after_moving = self.select(nodes).after_moving

        def shift(values: Array) -> None:
            self.u[0, nodes, 0] -= values[groups]
            self.queue.run(after_moving())

        return shift

    def upload_probe(self, probe: Probe) -> SparseRows:
        return SparseRows.of(probe.matrix, probe.slots, self.real)

    def observe(self, probe: SparseRows, values: Array | None = None) -> Pending:
        """Apply a probe to the field, or to other `values` [node, record] in the place of u."""
        samples = np.empty((1, len(probe.places), self.integrand.components), self.real)
        u = self.u if values is None else values[None]
        self.queue.run([sampling_task(probe, u, self.q, samples, None, self._teams)])
        return samples[0].view

    def time_sums(self, probe: Probe) -> CpuTimeSums:
        return CpuTimeSums(probe, self)

    def update_peaks(self, weights: Array) -> None:
        update_peaks(self.arrays["peaks"].array, self.arrays["history"].array, weights)

    def correlator(self, correlation: Correlation) -> CpuCorrelator:
        return CpuCorrelator(correlation, self.operator, self.queue, self._teams)

    def tape_reader(self, frame: int, nodes: Array) -> Callable[[int, int], Pending]:
        return lambda start, stop: self.tape[start:stop, frame, nodes, : self.integrand.components].view

    def _load_sponge(self) -> None:
        bundles, self._passes = bundle_lines(self.operator.sponge, self.operator.inverse_mass, self._width)
        self._bundles = {name: self.queue.upload(array) for name, array in bundles._asdict().items()}

    def _field_arrays(self, step: StepCoefficients) -> dict[str, Array]:
        """Return the arrays that `FieldEmitter` reads."""
        constants = self.operator.constants(step).astype(self.real)
        return {"u": self.u, "q": self.q, "nodal": self.nodal, "pitch": np.array([self.pitch]), "constants": constants}

    def _shared_node_tasks(self, step: StepCoefficients, *, moves: bool, damped: bool, counts: bool) -> list[CpuTask]:
        """Return one task for the plain shared nodes and one for the damped ones, so that each is divided evenly."""
        numbering = self._numbering
        first, middle, end = numbering.shared_start, numbering.damped_start, numbering.node_count
        arrays = self._field_arrays(step) | {"copy_starts": self._copies.starts, "damping": self._damping}
        arrays["damped"] = self.arrays["damped"].array
        arrays["bounds"] = np.array([first, middle if damped else end, end - middle])
        variant = self._node_variant, self.integrand.components, moves
        task = partial(emitted_task, partial(emit_shared_nodes, self.integrand, moves), variant, arrays)
        return [
            task(split(first, middle, self._teams, end - first)),
            task(split(middle, end, self._teams, end - first), joins=True, counts=counts),
        ]
