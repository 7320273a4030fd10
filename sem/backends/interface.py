"""What a back end is given and what it does.

A run has one field for each medium, the fluid's first. A field's state is a displacement or potential `u` and a
momentum `q` (over the time step) at each node, and the memory of its attenuation and absorbing layer. One step is

    q += sources - K u        u += factor * inverse_mass * q

with `factor` the squared time step. In between, a damped node's q becomes `matrix @ (q + previous) - previous`, where
`previous` is its value one step earlier; in a PML, its change is divided by the stretch instead.
Where there are finer levels, they smooth `inverse_mass * q`; see `sem.backends.program`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, offsets
from sem.backends.tapes import Scan, Scanner, Tapes
from sem.config.limits import LAYER_ELEMENTS
from sem.parallel.communicator import Channel, Communicator
from sem.physics.step_coefficients import StepCoefficients
from sem.space.integrand import Integrand
from sem.space.numbering import Numbering
from sem.space.patches import Patches

Pending = Callable[[], Array]
"""A result that the device may still be working on. Calling it waits."""
DeviceArray = Any
"""Something kept on the device."""
State = dict[tuple[int, str], Array]
"""By a field's index and a name. The first axes count items, and the rest is the same on every device.

| Name | Items | Each |
|---|---|---|
| u, q | Nodes | [slot, component], [component] |
| aside | Nodes of level 1 | [component] |
| damped | Damped nodes | [the last momentum, and then a PML's filters; component] |
| layer | A PML's blocks, and their lanes | [state, grid point] |
| peaks | Peak nodes | [time derivative, measure] squared |
| history | Peak nodes | [frame, u or its last increment, component] |
| interface | Pairs of the coupling | The fluid's last momentum |
"""
ROWS_AT_ONCE = 4
LONGEST_LINE = 8 * LAYER_ELEMENTS


@dataclass(frozen=True, eq=False)
class LayerBlocks:
    """A patch has one block for each reference axis that leads out through a PML."""

    patches: Array
    """8 times each patch's first block, plus a bit for each such axis."""
    damping: Array
    """[block, grid point, lane]."""


@dataclass(frozen=True, eq=False)
class SpongeLines:
    """Friction along lines of nodes. Before each step, q loses `speed * √M matrix √M` times the last velocity."""

    nodes: Array
    """[line, level]."""
    speeds: Array
    matrix: Array

    @property
    def padded_matrix(self) -> Array:
        """[group of rows, column, row in the group]."""
        rows = np.pad(self.matrix, ((0, -len(self.matrix) % ROWS_AT_ONCE), (0, 0)))
        return rows.reshape(-1, ROWS_AT_ONCE, len(self.matrix)).swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class Dashpots:
    """Before each step, q loses `matrices` times the last velocity."""

    nodes: Array
    matrices: Array
    """[row, column, node]."""


NO_DASHPOTS = Dashpots(np.zeros(0, int), np.zeros((1, 1, 0)))


@dataclass(frozen=True, eq=False)
class Halo:
    """Before each pass over the elements, ranks swap the slots that those read. Received nodes never move."""

    ranks: Communicator
    sends: dict[int, Array]
    receives: dict[int, Array]
    waits: Array
    """Whether each patch reads nodes that are received. In a team, those come last."""

    @property
    def nodes(self) -> list[Array]:
        """All that are sent, and all that are received."""
        return [np.concatenate(list(lists.values())) for lists in (self.sends, self.receives)]

    def connect(self, *buffers: Any) -> Channel:
        """They have a row for each of `nodes`."""

        def parts(lists: dict[int, Array], buffer: Any) -> dict[int, Any]:
            bounds = pairwise(offsets(np.array(list(map(len, lists.values())))).tolist())
            return {rank: buffer[start:stop] for rank, (start, stop) in zip(lists, bounds, strict=True)}

        return self.ranks.connect(*map(parts, (self.sends, self.receives), buffers))


@dataclass(frozen=True, eq=False)
class Operator:
    """The stiffness K, as the elements' coefficients, and the mass."""

    fluid: bool
    patches: Patches
    teams: Array
    numbering: Numbering
    integrand: Integrand
    kinds: Array
    """Each patch's index into `integrand.kinds`."""
    first_rows: Array
    """Where each patch's coefficients start."""
    coefficients: Array
    """[row, lane]."""
    nodal: Array
    """[row, node]: the inverse mass, and then the memory's weights."""
    layer: LayerBlocks
    constants: Callable[[StepCoefficients], Array]
    sponge: Sequence[Sequence[SpongeLines]] = ()
    """In passes, within which no two lines share a node."""
    dashpots: Dashpots = NO_DASHPOTS
    halo: Halo | None = None
    transposed: bool = False
    """Whether the dashpots come before the friction."""

    @property
    def inverse_mass(self) -> Array:
        return self.nodal[0]


@dataclass(frozen=True, eq=False)
class Coupling:
    """Pairs of nodes where the fluid meets the solid.

    The fluid's q loses `normals` · u of the solid, and the fluid is stepped. Then the solid's q gains `normals` times
    the fluid's acceleration, and the solid is stepped.
    """

    fluid_nodes: Array
    solid_nodes: Array
    normals: Array
    """[axis, pair]: out of the solid, and as long as the node's share of the interface."""


@dataclass(frozen=True, eq=False)
class Link:
    """How a field lies within its parent, one level up."""

    parent: int
    nodes: Array
    """The parent's number for each node, or -1 in a gap."""


@dataclass(frozen=True, eq=False)
class Level:
    """Level 0 is the whole mesh. Each further one is part of the one before, and lossless."""

    operators: Sequence[Operator]
    coupling: Coupling | None
    links: Sequence[Link] = ()


@dataclass(frozen=True, eq=False)
class Probe:
    """Weighted sums of nodes, for every component. Each row reads its own slot."""

    matrix: csr_array
    slots: Array

    def compacted(self) -> tuple[Array, Array, "Probe"]:
        """The node and the slot of each value that it reads, and the same sums as a probe of a list of those."""
        matrix = self.matrix.copy()
        matrix.eliminate_zeros()
        slot_of_entry = np.repeat(self.slots, np.diff(matrix.indptr))
        columns = np.empty_like(matrix.indices)
        nodes, slots = [np.zeros(0, np.int32)], [np.zeros(0, np.int8)]
        for slot in np.unique(self.slots):
            entries = slot_of_entry == slot
            is_read = np.zeros(matrix.shape[1], bool)
            is_read[matrix.indices[entries]] = True
            columns[entries] = (sum(map(len, nodes)) - 1 + np.cumsum(is_read))[matrix.indices[entries]]
            nodes.append(np.flatnonzero(is_read).astype(np.int32))
            slots.append(np.full(len(nodes[-1]), slot, np.int8))
        compact = csr_array((matrix.data, columns, matrix.indptr), (len(self.slots), sum(map(len, nodes))))
        return np.concatenate(nodes), np.concatenate(slots), Probe(compact, np.zeros_like(self.slots))


class TimeSums(Protocol):
    """Weighted sums over time of the values that a probe reads. They stay on the device until they are complete."""

    nodes: Array
    slots: Array
    """Of each value."""

    def begin(self, values: Array | None = None) -> DeviceArray:
        """A new sum, from zero or from `values` [value, component]."""

    def add(self, total: DeviceArray, weight: float) -> None:
        """Add the field as it is now."""

    def values(self, total: DeviceArray) -> Array:
        """A copy, [value, component]."""

    def observe(self, total: DeviceArray) -> Pending:
        """The probe's [row, component] of the sum."""


@dataclass(frozen=True, eq=False)
class PeakHistory:
    """Where the largest motion is sought. A ring of frames holds the recent u and its last increment at these nodes.

    After a step that is `stride` times n, they go into the frame n modulo `frames`.
    """

    nodes: Array
    stride: int = 1
    frames: int = 1


NO_PEAKS = PeakHistory(np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class FieldForcing:
    """What goes on around one field's elements."""

    damping: Array
    """[row, column, damped node], symmetric.

    In a PML, [filter, 1, damped node]: the guard's gain if u is a vector, and then each axis's damping, zeros last.
    """
    source_nodes: Array
    sources: csr_array
    """[source node * components + component, time function]."""
    receivers: Probe
    peak_history: PeakHistory
    bound: float
    """A value of u that no stable run reaches."""
    finer_sources: Sequence[tuple[Array, csr_array]] = ()
    """The same two for the first field of each finer level. They act only in steps that are taped."""


class Device(Protocol):
    kind: str
    count: int
    """Of its kind, on this machine."""
    description: str
    points_per_chunk: float
    """Grid points times steps that keep the device busy for a few hundredths of a second or more."""
    points_per_launch: float
    """Grid points that take as long to step as a pass over the elements takes to start and end."""
    points_ahead: float
    """How many grid points times steps may be queued before the host looks at their results."""
    tape_price: float
    """The steps that take as long as the first use of the memory for one step's frames."""
    tape_share: float
    """Of the free memory, what tapes may take unasked."""

    def enter(self) -> None:
        """Call this in any thread before it uses the device."""

    def free_bytes(self) -> int: ...

    def runs_at_once(self, points: int) -> int:
        """How many runs of this many grid points it takes to keep the device busy."""

    def lanes(self, dimension: int, degree: int, precision: str, inputs: int) -> int:
        """Elements per patch, if they read this many components."""

    def teams(self, patches: int, points_each: int) -> Array:
        """The team of each patch; see `sem.space.numbering`."""

    def copy_bandwidth(self) -> float:
        """Bytes read plus bytes written per second, measured on a large copy."""

    def load(self, levels: Sequence[Level], assembly: str, beside: "Backend | None" = None) -> "Backend":
        """Its work and that of a back end `beside` it are done in the order of their calls."""


class DeviceField(Protocol):
    tape: DeviceArray

    def set_momentum(self, nodes: Array, values: Array) -> None:
        """Set the momentum of `nodes` to `values` [node, component]."""

    def momentum(self) -> DeviceArray:
        """A copy of q, with what the finer levels have set aside."""

    def force(self, step_coefficients: StepCoefficients, of_velocity: bool = False) -> DeviceArray:
        """-K u, or -K inverse_mass q, under a frozen `step_coefficients`. Nothing changes."""

    def products(self, first: DeviceArray = None, second: DeviceArray = None) -> Pending:
        """(u · second, first · inverse_mass second), over the nodes that move. Either is q unless given."""

    def shifter(self, nodes: Array, groups: Array) -> Callable[[Array], None]:
        """What takes from a scalar u, at each of `nodes`, the value that it is given for that node's group."""

    def hold(self, probe: Probe) -> DeviceArray:
        """Keep a probe on the device, for `observe`."""

    def observe(self, held: DeviceArray) -> Pending:
        """[row, component]."""

    def time_sums(self, probe: Probe) -> TimeSums: ...

    def update_peaks(self, weights: Array) -> None:
        """Raise the peaks to the motions that `weights` [time derivative, time, frame] make of the `PeakHistory`.

        The first derivative's weights are for u, and the other two's for the increments.
        """

    def peaks(self) -> Array:
        """[time derivative, (all components but the last, the last, all), peak node]: the largest sizes so far."""

    def scanner(self, scan: Scan) -> Scanner:
        """For this field's tape, and that of the same field of a back end beside it."""

    def tape_reader(self, frame: int, nodes: Array) -> Callable[[int, int], Pending]:
        """What gives [step, node, component], from one step of the tape up to another."""


class Backend(Protocol):
    assembly: str
    """The strategy that runs."""

    @property
    def fields(self) -> Sequence[DeviceField]:
        """Those of level 0."""

    @property
    def levels(self) -> Sequence[Sequence[DeviceField]]: ...

    def memory_bytes(self) -> int: ...

    def rest(self, level: int = 0) -> None:
        """Clear the whole state, from this level on."""

    def restart(self, scale: float, level: int = 0) -> None:
        """Scale u and clear q."""

    def free_steps(self, count: int, step_coefficients: StepCoefficients, level: int = 0) -> None:
        """Step without sources, damped nodes or receivers."""

    def tune(self, level: int, step_coefficients: StepCoefficients) -> None:
        """Set the tempo with which a finer level smooths. Each needs one before those above it can step."""

    def drop_finest(self) -> None:
        """Do without the finest level."""

    def prepare(
        self, steppings: Sequence[FieldForcing], step_coefficients: StepCoefficients, longest_chunk: int
    ) -> None:
        """Make ready for `advance`. The state is kept; damped nodes must be at rest."""

    def advance(self, amplitudes: Array, tape_step: int | None = None, steps_done: int = 0) -> list[Pending]:
        """One step per row of [step, time function]. Gives each field's samples after each: [step, row, component].

        With a `tape_step`, the steps' frames go on the tapes from there on. A `PeakHistory` counts from `steps_done`.
        """

    def allocate_tapes(self, tapes: Tapes | None) -> None:
        """Make room for them, or free it. Call this before `prepare`."""

    def frame_bytes(self, level: int, field: int) -> int: ...

    def state_bytes(self) -> int:
        """Of a `copy_state`."""

    def copy_state(self) -> DeviceArray:
        """What a prepared run needs to take its next steps again."""

    def restore(self, state: DeviceArray) -> None:
        """With None, it comes to rest."""

    def save(self) -> State:
        """A copy of all that a prepared run has to remember."""

    def resume(self, fill: Callable[[State], None]) -> None:
        """Take what `fill` writes into a blank state."""

    def blown_up(self) -> Pending:
        """Whether any u is past its bound, or not a number."""
