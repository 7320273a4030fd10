"""The keys of sources."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sem.config.section import Section
from sem.config.sites import Side, Sited
from sem.config.values import (
    NUMBER,
    Components,
    File,
    Flag,
    InvalidValueError,
    Positive,
    Real,
    choose,
    shown,
    whole,
    words,
)

LARGEST_FIRST_VALUE = 0.01

Trust = Literal["slip", "rates"]
Delay = Annotated[Real, Field(description="The time at which the function is centred, in s.")]
Sigma = Annotated[Positive, Field(description="The Gaussian's standard deviation, in s.")]


class Ricker(Section):
    """(1 − 2a) exp(−a), with a = (π frequency (t − delay))². It peaks at +1."""

    type: Literal["ricker"] = Field(description="Selects this function.")
    frequency: Positive = Field(description="The peak frequency, in Hz.")
    delay: Delay = 0.0


class Gaussian(Section):
    """exp(−(t − delay)² / 2 sigma²) / (sigma √(2π)). It has unit area."""

    type: Literal["gaussian"] = Field(description="Selects this function.")
    sigma: Sigma
    delay: Delay = 0.0


class Step(Section):
    """The integral of the Gaussian. It rises from 0 to 1."""

    type: Literal["step"] = Field(description="Selects this function.")
    sigma: Sigma
    delay: Delay = 0.0


def check_samples(times: Sequence[float], values: Sequence[float]) -> None:
    """Refuse a table that cannot be a source time function.

    The error's place is the column's name, followed by the row if the mistake is in one row.
    """
    if len(times) < 2:
        raise InvalidValueError(f"a table needs at least 2 samples, but has {len(times)}", "times")
    if len(values) != len(times):
        raise InvalidValueError(f"there are {len(values)} values for {len(times)} times", "values")
    for row in range(1, len(times)):
        if times[row] <= times[row - 1]:
            raise InvalidValueError(
                f"times must rise, but {times[row]:.12g} follows {times[row - 1]:.12g}", "times", row
            )
    peak = max(map(abs, values))
    if peak == 0:
        raise InvalidValueError("every value is zero, so the source would do nothing", "values")
    if abs(values[0]) > LARGEST_FIRST_VALUE * peak:
        raise InvalidValueError(
            f"the first value, {values[0]:g}, is {abs(values[0]) / peak:.1%} of the peak, so the source would start "
            "with a jump; begin the table earlier, where it is at rest, or taper its start to zero",
            "values",
            0,
        )


class Table(Section):
    """Samples joined by a cubic spline: zero before the first time, and the last value after the last.

    Give `file`, or `times` and `values`. The first value may be at most 1% of the peak.
    Rows must be close enough for the spline to overshoot its neighbours by under 15% of the peak.
    """

    type: Literal["table"] = Field(description="Selects this function.")
    file: File | None = Field(None, description="A text file whose first two columns are the time in s and the value.")
    column: Annotated[int, whole(2)] | None = Field(
        None, description="The file's column of values, counted from 1. It is needed only if several could be that."
    )
    times: tuple[Real, ...] | None = Field(None, description="Rising times, in s. They need not be evenly spaced.")
    values: tuple[Real, ...] | None = Field(None, description="The value at each of `times`.")
    delay: Real = Field(0.0, description="Added to the table's times, in s.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("file", "times")
        self._require_one("file", "values")
        if self.column and not self.file:
            raise InvalidValueError("it goes only with a file", "column")
        if self.times is not None and self.values is not None:
            check_samples(self.times, self.values)
        return self


TIME_FUNCTIONS: dict[str, type[Section]] = {"ricker": Ricker, "gaussian": Gaussian, "step": Step, "table": Table}


def _time_function(given: Any) -> Any:
    """Check a source time function against the section that its `type` selects."""
    if isinstance(given, Section):
        return given
    if not isinstance(given, Mapping):
        raise InvalidValueError(
            f"expected keys with values, such as {{type: ricker, frequency: 2}}; found {shown(given)}"
        )
    if "type" not in given:
        known = {key for kind in TIME_FUNCTIONS.values() for key in kind.model_fields}
        for key in given:
            if key not in known:
                raise InvalidValueError("unknown key; the nearest valid key is 'type', which is missing", str(key))
        raise InvalidValueError(f"the key 'type' is missing; it is one of {', '.join(TIME_FUNCTIONS)}")
    try:
        kind = choose(given["type"], TIME_FUNCTIONS)
    except InvalidValueError as error:
        raise InvalidValueError(str(error), "type") from None
    return TIME_FUNCTIONS[kind].model_validate({**given, "type": kind})


TimeFunctionConfig = Annotated[Ricker | Gaussian | Step | Table, BeforeValidator(_time_function)]


class MomentTensor(Section):
    """A symmetric tensor, in N·m (N·m per metre in 2-D). P-SV waves take xx, zz and xz, and SH waves xy and yz."""

    xx: Real = Field(0.0, description="East, east.")
    yy: Real = Field(0.0, description="North, north.")
    zz: Real = Field(0.0, description="Up, up.")
    xy: Real = Field(0.0, description="East, north; it sets yx too.")
    xz: Real = Field(0.0, description="East, up; it sets zx too.")
    yz: Real = Field(0.0, description="North, up; it sets zy too.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(value for _, value in self):
            raise InvalidValueError("every component is zero, so the source would do nothing")
        return self


def _force(given: Any) -> Any:
    """Wrap a single number, which is how the force of SH waves is given, in a tuple."""
    return (given,) if isinstance(given, str | float | int) and NUMBER.fullmatch(str(given).strip()) else given


class DoubleCouple(Section):
    """Slip on a fault, with Aki and Richards's angles, and exactly one of `magnitude` and `moment`."""

    strike: Real = Field(description="In degrees clockwise from north. The fault dips to its right.")
    dip: Real = Field(description="In degrees down from the horizontal, from 0 to 90.")
    rake: Real = Field(description="The hanging wall's slip, in degrees anticlockwise from the strike; 90 is a thrust.")
    magnitude: Real | None = Field(None, description="Mw, which is (log₁₀ moment − 9.1) / 1.5.")
    moment: Positive | None = Field(None, description="The scalar moment, in N·m.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("magnitude", "moment")
        if not 0 <= self.dip <= 90:
            raise InvalidValueError(f"must lie between 0 and 90 degrees, but is {self.dip:g}", "dip")
        if self.magnitude is not None and abs(self.magnitude) > 12:
            raise InvalidValueError(
                f"{self.magnitude:g} is no magnitude; a moment in N·m goes under 'moment'", "magnitude"
            )
        return self


class Source(Sited):
    """A point source, with exactly one of `force`, `moment_tensor`, `double_couple` and `pressure`; or a `file`."""

    force: Annotated[Components, BeforeValidator(_force)] | None = Field(
        None, description="A force on a solid, in N (N per metre in 2-D). For SH waves it is one number, along y."
    )
    moment_tensor: MomentTensor | None = Field(
        None, description="A moment tensor. A fluid takes only an isotropic one: it injects the volume M / (ρ vp²)."
    )
    double_couple: DoubleCouple | None = Field(None, description="An earthquake by its angles and size, in 3-D.")
    pressure: Real | None = Field(
        None,
        description="A monopole in a fluid, in Pa·m. In open water it gives pressure × s(t − r/c) / r, so it is the "
        "pressure at 1 m. In 2-D it is a line of such sources, one for each metre.",
    )
    side: Side | None = Field(
        None,
        description="The medium that it acts in. That is a choice only on a fluid-solid interface, "
        "where the default is the fluid for `pressure` and else the solid.",
    )
    time_function: TimeFunctionConfig | None = Field(
        None,
        description="Multiplies the force, the pressure or the moment (not the moment rate). "
        "Beside a `file` it replaces the file's shapes, and the file's time shifts add to its delay.",
    )
    low_pass: Positive | None = Field(
        None,
        description="A zero-phase low-pass on the time function, in Hz. Nothing passes above this frequency. "
        "The gain is one up to half of it, and one half at three quarters.",
    )
    trust: Annotated[Trust, words(Trust)] | None = Field(
        None,
        description="For an SRF `file` whose slips and slip rates disagree: `slip` scales each subfault's rates to its "
        "stated slip, and `rates` takes them as they are. Without it, they must agree to 5% over the whole fault.",
    )
    allow_shallow: Flag | None = Field(
        None, description="Confirms a `depth` under 100 m for a moment above 10¹³ N·m, which looks like kilometres."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("position", "latitude", "file")
        file_key = ["file"] if self.file else []
        self._require_one("force", "moment_tensor", "double_couple", "pressure", *file_key)
        if not self.file and not self.time_function:
            raise InvalidValueError("the key 'time_function' is missing")
        if self.file and self.depth is not None:
            raise InvalidValueError("the file gives the depths", "depth")
        if self.trust and not self.file:
            raise InvalidValueError("it goes only with an SRF file", "trust")
        if self.pressure == 0:
            raise InvalidValueError("it is zero, so the source would do nothing", "pressure")
        if self.force is not None and not any(self.force):
            raise InvalidValueError("every component is zero, so the source would do nothing", "force")
        wrong_side = "fluid" if self.force else "solid" if self.pressure else None
        if self.side and self.side == wrong_side:
            raise InvalidValueError(
                f"a {'force' if self.force else 'pressure source'} has no meaning in a {self.side}", "side"
            )
        return self
