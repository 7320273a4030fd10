"""The keys that say where a source or a receiver is."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sem.config.geography import Latitude, Longitude
from sem.config.section import Section
from sem.config.values import Coordinates, File, InvalidValueError, Real, words

Medium = Literal["solid", "fluid"]
Side = Annotated[Medium, words(Medium)]
Level = Literal["surface", "ground"]
Units = Literal["degrees", "metres"]


class Sited(Section):
    position: Coordinates | None = Field(
        None, description="Where it is, in m: anywhere in the mesh. With `depth`, the horizontal entries alone."
    )
    latitude: Latitude | None = Field(None, description="In degrees, in place of `position`. It needs `geography`.")
    longitude: Longitude | None = Field(None, description="In degrees east. It needs `depth` or `z` beside it.")
    depth: Real | None = Field(None, description="In m, straight down from the meshed surface.")
    z: Real | None = Field(None, description="The height in m, in place of `depth`, beside a latitude and longitude.")
    depth_from: Annotated[Level, words(Level)] = Field(
        "surface", description="Under water, `surface` is the water's and `ground` is the sea floor."
    )
    file: File | None = Field(None, description="A file of them, in place of a position. See [Files](files.md).")
    coordinates: Annotated[Units, words(Units)] | None = Field(
        None,
        description="What the latitude and longitude columns of SPECFEM's files hold. "
        "By default degrees if there is a `geography`, and else metres.",
    )

    def entries(self, dimension: int) -> int:
        """Return the number of coordinates in each position, which is one fewer if a `depth` is given."""
        return dimension - (self.depth is not None)

    @model_validator(mode="after")
    def _check_site(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise InvalidValueError(
                "latitude and longitude go together", "longitude" if self.latitude is None else "latitude"
            )
        if self.latitude is not None:
            self._require_one("depth", "z")
        elif self.z is not None:
            raise InvalidValueError(
                "it goes with latitude and longitude; else z is the last entry of the position", "z"
            )
        if self.depth is not None and self.depth < 0:
            raise InvalidValueError(f"it counts downwards, so {self.depth:g} would be above the surface", "depth")
        return self
