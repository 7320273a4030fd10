"""Smaller elements around sources that have a receiver in their near field."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sem.accuracy import formulas
from sem.accuracy.spectrum import maps_surface, records_gradients
from sem.accuracy.target import AIM, Target
from sem.acquisition.positions import BELOW_GROUND, BELOW_SURFACE, GivenPositions
from sem.arrays import Array
from sem.geography import Geography

MAX_SOURCES = 16
"""With more point sources than this, over all shots, none is refined. A survey's nearest traces are not worth it."""
MAX_HALVINGS = 5
"""A receiver that is nearer to a source than this many halvings of an element can serve, is passed over."""
AROUND = 1.0
"""The small elements reach this many of their edges from the source."""
Heights = Callable[[Array], tuple[Array, Array]]
"""Takes positions [point, horizontal axis], and returns the heights of the top and of the ground there."""
Local = Callable[[Array], tuple[Array, Array, Array]]
"""Takes positions [point, axis], and returns the size of the elements, vp/vs, and whether it is a fluid."""


def rough_positions(given: GivenPositions, geography: Geography | None, heights: Heights) -> Array:
    """Return the positions [point, axis] before there is a mesh. Any that are not finite are left out."""
    horizontal = given.horizontal(geography)
    known = np.isfinite(horizontal).all(axis=1) & np.isfinite(given.vertical)
    if not known.any():
        return np.zeros((0, horizontal.shape[1] + 1))
    top, ground = heights(horizontal[known])
    kinds, vertical = given.kinds[known], given.vertical[known]
    z = np.select([kinds == BELOW_SURFACE, kinds == BELOW_GROUND], [top - vertical, ground - vertical], vertical)
    return np.column_stack([horizontal[known], z])


class _Zone(NamedTuple):
    """A source that needs smaller elements, as do the receivers in the box between the corners `low` and `high`."""

    source: Array
    edge: float
    """The longest edge in m at the source."""
    distance: float
    """A receiver must be this many edges from the source."""
    low: Array
    high: Array


class NearSources:
    def __init__(
        self, target: Target, degree: int, geography: Geography | None, heights: Heights, local: Local
    ) -> None:
        self._zones: list[_Zone] = []
        config = target.config
        if not target.is_attainable or not 0 < sum(len(shot.sources.points) for shot in target.listings) <= MAX_SOURCES:
            return
        distances = np.geomspace(0.05, 20, 200)  # in edges of the source's element
        for shot in target.listings:
            sources = rough_positions(shot.sources.given_positions, geography, heights)
            if not len(sources):
                continue
            receivers = rough_positions(shot.stations.given_positions, geography, heights)
            if maps_surface(config):
                receivers = np.vstack([receivers, np.column_stack([sources[:, :-1], heights(sources[:, :-1])[1]])])
            for source, position, size, ratio, fluid in zip(
                shot.sources.points, sources, *local(sources), strict=False
            ):
                singular = (bool(source.moment_tensor) and not fluid) | records_gradients(config, fluid)
                errors = formulas.near_field_error(degree, config.dimension, distances, ratio, singular)
                needed = distances[errors > AIM * target.tolerance / 2].max()
                edges = np.linalg.norm(receivers - position, axis=1) / needed
                if (near := (size / 2**MAX_HALVINGS < edges) & (edges < size)).any():
                    places = receivers[near]
                    self._zones.append(_Zone(position, edges[near].min(), needed, places.min(0), places.max(0)))

    def sizes(self, low: Array, high: Array) -> Array:
        """Return the longest edge in m for each of the boxes with the corners `low` and `high` [box, axis]."""
        sizes = np.full(len(low), np.inf)
        for zone in self._zones:
            near = ((low - AROUND * zone.edge < zone.source) & (zone.source < high + AROUND * zone.edge)).all(axis=1)
            np.minimum(sizes, zone.edge, out=sizes, where=near)
            first, last = np.maximum(low - zone.edge / 8, zone.low), np.minimum(high + zone.edge / 8, zone.high)
            distances = np.linalg.norm(np.clip(zone.source, first, last) - zone.source, axis=1)
            among_receivers = (first <= last).all(axis=1)
            np.minimum(sizes, np.maximum(distances / zone.distance, zone.edge), out=sizes, where=among_receivers)
        return sizes

    @property
    def positions(self) -> list[Array]:
        return [zone.source for zone in self._zones]
