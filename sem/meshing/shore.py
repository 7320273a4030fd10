"""Where a sea ends beside land.

Elements cannot thin out to nothing, so the water ends in a low wall, on tiles that are smaller than the elements. Water
that shallow holds almost no pressure, so the wall is free, as the water's top is.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from sem.accuracy.target import Target
from sem.arrays import Array
from sem.meshing.size_field import SizeField
from sem.meshing.stack import Stack

DEPTHS = 1 / np.geomspace(8, 64, 10)
"""The least depths of water that are tried, as fractions of the size of the elements at the shore."""
LOADING = 0.4
"""Water of depth d slows a surface wave of wavenumber k by about this times k d. It allows for the tiles' steps."""
WIDEST_TILE, NARROWEST_TILE = 1 / 2, 1 / 8
"""The limits of a tile's width, as fractions of that size."""
MAX_TILES = 2**24


class Shallows(NamedTuple):
    least_depth: float
    """The depth in m of the shallowest water that is meshed."""
    tile_width: float


def find_shallows(stack: Stack, target: Target, field: SizeField, points: Array) -> Shallows:
    """Decide where the water ends.

    The water that is left out may shift a surface wave's phase by half the tolerance, along nearly any line of the
    lattice. No source or receiver among the `points` [point, axis] is left without its water.
    """
    lengths = stack.area.lengths
    probed = stack.levels.probed
    side = round(probed.shape[1] ** (1 / len(lengths)))
    depths = (probed[0] - probed[1]).reshape((side,) * len(lengths))
    on_ground = field.smooth[..., np.searchsorted(field.bands, 1)]
    at_shore = abs(field.surfaces[..., 0] - field.surfaces[..., 1] - on_ground / 2) < on_ground / 2
    size = float(np.quantile(on_ground[at_shore] if at_shore.any() else on_ground, 0.1))
    wavenumber = target.spectrum.typical * field.edge_time / size
    for least in size * DEPTHS:
        omitted = np.where(depths < least, depths, 0)
        along = (np.quantile(omitted.sum(axis=axis), 0.9) * length / side for axis, length in enumerate(lengths))
        if LOADING * wavenumber**2 * max(along) < target.tolerance / 2:
            break
    top, floor = stack.heights(stack.area.at(stack.area.fractions(points[:, :-1].T).clip(0, 1)))[:2]
    afloat = (top - floor)[(points[:, -1] > floor + size * DEPTHS[-1] / 8) & (top > floor)]
    least = min(least, depths.max() / 2, max(afloat.min(initial=np.inf) / 2, size * DEPTHS[-1] / 4))
    slopes = np.linalg.norm([np.gradient(depths, length / side, axis=n) for n, length in enumerate(lengths)], axis=0)
    slope = np.median(slopes[(depths > 0) & (depths <= max(2 * least, depths[depths > 0].min()))])
    return Shallows(float(least), float(np.clip(least / (slope + 1e-9), NARROWEST_TILE * size, WIDEST_TILE * size)))


class Shore:
    """The tiles that are wet, which divide a lattice of `counts` cells evenly. Boxes are as in `SizeField.in_boxes`."""

    def __init__(self, stack: Stack, shallows: Shallows, counts: Array) -> None:
        halvings = np.round(np.log2(stack.area.lengths / counts / shallows.tile_width)).clip(0)
        self._counts = (counts * 2**halvings).astype(int)
        while self._counts.prod() > MAX_TILES and (self._counts > counts).any():
            self._counts = np.maximum(self._counts // 2, counts)
        top, floor = stack.heights(stack.area.nodes(tuple(self._counts.tolist())))[:2]
        wet = top - floor >= shallows.least_depth
        for axis in range(wet.ndim):
            wet = np.delete(wet, 0, axis) & np.delete(wet, -1, axis)
        while wet.ndim == 2:  # tiles that meet only at a corner would pinch the water's outline
            diagonal = (wet[:-1, :-1] == wet[1:, 1:]) & (wet[1:, :-1] == wet[:-1, 1:]) & (wet[:-1, :-1] != wet[1:, :-1])
            if not diagonal.any():
                break
            wet[:-1, :-1] &= ~diagonal
            wet[1:, :-1] &= ~diagonal
        self._sums = np.pad(wet, (1, 0)).astype(np.int32)
        for axis in range(wet.ndim):
            np.cumsum(self._sums, axis, out=self._sums)

    def too_wide(self, low: Array, high: Array) -> Array:
        """Return which [box, horizontal axis] to halve, so that the boxes along the shore are single tiles."""
        fraction = self._wet_fraction(low, high, 1)
        near = (fraction > 0) & (fraction < 1) & (low[:, -1] <= 1 + 1e-9)
        return np.asarray(near[:, None] & ((high - low)[:, :-1] * self._counts > 1.5))

    def is_dry(self, low: Array, high: Array) -> Array:
        """Return whether each box lies in the sea's layer, but over dry tiles."""
        return np.asarray((high[:, -1] <= 1 + 1e-9) & (self._wet_fraction(low, high, 0) == 0))

    def _wet_fraction(self, low: Array, high: Array, margin: int) -> Array:
        """Return the fraction of wet tiles under each box, and within `margin` tiles of it."""
        start = (np.floor(low[:, :-1] * self._counts + 1e-6) - margin).clip(0).astype(int)
        end = np.minimum(np.ceil(high[:, :-1] * self._counts - 1e-6) + margin, self._counts).astype(int)
        wet = sum(
            (-1) ** sum(at_start) * self._sums[*np.where(at_start, start, end).T]
            for at_start in product((False, True), repeat=len(self._counts))
        )
        return np.asarray(wet / (end - start).prod(axis=1))
