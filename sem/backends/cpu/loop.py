"""The time loop on the CPU. It stays in compiled code for a whole chunk of steps.

Each thread owns its team's inner nodes, and a private ghost of every skin node that an earlier team touches too. So no
two threads write one address, and sums keep a fixed order.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from sem.arrays import Array
from sem.backends.cpu import denormals
from sem.backends.cpu.denormals import FLUSH, change_float_mode
from sem.compiling import compiled


class Rows(NamedTuple):
    """A sparse matrix."""

    starts: Array
    columns: Array
    weights: Array


class Skin(NamedTuple):
    first: int
    ghost_starts: Array
    """The ghosts of each skin node. They follow the real nodes."""
    damping: Array
    """[node, row, column] for the last skin nodes, or for none."""
    previous: Array
    """[node, 0, component] holds the last momentum; [node, 1] is scratch."""


class Peaks(NamedTuple):
    nodes: Array
    squares: Array
    """[node, time derivative, measure]."""
    increments: Array


def _call_address(typing: Any, function: Any, addresses: Any, factor: Any, team: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.void(numba.int64, numba.int64, numba.float64, numba.int64, numba.int64, numba.int64), generate


_call_team: Any = intrinsic(_call_address)


def _advance_nodes(
    skin: Skin, inverse_mass: Array, u: Array, q: Array, factor: float, start: int, stop: int, components: int
) -> None:
    ghost_starts, damping, previous = skin.ghost_starts, skin.damping, skin.previous
    first_damped = len(ghost_starts) - 1 - len(damping)
    for n in range(start, stop):
        node = np.uint64(skin.first + n)
        ghosts = range(np.uint64(ghost_starts[n]), np.uint64(ghost_starts[n + 1]))
        for ghost in ghosts:
            for c in range(components):
                q[node, c] += q[ghost, c]
                q[ghost, c] = 0
        if n >= first_damped:
            at = np.uint64(n - first_damped)
            for c in range(components):
                previous[at, 1, c] = q[node, c] + previous[at, 0, c]
            for c in range(components):
                value = -previous[at, 0, c]
                for other in range(components):
                    value += damping[at, c, other] * previous[at, 1, other]
                q[node, c] = previous[at, 0, c] = value
        scale = u.dtype.type(factor) * inverse_mass[node]
        for c in range(components):
            u[node, c] += scale * q[node, c]
        for ghost in ghosts:
            for c in range(components):
                u[ghost, c] = u[node, c]


_advance_inlined = compiled(_advance_nodes, forceinline=True)


@compiled
def _advance_skin(skin: Skin, inverse_mass: Array, u: Array, q: Array, factor: float, start: int, stop: int) -> None:
    """With a constant count of components, the loops over them unroll."""
    if skin.damping.shape[1] == 3:
        _advance_inlined(skin, inverse_mass, u, q, factor, start, stop, np.int64(3))
    else:
        _advance_inlined(skin, inverse_mass, u, q, factor, start, stop, np.int64(2))


@compiled
def sample(rows: Rows, displacement_rows: int, u: Array, q: Array, out: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        field = u if row < displacement_rows else q
        for c in range(out.shape[1]):
            total = 0.0
            for n in range(rows.starts[row], rows.starts[row + 1]):
                total += rows.weights[n] * field[rows.columns[n], c]
            out[row, c] = total


@compiled
def _track(peaks: Peaks, inverse_mass: Array, u: Array, q: Array, factor: float, start: int, stop: int) -> None:
    components = peaks.increments.shape[1]
    for n in range(start, stop):
        node = peaks.nodes[n]
        for derivative in range(3):
            horizontal = vertical = 0.0
            for c in range(components):
                new, old = factor * inverse_mass[node] * q[node, c], peaks.increments[n, c]
                horizontal += vertical
                vertical = (
                    u[node, c] - new if derivative == 0 else (new + old) / 2 if derivative == 1 else new - old
                ) ** 2
                if derivative == 2:
                    peaks.increments[n, c] = new
            for measure, square in enumerate((horizontal, vertical, horizontal + vertical)):
                peaks.squares[n, derivative, measure] = max(peaks.squares[n, derivative, measure], square)


@compiled
def _inject(sources: Rows, nodes: Array, amplitudes: Array, q: Array, components: int) -> None:
    for row in range(len(sources.starts) - 1):
        for n in range(sources.starts[row], sources.starts[row + 1]):
            q[nodes[row // components], row % components] += sources.weights[n] * amplitudes[sources.columns[n]]


def _run(
    function: int,
    addresses: int,
    shares: Array,
    skin: Skin,
    sources: Rows,
    source_nodes: Array,
    receivers: Rows,
    displacement_rows: int,
    peaks: Peaks,
    inverse_mass: Array,
    u: Array,
    q: Array,
    factor: float,
    amplitudes: Array,
    samples: Array,
) -> None:
    """`shares` holds where each thread starts among the patches, plain skin, receivers, peak nodes and damped skin."""
    teams = shares.shape[1] - 1
    for step in range(len(amplitudes)):
        _inject(sources, source_nodes, amplitudes[step], q, samples.shape[2])
        out = samples[step]
        # One parallel loop serves all three phases, because each such loop takes seconds to compile.
        for phase in range(3):
            for team in numba.prange(teams):
                mode = change_float_mode(-1, FLUSH)
                start, stop = shares[phase, team], shares[phase, team + 1]
                if phase == 0:
                    _call_team(function, addresses, factor, team, start, stop)
                elif phase == 1:
                    _advance_skin(skin, inverse_mass, u, q, factor, start, stop)
                    _advance_skin(skin, inverse_mass, u, q, factor, shares[4, team], shares[4, team + 1])
                else:
                    sample(receivers, displacement_rows, u, q, out, start, stop)
                    _track(peaks, inverse_mass, u, q, factor, shares[3, team], shares[3, team + 1])
                change_float_mode(0, mode)


_IMPORTED = Path(denormals.__file__).read_text(encoding="utf-8")
run_in_threads = compiled(_run, variant=_IMPORTED, parallel=True)
run_in_turn = compiled(_run, variant=_IMPORTED)


@compiled
def products(u: Array, q: Array, x: Array, inverse_mass: Array) -> tuple[float, float]:
    work = power = 0.0
    for node in range(len(inverse_mass)):
        along = across = 0.0
        for c in range(u.shape[1]):
            along += np.float64(u[node, c]) * x[node, c]
            across += np.float64(q[node, c]) * x[node, c]
        work += along
        power += across * inverse_mass[node]
    return work, power
