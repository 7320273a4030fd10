"""A gridded model in SI units on rising axes, of which any part can be read."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from sem.arrays import Array
from sem.config.models import Units
from sem.input_files import FileError
from sem.io.models import units
from sem.io.models.contents import MAX_VALUES, GridAxis, ModelContents
from sem.raster import Raster

DIRECTIONS = {"x": 0, "longitude": 0, "y": 1, "latitude": 1, "z": 2, "depth": 2}
LAYOUTS = {2: [[], ["x"]], 3: [[], ["x", "y"], ["latitude", "longitude"]]}
DEEPEST = 6.4e6
"""No depth or height can exceed this, in metres. It is about the Earth's radius."""
SLAB = 2**24
"""So many values are read at a time."""


@dataclass(frozen=True, eq=False)
class AxisSamples:
    """One axis of a grid, in rising order and in metres or degrees. Depths have become heights."""

    name: str
    positions: Array
    indices: Array
    """This is the index of each position in the file's axis."""
    unit_stated: bool

    def __str__(self) -> str:
        low, high = np.sort(self.positions[[0, -1]] * (-1 if self.name == "depth" else 1)) + 0.0
        return f"{self.name} from {low:.9g} to {high:.9g}{' m' if self.name in units.KINDS else '°'}"


class Volume:
    """A model's grid with its units resolved. `lines` holds its east, north and vertical axis, or None if absent."""

    def __init__(self, contents: ModelContents, given: Units | None, dimension: int) -> None:
        self.contents, self._given = contents, given
        horizontal = sorted(name for name in contents.axes if DIRECTIONS[name] < 2)
        if horizontal not in LAYOUTS[dimension] or len(contents.axes) != len(horizontal) + 1:
            needs = "x, or none" if dimension == 2 else "x and y, or longitude and latitude, or none"
            raise FileError(
                f"its axes are {', '.join(contents.axes) or 'none'}, but a {dimension}-D run needs z or depth, and "
                f"beside it {needs}"
            )
        lines = {DIRECTIONS[name]: _line(name, axis, given) for name, axis in contents.axes.items()}
        self.lines = [lines.get(direction) for direction in range(3)]
        self.in_degrees = "longitude" in horizontal

    def jumps(self) -> Array:
        """Return the heights of the discontinuities, which are those that the vertical axis lists twice."""
        assert self.lines[2]
        heights = self.lines[2].positions
        return np.asarray(heights[1:][np.diff(heights) == 0])

    def factor(self, key: str) -> float | None:
        """Return the factor that converts a property to SI units, or None if its unit is nowhere given."""
        return units.factor(key, self.contents.properties[key].unit, self._given)

    def length_factor(self, name: str) -> float | None:
        """Return the same factor for an axis."""
        return units.axis_factor(name, self.contents.axes[name], self._given)

    def shape(self, key: str) -> tuple[int, ...]:
        """Return a property's shape in the file."""
        return self.contents.properties[key].shape

    def cuts(self, low: Array, high: Array) -> list[slice]:
        """Return the slice of each axis that covers the box from `low` to `high`, with a margin of two samples."""
        return [_cut(line, *ends) for line, *ends in zip(self.lines, low, high, strict=True)]

    def part(self, keys: list[str], cuts: list[slice]) -> Raster:
        """Read the properties `keys` within the `cuts`, in SI units and single precision. Infinities become holes."""
        indices = [line.indices[cut] if line else np.zeros(1, int) for line, cut in zip(self.lines, cuts, strict=True)]
        shape = len(keys), *(len(along_axis) for along_axis in reversed(indices))
        if math.prod(shape) > MAX_VALUES:
            raise FileError(f"the mesh needs {math.prod(shape):,} of its values, and the limit is {MAX_VALUES:,}")
        values = np.empty(shape, np.float32)
        for key, target in zip(keys, values, strict=True):
            stored = self.contents.properties[key]
            factor = self.factor(key) or 1.0
            directions = [DIRECTIONS[name] for name in stored.axes]
            view = in_file_order(target, stored.axes)  # so that the file is read in slabs along its slowest axis
            longest_runs = [max(1, SLAB // view[0].size), *view.shape[1:]]
            for runs in product(
                *(index_runs(indices[n], size) for n, size in zip(directions, longest_runs, strict=True))
            ):
                places, parts, steps = zip(*runs, strict=True)
                with np.errstate(over="ignore"):
                    np.multiply(stored.read(parts)[steps], factor, out=view[places], casting="unsafe")
            if (infinite := np.isinf(target)).any():
                target[infinite] = np.nan
        axes = [line.positions[cut] if line else None for line, cut in zip(self.lines, cuts, strict=True)]
        return Raster(axes, values)


def in_file_order(values: Array, axes: tuple[str, ...]) -> Array:
    """Return a view of `values` [z, y, x] that has these `axes`, in their order."""
    directions = [DIRECTIONS[name] for name in axes]
    absent = sorted({0, 1, 2} - set(directions))
    return values.T.transpose(*absent, *directions)[(0,) * len(absent)]


def _line(name: str, axis: GridAxis, given: Units | None) -> AxisSamples:
    """Check a file's axis, convert it to metres unless it is in degrees, and put it in rising order."""
    factor = units.axis_factor(name, axis, given)
    positions = axis.values
    if not len(positions) or not np.isfinite(positions).all():
        raise FileError(f"its axis {name} is empty, or has entries that are not finite numbers")
    if name == "longitude":
        positions = np.unwrap(positions, period=360) if (np.diff(np.sign(np.diff(positions)))).any() else positions
    elif name == "latitude" and np.abs(positions).max() > 90:
        raise FileError(f"its latitudes reach {np.abs(positions).max():g}; are they swapped with the longitudes?")
    steps = np.diff(positions) * (np.sign(positions[-1] - positions[0]) or 1)
    for index in np.flatnonzero(steps < 0)[:1]:
        raise FileError(f"{name} turns back from {positions[index]:.9g} to {positions[index + 1]:.9g}; sort the axis")
    for index in np.flatnonzero((steps[1:] == 0) & (steps[:-1] == 0))[:1]:
        raise FileError(f"{name} {positions[index]:.9g} is listed three times; a discontinuity has only two sides")
    positions = (positions * (factor or 1.0) * (-1 if name == "depth" else 1)).round(9)
    if DIRECTIONS[name] == 2 and factor and np.abs(positions).max() > DEEPEST:
        raise FileError(
            f"its {name} reaches {np.abs(positions).max() / 1000:,.0f} km, more than the Earth's radius; "
            "correct the unit with units: {length: ...}"
        )
    indices = np.arange(len(positions))[:: 1 if positions[-1] >= positions[0] else -1]
    positions = positions[indices]
    if name == "longitude" and len(steps) and 360 - np.ptp(positions) <= 1.01 * np.abs(steps).max():
        # It goes round the globe, so it is carried on past both ends.
        once = positions < positions[0] + 360 - 1e-6
        positions = np.add.outer([-360, 0, 360], positions[once]).ravel()
        indices = np.tile(indices[once], 3)
    return AxisSamples(name, positions, indices, factor is not None)


def _cut(line: AxisSamples | None, low: float, high: float) -> slice:
    if line is None:
        return slice(0, 1)
    start = np.searchsorted(line.positions, low, "left")
    stop = np.searchsorted(line.positions, high, "right")
    return slice(max(start - 2, 0), min(stop + 2, len(line.positions)))


def index_runs(indices: Array, longest: int) -> list[tuple[slice, slice, slice]]:
    """Split `indices` into runs of consecutive numbers, each at most `longest` long.

    For each run, return three slices: its place in `indices`, its part of the file's axis, and one that reverses that
    part if the run falls.
    """
    breaks = {*range(0, len(indices), longest), *np.flatnonzero(np.abs(np.diff(indices)) != 1) + 1, len(indices)}
    runs = []
    for start, stop in pairwise(sorted(breaks)):
        first = int(indices[start])
        last = int(indices[stop - 1])
        direction = slice(None, None, 1 if last >= first else -1)
        runs.append((slice(start, stop), slice(min(first, last), max(first, last) + 1), direction))
    return runs
