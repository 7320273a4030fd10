"""The keys of the mesh and of what fills it."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sem.config.section import Section
from sem.config.values import Counts, Fault, File, Interval, Name, Real, Vector, not_modelled, positive, real, whole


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


class Gradient(Section):
    """A property that varies linearly: value + gradient · (position − origin)."""

    value: Real = Field(description="The value at `origin`.")
    gradient: Vector = Field(description="The change per metre along each axis. Mind that z points up.")
    origin: Vector | None = Field(None, description="Where `value` holds, in m. By default zero.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.value <= 0 and not any(self.gradient):
            raise Fault(f"must be above zero, but is {self.value:g} everywhere", "value")
        return self


def _property(given: Any) -> float | Gradient:
    return Gradient.model_validate(given) if isinstance(given, Mapping | Gradient) else positive(given)


Property = Annotated[float | Gradient, BeforeValidator(_property)]


class Material(Section):
    """An isotropic elastic solid. With neither `region` nor `z` it applies everywhere."""

    absent: ClassVar[Mapping[str, str]] = dict.fromkeys(("qkappa", "qmu", "qp", "qs"), "attenuation")

    region: Name | None = Field(None, description="The volume group of the mesh that it fills.")
    z: Interval | None = Field(
        None, description="It applies point by point between these heights, in m. May be combined with `region`."
    )
    vp: Property = Field(description="The P speed, in m/s. vp² must exceed 4 vs²/3.")
    vs: Property = Field(description="The S speed, in m/s, above zero.")
    density: Property = Field(description="The density, in kg/m³, above zero.")

    @field_validator("vs", mode="before")
    @classmethod
    def _refuse_fluid(cls, given: Any) -> Any:
        if not isinstance(given, Mapping | Gradient) and real(given) == 0:
            raise Fault(not_modelled("fluids (vs: 0)"))
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.vp, float) and isinstance(self.vs, float):
            least = self.vs * math.sqrt(4 / 3)
            if self.vp <= least:
                raise Fault(
                    f"vp² must exceed 4 vs²/3, or the bulk modulus is not positive: with vs = {self.vs:g}, "
                    f"vp must be above {least:g}, but is {self.vp:g}",
                    "vp",
                )
        return self
