"""The longest edges that elements may have, sampled on a lattice of columns through the bands of a `Stack`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from sem.accuracy.guided_waves import Columns, accumulated
from sem.accuracy.target import Target
from sem.arrays import Array, in_pieces, offsets, ranges
from sem.meshing.stack import Stack, heights_at
from sem.model.roughness import jump_equivalent, softness

MIN_STEP = 0.04
"""Neighbouring samples whose speeds differ by less than this fraction have no jump between them."""
WINDOWS = 12
"""The number of parts into which an element's height is divided, to judge a jump inside it."""
THIN_SHARE = 0.25
"""A soft layer that fills this share of an element's height is no longer thin, and counts as an ordinary jump."""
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
    values = np.empty((7, nodes.shape[1], len(bands)), np.float32)

    def work(piece: slice) -> None:
        columns = _probe(stack, nodes[:, piece], surfaces[:, piece], levels)
        sizes = target.sizes(columns, degree)
        limits, *soft_layers = _across_jumps(target, degree, columns, sizes, bands)
        values[:5, piece] = columns.slowest, columns.fastest, columns.fluid, sizes, np.minimum(sizes, limits)
        values[5:, piece] = soft_layers

    # The outermost columns come first, so that a model's file is read once and not piece by piece.
    corners = np.ravel_multi_index(
        np.indices((2,) * len(counts)).reshape(len(counts), -1) * np.c_[list(counts)], np.add(counts, 1)
    )
    if stack.earth.sources:
        _probe(stack, nodes[:, corners], surfaces[:, corners], levels)
    in_pieces(work, nodes.shape[1], max(1, SAMPLES_AT_ONCE // len(bands)))
    slowest, fastest, fluid, smooth, heights, soft, soft_thickness = values.reshape(7, *np.add(counts, 1), -1)
    around_soft_layers = target.around_soft_layer(degree, soft, float(np.mean(soft.any(axis=-1))))
    np.minimum(heights, np.maximum(around_soft_layers, soft_thickness / THIN_SHARE), out=heights)
    widths = smooth.copy()
    for axis in range(len(counts)):
        _narrow_at_contacts(target, degree, *(array.swapaxes(0, axis) for array in (slowest, fluid > 0, widths)))
    surfaces = surfaces.T.reshape(*np.add(counts, 1), -1)
    return SizeField(levels, surfaces, slowest, fastest, fluid > 0, smooth, widths, heights)


def _probe(stack: Stack, nodes: Array, surfaces: Array, levels: Array) -> Columns:
    """Return the materials in the middle of each interval, under the `nodes` [horizontal axis, column]."""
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
    values = np.empty((4, *tops.shape))
    for layer, region in enumerate(stack.levels.regions):
        if (chosen := (layers == layer) & present).any():
            values[:, chosen] = stack.probe(region, places[:, chosen], tops[chosen])
    if not present.all():  # an absent layer takes the values of what lies below it
        below = np.minimum.accumulate(np.where(present, np.arange(tops.shape[1]), tops.shape[1] - 1)[:, ::-1], axis=1)
        values = np.take_along_axis(values, below[None, :, ::-1], axis=2)
    slowest, fastest, loss, fluid = values
    return Columns(thickness, slowest, fastest, loss, fluid > 0)


def _across_jumps(target: Target, degree: int, columns: Columns, sizes: Array, bands: Array) -> Array:
    """Return the longest vertical edge that the jumps inside the bands allow, as the first of [3, column, interval].

    The other two are the softness and the thickness of any thin soft layer there.
    """
    found = np.zeros((3, *sizes.shape))
    limits, soft, soft_thickness = found
    limits[:] = np.inf
    steps = abs(np.diff(np.log(columns.slowest))) > MIN_STEP
    column, upper = np.nonzero(steps & (bands[1:] == bands[:-1]) & ~columns.fluid[:, 1:] & ~columns.fluid[:, :-1])
    if not len(column):
        return found
    depths = accumulated(columns.thickness)
    top, bottom = (depths[column, np.searchsorted(bands, bands[upper], side)] for side in ("left", "right"))
    height = np.minimum(np.minimum(sizes[column, upper], sizes[column, upper + 1]), bottom - top).clip(
        1e-9 * depths.max()
    )
    start = np.clip(depths[column, upper + 1] - height / 2, top, bottom - height)
    shifts = 2 * depths.max() * np.arange(len(depths))[:, None]
    windows = (start + shifts[column, 0])[:, None] + height[:, None] * np.linspace(0, 1, WINDOWS + 1)

    def means(power: int) -> Array:
        """Return the mean of 1/vs^`power` in each window."""
        sums = np.interp(
            windows, (depths + shifts).ravel(), accumulated(columns.thickness / columns.slowest**power).ravel()
        )
        return np.asarray((np.diff(sums) * WINDOWS / height[:, None]).clip(columns.slowest.max() ** -power))

    slownesses = means(1)
    slower = 1 / slownesses.reshape(len(column), 4, -1).mean(axis=2).max(axis=1)
    allowed = target.across_jump(degree, jump_equivalent(degree, slownesses), slower)
    # Where the softest part lies at an end of the height, it may go on beyond that, and is then no thin layer.
    compliances = means(2)
    ends = compliances[:, [0, -1]] > 0.9 * compliances.max(axis=1, keepdims=True)
    goes_on = (ends[:, 0] & (start > top)) | (ends[:, 1] & (start < bottom - height))
    of_windows = np.where(goes_on, 0, height * softness(degree, compliances))
    peak = np.max([compliances.max(axis=1), *columns.slowest[column, [upper, upper + 1]] ** -2], axis=0)
    for side in upper, upper + 1:
        limits[column, side] = np.minimum(limits[column, side], allowed)
        soft[column, side] = np.maximum(soft[column, side], of_windows)
        soft_thickness[column, side] = np.maximum(soft_thickness[column, side], of_windows / peak)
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
