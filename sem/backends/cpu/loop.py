"""The time loop on the CPU. It stays in compiled code for a whole chunk of steps.

Each thread works on one team, which is a range of patches. It owns the team's inner nodes, and a private copy (a ghost)
of every shared node that an earlier team touches too. So no two threads write one address, and sums keep a fixed order.
Names with `skin` refer to the shared nodes.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numba.typed import List

from sem.arrays import Array
from sem.backends.cpu import denormals
from sem.backends.cpu.denormals import FLUSH, change_float_mode
from sem.backends.cpu.skeleton import BUNDLES, NODES
from sem.backends.interface import Coupling
from sem.compiling import compiled
from sem.physics import pml_filters

NODES_IN_CACHE = 256
PATCHES, SKIN, RECORD, TRANSFER, PEAKS, DAMPED, WAITING, KEEP, SPONGE = range(9)
"""The kinds of parallel work, which are the rows of `Loop.shares`. Each further sponge pass has one more row."""
DASHPOTS = -1
HALO = -2
SOURCES = -3
PLAIN, MASKED, SUBTRACTED = range(3)
"""The ways in which `KEEP` stores a frame: as it is, with zeros at nodes that do not move, or by subtraction."""
FROM_REST, COUPLED_SOLID = 1, 2
"""Flags in the detail of `PATCHES`."""


class SparseRows(NamedTuple):
    """A sparse matrix in compressed sparse row (CSR) form."""

    starts: Array
    columns: Array
    weights: Array


class Skin(NamedTuple):
    """The shared nodes, which are advanced after all patches are done. The damped nodes are the last of them."""

    first: int
    ghost_starts: Array
    """Where each shared node's ghosts start. The ghosts follow the mesh's nodes."""
    gathered: int
    """The number of slots that the elements read, which the ghosts must copy."""
    damping: Array
    """The damped nodes' `FieldForcing.damping`, as [node, row, column]. It may be empty."""
    previous: Array
    """[node, 0, component] holds the last momentum. Behind it is scratch, or a PML's state for each filter."""
    half_step: float
    shift: float
    guard_pole: float
    """The pole of the PML's stabilising filter. This and the frequency `shift` are negative without a PML."""


class Peaks(NamedTuple):
    """The arrays of a `PeakHistory`."""

    nodes: Array
    history: Array
    """The ring buffer, as [u or its last increment, frame, component, node]."""
    stride: int
    steps_done: int
    """The number of steps taken before this chunk."""


class DashpotArrays(NamedTuple):
    nodes: Array
    matrices: Array
    """The damping matrix of each node, as [node, row, column]."""
    rate: float
    stepping: bool
    """Whether they act on the velocity, or else on u."""


class Loop(NamedTuple):
    """All that one field's step needs."""

    function: int
    addresses: int
    shares: Array
    """The item at which each thread starts, as [kind of work, thread]. A last column holds the ends."""
    transfer_function: int
    transfer_addresses: int
    halo_function: int
    dashpots: DashpotArrays
    skin: Skin
    sources: SparseRows
    source_nodes: Array
    receivers: SparseRows
    slots: Array
    peaks: Peaks
    inverse_mass: Array
    u: Array
    q: Array
    factor: float
    samples: Array
    tape: Array
    """The tape for this chunk, as [step, frame, node, component]."""


class Pairs(NamedTuple):
    """A `Coupling`, with the fluid's last momenta."""

    fluid_nodes: Array
    solid_nodes: Array
    normals: Array
    """The weighted normals out of the solid, as [pair, axis]."""
    previous: Array


def pair_up(coupling: Coupling | None, dtype: np.dtype) -> Pairs:
    """Lay out a fluid-solid coupling for the compiled loop. None gives an empty one."""
    coupling = coupling or Coupling(np.zeros(0), np.zeros(0), np.zeros((0, 0)))
    nodes = coupling.fluid_nodes.astype(np.uint32), coupling.solid_nodes.astype(np.uint32)
    return Pairs(*nodes, np.ascontiguousarray(coupling.normals.T, dtype), np.zeros(len(nodes[0]), dtype))


def _call_address(typing: Any, function: Any, addresses: Any, team: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.void(*[numba.int64] * 5), generate


_call_team: Any = intrinsic(_call_address)
_stretch = compiled(pml_filters.stretch, forceinline=True)


def _finish_nodes(
    function: int, addresses: int, skin: Skin, u: Array, q: Array, start: int, stop: int, components: int
) -> None:
    """Sum the ghosts' forces into a range of shared nodes, damp and advance those, and update the ghosts."""
    ghost_starts = skin.ghost_starts
    damping = skin.damping
    previous = skin.previous
    first_damped = len(ghost_starts) - 1 - len(damping)
    real = q.dtype.type
    end = min(stop, len(ghost_starts) - 1)
    for n in range(start, end):
        node = np.uint64(skin.first + n)
        for ghost in range(np.uint64(ghost_starts[n]), np.uint64(ghost_starts[n + 1])):
            for c in range(components):
                q[node, c] += q[ghost, c]
                q[ghost, c] = 0
        if n < first_damped:
            continue
        at = np.uint64(n - first_damped)
        if skin.shift >= 0:
            for axis in range(damping.shape[1]):
                gain = damping[at, axis, 0]
                if gain == 0:
                    break
                pole = real(skin.guard_pole if components > 1 and axis == 0 else skin.shift) + gain
                for c in range(components):
                    force = q[node, c] - previous[at, 0, c]
                    state = previous[at, 1 + axis, c]
                    force, change = _stretch(force, state, -gain, pole, real(skin.half_step))
                    q[node, c], previous[at, 1 + axis, c] = previous[at, 0, c] + force, state + change
        else:
            for c in range(components):
                previous[at, 1, c] = q[node, c] + previous[at, 0, c]
            for c in range(components):
                value = -previous[at, 0, c]
                for other in range(components):
                    value += damping[at, c, other] * previous[at, 1, other]
                q[node, c] = value
    _call_team(function, addresses, NODES, skin.first + start, skin.first + stop)
    for n in range(max(start, first_damped), end):
        for c in range(components):
            previous[np.uint64(n - first_damped), 0, c] = q[np.uint64(skin.first + n), c]
    for n in range(start, end if ghost_starts[end] > ghost_starts[start] else start):
        for ghost in range(np.uint64(ghost_starts[n]), np.uint64(ghost_starts[n + 1])):
            for slot in range(skin.gathered):
                for c in range(components):
                    u[slot, ghost, c] = u[slot, np.uint64(skin.first + n), c]


_IMPORTED = "".join(Path(str(module.__file__)).read_text(encoding="utf-8") for module in (denormals, pml_filters))
_IMPORTED += repr([NODES, BUNDLES])
_finish_inlined = compiled(_finish_nodes, variant=_IMPORTED, forceinline=True)


def _finish_skin(function: int, addresses: int, skin: Skin, u: Array, q: Array, start: int, stop: int) -> None:
    """Advance the shared nodes in batches. The count of components is a constant, so that loops over them unroll."""
    components = skin.previous.shape[2]
    for first in range(start, stop, NODES_IN_CACHE):
        last = min(first + NODES_IN_CACHE, stop)
        if components == 3:
            _finish_inlined(function, addresses, skin, u, q, first, last, np.int64(3))
        elif components == 2:
            _finish_inlined(function, addresses, skin, u, q, first, last, np.int64(2))
        else:
            _finish_inlined(function, addresses, skin, u, q, first, last, np.int64(1))


_advance_skin = compiled(_finish_skin, variant=_IMPORTED)


@compiled
def sample(rows: SparseRows, slots: Array, u: Array, q: Array, out: Array, start: int, stop: int) -> None:
    """Apply the rows from `start` to `stop` of a probe to the field, and write them to `out` [row, component]."""
    for row in range(start, stop):
        field = q if slots[row] < 0 else u[slots[row]]
        for c in range(out.shape[1]):
            total = 0.0
            for n in range(rows.starts[row], rows.starts[row + 1]):
                total += rows.weights[n] * field[rows.columns[n], c]
            out[row, c] = total


@compiled
def _keep_history(
    peaks: Peaks, step: int, inverse_mass: Array, u: Array, q: Array, factor: float, start: int, stop: int
) -> None:
    done = peaks.steps_done + step + 1
    if done % peaks.stride:
        return
    frame = done // peaks.stride % peaks.history.shape[1]
    for n in range(start, stop):
        node = peaks.nodes[n]
        for c in range(peaks.history.shape[2]):
            peaks.history[0, frame, c, n] = u[0, node, c]
            peaks.history[1, frame, c, n] = factor * inverse_mass[node] * q[node, c]


@compiled
def _inject(sources: SparseRows, nodes: Array, amplitudes: Array, q: Array, components: int) -> None:
    for row in range(len(sources.starts) - 1):
        for n in range(sources.starts[row], sources.starts[row + 1]):
            q[nodes[row // components], row % components] += sources.weights[n] * amplitudes[sources.columns[n]]


@compiled
def _push_fluid(pairs: Pairs, fluid_q: Array, solid_u: Array) -> None:
    """Load the fluid with the solid's normal displacement at the interface."""
    for n in range(len(pairs.previous)):
        for c in range(pairs.normals.shape[1]):
            fluid_q[pairs.fluid_nodes[n], 0] -= pairs.normals[n, c] * solid_u[0, pairs.solid_nodes[n], c]


@compiled
def _push_solid(pairs: Pairs, fluid_q: Array, fluid_inverse_mass: Array, solid_q: Array, from_rest: bool) -> None:
    """Load the solid with the potential's second time derivative, which is minus the fluid's pressure."""
    for n in range(len(pairs.previous)):
        node = pairs.fluid_nodes[n]
        if from_rest:
            pairs.previous[n] = 0
        tension = (fluid_q[node, 0] - pairs.previous[n]) * fluid_inverse_mass[node]
        pairs.previous[n] = fluid_q[node, 0]
        for c in range(pairs.normals.shape[1]):
            solid_q[pairs.solid_nodes[n], c] += pairs.normals[n, c] * tension


@compiled
def _apply_dashpots(dashpots: DashpotArrays, inverse_mass: Array, u: Array, q: Array, factor: float) -> None:
    components = dashpots.matrices.shape[1]
    motion = np.empty(components, q.dtype)
    for n, node in enumerate(dashpots.nodes):
        for c in range(components):
            motion[c] = factor * inverse_mass[node] * q[node, c] if dashpots.stepping else u[0, node, c]
        for c in range(components):
            for other in range(components):
                q[node, c] -= dashpots.rate * dashpots.matrices[n, c, other] * motion[other]


@compiled
def _keep(
    frame: Array, slot: int, mode: int, inverse_mass: Array, u: Array, q: Array, factor: float, start: int, stop: int
) -> None:
    """Store a range of nodes of one slot in a frame of the tape."""
    source = (q if slot < 0 else u[slot])[start:stop].reshape(-1)
    target = frame[start:stop].reshape(-1)
    if slot >= 0 and mode == PLAIN:
        for n in range(len(target)):
            target[n] = source[n]
        return
    weights = inverse_mass[start:stop]
    shift = np.uint64(q.shape[1] // 2)
    real = q.dtype.type
    for n in range(np.uint64(len(target))):
        weight = weights[n >> shift]
        value = source[n] * (real(factor) * weight if slot < 0 else real(weight > 0))
        target[n] = target[n] - value if mode == SUBTRACTED else value


@compiled
def listed(item: Any) -> Any:
    """Return a typed list of one item. Unlike Numba's own list methods, this and `append` are cached on disk."""
    items = List()
    items.append(item)
    return items


@compiled
def append(items: Any, item: Any) -> None:
    items.append(item)


def _run(loops: Sequence[Loop], couplings: Sequence[Pairs], program: Array, amplitudes: Array) -> None:
    """Run the `program` once for each row of `amplitudes` [step, time function].

    A row of the program is (kind of work, field, level, detail, slot, frame). The detail is a transfer's act, the flags
    of `PATCHES`, the mode of `KEEP`, or 1 to finish the halo's exchange.
    """
    for step in range(len(amplitudes)):
        order = 0
        while order < len(program):
            # Taking a field from the list counts references to all its arrays, so it serves as many rows as it can.
            index = program[order, 1]
            field_loop = loops[index]
            pairs = couplings[program[order, 2]]
            # Numba lets a named tuple into a parallel loop only if it sees it made.
            skin = Skin(*field_loop.skin)
            receivers = SparseRows(*field_loop.receivers)
            peaks = Peaks(*field_loop.peaks)
            shares = field_loop.shares
            slots = field_loop.slots
            sources = field_loop.sources
            source_nodes = field_loop.source_nodes
            inverse_mass = field_loop.inverse_mass
            u = field_loop.u
            q = field_loop.q
            factor = field_loop.factor
            out = field_loop.samples[step]
            dashpots = field_loop.dashpots
            halo_function = field_loop.halo_function
            driving = amplitudes[step]
            frames = field_loop.tape[step]
            functions = (
                field_loop.function,
                field_loop.addresses,
                field_loop.transfer_function,
                field_loop.transfer_addresses,
            )
            while order < len(program) and program[order, 1] == index:
                work = program[order, 0]
                detail = program[order, 3]
                slot = program[order, 4]
                frame = program[order, 5]
                function, addresses = functions[2:] if work == TRANSFER else functions[:2]
                order += 1
                mode = change_float_mode(-1, FLUSH)
                if work == DASHPOTS:
                    _apply_dashpots(dashpots, inverse_mass, u, q, factor)
                elif work == HALO:
                    _call_team(halo_function, 0, detail, 0, 0)
                elif work == SOURCES:
                    _inject(sources, source_nodes, driving, q, out.shape[1])
                elif work == PATCHES:
                    if detail & COUPLED_SOLID:
                        fluid = loops[index - 1]
                        _push_solid(pairs, fluid.q, fluid.inverse_mass, q, detail & FROM_REST > 0)
                    elif len(pairs.previous):
                        _push_fluid(pairs, q, loops[index + 1].u)
                change_float_mode(0, mode)
                if work < 0:
                    continue
                # One parallel loop serves all kinds of work, because each such loop takes seconds to compile.
                for team in numba.prange(shares.shape[1] - 1):
                    thread_mode = change_float_mode(-1, FLUSH)
                    start = shares[work, team]
                    stop = shares[work, team + 1]
                    if work in (PATCHES, WAITING):  # a team's patches that wait for the halo come last
                        stop = shares[WAITING, team] if work == PATCHES else shares[PATCHES, team + 1]
                        _call_team(function, addresses, np.int64(team), start, stop)
                    elif work == SKIN:
                        _advance_skin(function, addresses, skin, u, q, start, stop)
                        _advance_skin(function, addresses, skin, u, q, shares[DAMPED, team], shares[DAMPED, team + 1])
                    elif work == RECORD:
                        sample(receivers, slots, u, q, out, start, stop)
                        start = shares[PEAKS, team]
                        stop = shares[PEAKS, team + 1]
                        _keep_history(peaks, step, inverse_mass, u, q, factor, start, stop)
                    elif work == KEEP:
                        _keep(frames[frame], slot, detail, inverse_mass, u, q, factor, start, stop)
                    else:
                        _call_team(function, addresses, detail if work == TRANSFER else BUNDLES, start, stop)
                    change_float_mode(0, thread_mode)


run_in_threads = compiled(_run, variant=_IMPORTED, parallel=True)
run_in_turn = compiled(_run, variant=_IMPORTED)


@compiled
def products(u: Array, q: Array, x: Array, inverse_mass: Array) -> tuple[float, float]:
    """Return u · x over the nodes that move, and q · inverse_mass x, both summed in float64."""
    work = power = 0.0
    for node in range(len(inverse_mass)):
        along = across = 0.0
        for c in range(u.shape[1]):
            along += np.float64(u[node, c]) * x[node, c]
            across += np.float64(q[node, c]) * x[node, c]
        work += along if inverse_mass[node] else 0.0
        power += across * inverse_mass[node]
    return work, power
