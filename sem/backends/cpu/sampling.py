"""Samples of a field over time on the CPU, for snapshots and for PGD, PGV and PGA."""

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, in_pieces, single_threaded_blas
from sem.backends.cpu.loop import SparseRows, sample
from sem.backends.interface import Pending, Probe
from sem.compiling import compiled

VALUES_PER_PIECE = 2**18
PEAK_NODES_PER_PIECE = 512
WEIGHT_SCALE = 2.0**20
"""Keeps the products of small weights and the faint precursors of a wave out of the slow denormal range."""


def sparse_rows(matrix: csr_array, dtype: np.dtype) -> SparseRows:
    return SparseRows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(dtype))


class CpuTimeSums:
    """The CPU's implementation of `TimeSums`. Each sum is [value, component]."""

    def __init__(self, probe: Probe, u: Array, q: Array, components: int) -> None:
        self.nodes, self.slots, compact = probe.compacted()
        self._rows = sparse_rows(compact.matrix, q.dtype), compact.slots.astype(np.int8)
        self._u, self._q, self._components = u, q, components

    def begin(self, values: Array | None = None) -> Array:
        if values is None:
            return np.zeros((len(self.nodes), self._components), self._q.dtype)
        return np.array(values, self._q.dtype, order="C")

    def add(self, total: Array, weight: float) -> None:
        def add(at: slice) -> None:
            _add_weighted(total[at], self.nodes[at], self.slots[at], self._u, self._q, weight)

        in_pieces(add, len(total), VALUES_PER_PIECE)

    def values(self, total: Array) -> Array:
        return total.copy()

    def observe(self, total: Array) -> Pending:
        out = np.empty((len(self._rows[1]), self._components), total.dtype)
        in_pieces(
            lambda at: sample(*self._rows, total[None], total, out, at.start, at.stop), len(out), VALUES_PER_PIECE
        )
        return lambda: out


def update_peaks(squares: Array, history: Array, weights: Array) -> None:
    """Raise the squared peaks, [time derivative, measure, node], to the motion in the ring buffer.

    `history` is as in `Peaks`, and `weights` as in `DeviceField.update_peaks`.
    """
    scaled = (weights * WEIGHT_SCALE).astype(history.dtype)

    def update(nodes: slice) -> None:
        for derivative, derivative_weights in enumerate(scaled):
            motions = derivative_weights @ history[min(derivative, 1), :, :, nodes].swapaxes(0, 1)
            _raise_peaks(squares[derivative], nodes.start, motions, 1 / WEIGHT_SCALE)

    with single_threaded_blas():
        in_pieces(update, history.shape[-1], PEAK_NODES_PER_PIECE)


@compiled
def _add_weighted(total: Array, nodes: Array, slots: Array, u: Array, q: Array, weight: float) -> None:
    for n in range(len(nodes)):
        for c in range(total.shape[1]):
            total[n, c] += weight * (q[nodes[n], c] if slots[n] < 0 else u[slots[n], nodes[n], c])


@compiled
def _raise_peaks(squares: Array, first: int, motions: Array, scale: float) -> None:
    """Raise the squared peaks of the nodes from `first` on to `scale` times `motions` [component, time, node]."""
    components, times, count = motions.shape
    largest = squares[0, first : first + count], squares[1, first : first + count], squares[2, first : first + count]
    for time in range(times):
        east = motions[0, time]
        north = motions[components // 2, time]
        up = motions[components - 1, time]
        for n in range(count):
            horizontal = (scale * east[n]) ** 2 * (components > 1) + (scale * north[n]) ** 2 * (components > 2)
            vertical = (scale * up[n]) ** 2
            largest[0][n] = max(largest[0][n], horizontal)
            largest[1][n] = max(largest[1][n], vertical)
            largest[2][n] = max(largest[2][n], horizontal + vertical)
