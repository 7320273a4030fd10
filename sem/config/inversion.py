"""The keys of a gradient: what its misfit measures, and how it is smoothed."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from sem.config.models import _function
from sem.config.outputs import Quantity
from sem.config.section import Section
from sem.config.values import (
    DISTINCT,
    FILLED,
    Flag,
    Interval,
    InvalidValueError,
    Name,
    Positive,
    Real,
    real,
    shown,
    words,
)

MisfitType = Literal["waveform", "traveltime", "adjoint_source", "function"]
Measured = Literal[Quantity, "axial_strain", "axial_strain_rate"]
Component = Literal["x", "y", "z", "r", "t", "xx", "yy", "zz", "yz", "xz", "xy", "p", "axial"]
Normalization = Literal["shot", "window"]
Unmeasurable = Literal["refuse", "skip"]

_TYPES_OF_KEYS = {
    "normalize": ("waveform",),
    "max_lag": ("traveltime",),
    "min_correlation": ("traveltime",),
    "unmeasurable": ("traveltime",),
    "function": ("function",),
    "units": ("waveform", "traveltime", "function"),
}


def _not_negative(given: Any) -> float:
    if (number := real(given)) < 0:
        raise InvalidValueError(f"cannot be negative, but is {number:g}")
    return number


def _pair(given: Any) -> Any:
    """Expand a single smoothing length to (horizontal, vertical)."""
    if not isinstance(given, list | tuple):
        return (_not_negative(given),) * 2
    if len(given) != 2:
        raise InvalidValueError(f"expected one number or [horizontal, vertical], found {shown(given)}")
    return given


NotNegative = Annotated[float, BeforeValidator(_not_negative)]
ComponentName = Annotated[Component, words(Component)]


class Window(Section):
    """A span of time that is measured at one receiver. A receiver may have several."""

    name: Name = Field(description="The receiver or the fibre's channel, or a pattern such as `XX.*`.")
    shot: Name | None = Field(None, description="The shot that it belongs to. By default all.")
    component: ComponentName | None = Field(None, description="One of the misfit's components. By default all.")
    start: Real = Field(description="Its start, in s.")
    end: Real = Field(description="Its end, in s.")
    weight: NotNegative = Field(1.0, description="A factor on its part of the misfit.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end <= self.start:
            raise InvalidValueError(f"the end, {self.end:g} s, must come after the start, {self.start:g} s", "end")
        return self


class Misfit(Section):
    """One term of the misfit. [Misfits](misfits.md) has the formulas, and the rules for observations."""

    type: Annotated[MisfitType, words(MisfitType)] = Field("waveform", description="What is measured.")
    quantity: Annotated[Measured, words(Measured)] | None = Field(
        None, description="One that the run records. By default the first, or `axial_strain` if there are only fibres."
    )
    components: Annotated[tuple[ComponentName, ...], FILLED, DISTINCT] | None = Field(
        None, description="By default all that are recorded. In 3-D, `r` and `t` may stand in for `x` and `y`."
    )
    receivers: Annotated[tuple[Name, ...], FILLED] | None = Field(
        None, description="The names to use, or patterns such as `XX.*`. By default all."
    )
    exclude: tuple[Name, ...] = Field((), description="Names or patterns to leave out, such as stations with no data.")
    band: Interval | None = Field(
        None, description="The corners of a zero-phase band-pass, in Hz. A low corner of 0 makes it a low-pass."
    )
    window: Interval | None = Field(
        None, description="The span to measure, in s, wherever `windows` has none. By default up to `time.end`."
    )
    windows: tuple[Window, ...] = Field(
        (), description="Spans for single receivers. Without `window`, receivers that have none are not used."
    )
    taper: NotNegative | None = Field(
        None,
        description="How long a window takes to rise, and to fall, in s. "
        "By default 10% of it, or 5% of the run where no window is given.",
    )
    weight: NotNegative = Field(1.0, description="A factor on this term.")
    normalize: Annotated[Normalization, words(Normalization)] | None = Field(
        None, description="Divide a waveform misfit by the observed energy of each shot, or of each window."
    )
    max_lag: Positive | None = Field(
        None, description="The largest difference in travel time to look for, in s. By default half of the window."
    )
    min_correlation: NotNegative = Field(0.5, description="A travel time needs this coefficient of correlation.")
    unmeasurable: Annotated[Unmeasurable, words(Unmeasurable)] = Field(
        "refuse", description="`skip` leaves out the travel times that cannot be measured, and lists them."
    )
    function: Annotated[str, PlainValidator(_function)] | None = Field(
        None, description="In Python, f(traces). It returns the misfit and its derivative by each sample."
    )
    units: Name | None = Field(
        None, description="Those of observations that state none, as in miniSEED: `m`, `nm/s`, `kPa` and so on."
    )
    already_rotated: Flag | None = Field(
        None,
        description="`true`: the observed channels point as their codes say. `false`: they point as the station files "
        "or SAC headers say. It is needed where the two differ for a channel that ends in E, N or Z.",
    )

    @model_validator(mode="before")
    @classmethod
    def _type_by_function(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("function") is not None:
            return {"type": "function", **given}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, types in _TYPES_OF_KEYS.items():
            if self.type not in types:
                self._forbid([key], f"it has no meaning for the type {self.type}, only for {', '.join(types)}")
        if self.type == "function" and self.function is None:
            raise InvalidValueError("the key 'function' is missing")
        if self.band and self.band[0] < 0:
            raise InvalidValueError(f"a frequency cannot be negative, but is {self.band[0]:g}", "band", 0)
        if self.min_correlation >= 1:
            raise InvalidValueError(f"must be below 1, but is {self.min_correlation:g}", "min_correlation")
        if {"x", "y"} & set(self.components or ()) and {"r", "t"} & set(self.components or ()):
            raise InvalidValueError("take x and y, or r and t; a second misfit can take the others", "components")
        lengths = [window.end - window.start for window in self.windows]
        lengths += [self.window[1] - self.window[0]] if self.window else []
        if self.taper and lengths and 2 * self.taper > min(lengths) * (1 + 1e-12):
            raise InvalidValueError(
                f"a window of {min(lengths):g} s cannot both rise and fall for {self.taper:g} s", "taper"
            )
        return self


class Inversion(Section):
    """What `sem gradient` measures and returns. A plain run takes no notice of it."""

    misfits: Annotated[tuple[Misfit, ...], FILLED] = Field(
        (Misfit(),), description="The terms, which are summed. By default one waveform misfit."
    )
    smoothing: Annotated[tuple[NotNegative, ...], BeforeValidator(_pair)] | None = Field(
        None, description="The standard deviation of a Gaussian, in m: one number, or `[horizontal, vertical]`."
    )
    memory: Positive | None = Field(
        None,
        description="The budget for the stored forward field on each device, in GB. "
        "By default 80% of a GPU's free memory, or half of the host's.",
    )
    position_tolerance: Positive | None = Field(
        None,
        description="How far an observed station may lie from the receiver of its name, in m. "
        "By default 0.1% of its distance from the source.",
    )
