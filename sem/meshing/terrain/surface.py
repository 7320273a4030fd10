"""A surface from a file, in the mesh's own coordinates."""

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.config.places import Place
from sem.config.schema import Config
from sem.errors import InputError
from sem.formats.conventions import in_metres
from sem.meshing.area import Area
from sem.meshing.terrain.frame import TerrainFault
from sem.meshing.terrain.geotiff import read_geotiff
from sem.meshing.terrain.netcdf import read_netcdf
from sem.meshing.terrain.samples import Contents
from sem.meshing.terrain.text import read_text_terrain

_READERS = dict.fromkeys([".tif", ".tiff"], read_geotiff) | dict.fromkeys([".nc", ".nc4", ".grd", ".cdf"], read_netcdf)
_REMEDY = "To take the nearest value there, write the surface as {file: ..., fill: nearest}"


class Terrain:
    """Refuses a file that leaves any of the mesh without a height, unless it is to be filled."""

    def __init__(self, config: Config, place: Place, surface: Surface, area: Area) -> None:
        self._config, self._place, self._surface, self._area = config, place, surface, area
        self._contents = self._read()
        self._samples = self._contents.samples
        unit = surface.units or self._contents.units or "m"
        if (metres := in_metres(unit)) is None:
            raise self._error(f"its unit, {unit!r}, is not known; give units: m, km or ft")
        self._scale = -metres if (self._contents.depths if surface.depths is None else surface.depths) else metres
        self._check()

    def heights(self, places: Array) -> Array:
        """At `places` [horizontal axis, point]."""
        values = self._samples.at(places)
        self._refuse_holes(places[:, np.isnan(values)])
        return self._scale * values

    def _read(self) -> Contents:
        path = self._surface.file
        assert path is not None
        reader = _READERS.get(path.suffix.lower(), read_text_terrain)
        if not path.is_file():
            raise self._error("no such file")
        if self._surface.variable and reader is not read_netcdf:
            raise self._error("only a NetCDF file has variables")
        try:
            return reader(path, self._surface, self._area)
        except TerrainFault as fault:
            raise self._error(str(fault)) from None

    def _check(self) -> None:
        dimension, samples = len(self._area.lengths), self._samples
        places = self._area.nodes((64,) * dimension).reshape(dimension, -1)
        covered = samples.covers(places)
        if not (covered.any() if self._surface.fill else covered.all()):
            span = self._contents.span
            cause = f"it does not cover {self._area.describe(places[:, covered.argmin()])}. Its own positions run "
            cause += " and ".join(f"from {low:.9g} to {high:.9g}" for low, high in span)
            if covered.any():
                cause += f". {_REMEDY}"
            if abs(span).max() <= 360 and covered.mean() < 0.01 and not self._surface.crs:
                cause += ". If these are degrees and the file does not say so, give crs: degrees"
            raise self._error(cause)
        if np.isnan(samples.values).all():
            raise self._error("it has no values around the mesh")
        if self._surface.fill:
            samples.fill()
        else:
            holes = samples.holes()
            self._refuse_holes(holes[:, self._area.holds(holes)])

    def _refuse_holes(self, holes: Array) -> None:
        if holes.size:
            raise self._error(f"it has a hole at {self._area.describe(holes[:, 0])}. {_REMEDY}")

    def _error(self, cause: str) -> InputError:
        return self._config.error(self._place, f"{self._surface.file}: {cause}")
