"""Terrain from GeoTIFF."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from sem.config.mesher import Surface
from sem.input_files import FileError
from sem.io.terrain.area import Area
from sem.io.terrain.clues import (
    Clue,
    Weight,
    from_attributes,
    from_file_attributes,
    from_system,
    from_unit,
    from_words,
)
from sem.io.terrain.frame import choose_frame, coordinate_system
from sem.io.terrain.samples import GriddedSamples, TerrainContents, with_holes


def read_geotiff(path: Path, surface: Surface, area: Area) -> TerrainContents:
    """Read the part of a GeoTIFF band that lies around the mesh."""
    import rasterio  # slow to import

    if len(area.lengths) == 1:
        raise FileError("a 2-D mesh needs a profile: text with the columns x and z, or NetCDF along x")
    try:
        # Without this option, GDAL drops the vertical system of a GeoTIFF 1.0 file.
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.Env(GTIFF_REPORT_COMPD_CS="YES"),
            rasterio.open(path, driver="GTiff") as file,
        ):
            transform = file.transform
            if transform.is_identity:
                raise FileError("it is a plain picture, with no positions for its pixels")
            if transform.b or transform.d:
                raise FileError("its pixels are rotated; resample it with north up, as gdalwarp does")
            band, alphas = _choose_band(file, surface.variable)
            stated = coordinate_system(file.crs.to_wkt()) if file.crs else None
            frame = choose_frame(area, surface.crs, stated)
            # The transform gives pixels' corners, also for files that store their middles.
            x = transform.c + transform.a * (np.arange(file.width) + 0.5)
            y = transform.f + transform.e * (np.arange(file.height) + 0.5)
            (columns, eastings), (rows, northings) = frame.window(0, x), frame.window(1, y)
            window = rasterio.windows.Window.from_slices(
                *((indices.min(), indices.max() + 1) for indices in (rows, columns))
            )
            block = file.read(band, window=window, masked=True)
            for alpha in alphas:  # GDAL masks by these only in files of unsigned integers
                block[file.read(alpha, window=window) == 0] = np.ma.masked
            values = block[np.ix_(rows - rows.min(), columns - columns.min())].astype(float).filled(np.nan)
            scale, offset = file.scales[band - 1], file.offsets[band - 1]
            # Packed values that declare their own no-data value may use every other number.
            values = with_holes(values.T * scale + offset, *((scale, offset) if file.nodata is None else ()))
            grid = GriddedSamples(frame, [eastings, northings], values, pixels=True)
            span = np.array([(x.min(), x.max()), (y.min(), y.max())])
            return TerrainContents(grid, span, from_system(stated) + _band_clues(file, band), frame.system)
    except rasterio.errors.RasterioError:
        raise FileError("it is damaged, or not a GeoTIFF file") from None


def _choose_band(file: Any, name: str | None) -> tuple[int, list[int]]:
    """Return the number of the band that holds the surface, and those of the alpha bands that mark its holes."""
    alphas = [band for band, kind in zip(file.indexes, file.colorinterp, strict=True) if kind.name == "alpha"]
    names = {file.descriptions[band - 1] or f"band{band}": band for band in file.indexes if band not in alphas}
    if name in names:
        return names[name], alphas
    if name is None and file.count - len(alphas) == 1:
        return next(iter(names.values())), alphas
    cause = "say with variable which band holds the surface" if name is None else f"it has no band {name!r}"
    raise FileError(f"{cause}. It has: {', '.join(names)}")


def _band_clues(file: Any, band: int) -> list[Clue]:
    tags = file.tags()
    return [
        *from_unit(file.units[band - 1]),
        *from_attributes(tags | file.tags(band)),
        from_words("its band's description", file.descriptions[band - 1] or "", Weight.NAME),
        *from_file_attributes(tags),
    ]
