"""One field's arrays on the CPU."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, aligned_zeros, in_pieces, offsets
from sem.backends.base import StateArray
from sem.backends.cpu import skeleton
from sem.backends.cpu.correlation import CpuCorrelator
from sem.backends.cpu.halo import CpuHaloExchange
from sem.backends.cpu.lanes import record_length
from sem.backends.cpu.loop import (
    DAMPED,
    HALO,
    PATCHES,
    SKIN,
    SPONGE,
    WAITING,
    DashpotArrays,
    Loop,
    Peaks,
    Skin,
    SparseRows,
    pair_up,
    products,
    sample,
)
from sem.backends.cpu.sampling import CpuTimeSums, sparse_rows, update_peaks
from sem.backends.cpu.sponge import bundle_lines
from sem.backends.cpu.threads import run
from sem.backends.cpu.transfers import Transfer, transfer_function
from sem.backends.interface import NO_PEAKS, FieldForcing, Operator, Pending, Probe
from sem.backends.tapes import Correlation
from sem.compiling import compiled
from sem.physics.step_coefficients import StepCoefficients
from sem.space.numbering import ALIGNMENT, Numbering

NODES_PER_PIECE = 2**18
_NOTHING = csr_array((0, 0))
_NOWHERE = np.zeros(0, np.int64)
IDLE = FieldForcing(np.zeros((1, 1, 0)), _NOWHERE, _NOTHING, Probe(_NOTHING, _NOWHERE), NO_PEAKS, 0.0)


class CpuField:
    """The CPU's implementation of `DeviceField`.

    u is [slot, node, component] and q is [node, component]. After the mesh's nodes come the ghosts, which are the
    threads' private copies of shared nodes.
    """

    def __init__(self, operator: Operator, parent: "CpuField | None" = None, parent_nodes: Any = None) -> None:
        self._integrand, self._numbering = integrand, numbering = operator.integrand, operator.numbering
        self._dtype = np.dtype(integrand.precision)
        self._components = integrand.components
        self._operator = operator
        self._inverse_mass = operator.inverse_mass
        self._constants = operator.constants
        count, width = operator.patches.members.shape
        self._function = skeleton.team_function(integrand, width)
        self._team_starts = offsets(np.bincount(operator.teams))
        ibool = np.ascontiguousarray(numbering.ibool.swapaxes(1, 2))
        self._ghost_starts = _add_ghosts(ibool, self._team_starts, numbering)
        pitch = _whole_vectors(int(self._ghost_starts[-1]))
        record = record_length(self._components)
        self._u = aligned_zeros((1 + integrand.memory.states, pitch, record), self._dtype)
        self._q, nodal = (
            aligned_zeros((pitch, record), self._dtype),
            np.zeros((len(operator.nodal), pitch), self._dtype),
        )
        nodal[:, : numbering.node_count] = operator.nodal

        upcoming = np.zeros((count, skeleton.upcoming_length(integrand, width)), np.int32)
        line_shift = skeleton.nodes_per_line(integrand).bit_length() - 1
        _list_lines(ibool.reshape(count, -1), line_shift, np.full((pitch >> line_shift) + 1, -5, np.int32), upcoming)
        damping = operator.layer.damping
        self._arrays = skeleton.PatchArrays(
            self._u,
            self._q,
            ibool,
            operator.layouts.astype(np.int64),
            operator.first_rows,
            operator.coefficients,
            numbering.inner_starts,
            nodal,
            np.array([pitch], np.int64),
            np.zeros(integrand.constants, self._dtype),
            operator.layer.patches.astype(np.int64),
            damping,
            aligned_zeros((len(damping), integrand.pml_states, *damping.shape[1:]), self._dtype),
            integrand.column_table(),
            upcoming,
            aligned_zeros((len(self._team_starts) - 1, skeleton.work_length(integrand), width), self._dtype),
        )
        self._bundles, self._passes = bundle_lines(operator.sponge, operator.inverse_mass, width)
        self._addresses = np.array([array.ctypes.data for array in self._arrays + self._bundles], np.int64)
        self.sponge_passes = range(SPONGE, SPONGE + len(self._passes) - 1)
        matrices = np.ascontiguousarray(operator.dashpots.matrices.transpose(2, 0, 1), self._dtype)
        self.dashpots = DashpotArrays(operator.dashpots.nodes.astype(np.int64), matrices, 0.0, False)
        self._exchange, self._first_waiting = None, self._team_starts[1:]
        if halo := operator.halo:
            read = self._u[: 1 + integrand.memory.rank]
            self._exchange = CpuHaloExchange(halo, read, self._components, numbering.shared_start, self._ghost_starts)
            self._first_waiting = self._first_waiting - np.bincount(operator.teams, halo.waits).astype(np.int64)
        self._to_finer: Transfer | None = None
        self.finer_factor = 1.0
        self._to_parent = parent._adopt(self, parent_nodes) if parent else (0, np.zeros(0, np.int64))
        self.free = self.prepared = self._bind(IDLE)
        self._peak_squares = np.zeros((3, 3, 0))
        self.allocate_tape(0, 0)

    def memory_bytes(self) -> int:
        linked = (self._to_finer.parent_nodes, self._to_finer.aside) if self._to_finer else ()
        return sum(array.nbytes for array in self._arrays + self._bundles + linked)

    def forget_aside(self) -> None:
        """Clear the momentum correction of local time stepping."""
        if self._to_finer:
            self._to_finer.aside.fill(0)

    def set_momentum(self, nodes: Array, values: Array) -> None:
        self._q[nodes, : self._components] = values

    def restart(self, scale: float) -> None:
        def restart(piece: slice) -> None:
            if scale != 1:
                self._u[0, piece] *= self._dtype.type(scale)
            self._q[piece] = 0

        in_pieces(restart, len(self._q), NODES_PER_PIECE)

    @property
    def swap_work(self) -> list[tuple[int, int]]:
        """The loop's work for a halo exchange: its start and its finish, or nothing without a halo."""
        return [(HALO, 0), (HALO, 1)] if self._exchange else []

    def step_work(self, detail: int) -> list[tuple[int, int]]:
        """Return the loop's work for one step, as pairs of (kind of work, detail)."""
        if not self._exchange:
            return [(PATCHES, detail), (SKIN, 0)]
        return [(HALO, 0), (PATCHES, detail), (HALO, 1), (WAITING, 0), (SKIN, 0)]

    def state(self) -> dict[str, StateArray]:
        count = self._numbering.node_count
        components = self._components
        remembered = None if self._integrand.pml else 1  # without a PML, the rest is scratch
        arrays = {
            "u": StateArray(self._u, lambda array: array[:, :count, :components].swapaxes(0, 1)),
            "q": StateArray(self._q, lambda array: array[:count, :components]),
            "damped": StateArray(self.prepared.skin.previous, lambda array: array[:, :remembered]),
            "layer": StateArray(self._arrays.states, lambda array: np.moveaxis(array, -1, 1)),
            "peaks": StateArray(self._peak_squares, lambda array: np.moveaxis(array, -1, 0)),
            "history": StateArray(self.prepared.peaks.history, lambda array: array.transpose(3, 1, 0, 2)),
        }
        if self._to_finer:
            arrays["aside"] = StateArray(self._to_finer.aside, lambda array: array[:, :components])
        return arrays

    def momentum(self) -> Array:
        momentum = self._q.copy()
        if self._to_finer:
            real = self._to_finer.parent_nodes >= 0
            momentum[self._to_finer.parent_nodes[real]] += self._to_finer.aside[real]
        return momentum

    def force(self, step_coefficients: StepCoefficients, of_velocity: bool = False) -> Array:
        q = self._q.copy()
        u = self._u[0].copy() if of_velocity else None
        if of_velocity:
            self._u[0] = q * self._arrays.nodal[0, :, None]
            self.update_ghosts()
        self.restart(1.0)
        program = np.array([(kind, 0, 0, detail, 0, 0) for kind, detail in self.step_work(0)], np.int64)
        run(
            [self.loop(self.free, step_coefficients, 1)],
            [pair_up(None, self._dtype)],
            program,
            np.zeros((1, 0), self._dtype),
        )
        force = self._q.copy()
        self._q[...] = q
        if of_velocity:
            self._u[0] = u
        return force

    def products(self, first: Array | None = None, second: Array | None = None) -> Pending:
        arrays = self._u[0], *(self._q if array is None else array for array in (first, second)), self._inverse_mass
        parts = in_pieces(lambda at: products(*(a[at] for a in arrays)), len(self._inverse_mass), NODES_PER_PIECE)
        return lambda: np.sum(parts, axis=0)

    def prepare(self, stepping: FieldForcing) -> None:
        self._bound, self.prepared = stepping.bound, self._bind(stepping)
        self._peak_squares = np.zeros((3, 3, len(stepping.peak_history.nodes)))

    def blown_up(self) -> bool:
        u = self._u[0]
        return not np.max(in_pieces(lambda at: max(u[at].max(), -u[at].min()), len(u), NODES_PER_PIECE)) < self._bound

    def shifter(self, nodes: Array, groups: Array) -> Callable[[Array], None]:
        def shift(values: Array) -> None:
            self._u[0, nodes, 0] -= values[groups]
            self.update_ghosts()

        return shift

    def upload_probe(self, probe: Probe) -> tuple[SparseRows, Array]:
        return sparse_rows(probe.matrix, self._dtype), probe.slots.astype(np.int8)

    def observe(self, held: tuple[SparseRows, Array]) -> Pending:
        out = np.empty((len(held[1]), self._components), self._dtype)
        in_pieces(lambda at: sample(*held, self._u, self._q, out, at.start, at.stop), len(out), NODES_PER_PIECE)
        return lambda: out

    def time_sums(self, probe: Probe) -> CpuTimeSums:
        return CpuTimeSums(probe, self._u, self._q, self._components)

    def update_peaks(self, weights: Array) -> None:
        update_peaks(self._peak_squares, self.prepared.peaks.history, weights)

    def peaks(self) -> Array:
        return np.sqrt(self._peak_squares)

    @property
    def frame_bytes(self) -> int:
        return self._q[: self._numbering.node_count].nbytes

    def allocate_tape(self, steps: int, frames: int) -> None:
        self.tape = aligned_zeros((steps, frames, self._numbering.node_count, self._q.shape[1]), self._dtype)

    def tape_reader(self, frame: int, nodes: Array) -> Callable[[int, int], Pending]:
        return lambda start, stop: self.tape[start:stop, frame, nodes, : self._components].view

    def correlator(self, correlation: Correlation) -> CpuCorrelator:
        return CpuCorrelator(correlation, self._operator, len(self._team_starts) - 1)

    def loop(
        self,
        bound: Loop,
        step_coefficients: StepCoefficients,
        steps: int,
        tape_step: int | None = None,
        steps_done: int = 0,
    ) -> Loop:
        """Return `bound`, which is `free` or `prepared`, with the coefficients and buffers for a chunk of steps."""
        constants = self._arrays.constants
        constants[:] = self._constants(step_coefficients)
        shift, pole = constants[len(step_coefficients) :][:2].tolist() if self._integrand.pml else (-1.0, -1.0)
        if self._to_finer:
            self._to_finer.gains[:] = self._integrand.gains(constants, self.finer_factor)
        return bound._replace(
            dashpots=self.dashpots._replace(rate=float(step_coefficients.rate), stepping=bool(step_coefficients.keep)),
            skin=bound.skin._replace(half_step=float(step_coefficients.half_step), shift=shift, guard_pole=pole),
            peaks=bound.peaks._replace(steps_done=int(steps_done)),
            factor=float(constants[0]),
            samples=np.empty((steps, len(bound.slots), self._components), self._dtype),
            tape=np.empty((steps, 0, 0, 0), self._dtype) if tape_step is None else self.tape[tape_step:][:steps],
        )

    def _adopt(self, finer: "CpuField", nodes: Array) -> tuple[int, Array]:
        """Link a finer field to this one. Return the transfer function's address, and the addresses that it takes."""
        sizes = np.array([finer._numbering.shared_start, self._numbering.shared_start, len(self._q)], np.int64)
        self._to_finer = Transfer(
            *(nodes.astype(np.int32), finer._u, finer._q, np.zeros_like(finer._q[: len(nodes)]), finer._ghost_starts),
            *(self._u, self._q, self._arrays.nodal, self._ghost_starts, sizes, np.zeros(1 + len(self._u), self._dtype)),
        )
        integrand = self._integrand
        function = transfer_function(integrand.precision, self._components, len(self._u), 1 + integrand.memory.rank)
        return function.address, np.array([array.ctypes.data for array in self._to_finer], np.int64)

    def update_ghosts(self) -> None:
        """Copy u from each shared node to its ghosts."""
        ghosts = self._ghost_starts
        skin = self._u[:, self._numbering.shared_start : self._numbering.node_count]
        self._u[:, ghosts[0] : ghosts[-1]] = np.repeat(skin, np.diff(ghosts), axis=1)

    def _bind(self, stepping: FieldForcing) -> Loop:
        """Collect the arrays that the compiled loop needs, and divide each kind of work among the threads."""
        numbering = self._numbering
        components = self._components
        peaks = stepping.peak_history
        history = np.zeros((2, peaks.frames, components, len(peaks.nodes)), self._dtype)
        damping = np.ascontiguousarray(stepping.damping.transpose(2, 0, 1), self._dtype)
        remembered = damping.shape[1] if self._integrand.pml else 1
        previous = np.zeros((len(damping), 1 + remembered, components), self._dtype)
        plain, skin = (
            _whole_vectors(end - numbering.shared_start) for end in (numbering.damped_start, numbering.node_count)
        )
        spans = (
            (0, plain),
            (0, stepping.receivers.matrix.shape[0]),
            (0, numbering.node_count),
            (0, len(peaks.nodes)),
            (plain, skin),
            (0, 0),
            (0, numbering.node_count),
            *pairwise(self._passes),
        )
        shares = np.array(
            [self._team_starts, *(np.linspace(a, b, len(self._team_starts), dtype=int) for a, b in spans)]
        )
        shares[WAITING, :-1] = self._first_waiting
        shares[[SKIN, DAMPED]] = _whole_vectors(shares[[SKIN, DAMPED]])
        return Loop(
            self._function.address,
            self._addresses.ctypes.data,
            shares,
            self._to_parent[0],
            self._to_parent[1].ctypes.data,
            self._exchange.address if self._exchange else 0,
            self.dashpots,
            Skin(
                numbering.shared_start,
                self._ghost_starts,
                1 + self._integrand.memory.rank,
                damping,
                previous,
                0.0,
                0.0,
                0.0,
            ),
            sparse_rows(stepping.sources, self._dtype),
            stepping.source_nodes.astype(np.int64),
            *self.upload_probe(stepping.receivers),
            Peaks(peaks.nodes.astype(np.int64), history, peaks.stride, 0),
            self._inverse_mass,
            self._u,
            self._q,
            0.0,
            np.zeros(0),
            np.zeros(0),
        )


def _whole_vectors(nodes: Any) -> Any:
    return -(-nodes // ALIGNMENT) * ALIGNMENT


def _add_ghosts(ibool: Array, team_starts: Array, numbering: Numbering) -> Array:
    """Point each team's `ibool` at ghosts of the shared nodes that earlier teams touch.

    Return where each shared node's ghosts start.
    """
    teams = [ibool[start:stop].ravel() for start, stop in pairwise(team_starts)]
    places = [np.flatnonzero(nodes >= numbering.shared_start) for nodes in teams]
    users = np.zeros(numbering.node_count - numbering.shared_start, np.int64)
    copies = []
    for nodes, at in zip(teams, places, strict=True):
        skin = nodes[at] - numbering.shared_start
        copies.append(users[skin])
        users[skin] = copies[-1] + 1
    starts = _whole_vectors(numbering.node_count) + offsets(users - 1)
    for nodes, at, copy in zip(teams, places, copies, strict=True):
        nodes[at] = np.where(copy, starts[nodes[at] - numbering.shared_start] + copy - 1, nodes[at])
    return starts


@compiled
def _list_lines(ibool: Array, shift: int, last_use: Array, upcoming: Array) -> None:
    """List in `upcoming`, for each patch, the cache lines that the next one uses and the last four did not."""
    for patch in range(len(ibool)):
        count = 0
        for n in range(ibool.shape[1]):
            line = ibool[patch, n] >> shift
            if last_use[line] < patch - 4 and patch > 0 and count < upcoming.shape[1]:
                upcoming[patch - 1, count] = line << shift
                count += 1
            last_use[line] = patch
