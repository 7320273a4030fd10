"""Fill the holes of a model's grid with the nearest value."""

from collections.abc import Sequence

import numpy as np

from sem.arrays import Array
from sem.model.raster import Raster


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
