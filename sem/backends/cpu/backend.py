"""The CPU as a device."""

import os
import platform
import threading
import timeit
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, aligned_zeros, in_pieces, offsets
from sem.backends.cpu import loop, skeleton
from sem.backends.cpu.lanes import record_length
from sem.backends.interface import Operator, Pending, Probe, Stepping
from sem.compiling import compiled, processor_features
from sem.space.numbering import Numbering

NODES_PER_PIECE = 2**18
FEWEST_POINTS_PER_THREAD = 50_000
# OpenMP's threads otherwise spin for milliseconds at each barrier, which cripples runs that share their cores.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def vector_bytes() -> int:
    features = processor_features().split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def most_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class CpuDevice:
    kind = "cpu"
    points_ahead = 0.0

    def __init__(self, threads: int, exactly: bool) -> None:
        """Unless `exactly`, a small mesh gets fewer threads, since they would mostly wait for each other."""
        self._exactly = exactly
        self.threads, self.points_per_chunk = threads, 3e7 * threads
        count = f"{'up to ' * (threads > 1 and not exactly)}{threads} thread{'s' * (threads > 1)}"
        self.description = f"{platform.machine()} CPU, {count}, {8 * vector_bytes()}-bit SIMD"

    def lanes(self, dimension: int, degree: int, precision: str) -> int:
        return max(4, vector_bytes() // np.dtype(precision).itemsize)

    def teams(self, patches: int, points_each: int) -> Array:
        worthwhile = patches if self._exactly else max(1, patches * points_each // FEWEST_POINTS_PER_THREAD)
        busy = min(self.threads, patches, worthwhile)
        return (np.arange(patches) * busy // patches).astype(np.int32)

    def copy_bandwidth(self) -> float:
        source, target = np.ones((2, self.threads, 2**26 // self.threads))
        with ThreadPoolExecutor(self.threads) as pool:
            seconds = min(timeit.repeat(lambda: list(pool.map(np.copyto, target, source)), number=1, repeat=3))
        return 2 * source.nbytes / seconds

    def load(self, operator: Operator, assembly: str) -> "CpuBackend":
        return CpuBackend(operator)


class CpuBackend:
    assembly = "segmented"
    """Threads sum privately and then reduce. Atomics and colours would only be slower here."""

    def __init__(self, operator: Operator) -> None:
        integrand, numbering = operator.integrand, operator.numbering
        self._dtype, self._components = np.dtype(integrand.precision), integrand.components
        self._numbering, self._inverse_mass = numbering, operator.inverse_mass
        count, width = operator.patches.members.shape
        self._function = skeleton.team_function(integrand, width)
        self._team_starts = offsets(np.bincount(operator.teams))
        ibool = np.ascontiguousarray(numbering.ibool.swapaxes(1, 2))
        self._ghost_starts = _add_ghosts(ibool, self._team_starts, numbering)
        shape = self._ghost_starts[-1], record_length(self._components)
        self._u, self._q = aligned_zeros(shape, self._dtype), aligned_zeros(shape, self._dtype)

        upcoming = np.zeros((count, skeleton.upcoming_length(integrand, width)), np.int32)
        line_shift = skeleton.nodes_per_line(integrand).bit_length() - 1
        _list_lines(ibool.reshape(count, -1), line_shift, np.full((shape[0] >> line_shift) + 1, -5, np.int32), upcoming)
        self._arrays = skeleton.PatchArrays(
            self._u,
            self._q,
            ibool,
            operator.kinds.astype(np.int64),
            operator.first_rows,
            operator.coefficients,
            numbering.inner_starts,
            operator.inverse_mass,
            integrand.column_table(),
            upcoming,
            aligned_zeros((len(self._team_starts) - 1, skeleton.work_length(integrand), width), self._dtype),
        )
        self._addresses = np.array([array.ctypes.data for array in self._arrays], np.int64)
        nothing, nowhere = csr_array((0, 0)), np.zeros(0, np.int64)
        undamped = np.zeros((self._components, self._components, 0))
        self._free = self._bind(Stepping(0.0, undamped, nowhere, nothing, Probe(nothing, 0), nowhere, 0.0, 0))

    def memory_bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays)

    def set_momentum(self, nodes: Array, values: Array) -> None:
        self._u.fill(0)
        self._q.fill(0)
        self._q[nodes, : self._components] = values

    def restart(self, scale: float) -> None:
        def restart(piece: slice) -> None:
            if scale != 1:
                self._u[piece] *= self._dtype.type(scale)
            self._q[piece] = 0

        in_pieces(restart, len(self._u), NODES_PER_PIECE)

    def free_steps(self, count: int, factor: float) -> None:
        self._run(self._free, factor, np.zeros((count, 0), self._dtype))

    def products(self, of_force: bool = False) -> Pending:
        momentum = self._q.copy() if of_force else self._q
        if of_force:
            self.restart(1.0)
            self.free_steps(1, 0.0)
        arrays = self._u, momentum, self._q, self._inverse_mass
        parts = in_pieces(lambda at: loop.products(*(a[at] for a in arrays)), len(self._inverse_mass), NODES_PER_PIECE)
        if of_force:
            self._q[...] = momentum
        return lambda: np.sum(parts, axis=0)

    def prepare(self, stepping: Stepping) -> None:
        self._stepping, self._bound = stepping, self._bind(stepping)

    def advance(self, amplitudes: Array) -> Pending:
        samples = self._run(self._bound, self._stepping.factor, np.ascontiguousarray(amplitudes, self._dtype))
        return lambda: samples

    def blown_up(self) -> Pending:
        sizes = in_pieces(lambda at: max(self._u[at].max(), -self._u[at].min()), len(self._u), NODES_PER_PIECE)
        return lambda: ~(np.max(sizes) < self._stepping.bound)

    def hold(self, probe: Probe) -> tuple[loop.Rows, int]:
        return self._rows(probe.matrix), probe.displacement_rows

    def observe(self, held: tuple[loop.Rows, int]) -> Pending:
        out = np.empty((len(held[0].starts) - 1, self._components), self._dtype)
        in_pieces(lambda at: loop.sample(*held, self._u, self._q, out, at.start, at.stop), len(out), NODES_PER_PIECE)
        return lambda: out

    def peaks(self) -> Array:
        return np.sqrt(self._bound[-1].squares).transpose(1, 2, 0)

    def _rows(self, matrix: csr_array) -> loop.Rows:
        return loop.Rows(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(self._dtype)
        )

    def _bind(self, stepping: Stepping) -> tuple:
        """The arguments of the loop that describe what happens around the elements."""
        numbering, components, tracked = self._numbering, self._components, len(stepping.peak_nodes)
        damping = np.ascontiguousarray(stepping.damping.transpose(2, 0, 1), self._dtype)
        previous = np.zeros((len(damping), 2, components), self._dtype)
        plain, skin = numbering.damped_start - numbering.skin_start, numbering.node_count - numbering.skin_start
        spans = (0, plain), (0, stepping.receivers.matrix.shape[0]), (0, tracked), (plain, skin)
        return (
            np.array([self._team_starts, *(np.linspace(a, b, len(self._team_starts), dtype=int) for a, b in spans)]),
            loop.Skin(numbering.skin_start, self._ghost_starts, damping, previous),
            self._rows(stepping.sources),
            stepping.source_nodes.astype(np.int64),
            *self.hold(stepping.receivers),
            loop.Peaks(
                stepping.peak_nodes.astype(np.int64), np.zeros((tracked, 3, 3)), np.zeros((tracked, components))
            ),
        )

    def _run(self, bound: tuple, factor: float, amplitudes: Array) -> Array:
        samples = np.empty((len(amplitudes), bound[0][2, -1], self._components), self._dtype)
        state = self._inverse_mass, self._u, self._q, float(self._dtype.type(factor))
        _run_teams(
            len(self._team_starts) - 1,
            self._function.address,
            self._addresses.ctypes.data,
            *bound,
            *state,
            amplitudes,
            samples,
        )
        return samples


_pool_owners: list[int] = []
_pool_lock = threading.Lock()


def _run_teams(teams: int, *arguments: Any) -> None:
    """Threads or not, the results are the same to the bit."""
    # A forked child cannot use the threads of its parent.
    if teams == 1 or _pool_owners not in ([], [os.getpid()]):
        loop.run_in_turn(*arguments)
        return
    _pool_owners[:] = [os.getpid()]
    with _pool_lock:  # Numba's own pool, the last resort without OpenMP, takes one caller at a time
        threads = numba.get_num_threads()
        numba.set_num_threads(teams)
        try:
            loop.run_in_threads(*arguments)
        finally:
            numba.set_num_threads(threads)


def _add_ghosts(ibool: Array, team_starts: Array, numbering: Numbering) -> Array:
    """Point each team at ghosts of the skin nodes that earlier teams touch. Gives each skin node's first ghost."""
    teams = [ibool[start:stop].ravel() for start, stop in pairwise(team_starts)]
    places = [np.flatnonzero(nodes >= numbering.skin_start) for nodes in teams]
    users = np.zeros(numbering.node_count - numbering.skin_start, np.int64)
    copies = []
    for nodes, at in zip(teams, places, strict=True):
        skin = nodes[at] - numbering.skin_start
        copies.append(users[skin])
        users[skin] = copies[-1] + 1
    starts = numbering.node_count + offsets(users - 1)
    for nodes, at, copy in zip(teams, places, copies, strict=True):
        nodes[at] = np.where(copy, starts[nodes[at] - numbering.skin_start] + copy - 1, nodes[at])
    return starts


@compiled
def _list_lines(ibool: Array, shift: int, last_use: Array, upcoming: Array) -> None:
    """For each patch, the cache lines that the next one uses and the last four did not."""
    for patch in range(len(ibool)):
        count = 0
        for n in range(ibool.shape[1]):
            line = ibool[patch, n] >> shift
            if last_use[line] < patch - 4 and patch > 0 and count < upcoming.shape[1]:
                upcoming[patch - 1, count] = line << shift
                count += 1
            last_use[line] = patch
