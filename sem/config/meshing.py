"""The keys of the mesh and of the absorbing layer around it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sem.config import limits
from sem.config.mesher import AnySurface, Extent, MeshLayer
from sem.config.section import Section
from sem.config.values import (
    FILLED,
    Counts,
    File,
    Flag,
    Interval,
    InvalidValueError,
    Name,
    Positive,
    real,
    shown,
    whole,
    words,
)

USUAL_DEGREE = 4
DEFAULT_TOLERANCE = 0.03
MIN_TOLERANCE, MAX_TOLERANCE = 1e-4, 0.5


def _fraction(value: Any) -> float:
    """Read a tolerance, which may be written as a percentage such as 3%."""
    in_percent = isinstance(value, str) and value.rstrip().endswith("%")
    fraction = real(value.rstrip().removesuffix("%").strip()) / 100 if in_percent else real(value)
    if not MIN_TOLERANCE <= fraction <= MAX_TOLERANCE:
        expected = f"a fraction from {MIN_TOLERANCE:g} to {MAX_TOLERANCE:g}, such as 0.03 or 3%"
        raise InvalidValueError(f"expected {expected}; found {shown(value)}")
    return fraction


class Box(Section):
    """A box of equal elements."""

    x: Interval = Field(description="The extent to the east, in m.")
    y: Interval | None = Field(None, description="The extent to the north, in m. Leave it out for 2-D.")
    z: Interval = Field(description="The extent upwards, in m.")

    @property
    def dimension(self) -> int:
        return 2 if self.y is None else 3


class RefinedZone(Section):
    """A part of the mesh that gets smaller elements: those in the region that reach into all the given ranges."""

    size: Positive = Field(description="Elements are halved until no edge is longer than this, in m.")
    x: Interval | None = Field(None, description="The range to the east, in m. By default all.")
    y: Interval | None = Field(None, description="The range to the north, in m. By default all.")
    z: Interval | None = Field(None, description="The range upwards, in m. By default all.")
    region: Name | None = Field(None, description="A layer, or a volume group of the mesh. By default all.")


class MeshConfig(Section):
    """Exactly one of `file`, `box` and `extent`. A Python caller who passes a mesh object gives none."""

    file: File | None = Field(None, description="A mesh file, or a SPECFEM mesh folder.")
    box: Box | None = Field(None, description="A box to build, in place of a file.")
    elements: Counts | None = Field(None, description="The number of elements along each axis of `box`.")
    extent: Extent | None = Field(None, description="The area that the mesher fills, in place of a file or a box.")
    tolerance: Annotated[float, BeforeValidator(_fraction)] | None = Field(
        None,
        description="The relative L2 error to aim for in the recorded quantities. The mesher's default is 0.03. "
        "A file or a box is refined to meet it only if it is given.",
    )
    frequency: Positive | None = Field(
        None,
        description="The top of the band, in Hz. The mesher resolves it, and ignores waves above twice that. "
        "By default the band follows from the sources and from what is recorded.",
    )
    lowest_speed: Positive | None = Field(
        None,
        description="Size the elements as if the slowest wave were nowhere faster than this, in m/s, "
        "so that an inversion may lower the speeds that far.",
    )
    top: AnySurface | None = Field(None, description="The mesher's top: a height in m, a file, or keys. By default 0.")
    layers: Annotated[tuple[MeshLayer, ...], FILLED] | None = Field(
        None, description="The mesher's layers, from top to bottom. Each becomes a region."
    )
    bottom: AnySurface | None = Field(None, description="The bottom of a single layer, in place of `layers`.")
    points_per_wavelength: Positive | None = Field(
        None,
        description="In place of a tolerance, build rows of elements without hanging nodes, "
        "with this many GLL points for the shortest wavelength at `frequency`.",
    )
    curved: Flag | None = Field(
        None,
        description="Let the mesher's elements bend with the surfaces, as parabolas. "
        "By default they do if the tolerance needs it.",
    )
    effective_medium: Flag | None = Field(
        None,
        description="Average over interfaces and thin layers inside an element. "
        "By default a mesh that is made to a tolerance does so, except for a gradient.",
    )
    refine: tuple[RefinedZone, ...] = Field((), description="Zones with smaller elements, in any kind of mesh.")
    degree: Annotated[int, whole(2, 8)] | None = Field(
        None,
        description="The polynomial degree, from 2 to 8. By default the mesher's choice, that of a ready ibool, or 4.",
    )

    @property
    def dimension(self) -> int | None:
        """The number of dimensions of the box or the extent, or None if there is neither."""
        shape = self.box or self.extent
        return shape.dimension if shape else None

    @property
    def given(self) -> bool:
        """Whether these keys describe a mesh, so that none need be passed."""
        return bool(self.file or self.box or self.extent)

    @property
    def middle_in_degrees(self) -> tuple[float, float] | None:
        """The latitude and longitude in the middle of an extent that is given in degrees."""
        if self.extent is None or self.extent.degrees is None:
            return None
        longitudes, latitudes = self.extent.degrees
        return sum(latitudes) / 2, (sum(longitudes) / 2 + 180) % 360 - 180

    @model_validator(mode="after")
    def _check_mesher(self) -> Self:
        if self.extent is None:
            if self.tolerance is None:
                self._forbid(("lowest_speed",), "this key needs an extent or a tolerance beside it")
            self._forbid(
                ("frequency", "top", "layers", "bottom", "points_per_wavelength", "curved"),
                "only the mesher takes this key, and it needs the key 'extent' beside it",
            )
            return self
        self._require_one("file", "box", "extent")
        if self.points_per_wavelength:
            self._forbid(
                ("tolerance", "lowest_speed"), "points_per_wavelength sets the size of the elements; give only one"
            )
            if self.frequency is None:
                raise InvalidValueError("points_per_wavelength needs the key 'frequency' beside it, in Hz")
        self._require_one("layers", "bottom")
        if self.top and self.top.thickness:
            raise InvalidValueError("no surface lies above the top, so give a height or a file", "top", "thickness")
        if self.top and self.top.depth_from not in (None, "zero"):
            raise InvalidValueError("no surface lies above the top, so its depths count from zero", "top", "depth_from")
        names = [layer.name for layer in self.layers or ()]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise InvalidValueError(f"layers[{names.index(name)}] is also named {name!r}", "layers", index, "name")
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.box is None:
            if self.elements is not None:
                raise InvalidValueError("only a box takes a number of elements", "elements")
            return self
        self._require_one("file", "box")
        if self.elements is None:
            raise InvalidValueError("a box needs the key 'elements' beside it: the number of elements along each axis")
        if len(self.elements) != self.box.dimension:
            raise InvalidValueError(
                f"has {len(self.elements)} entries, but the box is {self.box.dimension}-D", "elements"
            )
        return self


LayerType = Literal["auto", "pml", "graded"]


class AbsorbingLayer(Section):
    """The layer behind `absorbing` faces. It needs none of these keys."""

    type: Annotated[LayerType, words(LayerType)] = Field(
        "auto",
        description="`auto` takes a PML for fluids, SH waves and marked layers where that is stable, and else the "
        "sponge layer (`graded`), which always is. `pml` is refused where it could be unstable.",
    )
    elements: Annotated[int, whole(2, limits.LAYER_ELEMENTS)] | None = Field(
        None, description="The added layer's thickness, in elements. By default what the sources and the record need."
    )
    region: Name | None = Field(
        None,
        description="The volume group of the mesh that is meant as a PML, in place of an added layer. "
        "By default the group named `pml`, if there is one.",
    )
