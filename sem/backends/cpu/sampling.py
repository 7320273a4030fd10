"""Samples of a field on the CPU: for snapshots, for PGD, PGV and PGA, and for energy."""

from typing import Any

import numpy as np

from sem.arrays import Array, in_pieces, single_threaded_blas
from sem.backends.interface import Pending, Probe
from sem.compiling import compiled

VALUES_PER_PIECE = 2**18
PEAK_NODES_PER_PIECE = 512
WEIGHT_SCALE = 2.0**20
"""Keeps the products of small weights and the faint precursors of a wave out of the slow denormal range."""


class CpuTimeSums:
    """The CPU's implementation of `TimeSums`. Each sum is [value, record]."""

    def __init__(self, probe: Probe, field: Any) -> None:
        """`field` is the `CpuField` that the probe reads."""
        self.nodes, self.slots, compact = probe.compacted()
        self._field = field
        self._rows = field.upload_probe(compact)
        self._components = field.integrand.components

    def begin(self, values: Array | None = None) -> Array:
        total = np.zeros((len(self.nodes), self._field.q.shape[1]), self._field.real)
        if values is not None:
            total[:, : self._components] = values
        return total

    def add(self, total: Array, weight: float) -> None:
        def add(at: slice) -> None:
            _add_weighted(total[at], self.nodes[at], self.slots[at], self._field.u, self._field.q, weight)

        in_pieces(add, len(total), VALUES_PER_PIECE)

    def values(self, total: Array) -> Array:
        return total[:, : self._components].copy()

    def observe(self, total: Array) -> Pending:
        return self._field.observe(self._rows, total)


def update_peaks(squares: Array, history: Array, weights: Array) -> None:
    """Raise the squared peaks, [time derivative, measure, node], to the motion in the ring buffer.

    `history` is [frame, u or its last increment, component, node], and `weights` as in `DeviceField.update_peaks`.
    """
    scaled = (weights * WEIGHT_SCALE).astype(history.dtype)

    def update(nodes: slice) -> None:
        for derivative, derivative_weights in enumerate(scaled):
            motions = derivative_weights @ history[:, min(derivative, 1), :, nodes].swapaxes(0, 1)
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
