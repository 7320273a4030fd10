"""What a terrain file holds around the mesh, and the values between its points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sem.arrays import Array, single_threaded_blas
from sem.input_files import FileError
from sem.io.terrain.area import Area
from sem.io.terrain.clues import Clue
from sem.io.terrain.frame import Frame
from sem.raster import Raster

ROUNDING = 0.01
"""A grid covers this fraction of a cell beyond its last point, since files round their positions."""
NO_DATA = (-9999, -32767, -32768, -99999)
"""The no-data values that programs write in holes, often without declaring them."""
NO_DATA_UNPACKED = (9999, 32767, 65535, 99999, 999999, -999999)
"""No-data values that count only after unpacking, since packed values often reach their type's highest number."""
HIGHEST = 1e7
"""No height on Earth comes near this many metres, but other no-data values do."""


def with_holes(values: Array, scale: float = 1, offset: float = 0) -> Array:
    """Return the values with NaN in place of undeclared no-data values.

    `scale` and `offset` were used to unpack the values, and may have changed the no-data values too.
    """
    marked = np.isin(values, NO_DATA + NO_DATA_UNPACKED) | (abs(values) > HIGHEST)
    if scale and (scale, offset) != (1, 0):
        marked |= np.isin(np.round((np.where(marked, 0, values) - offset) / scale, 1), NO_DATA)
    return np.where(marked, np.nan, values)


class GriddedSamples:
    """The part of a file's grid that lies around the mesh, as `values` [along x, along y] with NaN in holes.

    `positions` are the whole grid's along each axis, and `read` gives its values for one slice along each. `packing` is
    the scale and the offset for `with_holes`. A grid of `pixels` reaches half a cell beyond its outermost positions.
    """

    def __init__(
        self,
        frame: Frame,
        positions: Sequence[Array],
        read: Callable[[tuple[slice, ...]], Array],
        packing: tuple[float, float] = (1, 0),
        pixels: bool = False,
    ) -> None:
        picks, axes = zip(*map(frame.window, range(2), positions), strict=True)
        block = read(tuple(slice(indices.min(), indices.max() + 1) for indices in picks))
        values = with_holes(block[np.ix_(*(indices - indices.min() for indices in picks))].astype(float), *packing)
        if min(values.shape) < 2:
            raise FileError("it has fewer than two positions along an axis near the mesh")
        self._frame, self._axes = frame, axes
        self._raster = Raster([*axes, None, None][:3], np.array(values.T, order="C", ndmin=4))
        self.values = self._raster.values.reshape(values.T.shape).T
        reach = ROUNDING + 0.5 * pixels
        bounds = [(axis[0] - reach * (axis[1] - axis[0]), axis[-1] + reach * (axis[-1] - axis[-2])) for axis in axes]
        self._reach = Area(np.array(bounds), None)

    def holes(self) -> Array:
        """Return the positions of the holes in the mesh's x and y, as [axis, hole]."""
        indices = np.nonzero(np.isnan(self.values))
        return self._frame.to_mesh(np.array([axis[index] for axis, index in zip(self._axes, indices, strict=True)]))

    def covers(self, places: Array) -> Array:
        return self._reach.holds(self._frame.to_file(places))

    def fill(self) -> None:
        """Give each hole the nearest known value."""
        narrowing = np.cos(np.radians(self._axes[1].mean())) if self._frame.in_degrees else 1
        self._raster.fill_holes((narrowing, 1, 1))

    def at(self, places: Array) -> Array:
        """Interpolate linearly along each axis at `places` [horizontal axis, point] of the mesh.

        The result is constant beyond the grid's edge, and NaN beside a hole.
        """
        points = self._frame.to_file(places)[[0, -1, -1], :, None]  # the raster ignores those of its absent axes
        return self._raster.sample(list(points))[0].ravel()


class Scatter:
    """Scattered `values` at `places` [(x, y), point] of the mesh, interpolated linearly over triangles."""

    def __init__(self, places: Array, values: Array) -> None:
        from scipy.interpolate import LinearNDInterpolator
        from scipy.spatial import KDTree, QhullError

        known = ~np.isnan(values)
        self._holes = places[:, ~known]
        self.values = values[known]
        self._filled = False
        self._middle = places.mean(axis=1)
        points = places.T[known] - self._middle
        try:
            self._linear = LinearNDInterpolator(points, self.values)
            self._tree = KDTree(points)
        except (QhullError, ValueError):
            raise FileError("its points do not span an area") from None
        # The first use solves a tiny system for each triangle. On a busy machine, threads make that ten times slower.
        with single_threaded_blas():
            self._inside(self._middle[:, None])

    def holes(self) -> Array:
        return self._holes

    def covers(self, places: Array) -> Array:
        return ~np.isnan(self._inside(places))

    def fill(self) -> None:
        """Make `at` take the nearest known value outside the triangles."""
        self._filled = True

    def at(self, places: Array) -> Array:
        result = self._inside(places)
        if self._filled and (outside := np.isnan(result)).any():
            result[outside] = self.values[self._tree.query(places.T[outside] - self._middle)[1]]
        return result

    def _inside(self, places: Array) -> Array:
        return self._linear((places.T - self._middle) * (1 - 1e-12))  # drawn in, so that the outline counts


@dataclass(frozen=True, eq=False)
class TerrainContents:
    samples: GriddedSamples | Scatter
    positions: Sequence[Array]
    """The positions of the whole file along each axis, in its own coordinates."""
    clues: list[Clue]
    """What the file says of its values."""
    system: Any
    """The `pyproj.CRS` of its positions, or None if it has none."""
