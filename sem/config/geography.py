"""The keys that tie x and y to the globe."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from sem.config.section import Section
from sem.config.values import InvalidValueError, Name, Real


def _within(limit: int, hint: str) -> AfterValidator:
    def check(degrees: float) -> float:
        if abs(degrees) > limit:
            raise InvalidValueError(f"must be within ±{limit} degrees, but is {degrees:g}; {hint}")
        return degrees

    return AfterValidator(check)


Latitude = Annotated[Real, _within(90, "are latitude and longitude swapped?")]
Longitude = Annotated[Real, _within(360, "metres go under position")]


class GeographyConfig(Section):
    """A map projection: `latitude` and `longitude`, or `crs`. Degrees are on WGS 84."""

    latitude: Latitude | None = Field(None, description="Where x and y are zero, in a transverse Mercator about it.")
    longitude: Longitude | None = Field(None, description="The same point's longitude.")
    crs: Name | None = Field(
        None, description="The projection of an existing mesh, in metres, such as EPSG:32611 for UTM zone 11 north."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("latitude", "crs")
        self._require_one("longitude", "crs")
        return self
