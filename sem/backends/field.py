"""One field on a device: its state, its node operations, and the work that each device must supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array
from sem.backends.interface import DeviceArray, FieldForcing, Operator, Pending, Probe, TimeSums
from sem.backends.node_kernel import Frames, NodeCall, NodeList, Operand
from sem.backends.queue import FIRST_TAPE_STEP, STEPS_BEFORE_CHUNK, Queue, Task
from sem.backends.state import ItemKind, StateArray, StateEntry, count_items, state_table
from sem.backends.tapes import MOMENTUM, Correlation, Correlator
from sem.physics import recording, transfers
from sem.physics.node_operation import NodeOperation, Stage
from sem.physics.pointwise import Pointwise
from sem.physics.step_coefficients import StepCoefficients


class DeviceField(ABC):
    """One field on one level of local time stepping, such as the displacement of the solids.

    Methods whose names end in `_tasks` return work for `Queue.run`, and do none themselves.
    """

    injects_early = False
    """Whether the task that records a step also adds the next step's sources."""
    tape: DeviceArray
    """The frames of a gradient's steps, as [step, frame], each laid out like q."""

    def __init__(self, operator: Operator, queue: Queue, pitch: int) -> None:
        """Allocate the state, with room for `pitch` nodes."""
        self.operator = operator
        self.integrand = operator.integrand
        self.queue = queue
        self.pitch = pitch
        self.real = np.dtype(self.integrand.precision).type
        self.arrays = dict[str, StateArray]()
        """The arrays of `state_table`."""
        self.operation_states = dict[str, StateArray]()
        self._allocate(dict.fromkeys(ItemKind, 0) | count_items(operator))
        self.u = self.arrays["u"].array
        self.q = self.arrays["q"].array
        self.coefficients = queue.upload(operator.coefficients)
        self.nodal = queue.zeros((len(operator.nodal), pitch), self.real)
        self._write_nodal()
        self.finer: DeviceField | None = None
        self.sub_step_factor = 1.0
        """On a finer level, its squared sub-step."""

    @property
    def state(self) -> dict[str, StateArray]:
        return self.arrays | self.operation_states

    def refill(self, operator: Operator) -> None:
        """Take the coefficients and masses of an operator that differs from the present one only in its model."""
        self.operator = operator
        self.queue.write(self.coefficients, operator.coefficients)
        self._write_nodal()

    def link(self, finer: "DeviceField") -> None:
        """Join this field to its part on the next finer level."""
        assert finer.operator.parent_nodes is not None
        self.finer = finer
        self._allocate({ItemKind.FINER_NODES: finer.operator.numbering.node_count})
        self._linked_nodes = self.select(finer.operator.parent_nodes), finer.select(None)

    def load_operations(self, fields: Mapping[str, "DeviceField"]) -> None:
        """Put the operator's node operations on the device, with their states at zero. `fields` are this level's."""
        self._operations = list[tuple[NodeOperation, dict[str, Operand]]]()
        self.operation_states = {}
        for operation in self.operator.operations:
            operands = dict[str, Operand]()
            for name, (field, nodes) in operation.nodes.items():
                operands |= fields[field].node_operands(name, fields[field].select(nodes))
            for name, values in operation.parameters.items():
                operands[name] = Operand(last_axis_first(self.queue.upload(values, self.real)))
            for name, shape in operation.states.items():
                array = self.queue.zeros((*shape, len(operation.first_nodes.indices)), self.real)
                self.operation_states[operation.label + name] = StateArray(array, last_axis_first)
                operands[name] = Operand(last_axis_first(array), writable=True)
            self._operations.append((operation, operands))

    def node_operands(self, name: str, nodes: NodeList | None) -> dict[str, Operand]:
        """Return the values that a node operation gets for these nodes, under this name."""
        slots = self.arrays["u"].view(self.u)
        return {
            f"{name}.u": Operand(slots[:, 0], nodes, True),
            f"{name}.memory": Operand(slots[:, 1:], nodes, True),
            f"{name}.q": Operand(self.arrays["q"].view(self.q), nodes, True),
            f"{name}.inverse_mass": Operand(self.nodal[0], nodes),
        }

    def operation_tasks(self, stage: Stage, step: StepCoefficients, only_linear: bool, from_rest: bool) -> list[Task]:
        """Return the node operations of one stage. A step `from_rest` follows no earlier one."""
        constants = _named(step) | {"from_rest": float(from_rest)}
        calls = [
            NodeCall(operation.function, len(operation.first_nodes.indices), operands, constants)
            for operation, operands in self._operations
            if operation.stage == stage and (operation.linear or not only_linear)
        ]
        return [task for call in calls if call.count for task in self.node_tasks(call)]

    def transfer_tasks(self, function: Pointwise, step: StepCoefficients) -> list[Task]:
        """Return one of the transfers of `sem.physics.transfers`, between this field and the finer one."""
        assert self.finer
        coarse, fine = self._linked_nodes
        operands = self.node_operands("coarse", coarse) | self.finer.node_operands("fine", fine)
        operands["correction"] = Operand(self.arrays["aside"].by_item, writable=True)
        scale = self.finer.sub_step_factor
        constants: dict[str, Any] = {
            "scale": scale,
            "gains": self.integrand.gains(self.operator.constants(step), scale),
        }
        count = self.finer.operator.numbering.node_count
        return self.node_tasks(NodeCall(function, count, operands, constants, componentwise=True))

    def tape_tasks(self, function: Pointwise, slot: int, frame: int, step: StepCoefficients, late: bool) -> list[Task]:
        """Return the storing of a slot in a frame of the tape. `late` says that the step is already counted as done."""
        operands = self.node_operands("node", None)
        operands["frame"] = Operand(self.arrays["q"].view(self.tape[0, frame]), writable=True)
        if slot != MOMENTUM:
            operands["values"] = Operand(self.arrays["u"].by_item[:, slot])
        frames = Frames(FIRST_TAPE_STEP, -int(late), length=self.tape[0].size)
        count = self.operator.numbering.node_count
        return self.node_tasks(NodeCall(function, count, operands, _named(step), frames, componentwise=True))

    def history_tasks(self, step: StepCoefficients) -> list[Task]:
        """Return the storing of the motion for PGD, PGV and PGA, once a step is done."""
        peaks = self._peak_history
        if not len(peaks.nodes):
            return []
        history = self.arrays["history"]
        operands = self.node_operands("node", self.select(peaks.nodes))
        operands["frame"] = Operand(history.by_item[:, 0], writable=True)
        frames = Frames(STEPS_BEFORE_CHUNK, 0, peaks.stride, peaks.frames, history.array[0].size)
        return self.node_tasks(NodeCall(recording.store_motion, len(peaks.nodes), operands, _named(step), frames))

    def prepare(self, forcing: FieldForcing, amplitudes: DeviceArray) -> None:
        """Take a run's damping, sources and receivers. The sources read `amplitudes` [step, time function]."""
        self.bound = forcing.bound
        self._peak_history = forcing.peak_history
        self._allocate({ItemKind.PEAK_NODES: len(forcing.peak_history.nodes)}, forcing.peak_history.frames)
        self.set_damping(forcing.damping)
        self.receivers = self.upload_probe(forcing.receivers)
        shape = len(amplitudes) - 1, len(forcing.receivers.slots), self.integrand.components
        self.samples = self.queue.zeros(shape, self.real)
        self.set_sources(forcing.source_nodes, forcing.sources, amplitudes)

    def rescale(self, scale: float) -> None:
        """Scale u, and clear q and what else depends on the last step's momentum."""
        if scale != 1:
            self.scale_u(scale)
        for entry in self.arrays["q"], self.arrays["aside"], *self.operation_states.values():
            self.queue.clear(entry.array)

    def momentum(self) -> DeviceArray:
        """Return a copy of q, with what the finer levels have taken from it added back."""
        with self.queue.phase("measuring the field"):
            other = self._with_arrays(self.u, self.queue.copy(self.q))
            if self.finer:
                self.queue.run(other.transfer_tasks(transfers.restore, StepCoefficients.frozen(0.0)))
            return other.q

    def force(self, step: StepCoefficients, of_velocity: bool = False) -> DeviceArray:
        """Return -K u, or -K M⁻¹ q if `of_velocity`, without changing the state. The `step` must be frozen."""
        queue = self.queue
        with queue.phase("measuring the field"):
            u = queue.zeros(self.u.shape, self.real) if of_velocity else self.u
            other = self._with_arrays(u, queue.zeros(self.q.shape, self.real))
            tasks = []
            if of_velocity:
                operands = other.node_operands("node", other.select(None))
                operands["values"] = Operand(self.arrays["q"].by_item)
                count = self.operator.numbering.node_count
                tasks = other.node_tasks(NodeCall(recording.take_velocity, count, operands, componentwise=True))
            queue.run([*tasks, *other.element_tasks(step), *other.update_tasks(step)])
            return other.q

    def peaks(self) -> Array:
        """Return the largest amplitudes so far, as [time derivative, measure, peak node].

        The three measures are horizontal (all components but the last), vertical (the last) and total.
        """
        with self.queue.phase("reading the field"):
            return np.sqrt(self.queue.fetch(self.arrays["peaks"].array))

    def select(self, nodes: Array | None) -> NodeList:
        """Put a list of this field's nodes on the device. None stands for all of them."""
        return NodeList(None if nodes is None else self.queue.upload(nodes, np.int32))

    def _with_arrays(self, u: DeviceArray, q: DeviceArray) -> Self:
        """Return a field that is this one in all but u and q."""
        other = copy(self)
        other.u = u
        other.q = q
        return other

    def _write_nodal(self) -> None:
        for row, values in enumerate(self.operator.nodal):
            self.queue.write(self.nodal[row], values)

    def _allocate(self, counts: Mapping[ItemKind, int], peak_frames: int = 1) -> None:
        """Allocate the arrays of the state that have these kinds of item."""
        for name, entry in state_table(self.integrand, peak_frames).items():
            if entry.items in counts:
                self.arrays[name] = self._state_array(entry, counts[entry.items])

    def _state_array(self, entry: StateEntry, count: int) -> StateArray:
        if entry.items in (ItemKind.PML_ELEMENTS, ItemKind.NONLINEAR_ELEMENTS):
            lanes = self.operator.patches.members.shape[1]
            blocks = self.queue.zeros((count // lanes, *entry.shape, lanes), entry.precision)
            return StateArray(blocks, lambda array: array.transpose(0, 3, 1, 2))
        if entry.items == ItemKind.PEAK_NODES:
            return StateArray(self.queue.zeros((*entry.shape, count), entry.precision), last_axis_first)
        return self.vector_array(entry.shape, count, self.pitch if entry.items == ItemKind.NODES else count)

    @abstractmethod
    def vector_array(self, shape: tuple[int, ...], count: int, room: int) -> StateArray:
        """Allocate values of the shape [..., component] for `count` nodes, with room for more."""

    @abstractmethod
    def node_tasks(self, call: NodeCall) -> list[Task]: ...

    @abstractmethod
    def sponge_tasks(self, step: StepCoefficients) -> list[Task]: ...

    @abstractmethod
    def source_tasks(self, late: bool = False) -> list[Task]:
        """Return the adding of the sources to q. `late` says that the step is already counted as done."""

    @abstractmethod
    def halo_tasks(self) -> tuple[list[Task], list[Task]]:
        """Return the start and the finish of the exchange with other ranks."""

    @abstractmethod
    def patch_tasks(self, step: StepCoefficients, waiting: bool) -> list[Task]:
        """Return the work on the patches that wait for the halo, or on the others. It also moves their inner nodes."""

    def element_tasks(self, step: StepCoefficients) -> list[Task]:
        """Return the work on all patches, around the exchange with other ranks."""
        if not self.operator.halo:
            return self.patch_tasks(step, False)
        start, finish = self.halo_tasks()
        return [*start, *self.patch_tasks(step, False), *finish, *self.patch_tasks(step, True)]

    @abstractmethod
    def assembly_tasks(self) -> list[Task]:
        """Return the work that leaves all the patches' forces on shared nodes in q, without moving those."""

    @abstractmethod
    def update_tasks(
        self, step: StepCoefficients, *, damped: bool = False, assembled: bool = False, counts: bool = False
    ) -> list[Task]:
        """Return the step of the shared nodes, which first sums their forces unless they are `assembled`.

        With `damped`, the run's damping acts. With `counts`, the time step is counted as done.
        """

    @abstractmethod
    def record_tasks(self) -> list[Task]:
        """Return the sampling of the receivers into `samples` [step, row, component], once a step is done."""

    @abstractmethod
    def set_sources(self, nodes: Array, sources: csr_array, amplitudes: DeviceArray) -> None:
        """Take sources as `FieldForcing` has them."""

    @abstractmethod
    def set_damping(self, damping: Array) -> None:
        """Take the damped nodes' parameters as `FieldForcing` has them."""

    @abstractmethod
    def set_momentum(self, nodes: Array, values: Array) -> None:
        """Set the momentum of `nodes` to `values` [node, component]."""

    @abstractmethod
    def scale_u(self, scale: float) -> None: ...

    @abstractmethod
    def blown_up(self) -> Pending:
        """Return whether any value of u is past the run's bound, or is not a number."""

    @abstractmethod
    def products(self, first: DeviceArray = None, second: DeviceArray = None) -> Pending:
        """Return (u · second, first · inverse_mass second), over the nodes that move. Both arguments default to q."""

    @abstractmethod
    def shifter(self, nodes: Array, groups: Array) -> Callable[[Array], None]:
        """Return a function that takes one value for each group, and subtracts it from a scalar u at its `nodes`."""

    @abstractmethod
    def upload_probe(self, probe: Probe) -> DeviceArray:
        """Keep a probe on the device, for `observe`."""

    @abstractmethod
    def observe(self, probe: DeviceArray) -> Pending:
        """Apply a probe from `upload_probe` to the present field, giving [row, component]."""

    @abstractmethod
    def time_sums(self, probe: Probe) -> TimeSums:
        """Prepare weighted sums over time of the values that `probe` reads."""

    @abstractmethod
    def update_peaks(self, weights: Array) -> None:
        """Raise the peaks to the motions that `weights` [time derivative, time, frame] make of the `PeakHistory`.

        The first derivative's weights are for u, and the other two's for the increments.
        """

    @abstractmethod
    def correlator(self, correlation: Correlation) -> Correlator:
        """Return what correlates this field's tape with that of the same field in a back end beside it."""

    @abstractmethod
    def tape_reader(self, frame: int, nodes: Array) -> Callable[[int, int], Pending]:
        """Return a function of (start, stop) that reads those steps of the tape, as [step, node, component]."""


def last_axis_first(array: DeviceArray) -> DeviceArray:
    return array.transpose(array.ndim - 1, *range(array.ndim - 1))


def _named(step: StepCoefficients) -> dict[str, Any]:
    return {f"step.{name}": value for name, value in step._asdict().items()}
