"""Terrain from GeoTIFF."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from sem.config.mesher import Surface
from sem.meshing.area import Area
from sem.meshing.terrain.clues import Clue, Weight, from_attributes, from_system, from_unit, from_words
from sem.meshing.terrain.frame import TerrainFault, choose_frame, coordinate_system
from sem.meshing.terrain.samples import Contents, Grid, with_holes


def read_geotiff(path: Path, surface: Surface, area: Area) -> Contents:
    import rasterio  # slow to import

    if len(area.lengths) == 1:
        raise TerrainFault("a 2-D mesh needs a profile: text with the columns x and z, or NetCDF along x")
    try:
        # Without this option, GDAL drops the vertical system of a GeoTIFF 1.0 file.
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.Env(GTIFF_REPORT_COMPD_CS="YES"),
            rasterio.open(path, driver="GTiff") as file,
        ):
            transform = file.transform
            if transform.is_identity:
                raise TerrainFault("it is a plain picture, with no positions for its pixels")
            if transform.b or transform.d:
                raise TerrainFault("its pixels are rotated; resample it with north up, as gdalwarp does")
            if file.count != 1:
                raise TerrainFault(f"it has {file.count} bands, and terrain has one")
            stated = coordinate_system(file.crs.to_wkt()) if file.crs else None
            frame = choose_frame(area, surface.crs, stated)
            # The transform gives pixels' corners, also for files that store their middles.
            x = transform.c + transform.a * (np.arange(file.width) + 0.5)
            y = transform.f + transform.e * (np.arange(file.height) + 0.5)
            (columns, eastings), (rows, northings) = frame.window(0, x), frame.window(1, y)
            window = rasterio.windows.Window.from_slices(*((each.min(), each.max() + 1) for each in (rows, columns)))
            block = file.read(1, window=window, masked=True)
            values = block[np.ix_(rows - rows.min(), columns - columns.min())].astype(float).filled(np.nan)
            scale, offset = file.scales[0], file.offsets[0]
            # Packed values that have a mark of their own may use every other number.
            values = with_holes(values.T * scale + offset, *((scale, offset) if file.nodata is None else ()))
            grid = Grid(frame, [eastings, northings], values, pixels=True)
            span = np.array([(x.min(), x.max()), (y.min(), y.max())])
            return Contents(grid, span, from_system(stated) + _band_clues(file))
    except rasterio.errors.RasterioError:
        raise TerrainFault("it is damaged, or not a GeoTIFF file") from None


def _band_clues(file: Any) -> list[Clue]:
    tags = file.tags()
    return [
        *from_unit(file.units[0]),
        *from_attributes(tags | file.tags(1)),
        from_words("its band's description", file.descriptions[0] or "", Weight.NAME),
        from_words("its description", tags.get("TIFFTAG_IMAGEDESCRIPTION", ""), Weight.HINT),
    ]
