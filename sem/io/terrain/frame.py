"""Conversion between the mesh's x and y and a terrain file's positions."""

import math
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError
from sem.io.gridded.projection import known_system
from sem.io.terrain.area import Area, limits_of

DEGREES = "EPSG:4326"


def coordinate_system(crs: Any) -> Any:
    """Return the `pyproj.CRS` for a name, a code or a definition."""
    if (system := known_system(DEGREES if str(crs).lower() == "degrees" else crs)) is None:
        raise FileError(f"{str(crs)[:60]!r} is not a known coordinate system")
    return system


class Frame:
    """The conversion between the mesh's horizontal coordinates and a file's.

    `crs` is the file's coordinate system, or None if its positions are the mesh's own.
    """

    def __init__(self, area: Area, crs: Any) -> None:
        self.area = area
        self.in_degrees = False
        self._transformer: Any = None
        self._metres = 1.0
        self._middle = 0.0  # the easting or the longitude of the mesh's middle
        self.system = None if crs is None else coordinate_system(crs)
        """The file's `pyproj.CRS`, including any vertical part, or None."""
        if self.system is not None:
            self._connect(self.system.to_2d())
        places = self.to_file(area.test_points())
        if not np.isfinite(places).all():
            raise FileError("the mesh lies beyond the reach of its coordinate system")
        self.bounds = limits_of(places)
        """The limits of the mesh in the file's coordinates, as [axis, (low, high)]."""

    def _connect(self, system: Any) -> None:
        import pyproj

        if system.is_vertical:
            return  # it says nothing of the positions
        in_metres = all(axis.unit_conversion_factor == 1 for axis in system.axis_info)
        if self.area.dimension == 1 and not in_metres:
            raise FileError("a 2-D profile must give x in metres")
        if self.area.geography is None or self.area.dimension == 1 or system.is_engineering:
            if not in_metres:
                raise FileError(
                    f"its positions are in {'degrees' if system.is_geographic else system.axis_info[0].unit_name}, "
                    "and the mesh has no place on Earth. Give mesh.extent as longitude and latitude, or add a "
                    "geography section with a crs, or with the latitude and longitude of x = y = 0"
                )
            return
        try:
            self._transformer = pyproj.Transformer.from_crs(self.area.geography.crs, system, always_xy=True)
        except pyproj.exceptions.ProjError:
            raise FileError(f"the mesh's positions cannot be converted to {system.name}") from None
        self.in_degrees = system.is_geographic
        self._middle = self._transformer.transform(*self.area.middle)[0]
        self._metres = system.axis_info[0].unit_conversion_factor

    def from_unit(self, metres: float | None) -> float:
        """Return the factor from positions in a unit of so many `metres` to the coordinate system's own unit."""
        # Files call the US survey foot a foot too.
        if metres is None or self.in_degrees or math.isclose(metres, self._metres, rel_tol=1e-5):
            return 1.0
        return metres / self._metres

    def to_file(self, places: Array) -> Array:
        if self._transformer is None:
            return places
        first, second = self._transformer.transform(*places)
        return np.array([self.unwrapped(first), second])

    def to_mesh(self, places: Array) -> Array:
        if self._transformer is None:
            return places
        return np.array(self._transformer.transform(*places, direction="INVERSE"))

    def unwrapped(self, eastings: Array) -> Array:
        """Shift longitudes to within 180° of the mesh's middle, so that no seam runs through the mesh."""
        return eastings - 360 * np.floor((eastings - self._middle + 180) / 360) if self.in_degrees else eastings

    def window(self, axis: int, coordinates: Array) -> tuple[Array, Array]:
        """Return the indices and the ascending values of those of a grid's `coordinates` that lie around the mesh."""
        if len(coordinates) < 2 or not np.isfinite(coordinates).all():
            raise FileError("each of its axes needs at least two positions, all finite")
        values, indices = np.unique(self.unwrapped(coordinates) if axis == 0 else coordinates, return_index=True)
        if self.in_degrees and axis == 0 and len(values) > 2:
            # A regional grid that runs across the seam opposite the mesh has been torn in two.
            gaps = np.diff(values)
            if gaps.max() > 3 * np.sort(gaps)[-2]:
                tear = int(gaps.argmax()) + 1
                side = slice(tear) if self._middle < values[tear - 1 : tear + 1].mean() else slice(tear, None)
                values, indices = values[side], indices[side]
        low, high = np.searchsorted(values, self.bounds[axis])
        kept = slice(max(low - 3, 0), high + 3)
        return indices[kept], values[kept]


def choose_frame(area: Area, asked: str | None, stated: Any) -> Frame:
    """Return the frame of the key `crs`, or else of the `pyproj.CRS` that the file states. The two must agree."""
    frame = Frame(area, asked or stated)
    if asked and stated is not None and (stated.is_projected or stated.is_geographic):
        try:
            stated_frame = Frame(area, stated)
        except FileError:
            return frame  # the key is the only one that can be used
        # Datums of one projection differ by a few metres, and the key may well name the more exact one.
        if (abs(stated_frame.bounds - frame.bounds) > 0.01 * np.diff(frame.bounds)).any():
            cause = f"it states the coordinate system {stated.name!r}, but the key says crs: {asked}"
            raise FileError(f"{cause}. Leave it out, or correct the file; the mesh's own goes under geography")
    return frame
