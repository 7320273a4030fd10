"""Conversion between longitude and latitude on WGS 84 and the mesh's x and y."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.config.schema import Config

EARTH_RADIUS = 6371e3
"""The Earth's mean radius, in m."""
METRES_PER_DEGREE = EARTH_RADIUS * np.pi / 180
"""The length of one degree of a great circle, in m."""
MAX_DISTORTION = 0.01


class Geography:
    """A map projection, which ties the mesh's x and y in m to longitudes and latitudes in degrees."""

    def __init__(self, crs: Any) -> None:
        import pyproj  # slow to import, and most runs have no use for it

        self.crs = pyproj.CRS(crs)
        self._degrees = pyproj.Transformer.from_crs("EPSG:4326", self.crs, always_xy=True)
        self._globe = pyproj.Geod(ellps="WGS84")

    @classmethod
    def about(cls, latitude: float, longitude: float) -> "Geography":
        """Return the transverse Mercator projection whose origin is at this point."""
        return cls({"proj": "tmerc", "lat_0": latitude, "lon_0": longitude, "k": 1, "datum": "WGS84", "units": "m"})

    def to_metres(self, longitude: ArrayLike, latitude: ArrayLike) -> Array:
        """Project degrees to positions [(x, y), ...] in m. A point that the projection cannot reach is infinite."""
        return np.array(self._degrees.transform(np.asarray(longitude, float), np.asarray(latitude, float)))

    def to_degrees(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Convert positions in m to [(longitude, latitude), ...] in degrees."""
        return np.array(self._degrees.transform(np.asarray(x, float), np.asarray(y, float), direction="INVERSE"))

    def rotations(self, positions: Array) -> Array:
        """Return the rotation matrices [point, 3, 3] at `positions` [point, axis].

        The columns of each matrix are true east, north and up, in the mesh's axes.
        """
        longitude, latitude = self.to_degrees(positions[:, 0], positions[:, 1])
        northward = self.to_metres(longitude, latitude + 1e-5) - self.to_metres(longitude, latitude - 1e-5)
        angles = np.arctan2(*northward)
        cosine = np.cos(angles)
        sine = np.sin(angles)
        zero = np.zeros(len(angles))
        return np.moveaxis(np.array([[cosine, sine, zero], [-sine, cosine, zero], [zero, zero, zero + 1]]), 2, 0)

    def stretches(self, points: Array) -> Array:
        """Return the projection's largest and smallest scale factor [point, 2] at `points` [point, axis].

        A scale factor is the length on the map of one metre on the ground. Both are negative if the map is a mirror
        image. They are the singular values of the projection's Jacobian, from steps of 100 m east and north.
        """
        longitude, latitude = self.to_degrees(points[:, 0], points[:, 1])
        ends = (
            self._globe.fwd(longitude, latitude, np.full(len(points), azimuth), np.full(len(points), 100.0))
            for azimuth in (90.0, 0.0)
        )
        offsets = [(self.to_metres(*end[:2]) - self.to_metres(longitude, latitude)).T for end in ends]
        jacobians = np.array(offsets).swapaxes(0, 1) / 100
        jacobians = np.where(np.isfinite(jacobians), jacobians, 0)
        return np.linalg.svd(jacobians, compute_uv=False) * np.sign(np.linalg.det(jacobians))[:, None]

    def distances(self, start: Array, ends: Array) -> Array:
        """Return the distances in m along the ellipsoid, from `start` [(x, y)] to `ends` [point, (x, y)]."""
        return self._geodesics(start[:, None], ends.T)[1]

    def bearing(self, start: Array, end: Array) -> Array:
        """Return the azimuth of `end` as seen from `start` [(x, y), point], in degrees clockwise from true north."""
        return self._geodesics(start, end)[0] % 360

    def _geodesics(self, start: Array, end: Array) -> tuple[Array, Array]:
        """Return the azimuths in degrees and the lengths in m of the geodesics between positions [(x, y), point]."""
        start, end = np.broadcast_arrays(start, end)
        azimuths, _, lengths = self._globe.inv(*self.to_degrees(*start), *self.to_degrees(*end))
        return np.asarray(azimuths), np.asarray(lengths)


def find_geography(config: Config) -> Geography | None:
    """Return the configuration's map projection, or None if it has none.

    Without a `geography` section, a mesh whose extent is in degrees gets a projection about its middle.
    """
    given = config.geography
    if given is None:
        middle = config.mesh.middle_in_degrees
        return Geography.about(*middle) if middle else None
    if given.crs is None:
        return Geography.about(given.latitude or 0.0, given.longitude or 0.0)
    import pyproj

    try:
        geography = Geography(given.crs)
    except pyproj.exceptions.ProjError:
        raise config.error(("geography", "crs"), f"{given.crs!r} is not a known coordinate system") from None
    if not geography.crs.is_projected or any(axis.unit_conversion_factor != 1 for axis in geography.crs.axis_info):
        cause = f"{geography.crs.name} is not a projection in metres; for degrees, give latitude and longitude instead"
        raise config.error(("geography", "crs"), cause)
    return geography


def check_distortion(config: Config, geography: Geography, points: Array) -> None:
    """Refuse a map on which the distances between the mesh's `points` are not those on the ground."""
    low, high = points[:, :2].min(axis=0), points[:, :2].max(axis=0)
    samples = low + (high - low) * np.indices((3, 3)).reshape(2, -1).T / 2  # 3 × 3 points over the bounding box
    stretches = geography.stretches(samples)
    worst = stretches.flat[np.abs(stretches - 1).argmax()]
    place = ("geography",) if config.geography else ("mesh",)
    if worst < 0:
        raise config.error(place, f"{geography.crs.name} is a mirror image, and x and y must be east and north")
    if abs(worst - 1) > MAX_DISTORTION:
        raise config.error(
            place,
            f"on this mesh the projection makes 1 km on the ground {worst:.3f} km, and travel times would be as far "
            f"off; the limit is {MAX_DISTORTION:.0%}. Use a projection centred on the mesh, or a smaller mesh",
        )
