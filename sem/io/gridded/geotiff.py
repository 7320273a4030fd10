"""The bands of a GeoTIFF file, as the variables that a NetCDF file of the same grid would have."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, through_library
from sem.io.gridded.containers import Container, Variable, in_lower_case, in_memory
from sem.io.gridded.packing import MISSING_MARKS

_ROWS, _COLUMNS = "y of the pixels", "x of the pixels"


def open_geotiff(path: Path) -> Container:
    """Return a variable for each band, named by its description or as band1, band2 and so on."""
    import pyproj  # slow to import

    with _opened(path) as file:
        transform = file.transform
        if transform.is_identity:
            raise FileError("it is a plain picture, with no positions for its pixels")
        if transform.b or transform.d:
            raise FileError("its pixels are rotated; resample it with north up, as gdalwarp does")
        # The transform gives pixels' corners, also for files that store their middles.
        variables = {
            name: replace(in_memory(start + step * (np.arange(count) + 0.5)), dimensions=(name,))
            for name, start, step, count in [
                (_COLUMNS, transform.c, transform.a, file.width),
                (_ROWS, transform.f, transform.e, file.height),
            ]
        }
        alphas = [band for band, kind in enumerate(file.colorinterp, 1) if kind.name == "alpha"]
        for band, name, unit, scale, offset in zip(
            file.indexes, file.descriptions, file.units, file.scales, file.offsets, strict=True
        ):
            if band not in alphas:
                # GDAL copies a NetCDF variable's attributes to the tags, but only the band's own packing counts.
                attributes = file.tags() | file.tags(band) | dict.fromkeys(MISSING_MARKS, file.nodata)
                attributes |= {"unit_type": unit, "scale_factor": scale, "add_offset": offset}
                load = partial(_load, path, band, alphas, scale, offset)
                name = name if name and name not in variables else f"band{band}"
                variables[name] = Variable(file.shape, np.dtype(float), load, (_ROWS, _COLUMNS), attributes)
        tags = in_lower_case(file.tags())
        system = pyproj.CRS(file.crs.to_wkt()) if file.crs else None
    return Container(variables, tags | {"node_offset": 1}, system)  # GMT's mark of a grid of pixels


def _load(path: Path, band: int, alphas: list[int], scale: float, offset: float, index: tuple[slice, slice]) -> Array:
    """Read the unpacked values of some rows and columns, with NaN where the band or an alpha band marks a hole."""
    from rasterio.windows import Window

    window = Window.from_slices(*index)
    with _opened(path) as file:
        block = file.read(band, window=window, masked=True)
        for alpha in alphas:  # GDAL masks by these only in files of unsigned integers
            block[file.read(alpha, window=window) == 0] = np.ma.masked
    return block.astype(float).filled(np.nan) * scale + offset


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import rasterio  # slow to import

    # Without this option, GDAL drops the vertical system of a GeoTIFF 1.0 file.
    with (
        through_library("GeoTIFF"),
        warnings.catch_warnings(action="ignore"),
        rasterio.Env(GTIFF_REPORT_COMPD_CS="YES"),
        rasterio.open(path, driver="GTiff") as file,
    ):
        yield file
