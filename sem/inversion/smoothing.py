"""Gaussian smoothing of gradients, as D FᵀF D.

F is a narrower Gaussian, sampled on a lattice that follows its width, so the cost does not grow with that width. D is
diagonal, and makes up for what is lost at the edges. The product is symmetric and positive semi-definite for any D.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, in_pieces
from sem.inversion.sums import sum_in_pieces
from sem.model.materials import Model
from sem.output.gradient import point_volumes
from sem.raster import Raster, three
from sem.space import geometry

PITCH, REACH = 0.7, 5
"""The spacing of F's lattice in standard deviations, and how many of its nodes a sample reaches on either side."""
TOLERANCE, MAX_SWEEPS = 1e-3, 20
"""The stopping rule of the iteration for D, whose error halves in each sweep."""
ALWAYS_AFFORDED = 2**21
"""The lattice for a mesh may have this many nodes, or one for every four GLL points if that is more."""


class Blur:
    """Applies FᵀF to arrays [z, y, x]. `axes` holds the positions along x, y and z, evenly spaced or not."""

    def __init__(self, axes: Sequence[Array], deviations: Sequence[float]) -> None:
        down = []
        across = []
        up = []
        for axis, (positions, deviation) in enumerate(zip(axes[::-1], deviations[::-1], strict=True)):
            if deviation <= 1e-9 * np.ptp(positions) or len(positions) == 1:
                continue
            places = (positions - positions[0]) / (PITCH * deviation)
            nodes = places.round()[:, None] + np.arange(-REACH, REACH + 1)
            weights = np.exp(-((PITCH * (nodes - places[:, None])) ** 2))
            rows = np.unique(nodes.ravel(), return_inverse=True)[1]
            factor = csr_array((weights.ravel(), (rows, np.arange(len(places)).repeat(nodes.shape[1]))))
            # Where the lattice is the smaller, the other axes are dealt with on it.
            if factor.shape[0] < len(places):
                down.append((axis, factor))
                up.append((axis, factor.T.tocsr()))
            else:
                across.append((axis, (factor.T @ factor).tocsr()))
        self._stages = down + across + up[::-1]

    def __call__(self, values: Array) -> Array:
        for axis, matrix in self._stages:
            axis_first = np.moveaxis(values, axis, 0)
            values = np.moveaxis(
                (matrix @ axis_first.reshape(len(axis_first), -1)).reshape(-1, *axis_first.shape[1:]), 0, axis
            )
        return values

    def balance(self, weights: Array, target: Array) -> Array:
        """Return the diagonal D with which D FᵀF D turns `weights` into `target`, by Sinkhorn's iteration."""
        scales = (target > 0).astype(float)
        for _ in range(MAX_SWEEPS):
            ratios = _ratio(target, scales * self(scales * weights), 1.0)
            scales *= np.sqrt(ratios)
            if np.abs(ratios - 1).max() < TOLERANCE:
                break
        return scales


def smooth_on_grid(
    values: dict[str, Array],
    weights: dict[str, Array],
    holes: dict[str, Array],
    axes: list[Array],
    deviations: tuple[float, float],
) -> dict[str, Array]:
    """Smooth each property's derivatives, [z, y, x], on a model grid with the `axes` x, y and z, in m.

    `weights` are the derivatives that a sensitivity kernel of one would give, and `holes` is nonzero at unusable
    samples. On a fine grid the weights bear the pattern of the GLL points, so D turns them into a smooth copy of
    themselves. `deviations` are the horizontal and vertical standard deviations, in m.
    """
    blur = Blur(axes, _by_axis(deviations))
    smoothed = {}
    sizes = reduce(np.multiply.outer, map(_widths, axes[::-1]))
    scales = np.zeros(0)
    last = ""
    for key, derivatives in values.items():
        if not (last and np.array_equal(weights[key], weights[last]) and np.array_equal(holes[key], holes[last])):
            room = sizes * (_between(weights[key] > 0) & (holes[key] == 0))
            scales = blur.balance(weights[key], room * _ratio(blur(weights[key]), blur(room), 0.0))
            last = key
        smoothed[key] = scales * blur(scales * derivatives)
    return smoothed


class MeshSmoother:
    """Smooths on the mesh: values at the GLL points are spread onto an even lattice, smoothed and sampled back."""

    def __init__(self, model: Model, deviations: tuple[float, float]) -> None:
        self._model = model
        mesh = model.mesh
        low = mesh.points.min(axis=0)
        spans = np.ptp(mesh.points, axis=0)
        asked = np.array(_by_axis(deviations)[-mesh.dimension :])
        most = max(ALWAYS_AFFORDED, len(mesh.cells) * (model.degree + 1) ** mesh.dimension // 4)
        finest = spans.max() / most
        while math.prod((counts := np.ceil(spans / np.maximum(asked / 2, finest)) + 1).tolist()) > most:
            finest *= 1.05
        self._axes = [np.linspace(a, a + span, int(count)) for a, span, count in zip(low, spans, counts, strict=True)]
        # Spreading and sampling each add a sixth of the squared spacing to the variance.
        least = spans / (counts - 1) / np.sqrt(3)
        self._deviations = np.sqrt(np.maximum(asked**2 - least**2, 0)).tolist()
        self.notes = [
            f"On the mesh, the {name} smoothing is about {least[axis]:.3g} m and not {asked[axis]:g} m, which is too "
            "fine for a mesh of this size. Model grids are smoothed as asked."
            for axis, name in ((0, "horizontal"), (-1, "vertical"))
            if 0 < 1.1 * asked[axis] < least[axis]
        ]

    def __call__(self, values: Array) -> Array:
        """Smooth `values`, [property, cell, GLL point]. Fluids and solids are kept apart, as a fluid has no vs."""
        smoothed = np.empty_like(values)
        for cells in map(np.flatnonzero, (self._model.fluid, ~self._model.fluid)):
            if len(cells):
                self._smooth(values, cells, smoothed)
        return smoothed

    def _smooth(self, values: Array, chosen_cells: Array, smoothed: Array) -> None:
        mesh, degree = self._model.mesh, self._model.degree
        axes = [self._axes[0], self._axes[1] if mesh.dimension == 3 else None, self._axes[-1]]
        lines = [np.zeros(1) if axis is None else axis for axis in axes]
        shape = len(values) + 1, *map(len, lines[::-1])
        lattice = Raster(axes, np.zeros(shape))

        def add(cells: Array, sums: Array) -> None:
            loads = np.concatenate([values[:, cells], point_volumes(mesh, cells, degree)[None]])
            lattice.sample(three(geometry.positions(mesh, cells, degree)), loads=loads, sums=sums)

        *sums, weights = sum_in_pieces(add, chosen_cells, values.shape[2], shape)
        blur = Blur(lines, [self._deviations[axis] for axis in (0, -2, -1)])
        scales = blur.balance(weights, (weights > 0).astype(float))
        kernels = Raster(axes, np.array([scales * blur(scales * row) for row in sums]))

        def fill(piece: slice) -> None:
            cells = chosen_cells[piece]
            sampled = kernels.sample(three(geometry.positions(mesh, cells, degree)))[0]
            smoothed[:, cells] = sampled * point_volumes(mesh, cells, degree)

        in_pieces(fill, len(chosen_cells), geometry.POINTS_PER_PIECE // values.shape[2])


def _by_axis(deviations: tuple[float, float]) -> list[float]:
    return [deviations[0], deviations[0], deviations[1]]


def _ratio(above: Array, below: Array, otherwise: float) -> Array:
    return np.divide(above, below, out=np.full(below.shape, otherwise), where=below > 0)


def _widths(positions: Array) -> Array:
    """Return the length that each sample stands for. None is zero, not even at a discontinuity on an axis's end."""
    edges = np.concatenate([positions[:1], (positions[1:] + positions[:-1]) / 2, positions[-1:]])
    widths = np.diff(edges)
    return np.where(widths > 0, widths, widths.max() or 1.0)


def _between(used: Array) -> Array:
    """Extend the mask to the samples that lie between used ones, of which a grid finer than the mesh has many."""
    for axis in range(used.ndim):
        from_end = np.flip(np.logical_or.accumulate(np.flip(used, axis), axis), axis)
        used = np.logical_or.accumulate(used, axis) & from_end
    return used
