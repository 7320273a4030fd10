"""The keys of the mesh and of the absorbing layer around it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sem.config.section import Section
from sem.config.values import Counts, Fault, File, Interval, Name, whole, words


class Box(Section):
    """A box of equal elements."""

    x: Interval = Field(description="The extent to the east, in m.")
    y: Interval | None = Field(None, description="The extent to the north, in m. Leave it out for 2-D.")
    z: Interval = Field(description="The extent upwards, in m.")

    @property
    def dimension(self) -> int:
        return 2 if self.y is None else 3


class MeshConfig(Section):
    """Exactly one of `file` and `box`. A Python caller who passes a mesh object gives neither."""

    file: File | None = Field(None, description="A mesh file, or a SPECFEM mesh folder.")
    box: Box | None = Field(None, description="A box to build, in place of a file.")
    elements: Counts | None = Field(None, description="The number of elements along each axis of `box`.")
    degree: Annotated[int, whole(2, 8)] | None = Field(
        None, description="The polynomial degree, from 2 to 8. By default 4, or the degree of a ready ibool."
    )

    @property
    def dimension(self) -> int | None:
        """As far as these keys tell."""
        return self.box.dimension if self.box else None

    @property
    def middle_in_degrees(self) -> tuple[float, float] | None:
        """The latitude and longitude in the middle of an extent that is given in degrees."""
        return None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.box is None:
            if self.elements is not None:
                raise Fault("only a box takes a number of elements", "elements")
            return self
        self._require_one("file", "box")
        if self.elements is None:
            raise Fault("a box needs the key 'elements' beside it: the number of elements along each axis")
        if len(self.elements) != self.box.dimension:
            raise Fault(f"has {len(self.elements)} entries, but the box is {self.box.dimension}-D", "elements")
        return self


LayerType = Literal["auto", "pml", "graded"]


class AbsorbingLayer(Section):
    """The layer behind `absorbing` faces. It needs none of these keys."""

    type: Annotated[LayerType, words(LayerType)] = Field(
        "auto",
        description="`auto` takes a PML for fluids, SH waves and marked layers where that is stable, and else the "
        "graded layer, which always is. `pml` is refused where it could grow.",
    )
    elements: Annotated[int, whole(2, 40)] | None = Field(
        None, description="The added layer's thickness, in elements. By default what the sources and the record need."
    )
    region: Name | None = Field(
        None,
        description="The volume group of the mesh that is meant as a PML, in place of an added layer. "
        "By default the group named `pml`, if there is one.",
    )
