"""What a terrain file holds around the mesh, and the values between its points."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sem.arrays import Array, single_threaded_blas
from sem.meshing.terrain.clues import Clue
from sem.meshing.terrain.frame import Frame, TerrainError

ROUNDING = 0.01
"""A grid covers this share of a cell beyond its last point, since files round their positions."""
NO_DATA = (-9999, -32767, -32768, -99999)
"""What programs write in holes, often without declaring it."""
NO_DATA_UNPACKED = (9999, 32767, 65535, 99999, 999999, -999999)
"""These are marks too, but packed values often reach the highest number of their type."""
HIGHEST = 1e7
"""No height on Earth comes near this many metres, but other marks for holes do."""


def with_holes(values: Array, scale: float = 1, offset: float = 0) -> Array:
    """NaN in place of undeclared marks. `scale` and `offset` have unpacked the values, and perhaps marks with them."""
    marked = np.isin(values, NO_DATA + NO_DATA_UNPACKED) | (abs(values) > HIGHEST)
    if scale and (scale, offset) != (1, 0):
        marked |= np.isin(np.round((np.where(marked, 0, values) - offset) / scale, 1), NO_DATA)
    return np.where(marked, np.nan, values)


class GriddedSamples:
    """`values` [along x, along y] on rising `axes`, NaN in holes. A pixel reaches half a cell beyond its middle."""

    def __init__(self, frame: Frame, axes: list[Array], values: Array, pixels: bool = False) -> None:
        self._frame, self._axes, self.values = frame, axes, values
        if min(values.shape) < 2:
            raise TerrainError("it has fewer than two positions along an axis near the mesh")
        reach = ROUNDING + 0.5 * pixels
        self._bounds = np.array(
            [(axis[0] - reach * (axis[1] - axis[0]), axis[-1] + reach * (axis[-1] - axis[-2])) for axis in axes]
        )

    def holes(self) -> Array:
        """[axis, hole], in the mesh's x and y."""
        found = np.nonzero(np.isnan(self.values))
        return self._frame.to_mesh(np.array([axis[index] for axis, index in zip(self._axes, found, strict=True)]))

    def covers(self, places: Array) -> Array:
        own = self._frame.to_file(places)
        return np.asarray(((self._bounds[:, :1] <= own) & (own <= self._bounds[:, 1:])).all(axis=0))

    def fill(self) -> None:
        from scipy.ndimage import distance_transform_edt

        if (holes := np.isnan(self.values)).any():
            steps = [np.median(np.diff(axis)) for axis in self._axes]
            if self._frame.in_degrees:
                steps[0] *= np.cos(np.radians(self._axes[1].mean()))
            self.values = self.values[tuple(distance_transform_edt(holes, steps, False, True))]

    def at(self, places: Array) -> Array:
        """Linear along each axis, and level beyond the edge. NaN beside a hole."""
        lows, shares = [], []
        for axis, own in zip(self._axes, self._frame.to_file(places), strict=True):
            index = np.interp(own, axis, np.arange(len(axis)))
            lows.append(np.minimum(index.astype(int), len(axis) - 2))
            shares.append(index - lows[-1])
        result = np.zeros(places.shape[1])
        for corner in np.ndindex((2,) * len(lows)):
            weights = np.prod(
                [share if side else 1 - share for share, side in zip(shares, corner, strict=True)], axis=0
            )
            values = self.values[tuple(low + side for low, side in zip(lows, corner, strict=True))]
            result += np.where(np.isnan(values) & (weights < 1e-9), 0, weights * values)
        return result


class Scatter:
    """`values` at `places` [(x, y), point] of the mesh, joined by triangles."""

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
            raise TerrainError("its points do not span an area") from None
        # The first use solves a tiny system for each triangle. On a busy machine, threads make that ten times slower.
        with single_threaded_blas():
            self._inside(self._middle[:, None])

    def holes(self) -> Array:
        return self._holes

    def covers(self, places: Array) -> Array:
        return ~np.isnan(self._inside(places))

    def fill(self) -> None:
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
    span: Array
    """[axis, (low, high)] of the whole file, in its own positions."""
    clues: list[Clue]
    """What the file says of its values."""
    system: Any
    """The `pyproj.CRS` of its positions, or None if it has none."""
