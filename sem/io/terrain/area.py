"""The horizontal extent of the mesh."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.geography import Geography
from sem.mesh.mesh import format_position


def limits_of(places: Iterable[Array]) -> Array:
    """Return the limits [axis, (low, high)] of the positions along each axis."""
    return np.array([(along.min(), along.max()) for along in places])


@dataclass(frozen=True, eq=False)
class Area:
    rectangle: Array
    """The limits of the mesh in m before it is turned, as [horizontal axis, (low, high)]."""
    geography: Geography | None
    azimuth: float = 0.0
    """The rectangle is turned clockwise about its middle by this many degrees."""

    @property
    def dimension(self) -> int:
        """The number of horizontal axes, which is 1 for a 2-D mesh."""
        return len(self.rectangle)

    @property
    def lengths(self) -> Array:
        return self.rectangle[:, 1] - self.rectangle[:, 0]

    @property
    def middle(self) -> Array:
        return np.asarray(self.rectangle.mean(axis=1))

    def nodes(self, counts: tuple[int, ...]) -> Array:
        """Return the corners [horizontal axis, along x, along y] of a lattice of `counts` cells. 2-D has no y."""
        lines = [np.linspace(low, high, count + 1) for (low, high), count in zip(self.rectangle, counts, strict=True)]
        return self._turned(np.array(np.meshgrid(*lines, indexing="ij")), self.azimuth)

    def at(self, fractions: Array) -> Array:
        """Return the positions [horizontal axis, ...] at these fractions of the way along the rectangle's sides."""
        low, high = self.rectangle.T
        return self._turned((low * (1 - fractions.T) + high * fractions.T).T, self.azimuth)

    def fractions(self, places: Array) -> Array:
        """Return the inverse of `at`."""
        return np.asarray(((self._turned(places, -self.azimuth).T - self.rectangle[:, 0]) / self.lengths).T)

    def _turned(self, places: Array, degrees: float) -> Array:
        if not degrees:
            return places
        cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return np.asarray(((places.T - self.middle) @ [[cosine, -sine], [sine, cosine]] + self.middle).T)

    def test_points(self) -> Array:
        """Return points [horizontal axis, point] that are spread over the area and along its edge."""
        return self.nodes((64,) * self.dimension).reshape(self.dimension, -1)

    def holds(self, places: Array) -> Array:
        """Return whether each of `places` [horizontal axis, point] lies inside the area or on its edge."""
        places = self._turned(places, -self.azimuth)
        return np.asarray(((self.rectangle[:, :1] <= places) & (places <= self.rectangle[:, 1:])).all(axis=0))

    def describe(self, place: Array) -> str:
        """Return a horizontal position as text for a message, also in degrees if the run has a projection."""
        if len(place) == 1:
            return f"x = {place[0]:.9g}"
        text = f"(x, y) = {format_position(place.round(3))}"
        if self.geography is None:
            return text
        longitude, latitude = self.geography.to_degrees(*place)
        return f"{text}, longitude {longitude:.5f}, latitude {latitude:.5f}"


def find_area(config: Config, geography: Geography | None) -> Area:
    """Return the area of `mesh.extent`. An extent in degrees gives the rectangle that encloses its projection."""
    extent = config.mesh.extent
    assert extent is not None
    if extent.degrees is None:
        return Area(
            np.array([interval for interval in (extent.x, extent.y) if interval]), geography, extent.azimuth or 0.0
        )
    assert geography is not None
    # Parallels and meridians bend, so the corners alone would not do.
    places = geography.to_metres(*np.meshgrid(*(np.linspace(*ends, 101) for ends in extent.degrees))).reshape(2, -1)
    if not np.isfinite(places).all():
        raise config.error(("mesh", "extent"), f"it lies beyond the reach of the projection, {geography.crs.name}")
    return Area(limits_of(places), geography, extent.azimuth or 0.0)
