"""The interface between the solver and a device: the discrete problem that goes in, and the operations on it.

A run has one field for each medium, the fluid's first. A field's state is a displacement or potential `u` and a
momentum `q` (divided by the time step) at each node, and the memory of its attenuation and absorbing layer. One step is

    q += sources - K u        u += factor * inverse_mass * q

with `factor` the squared time step. In between, a damped node's q becomes `matrix @ (q + previous) - previous`, where
`previous` is its value one step earlier; in a PML, its change is divided by the stretch instead.
With local time stepping (LTS), the finer levels sub-step `inverse_mass * q`; see `sem.backends.program`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, offsets
from sem.backends.tapes import Correlation, Correlator, Tapes
from sem.config.limits import LAYER_ELEMENTS
from sem.parallel.communicator import Channel, Communicator
from sem.physics.step_coefficients import StepCoefficients
from sem.space.integrand import Integrand
from sem.space.numbering import Numbering
from sem.space.patches import Patches

Pending = Callable[[], Array]
"""A result that the device may still be working on. Calling it waits."""
DeviceArray = Any
"""Data kept on the device, of a type that only its back end knows."""
State = dict[tuple[int, str], Array]
"""A run's state on the host, keyed by a field's index and an array's name.

The first axes of an array count items, and each item has the same layout on every device. Slot 0 of u is the
displacement or potential, and the further slots are the memory variables of attenuation.

| Name | Items | Each |
|---|---|---|
| u, q | Nodes | [slot, component], [component] |
| aside | Nodes of level 1 | [component] |
| damped | Damped nodes | [the last momentum, and then a PML's filters; component] |
| layer | A PML's blocks, and their lanes | [state, GLL point] |
| peaks | Peak nodes | [time derivative, measure] squared |
| history | Peak nodes | [frame, u or its last increment, component] |
| interface | Pairs of the coupling | The fluid's last momentum |
"""
ROWS_AT_ONCE = 4
"""The sponge kernels multiply this many rows of a damping matrix together."""
LONGEST_LINE = 8 * LAYER_ELEMENTS
"""The most nodes that a line through the sponge layer can have."""


@dataclass(frozen=True, eq=False)
class LayerBlocks:
    """The PML's damping. A patch has one block of it for each reference axis that leads out through the PML."""

    patches: Array
    """For each patch, 8 times the index of its first block, plus one bit for each such axis."""
    damping: Array
    """The damping d along each block's axis, as [block, GLL point, lane]."""


@dataclass(frozen=True, eq=False)
class SpongeLines:
    """The sponge layer's damping along lines of nodes that share one matrix.

    Before each step, q loses `speed * √M matrix √M` times the last velocity, where M is the mass.
    """

    nodes: Array
    """The node numbers, as [line, position along the line]."""
    speeds: Array
    matrix: Array

    @property
    def padded_matrix(self) -> Array:
        """The matrix in groups of `ROWS_AT_ONCE` rows, padded with zeros, as [group, column, row in the group]."""
        rows = np.pad(self.matrix, ((0, -len(self.matrix) % ROWS_AT_ONCE), (0, 0)))
        return rows.reshape(-1, ROWS_AT_ONCE, len(self.matrix)).swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class Dashpots:
    """Stacey damping at nodes on finer LTS levels. Before each step, q loses `matrices` times the last velocity."""

    nodes: Array
    matrices: Array
    """The damping matrix of each node, as [row, column, node]."""


NO_DASHPOTS = Dashpots(np.zeros(0, int), np.zeros((1, 1, 0)))


@dataclass(frozen=True, eq=False)
class Halo:
    """The nodes that this rank sends to and receives from each other rank.

    Before each pass over the elements, ranks exchange the slots of u that the elements read. A received node has an
    inverse mass of zero, so only the exchange changes it.
    """

    ranks: Communicator
    sends: dict[int, Array]
    receives: dict[int, Array]
    waits: Array
    """Whether each patch reads received nodes, and so must wait for the exchange. In a team, those come last."""

    @property
    def nodes(self) -> list[Array]:
        """The array of all nodes that are sent, and the array of all that are received."""
        return [np.concatenate(list(lists.values())) for lists in (self.sends, self.receives)]

    def connect(self, *buffers: Any) -> Channel:
        """Open a channel on a send buffer and a receive buffer, which have one row for each of `nodes`."""

        def parts(lists: dict[int, Array], buffer: Any) -> dict[int, Any]:
            bounds = pairwise(offsets(np.array(list(map(len, lists.values())))).tolist())
            return {rank: buffer[start:stop] for rank, (start, stop) in zip(lists, bounds, strict=True)}

        return self.ranks.connect(*map(parts, (self.sends, self.receives), buffers))


@dataclass(frozen=True, eq=False)
class Operator:
    """One field's stiffness K, stored as the elements' coefficients, with its mass and its absorbing terms."""

    fluid: bool
    patches: Patches
    teams: Array
    """The team of each patch. A team is one CPU thread's range of patches, or one GPU thread block."""
    numbering: Numbering
    integrand: Integrand
    layouts: Array
    """Each patch's index into `integrand.layouts`."""
    first_rows: Array
    """The row of `coefficients` at which each patch starts."""
    coefficients: Array
    """The geometry and moduli of the elements, as [row, lane]. A lane is one element of a patch."""
    nodal: Array
    """The inverse mass, followed by the weights of the memory variables, as [row, node]."""
    layer: LayerBlocks
    constants: Callable[[StepCoefficients], Array]
    sponge: Sequence[Sequence[SpongeLines]] = ()
    """The sponge layer's lines, grouped into passes within which no two lines share a node."""
    dashpots: Dashpots = NO_DASHPOTS
    halo: Halo | None = None
    transposed: bool = False
    """Whether the dashpots act before the sponge, as they do in an adjoint run."""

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
    """The normals out of the solid, times each node's quadrature weight on the interface, as [axis, pair]."""


@dataclass(frozen=True, eq=False)
class Link:
    """How a field on a finer LTS level lies within its parent, the field on the next coarser level."""

    parent: int
    nodes: Array
    """The parent's number for each node, or -1 for a gap in the numbering."""


@dataclass(frozen=True, eq=False)
class Level:
    """One level of local time stepping.

    Level 0 is the whole mesh. Each further level is part of the one before, and has no attenuation.
    """

    operators: Sequence[Operator]
    coupling: Coupling | None
    links: Sequence[Link] = ()


@dataclass(frozen=True, eq=False)
class Probe:
    """A sparse matrix that samples a field: each row is a weighted sum over nodes, taken for every component."""

    matrix: csr_array
    slots: Array
    """The slot that each row reads: 0 for u, 1 and up for the memory variables, and -1 for q."""

    def compacted(self) -> tuple[Array, Array, "Probe"]:
        """Return the node and the slot of each value that is read, and an equivalent probe of that list of values."""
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
    """The slot of each value, whose node is in `nodes`."""

    def begin(self, values: Array | None = None) -> DeviceArray:
        """Start a new sum, from zero or from `values` [value, component]."""

    def add(self, total: DeviceArray, weight: float) -> None:
        """Add `weight` times the present field to the sum."""

    def values(self, total: DeviceArray) -> Array:
        """Return a copy of the sum on the host, as [value, component]."""

    def observe(self, total: DeviceArray) -> Pending:
        """Apply the probe to the sum, giving [row, component]."""


@dataclass(frozen=True, eq=False)
class PeakHistory:
    """The nodes at which PGD, PGV and PGA are measured, and the ring buffer of their recent motion.

    After the step `stride * n`, u and its last increment go into the frame n modulo `frames`.
    """

    nodes: Array
    stride: int = 1
    frames: int = 1


NO_PEAKS = PeakHistory(np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class FieldForcing:
    """What a run adds to one field's operator: damped nodes, sources, receivers and peak ground motion."""

    damping: Array
    """The symmetric matrix that updates each damped node's momentum, as [row, column, damped node].

    In a PML it is [filter, 1, damped node] instead: the gain of the stabilising filter if u is a vector, and then
    each axis's damping, with the zeros last.
    """
    source_nodes: Array
    sources: csr_array
    """The load of each source time function, as [source node * components + component, time function]."""
    receivers: Probe
    peak_history: PeakHistory
    bound: float
    """A value of u that no stable run reaches."""
    finer_sources: Sequence[tuple[Array, csr_array]] = ()
    """The `source_nodes` and `sources` of each finer level's first field. They act only in steps that are taped."""


class Device(Protocol):
    """A CPU or a GPU: what it offers, what work costs on it, and how to load a problem on to it."""

    kind: str
    count: int
    """The number of devices of this kind on this machine."""
    description: str
    points_per_chunk: float
    """GLL points times steps that keep the device busy for a few hundredths of a second or more."""
    points_per_launch: float
    """The overhead of one pass over the elements, as the number of GLL points that take as long to step."""
    points_ahead: float
    """How many GLL points times steps may be queued before the host looks at their results."""
    tape_price: float
    """The cost of first touching the memory for one step's frames, in time steps."""
    tape_share: float
    """The fraction of the free memory that tapes may take by default."""

    def enter(self) -> None:
        """Call this in any thread before it uses the device."""

    def free_bytes(self) -> int: ...

    def runs_at_once(self, points: int) -> int:
        """Return how many runs of this many GLL points it takes to keep the device busy."""

    def lanes(self, dimension: int, degree: int, precision: str, inputs: int) -> int:
        """Return the number of elements in a patch, if they read `inputs` components at each node."""

    def teams(self, patches: int, points_each: int) -> Array:
        """Return the team of each patch; see `sem.space.numbering`."""

    def copy_bandwidth(self) -> float:
        """Measure the bytes read plus the bytes written per second in a large copy."""

    def load(self, levels: Sequence[Level], assembly: str, beside: "Backend | None" = None) -> "Backend":
        """Build a back end for these levels. It and a back end `beside` it do their work in the order of the calls."""


class DeviceField(Protocol):
    """One field on the device: the displacement of the solids, or the potential of the fluids."""

    tape: DeviceArray

    def set_momentum(self, nodes: Array, values: Array) -> None:
        """Set the momentum of `nodes` to `values` [node, component]."""

    def momentum(self) -> DeviceArray:
        """Return a copy of q, with the momentum correction of the finer levels added back."""

    def force(self, step_coefficients: StepCoefficients, of_velocity: bool = False) -> DeviceArray:
        """Return -K u, or -K inverse_mass q if `of_velocity`, without changing the state.

        The `step_coefficients` must be frozen.
        """

    def products(self, first: DeviceArray = None, second: DeviceArray = None) -> Pending:
        """Return (u · second, first · inverse_mass second), over the nodes that move. Both arguments default to q."""

    def shifter(self, nodes: Array, groups: Array) -> Callable[[Array], None]:
        """Return a function that takes one value for each group, and subtracts it from a scalar u at its `nodes`."""

    def upload_probe(self, probe: Probe) -> DeviceArray:
        """Keep a probe on the device, for `observe`."""

    def observe(self, held: DeviceArray) -> Pending:
        """Apply a probe from `upload_probe` to the present field, giving [row, component]."""

    def time_sums(self, probe: Probe) -> TimeSums:
        """Prepare weighted sums over time of the values that `probe` reads."""

    def update_peaks(self, weights: Array) -> None:
        """Raise the peaks to the motions that `weights` [time derivative, time, frame] make of the `PeakHistory`.

        The first derivative's weights are for u, and the other two's for the increments.
        """

    def peaks(self) -> Array:
        """Return the largest amplitudes so far, as [time derivative, measure, peak node].

        The three measures are horizontal (all components but the last), vertical (the last) and total.
        """

    def correlator(self, correlation: Correlation) -> Correlator:
        """Return what correlates this field's tape with that of the same field in a back end beside it."""

    def tape_reader(self, frame: int, nodes: Array) -> Callable[[int, int], Pending]:
        """Return a function of (start, stop) that reads those steps of the tape, as [step, node, component]."""


class Backend(Protocol):
    """A discrete problem that is loaded on a device, with its state and the means to step it."""

    assembly: str
    """The strategy in use for summing forces at shared nodes."""

    @property
    def fields(self) -> Sequence[DeviceField]:
        """The fields of level 0, which cover the whole mesh."""

    @property
    def levels(self) -> Sequence[Sequence[DeviceField]]: ...

    def memory_bytes(self) -> int: ...

    def zero(self, level: int = 0) -> None:
        """Clear the whole state, from this level on."""

    def restart(self, scale: float, level: int = 0) -> None:
        """Scale u and clear q."""

    def free_steps(self, count: int, step_coefficients: StepCoefficients, level: int = 0) -> None:
        """Step without sources, damped nodes or receivers."""

    def tune(self, level: int, step_coefficients: StepCoefficients) -> None:
        """Set the coefficients with which a finer level sub-steps. The coarser levels cannot step until it has them."""

    def drop_finest(self) -> None:
        """Remove the finest level."""

    def prepare(
        self, forcings: Sequence[FieldForcing], step_coefficients: StepCoefficients, longest_chunk: int
    ) -> None:
        """Make ready for `advance`. The state is kept; damped nodes must be at rest."""

    def advance(self, amplitudes: Array, tape_step: int | None = None, steps_done: int = 0) -> list[Pending]:
        """Take one step for each row of `amplitudes` [step, time function].

        Return each field's receiver samples after every step, as [step, row, component].
        With a `tape_step`, the steps' frames go on the tapes from there on. A `PeakHistory` counts from `steps_done`.
        """

    def allocate_tapes(self, tapes: Tapes | None) -> None:
        """Allocate the tapes, or free them if given None. Call this before `prepare`."""

    def frame_bytes(self, level: int, field: int) -> int: ...

    def state_bytes(self) -> int:
        """Return the size of what `copy_state` returns."""

    def copy_state(self) -> DeviceArray:
        """Copy, on the device, what a prepared run needs to repeat its next steps."""

    def restore(self, state: DeviceArray) -> None:
        """Go back to a state from `copy_state`, or to rest if given None."""

    def save(self) -> State:
        """Return a copy on the host of a prepared run's whole state, for a checkpoint."""

    def resume(self, fill: Callable[[State], None]) -> None:
        """Continue from the values that `fill` writes into a blank state."""

    def blown_up(self) -> Pending:
        """Return whether any value of u is past its bound, or is not a number."""
