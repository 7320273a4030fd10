"""The keys that tell the mesher where the mesh lies and which surfaces it follows."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sem.config.section import Section
from sem.config.values import NUMBER, File, Flag, Interval, InvalidValueError, Name, Positive, Real, real, words

Units = Literal["m", "km", "ft"]
Fill = Literal["nearest"]
Datum = Literal["zero", "surface", "layer_top"]


def _west_and_east(value: Any) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InvalidValueError("expected [west, east], in degrees")
    west, east = map(real, value)
    if not (-180 <= west <= 360 and -180 <= east <= 360):
        raise InvalidValueError(f"longitudes lie between -180 and 360; found {west:g} and {east:g}")
    if not 0 < (east - west) % 360 < 180:
        raise InvalidValueError(
            f"going east from {west:g} to {east:g} must span above 0° and below 180°; write [west, east]"
        )
    return west, east


class Extent(Section):
    """Either `x` and `y`, or `longitude` and `latitude`."""

    x: Interval | None = Field(None, description="The extent to the east, in m.")
    y: Interval | None = Field(None, description="The extent to the north, in m. Leave it out for 2-D.")
    longitude: Annotated[tuple[float, float], BeforeValidator(_west_and_east)] | None = Field(
        None, description="[west, east], in degrees. It may cross 180°, as [179, -179] does."
    )
    latitude: Interval | None = Field(
        None, description="[south, north], in degrees. The mesh is the x, y rectangle that covers these degrees."
    )
    azimuth: Real | None = Field(
        None, description="Turn the rectangle about its middle, so that its y side runs this many degrees east of y."
    )

    @property
    def dimension(self) -> int:
        return 3 if self.y or self.latitude else 2

    @property
    def degrees(self) -> tuple[tuple[float, float], tuple[float, float]] | None:
        """The ranges of longitude and latitude, or None if the extent is in m. Longitudes rise even across 180°."""
        if self.longitude is None or self.latitude is None:
            return None
        west, east = self.longitude
        return (west, west + (east - west) % 360), self.latitude

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("x", "longitude")
        if (self.longitude is None) != (self.latitude is None) or (self.longitude and self.y):
            raise InvalidValueError("give x and y, x alone for 2-D, or longitude and latitude")
        if self.dimension == 2:
            self._forbid(("azimuth",), "only a 3-D extent can be turned")
        if self.latitude and max(map(abs, self.latitude)) > 90:
            raise InvalidValueError(
                "latitudes lie between -90 and 90; are they swapped with the longitudes?", "latitude"
            )
        return self


class Surface(Section):
    """Exactly one of `height`, `thickness` and `file`. A bare number is a height, and a bare name is a file."""

    height: Real | None = Field(None, description="The z of a horizontal surface, in m.")
    thickness: Positive | None = Field(None, description="The surface lies this far below the one above it, in m.")
    file: File | None = Field(None, description="Heights in GeoTIFF, NetCDF, or text with columns x y z (x z in 2-D).")
    variable: Name | None = Field(
        None,
        description="The NetCDF variable, GeoTIFF band or column of text, if the file has several.",
    )
    units: Annotated[Units, words(Units)] | None = Field(
        None, description="The unit of the file's values, if it states none. By default m."
    )
    crs: Name | None = Field(
        None,
        description="The coordinate system of the file's positions, such as `EPSG:32611`, or `degrees` for longitude "
        "and latitude, if it states none. By default the mesh's own x and y.",
    )
    depths: Flag | None = Field(
        None,
        description="Whether the file's values count downwards from z = 0, if it does not say. "
        "By default they are heights.",
    )
    depth_from: Annotated[Datum, words(Datum)] | None = Field(
        None,
        description="The file's values count downwards from z = 0 (`zero`), from the mesh's top (`surface`), "
        "or from the top of this layer (`layer_top`), as those of a thickness map do.",
    )
    fill: Annotated[Fill, words(Fill)] | None = Field(
        None, description="Take the nearest value in holes and beyond the file's edge, which are otherwise refused."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("height", "thickness", "file")
        if self.file is None:
            keys = "variable", "units", "crs", "depths", "depth_from", "fill"
            self._forbid(keys, "only a surface from a file takes this key")
        if self.depth_from and self.depths is False:
            raise InvalidValueError(
                "it says that the values are depths, but depths is false; leave one out", "depth_from"
            )
        return self


def _spelt_out(value: Any) -> Any:
    """Expand a bare number or file name to the keys of a `Surface`."""
    if isinstance(value, Mapping | Surface):
        return value
    # "-17 km" is a mistyped number, but "30m.tif" is a file.
    is_file_name = isinstance(value, str) and (not NUMBER.match(value) or re.search(r"\.[A-Za-z]{2}\w*$", value))
    return {"file": value} if is_file_name or isinstance(value, os.PathLike) else {"height": real(value)}


AnySurface = Annotated[Surface, BeforeValidator(_spelt_out)]


class MeshLayer(Section):
    """The part of the mesh between two surfaces."""

    name: Name = Field(description="The name of its region.")
    bottom: AnySurface = Field(description="The surface below it: a height in m, a file, or keys.")
    least_thickness: Positive | None = Field(
        None,
        description="Lower the bottom wherever the layer would be thinner than this, in m. "
        "Without it, the layer ends where its bottom meets its top. It never puts land under water.",
    )
