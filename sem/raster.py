"""Interpolation on a grid with uneven axes, in which a repeated position is a discontinuity.

Velocity models, terrain and maps all use it, and fill their holes with the nearest sample.
"""

from collections.abc import Sequence

import numpy as np

from sem.arrays import Array
from sem.compiling import compiled

PULL = 1e-3
"""A point is judged to lie where it would if moved this fraction of the way towards its element's middle."""
SLIGHT = 1e-4
"""A hole whose interpolation weight is below this is ignored."""


class Raster:
    """Samples on a rectilinear grid, which are interpolated linearly along each axis.

    `values` is [quantity, z, y, x], and `axes` holds the rising x, y and z. The values are constant along an axis that
    is None.
    """

    def __init__(self, axes: Sequence[Array | None], values: Array) -> None:
        self.axes, self.values = axes, values
        self._counts = np.array([0 if axis is None else len(axis) for axis in axes])
        size = self._counts.max() + 1
        self._nodes = np.full((3, size), np.inf)
        self._inverse_widths = np.zeros((3, size))
        self._stretches = np.zeros((3, size), np.int32)
        self._guesses = np.zeros((3, 8 * size), np.uint32)
        for index, axis in enumerate(axes):
            if axis is None:
                continue
            widths = np.diff(axis)
            self._nodes[index, : len(axis)] = axis
            np.divide(1, widths, out=self._inverse_widths[index, : len(widths)], where=widths > np.finfo(float).tiny)
            # Intervals between the same two discontinuities share a number.
            self._stretches[index, : len(widths)] = 2 * np.cumsum(widths == 0) - (widths == 0)
            below = np.searchsorted(axis, np.linspace(axis[0], axis[-1], 8 * size), "left") - 1
            self._guesses[index] = below.clip(0, max(len(axis) - 2, 0))

    def sample(
        self,
        places: Sequence[Array],
        middles: Sequence[Array] | None = None,
        *,
        nearest: bool = False,
        reach: float = PULL,
        excluded: Array | None = None,
        loads: Array | None = None,
        sums: Array | None = None,
    ) -> tuple[Array, int]:
        """Interpolate at the x, y and z of `places`, which are each [row, column].

        Return the values [quantity, row, column], and the flat index of a point outside the grid, or -1 if there is
        none. Outside, the values are those of the edge. A point takes the side of a discontinuity on which its row's
        middle lies, if the discontinuity is within the fraction `reach` of the way there.

        Samples that are `excluded` [z, y, x] have no weight, and the weights of the others around a point are scaled to
        add up to one. With no others, the value is NaN.

        The transpose can be applied in the same pass: `loads` [quantity, row, column] are added to `sums`
        [quantity, z, y, x] with the weights that each value took from the samples. A point that comes out as NaN adds
        nothing.
        """
        points = tuple(np.require(coordinate, float, ["C", "W"]) for coordinate in places)
        centres = np.array([coordinate[:, 0] for coordinate in middles or points], float)
        result = np.empty((len(self.values if loads is None else loads), *points[0].shape))
        tables = self._counts, self._nodes, self._inverse_widths, self._stretches, self._guesses
        values = self.values[: len(result)].reshape(len(result), -1)
        if loads is not None and sums is not None:
            loads = np.require(loads, float, ["C", "W"])
            sums = sums.reshape(values.shape)
        mask = None if excluded is None else excluded.ravel()
        return result, _interpolate(points, centres, *tables, values, mask, nearest, reach, result, loads, sums)

    def fill_holes(self, scales: Sequence[float]) -> None:
        """Give each hole of the first quantity the value of the nearest sample. `scales` convert the axes to metres.

        This takes each axis as evenly spaced, and is some thirty times as fast as asking a `Rim` for every hole.
        """
        from scipy.ndimage import distance_transform_edt

        values = self.values[0]
        if (holes := np.isnan(values)).any():
            steps = [1 if axis is None else np.median(np.diff(axis)) for axis in self.axes]
            values[:] = values[tuple(distance_transform_edt(holes, np.multiply(steps, scales)[::-1], False, True))]


class Rim:
    """The samples of one quantity that border on a hole, with a search for the nearest of them.

    `scales` convert the axes to metres. Samples that are `excluded` [z, y, x] count as holes.
    """

    def __init__(self, raster: Raster, quantity: int, scales: Sequence[float], excluded: Array | None = None) -> None:
        from scipy.ndimage import binary_dilation
        from scipy.spatial import KDTree

        holes = np.isnan(raster.values[quantity])
        if excluded is not None:
            holes |= excluded
        indices = np.nonzero(binary_dilation(holes) & ~holes)
        self._axes = [(n, axis, scales[n]) for n, axis in enumerate(raster.axes) if axis is not None]
        self._tree = KDTree(np.column_stack([axis[indices[2 - n]] * scale for n, axis, scale in self._axes]))
        # An empty tree answers with the index after its last.
        self._values = np.append(raster.values[quantity][indices], np.nan)
        self._indices = indices

    def nearest(self, places: Sequence[Array]) -> Array:
        """Return the value of the nearest sample to each of the `places` [axis][point], or NaN if there is none."""
        return np.asarray(self._values[self._find(places)])

    def spread(self, places: Sequence[Array], loads: Array, sums: Array) -> None:
        """Apply the transpose of `nearest` to the `loads` [point], and add the result to `sums` [z, y, x]."""
        nearest = self._find(places)
        np.add.at(sums, tuple(along[nearest] for along in self._indices), loads)

    def _find(self, places: Sequence[Array]) -> Array:
        points = np.column_stack([places[n].clip(axis[0], axis[-1]) * scale for n, axis, scale in self._axes])
        return np.asarray(self._tree.query(points)[1])


def three(vectors: Array) -> list[Array]:
    """Return x, y and z from two or three coordinates. In 2-D nothing looks at y, so x stands in for it."""
    return [vectors[0], vectors[-2], vectors[-1]]


@compiled
def _interpolate(
    places: tuple[Array, ...],
    middles: Array,
    counts: Array,
    all_nodes: Array,
    inverse_widths: Array,
    stretches: Array,
    guesses: Array,
    values: Array,
    excluded: Array | None,
    nearest: bool,
    reach: float,
    result: Array,
    loads: Array | None,
    sums: Array | None,
) -> int:
    # This is the loop of `Raster.sample`. Its indices are unsigned, which spares the test for negative ones.
    rows, columns = places[0].shape
    starts = np.zeros(columns, np.uint64)
    weights = np.zeros((3, columns))
    one = np.uint64(1)
    steps = np.zeros(3, np.uint64)
    strides = np.ones(4, np.uint64)
    outside = -1
    for axis in range(3):
        strides[axis + 1] = strides[axis] * np.uint64(max(counts[axis], 1))
        steps[axis] = strides[axis] if counts[axis] > 1 else 0
    east = steps[0]
    north = steps[1]
    up = steps[2]
    corner_weights = np.zeros(8)
    indices = np.zeros(8, np.uint64)
    beside_excluded = np.zeros(columns, np.bool_)

    def bilinear(grid: Array, start: np.uint64, x: float, y: float) -> float:
        front = grid[start] + x * (grid[start + east] - grid[start])
        back = grid[start + north] + x * (grid[start + north + east] - grid[start + north])
        return front + y * (back - front)

    for row in range(rows):
        starts[:] = 0
        for axis in range(3):
            if not counts[axis]:
                continue
            points = places[axis]
            middle = middles[axis, row]
            stride = strides[axis]
            last = np.uint64(max(counts[axis] - 2, 0))
            low = all_nodes[axis, 0]
            high = all_nodes[axis, counts[axis] - 1]
            scale = (guesses.shape[1] - 1) / (high - low) if high > low else 0.0
            # A point on a discontinuity in the middle of its element takes the upper side, however it was rounded.
            rounding = 1e-10 * max(abs(low), abs(high))
            broken = stretches[axis, last] > 0
            for column in range(columns):
                point = points[row, column]
                drawn = point + PULL * (middle - point) + rounding
                if not low <= drawn <= high + 2 * rounding:
                    outside = row * columns + column
                at = drawn if nearest else point
                at = min(at, high) if at > low else low
                node = np.uint64(guesses[axis, np.uint64((at - low) * scale)])
                while node < last and at >= all_nodes[axis, node + one]:
                    node += one
                if broken:
                    side = point + reach * (middle - point) + rounding
                    other = node
                    while other < last and side >= all_nodes[axis, other + one]:
                        other += one
                    while other > 0 and max(side, low) < all_nodes[axis, other]:
                        other -= one
                    while stretches[axis, node] < stretches[axis, other]:
                        node += one
                    while stretches[axis, node] > stretches[axis, other]:
                        node -= one
                weight = min(max((at - all_nodes[axis, node]) * inverse_widths[axis, node], 0.0), 1.0)
                weights[axis, column] = np.floor(weight + 0.5) if nearest else weight
                starts[column] += node * stride
        if excluded is not None:  # Numba compiles the usual case apart, without these tests
            for column in range(columns):
                beside_excluded[column] = False
                for level in starts[column], starts[column] + up:
                    for neighbour in level, level + east, level + north, level + north + east:
                        beside_excluded[column] |= excluded[neighbour]
        for quantity in range(len(values)):
            grid = values[quantity]
            for column in range(columns):
                start = starts[column]
                x = weights[0, column]
                y = weights[1, column]
                z = weights[2, column]
                value = bilinear(grid, start, x, y)
                if up:
                    value += z * (bilinear(grid, start + up, x, y) - value)
                if np.isnan(value) or (excluded is not None and beside_excluded[column]):
                    value, total = 0.0, 0.0
                    for corner in range(8):
                        corner_weight = 1.0
                        index = start
                        for axis in range(3):
                            upper = corner >> axis & 1
                            corner_weight *= weights[axis, column] if upper else 1 - weights[axis, column]
                            index += steps[axis] * np.uint64(upper)
                        if excluded is not None and excluded[index]:
                            corner_weight = 0.0
                        corner_weights[corner], indices[corner] = (
                            corner_weight if corner_weight > SLIGHT else 0.0,
                            index,
                        )
                        if corner_weight > SLIGHT:
                            value = value + corner_weight * grid[index]
                            total = total + corner_weight
                    value = value / total if total else np.nan
                    if loads is not None and sums is not None and not np.isnan(value):
                        for corner in range(8):
                            sums[quantity, indices[corner]] += (
                                loads[quantity, row, column] * corner_weights[corner] / total
                            )
                elif loads is not None and sums is not None:
                    load = loads[quantity, row, column]
                    for at_level, part in (start, load - z * load), (start + up, z * load):
                        back = y * part
                        front = part - back
                        sums[quantity, at_level] += front - x * front
                        sums[quantity, at_level + east] += x * front
                        sums[quantity, at_level + north] += back - x * back
                        sums[quantity, at_level + north + east] += x * back
                result[quantity, row, column] = value
    return outside
