"""The keys of materials and their attenuation."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sem.config.anisotropy import StaceySpeeds, Stiffness, Thomsen
from sem.config.models import ModelKeys
from sem.config.section import Section
from sem.config.values import (
    DISTINCT,
    FILLED,
    Interval,
    InvalidValueError,
    Name,
    Positive,
    Real,
    Vector,
    positive,
    real,
    words,
)

LOWEST_Q = 3.0
MIN_IN_SI = 20.0
"""Speeds or densities that all lie below this look like km/s or g/cm³."""
MAX_MECHANISMS = 10
QUALITIES = ("qkappa", "qmu", "qp", "qs")


class LinearProfile(Section):
    """A property that varies linearly: value + gradient · (position − origin)."""

    value: Real = Field(description="The value at `origin`.")
    gradient: Vector = Field(description="The change per metre along each axis. Mind that z points up.")
    origin: Vector | None = Field(None, description="Where `value` holds, in m. By default zero.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.value <= 0 and not any(self.gradient):
            raise InvalidValueError(f"must be above zero, but is {self.value:g} everywhere", "value")
        return self


def _property(given: Any) -> float | LinearProfile:
    """Read a material property, which is a positive number or a linear profile."""
    return LinearProfile.model_validate(given) if isinstance(given, Mapping | LinearProfile) else positive(given)


def _shear_speed(given: Any) -> float | LinearProfile:
    """Read vs, which unlike the other properties may be zero, for a fluid."""
    return 0.0 if not isinstance(given, Mapping | LinearProfile) and real(given) == 0 else _property(given)


class Strengths(Section):
    """A solid's modulus, given as M(ω) = M∞ (1 − Σ strength / (1 + iωτ)) in place of a constant Q."""

    strengths: Annotated[tuple[Real, ...], FILLED] = Field(
        description="One for each τ of `attenuation.relaxation_times`. None is negative, and their sum is below 1."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if min(self.strengths) < 0 or sum(self.strengths) >= 1:
            raise InvalidValueError("none may be negative, and their sum must be below 1", "strengths")
        return self


def _quality(given: Any) -> float | LinearProfile | Strengths:
    """Read a quality factor Q, or the anelastic coefficients that stand in for it."""
    if isinstance(given, Strengths) or (isinstance(given, Mapping) and "strengths" in given):
        return Strengths.model_validate(given)
    value = _property(given)
    if isinstance(value, float) and value < LOWEST_Q:
        raise InvalidValueError(
            f"must be at least {LOWEST_Q:g}, but is {value:g}; give Q itself, not 1/Q or a damping ratio"
        )
    return value


Property = Annotated[float | LinearProfile, BeforeValidator(_property)]
ShearSpeed = Annotated[float | LinearProfile, BeforeValidator(_shear_speed)]
Quality = Annotated[float | LinearProfile | Strengths, BeforeValidator(_quality)]


class Material(Section):
    """A solid or a fluid. With neither `region` nor `z` it applies everywhere.

    It takes `density` with `vp` and `vs` or `stiffness`, or else a `model`. For attenuation it takes `qkappa` and
    `qmu`, or `qp` and `qs`.
    """

    region: Name | None = Field(None, description="The volume group of the mesh that it fills.")
    z: Interval | None = Field(
        None, description="It applies point by point between these heights, in m. May be combined with `region`."
    )
    model: ModelKeys | None = Field(
        None, description="A file or function that gives the values. The keys beside it supply or replace single ones."
    )
    vp: Property | None = Field(None, description="The P speed, in m/s. vp² must exceed 4 vs²/3. SH waves need none.")
    vs: ShearSpeed | None = Field(None, description="The S speed, in m/s. 0 makes a fluid.")
    density: Property | None = Field(None, description="The density, in kg/m³, above zero.")
    units: Annotated[Literal["si"], words(Literal["si"])] | None = Field(
        None, description="Confirms a speed or density below 20, such as air's. Without it they are refused."
    )
    qkappa: Quality | None = Field(None, description="Q of the bulk modulus, at least 3. By default it is lossless.")
    qmu: Quality | None = Field(None, description="Q of the shear modulus, at least 3. By default it is lossless.")
    qp: Quality | None = Field(None, description="Q of P waves. In a solid it needs `qs`.")
    qs: Quality | None = Field(None, description="Q of S waves. It needs `qp`, except for SH waves.")
    thomsen: Thomsen | None = Field(None, description="Makes it VTI or TTI. `vp` and `vs` then hold along the axis.")
    stiffness: Stiffness | None = Field(None, description="Any anisotropy, in place of `vp` and `vs`.")
    stacey_speeds: StaceySpeeds | None = Field(
        None,
        description="To repeat another program's reflections. By default each face takes the speeds along its normal.",
    )

    @property
    def fluid(self) -> bool:
        return self.vs == 0

    @property
    def anisotropic(self) -> bool:
        return bool(self.thomsen or self.stiffness)

    @property
    def qualities(self) -> dict[str, float | LinearProfile | Strengths]:
        """The quality factors that are given, by their keys."""
        return {key: value for key in QUALITIES if (value := getattr(self, key)) is not None}

    @model_validator(mode="after")
    def _check_elasticity(self) -> Self:
        if self.density is None and not self.model:
            raise InvalidValueError("the key 'density' is missing")
        if self.stiffness:
            self._forbid(("vp", "vs", "thomsen"), "the stiffness sets this already; give one or the other")
        elif self.vs is None and not self.model:
            raise InvalidValueError("the key 'vs' is missing; a fluid has vs: 0")
        if isinstance(self.vp, float) and isinstance(self.vs, float) and not self.thomsen:
            lowest_vp = self.vs * math.sqrt(4 / 3)
            if self.vp <= lowest_vp:
                raise InvalidValueError(
                    f"vp² must exceed 4 vs²/3, or the bulk modulus is not positive: with vs = {self.vs:g}, "
                    f"vp must be above {lowest_vp:g}, but is {self.vp:g}",
                    "vp",
                )
        return self

    @model_validator(mode="after")
    def _check_stacey(self) -> Self:
        if self.stacey_speeds and not self.anisotropic:
            raise InvalidValueError("only an anisotropic solid takes this key", "stacey_speeds")
        return self

    @model_validator(mode="after")
    def _check_losses(self) -> Self:
        given = self.qualities
        if {"qkappa", "qmu"} & set(given) and (waves := [key for key in ("qp", "qs") if key in given]):
            raise InvalidValueError("give qkappa and qmu, or qp and qs, but not some of each", waves[0])
        if self.fluid:
            self._forbid(("qmu", "qs", "thomsen"), "a fluid (vs: 0) has no shear, so it cannot take this key")
        for key, value in given.items():
            if self.fluid and isinstance(value, Strengths):
                raise InvalidValueError("a fluid takes a Q, not strengths", key)
        if "qp" in given and "qs" not in given and not self.fluid and not self.model:
            raise InvalidValueError("in a solid it needs qs beside it", "qp")
        return self


class Attenuation(Section):
    """How a constant Q is modelled. Any material with a Q needs `reference_frequency`."""

    reference_frequency: Positive = Field(description="Where the given speeds and stiffnesses hold, in Hz.")
    tolerance: Positive = Field(
        0.01,
        description="The largest relative error of Q within the band. It sets the number of standard linear solids.",
    )
    band: Interval | None = Field(
        None, description="Where Q is held constant, in Hz. By default it follows from the sources and the record."
    )
    relaxation_times: Annotated[tuple[Positive, ...], FILLED, DISTINCT] | None = Field(
        None,
        description="Up to 10 stress relaxation times, in s, to repeat another program's model. By default fitted.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 1e-3 <= self.tolerance <= 0.5:
            raise InvalidValueError(
                f"must lie between 0.001 and 0.5, but is {self.tolerance:g}; 0.01 means 1%", "tolerance"
            )
        if self.band and self.band[0] <= 0:
            raise InvalidValueError("the low end must be above zero", "band")
        if len(self.relaxation_times or ()) > MAX_MECHANISMS:
            raise InvalidValueError(f"the limit is {MAX_MECHANISMS} times", "relaxation_times")
        return self
