"""The discrete problem as a device takes it: each field's operator, and what a run adds to that.

A run has one field for each physics, such as the fluid and the solid. A field has a displacement or potential `u` and a
momentum `q` (divided by the time step) at each node; `sem.backends.state` lists the rest of its state. One step is

    q += sources - K u        u += factor * inverse_mass * q

with `factor` the squared time step. In between, the momentum of the damped nodes passes through `Integrand.damp`.
With local time stepping (LTS), the finer levels sub-step `inverse_mass * q`; see `sem.backends.program`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, offsets
from sem.config.limits import LAYER_ELEMENTS
from sem.parallel.communicator import Channel, Communicator
from sem.physics.node_operation import NodeOperation
from sem.physics.step_coefficients import StepCoefficients
from sem.space.integrand import Integrand
from sem.space.numbering import Numbering
from sem.space.patches import Patches

Pending = Callable[[], Array]
"""A result that the device may still be working on. Calling it waits."""
DeviceArray = Any
"""Data kept on the device, of a type that only its back end knows."""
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
    """One field's stiffness K, stored as the elements' coefficients, with its mass and its other terms."""

    patches: Patches
    teams: Array
    """The team of each patch. A team is one CPU thread's range of patches, or one GPU thread block."""
    numbering: Numbering
    halves: Array
    """The elements' entries of `Topology.halves`, as [patch, lane, axis, class of line]."""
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
    operations: Sequence[NodeOperation] = ()
    """What else acts on nodes in this field's step, such as dashpots and the coupling to other fields."""
    halo: Halo | None = None
    transposed: bool = False
    """Whether the other damping acts before the sponge, as it does in an adjoint run."""
    damps_before_sub_steps: bool = False
    """Whether damping acts on the velocity as it was before the finer levels changed it."""
    parent_nodes: Array | None = None
    """On a finer LTS level, each node's number on the level above, or -1 for a gap in the numbering."""

    @property
    def inverse_mass(self) -> Array:
        return self.nodal[0]

    @property
    def hanging_patches(self) -> Array:
        """A mask of the patches that have hanging nodes."""
        return np.asarray(self.halves.any(axis=(1, 2, 3)))

    @property
    def nonlinear_patches(self) -> Array:
        """A mask of the patches in which the nonlinear law acts. Each has one block of its states, in their order."""
        return np.array([layout.nonlinear for layout in self.integrand.layouts])[self.layouts]


Level = Mapping[str, Operator]
"""The operators of one level of local time stepping, by the names of their fields and in the order of their steps.

Level 0 is the whole mesh. Each further level is part of the one before, and has no attenuation.
"""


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
    """The parameters of `Integrand.damp`, as [pass, parameter, damped node]."""
    source_nodes: Array
    sources: csr_array
    """The load of each source time function, as [source node * components + component, time function]."""
    receivers: Probe
    peak_history: PeakHistory
    bound: float
    """A value of u that no stable run reaches."""
    finer_sources: Sequence[tuple[Array, csr_array]] = ()
    """The `source_nodes` and `sources` of this field on each finer level. They act only in steps that are taped."""
