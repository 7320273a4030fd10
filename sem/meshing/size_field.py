"""The longest edges that elements may have, sampled on a lattice of columns through the bands of a `Stack`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from sem.accuracy.guided_waves import Columns, accumulated
from sem.accuracy.target import Target
from sem.arrays import Array, in_pieces, offsets, ranges
from sem.meshing.stack import Stack, heights_at
from sem.model.roughness import jump_equivalent
from sem.model.thin_layers import THIN_SHARES, additive_properties, find_thin_layers, prominences

MIN_STEP = 0.04
"""Neighbouring samples whose speeds differ by less than this fraction have no jump between them."""
WINDOWS = 12
"""The number of parts into which an element's height is divided, to judge a jump inside it."""
ALONG_JUMP = 1.5
"""Beside a jump that dips, horizontal edges may be this many times as long as vertical ones."""
SAMPLES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class SizeField:
    """The arrays are [node along x, node along y, interval] in SI units. 2-D has no y."""

    levels: Array
    """The levels of the stack between which the intervals lie."""
    surfaces: Array
    """The heights of the stack's surfaces, with the surface as the last axis."""
    slowest: Array
    fastest: Array
    density: Array
    fluid: Array
    smooth: Array
    """The longest edge that resolves the waves."""
    widths: Array
    heights: Array
    """The longest horizontal and vertical edges, which allow for jumps inside the elements too."""
    _minima: dict[tuple[int, ...], Array] = field(default_factory=dict)

    @property
    def counts(self) -> Array:
        """The number of cells of the lattice along each horizontal axis."""
        return np.array(self.widths.shape[:-1]) - 1

    @property
    def bands(self) -> Array:
        """The band of each interval."""
        return self.levels[:-1].astype(int)

    @property
    def thickness(self) -> Array:
        return np.asarray(-np.diff(self.surfaces)[..., self.bands] * np.diff(self.levels))

    @cached_property
    def edge_time(self) -> float:
        """About how long a wave takes along an edge, in s."""
        return float(np.median(self.smooth / self.slowest))

    def properties(self, where: Any) -> Array:
        """Return the `additive_properties` of the samples that `where` selects."""
        return additive_properties(
            *(values[where].astype(float) for values in (self.fastest, self.slowest, self.density))
        )

    def scaled(self, factor: float) -> "SizeField":
        sizes = {name: factor * getattr(self, name) for name in ("smooth", "widths", "heights")}
        return replace(self, **sizes, _minima={})

    def in_boxes(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the longest edges [box, axis] that boxes may have, and about the fastest speed in each.

        Their corners [box, axis] are fractions of the area's sides, and then levels.
        """
        counts = self.counts
        middles = (low + high)[:, :-1] / 2 * counts
        first = np.minimum(np.ceil(low[:, :-1] * counts - 1e-6), np.floor(middles)).astype(int)
        last = np.maximum(np.floor(high[:, :-1] * counts + 1e-6), np.ceil(middles)).astype(int)
        top = np.searchsorted(self.levels, low[:, -1] + 1e-9) - 1
        depths = np.maximum(np.searchsorted(self.levels, high[:, -1] - 1e-9) - top, 1)
        powers = np.log2(last - first + 1).astype(int)
        keys = powers @ 32 ** np.arange(len(counts))
        sizes = np.empty((len(low), 2))
        for key in np.unique(keys):
            boxes = np.flatnonzero(keys == key)
            power = powers[boxes[0]]
            minima = self._running_minima(tuple(power.tolist()))
            intervals = ranges(top[boxes], depths[boxes])
            found = np.full((len(intervals), 2), np.inf, np.float32)
            for corner in product(*zip(first[boxes].T, (last[boxes] + 1 - 2**power).T, strict=True)):
                starts = np.ravel_multi_index(corner, minima.shape[:-2]) * minima.shape[-2]
                np.minimum(found, minima.reshape(-1, 2).take(starts.repeat(depths[boxes]) + intervals, 0), out=found)
            sizes[boxes] = np.minimum.reduceat(found, offsets(depths[boxes])[:-1])
        return sizes[:, [0] * len(counts) + [1]], self.fastest[*middles.round().astype(int).T, top + depths - 1]

    def _running_minima(self, powers: tuple[int, ...]) -> Array:
        """Return the least `widths` and `heights` [..., 2] over the 2 ** `powers` nodes from each node on."""
        if powers not in self._minima:
            axis = int(np.argmax(powers))
            if not powers[axis]:
                return self._minima.setdefault(powers, np.stack([self.widths, self.heights], axis=-1))
            half = 2 ** (powers[axis] - 1)
            halves = self._running_minima(tuple(p - (n == axis) for n, p in enumerate(powers))).swapaxes(0, axis)
            self._minima[powers] = np.ascontiguousarray(np.minimum(halves[:-half], halves[half:]).swapaxes(0, axis))
        return self._minima[powers]


def sample_sizes(stack: Stack, target: Target, degree: int, counts: tuple[int, ...], levels: Array) -> SizeField:
    """Return the sizes under the nodes of a lattice of `counts` cells, in the intervals between `levels`."""
    nodes = stack.area.nodes(counts).reshape(len(counts), -1)
    surfaces = stack.heights(nodes)
    bands = levels[:-1].astype(int)
    values = np.empty((8, nodes.shape[1], len(bands)), np.float32)

    def work(piece: slice) -> None:
        columns, density = _probe(stack, nodes[:, piece], surfaces[:, piece], levels)
        sizes = target.sizes(columns, degree)
        values[:5, piece] = columns.slowest, columns.fastest, density, columns.fluid, sizes
        values[5:, piece] = _across_jumps(target, degree, columns, density, sizes, bands)

    # The outermost columns come first, so that a model's file is read once and not piece by piece.
    corners = np.ravel_multi_index(
        np.indices((2,) * len(counts)).reshape(len(counts), -1) * np.c_[list(counts)], np.add(counts, 1)
    )
    if stack.earth.sources:
        _probe(stack, nodes[:, corners], surfaces[:, corners], levels)
    in_pieces(work, nodes.shape[1], max(1, SAMPLES_AT_ONCE // len(bands)))
    slowest, fastest, density, fluid, smooth, heights, prominence, lowest = values.reshape(8, *np.add(counts, 1), -1)
    around_thin_layers = target.around_thin_layer(degree, prominence, float(np.mean(prominence.any(axis=-1))))
    np.minimum(heights, np.maximum(around_thin_layers, lowest), out=heights)
    widths = smooth.copy()
    for axis in range(len(counts)):
        _narrow_at_contacts(target, degree, *(array.swapaxes(0, axis) for array in (slowest, fluid > 0, widths)))
    surfaces = surfaces.T.reshape(*np.add(counts, 1), -1)
    return SizeField(levels, surfaces, slowest, fastest, density, fluid > 0, smooth, widths, heights)


def _probe(stack: Stack, nodes: Array, surfaces: Array, levels: Array) -> tuple[Columns, Array]:
    """Return the materials and the density amid each interval, under the `nodes` [horizontal axis, column]."""
    edges = heights_at(surfaces[..., None], levels[None])
    places = np.array(np.broadcast_arrays(*nodes[..., None], (edges[:, 1:] + edges[:, :-1]) / 2))
    tops = np.broadcast_to(edges[:, :1], places.shape[1:])
    layers = np.array(stack.layers)[levels[:-1].astype(int)] + np.zeros(tops.shape, int)
    if layering := stack.levels.layering():
        bottoms = layering.bottoms(nodes)[..., None]
        for layer, bottom in enumerate(bottoms):
            layers += (layers == layer) & (places[-1] < bottom)
    thickness = -np.diff(edges)
    present = thickness > 1e-9 * np.ptp(edges)
    values = np.empty((5, *tops.shape))
    for layer, region in enumerate(stack.levels.regions):
        if (chosen := (layers == layer) & present).any():
            values[:, chosen] = stack.probe(region, places[:, chosen], tops[chosen])
    if not present.all():  # an absent layer takes the values of what lies below it
        below = np.minimum.accumulate(np.where(present, np.arange(tops.shape[1]), tops.shape[1] - 1)[:, ::-1], axis=1)
        values = np.take_along_axis(values, below[None, :, ::-1], axis=2)
    slowest, fastest, loss, density, fluid = values
    return Columns(thickness, slowest, fastest, loss, fluid > 0), density


def _across_jumps(target: Target, degree: int, columns: Columns, density: Array, sizes: Array, bands: Array) -> Array:
    """Look at an element's height around each jump inside the bands, and return three values [3, column, interval].

    They are the longest vertical edge that the jumps allow, the prominence of any thin layer, and the height of an
    element in which that layer would no longer be thin.
    """
    found = np.zeros((3, *sizes.shape))
    found[0] = sizes
    steps = np.max([abs(np.diff(np.log(values))) for values in (columns.slowest, columns.fastest, density)], axis=0)
    inside = (bands[1:] == bands[:-1]) & ~columns.fluid[:, 1:] & ~columns.fluid[:, :-1]
    column, upper = np.nonzero((steps > MIN_STEP) & inside)
    if not len(column):
        return found
    depths = accumulated(columns.thickness)
    top, bottom = (depths[column, np.searchsorted(bands, bands[upper], side)] for side in ("left", "right"))
    height = np.min([sizes[column, upper], sizes[column, upper + 1], bottom - top], axis=0).clip(1e-9 * depths.max())
    start = np.clip(depths[column, upper + 1] - height / 2, top, bottom - height)
    shifts = 2 * depths.max() * np.arange(len(depths))[:, None]
    windows = (start + shifts[column, 0])[:, None] + height[:, None] * np.linspace(0, 1, WINDOWS + 1)

    def means(values: Array) -> Array:
        """Return the mean of `values` [column, interval] in each window."""
        sums = np.interp(windows, (depths + shifts).ravel(), accumulated(columns.thickness * values).ravel())
        return np.asarray((np.diff(sums) * WINDOWS / height[:, None]).clip(values.min()))

    slownesses = means(1 / columns.slowest)
    slower = 1 / slownesses.reshape(len(column), 4, -1).mean(axis=2).max(axis=1)
    allowed = target.across_jump(degree, jump_equivalent(degree, slownesses), slower)

    properties = additive_properties(columns.fastest, columns.slowest, density)
    in_windows = np.stack([means(values) for values in np.moveaxis(properties, -1, 0)], axis=-1)
    goes_on = np.column_stack([start > top, start < bottom - height])[..., None]
    prominence = height * find_thin_layers(degree, in_windows, goes_on)
    peaks = np.max([in_windows.max(axis=1), properties[column, upper], properties[column, upper + 1]], axis=0)
    thickness = prominence / (prominences(peaks, np.median(in_windows, axis=1)).max(axis=1) + 1e-300)
    for side in upper, upper + 1:
        found[0, column, side] = np.minimum(found[0, column, side], allowed)
        found[1:, column, side] = np.maximum(found[1:, column, side], [prominence, thickness / THIN_SHARES[0]])
    return found


def _narrow_at_contacts(target: Target, degree: int, slowest: Array, fluid: Array, widths: Array) -> None:
    """Lower the `widths` in place where the speeds jump between neighbouring columns, along the first axis."""
    if len(slowest) < 4:
        return
    steps = abs(np.diff(np.log(slowest), axis=0)) * ~(fluid[1:] | fluid[:-1])
    around = np.concatenate([steps[1:2], steps, steps[-2:-1]])
    contrast = steps - around[:-2] - around[2:]
    node, *rest = at = np.nonzero(contrast > MIN_STEP)
    allowed = ALONG_JUMP * target.across_jump(degree, contrast[at], np.minimum(slowest[at], slowest[node + 1, *rest]))
    for side in node, node + 1:
        widths[side, *rest] = np.minimum(widths[side, *rest], allowed)
