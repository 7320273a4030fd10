"""A surface from a file, in the mesh's own coordinates."""

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.config.places import Place
from sem.config.schema import Config
from sem.errors import InputError
from sem.input_files import reported_by
from sem.io.gridded.containers import open_netcdf
from sem.io.gridded.geotiff import open_geotiff
from sem.io.terrain.area import Area, limits_of
from sem.io.terrain.clues import Weight, from_system, from_words
from sem.io.terrain.frame import coordinate_system
from sem.io.terrain.grids import read_grid
from sem.io.terrain.samples import TerrainContents
from sem.io.terrain.text import read_text_terrain
from sem.io.terrain.vertical import Position, Vertical, settle_vertical

_GEOTIFF = (".tif", ".tiff")
_NETCDF = (".nc", ".nc4", ".grd", ".cdf")
_REMEDY = "To take the nearest value there, write the surface as {file: ..., fill: nearest}"


class Terrain:
    """A surface read from a file.

    A file that leaves any of the mesh without a height is refused, unless it is to be filled.
    """

    def __init__(self, config: Config, place: Place, surface: Surface, area: Area, position: Position) -> None:
        self._config, self._place, self._surface, self._area = config, place, surface, area
        with reported_by(self._error):
            self._contents = self._read()
            self._samples = self._contents.samples
            self._check()
            self.vertical = self._settle(position)
        self.system = self._contents.system
        """The `pyproj.CRS` of the file's positions, or None."""

    def heights(self, places: Array) -> Array:
        """Return the heights in m at `places` [horizontal axis, point], above the datum that `vertical` names."""
        values = self._samples.at(places)
        self._refuse_holes(places[:, np.isnan(values)])
        return self.vertical.scale * values

    def _read(self) -> TerrainContents:
        path = self._surface.file
        assert path is not None
        if not path.is_file():
            raise self._error("no such file")
        suffix = path.suffix.lower()
        if suffix in _NETCDF:
            return read_grid(open_netcdf(path), self._surface, self._area)
        if suffix not in _GEOTIFF:
            return read_text_terrain(path, self._surface, self._area)
        if self._area.dimension == 1:
            raise self._error("a 2-D mesh needs a profile: text with the columns x and z, or NetCDF along x")
        return read_grid(open_geotiff(path), self._surface, self._area)

    def _settle(self, position: Position) -> Vertical:
        surface = self._surface
        values = self._samples.values
        assert surface.file is not None
        clues = [*self._contents.clues, from_words("its name", surface.file.stem, Weight.HINT)]
        if surface.crs:
            clues += from_system(coordinate_system(surface.crs))
        return settle_vertical(clues, surface, values[~np.isnan(values)], position)

    def _check(self) -> None:
        samples = self._samples
        places = self._area.test_points()
        covered = samples.covers(places)
        span = limits_of(self._contents.positions)
        # Filling would hide positions that are not in metres.
        tiny = self._contents.system is None and (np.ptp(span, axis=1) < self._area.lengths / 100).all()
        may_fill = covered.any() and not tiny
        if not (may_fill if self._surface.fill else covered.all()):
            cause = f"it does not cover {self._area.describe(places[:, covered.argmin()])}. Its own positions run "
            cause += " and ".join(f"from {low:.9g} to {high:.9g}" for low, high in span)
            if may_fill:
                cause += f". {_REMEDY}"
            if abs(span).max() <= 360 and covered.mean() < 0.01 and not self._surface.crs:
                cause += ". If these are degrees and the file does not say so, give crs: degrees"
            if tiny:
                cause += ". If they are kilometres, state that in the file or convert them to metres"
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
