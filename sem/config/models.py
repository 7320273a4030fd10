"""The keys of a velocity model that comes from a file, from arrays or from a function."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, WrapValidator, model_validator

from sem.config.section import Section
from sem.config.values import DISTINCT, FILLED, File, Flag, InvalidValueError, Name, real, shown, words

AxisName = Literal["x", "y", "z", "depth", "longitude", "latitude"]
VariableName = Literal[AxisName, "vp", "vs", "density", "qkappa", "qmu", "qp", "qs"]
Format = Literal["netcdf", "hdf5", "numpy", "tomography", "nd", "tvel"]
Interpolation = Literal["linear", "nearest"]
Fill = Literal["nearest"]
Datum = Literal["zero", "surface"]
LengthUnit = Literal["m", "km"]
SpeedUnit = Literal["m/s", "km/s"]
DensityUnit = Literal["kg/m3", "g/cm3"]


class InMemory(str):
    """The name of a Python object. Only the name is stored with a result, so one that was read back has no `value`."""

    value: Any = None

    @classmethod
    def of(cls, name: str, value: Any) -> "InMemory":
        """Return a name that carries the object `value`."""
        named = cls(name)
        named.value = value
        return named


class Unstated(str):
    """A default that the user did not write. It stays known as one when the configuration is checked again."""


def _keep_unstated(given: Any, check: Callable[[Any], Any]) -> Any:
    return given if isinstance(given, Unstated) else check(given)


def _function(given: Any) -> InMemory:
    """Read a Python function, or the name that a stored configuration holds in its place."""
    if callable(given):
        return InMemory.of(getattr(given, "__qualname__", type(given).__name__), given)
    if not isinstance(given, str):
        raise InvalidValueError(f"expected a Python function, found {shown(given)}")
    return given if isinstance(given, InMemory) else InMemory(given)


def _array(given: Any) -> Path | InMemory:
    """Read an array, the name that a stored configuration holds in its place, or the path of a file."""
    if hasattr(given, "shape"):
        return InMemory.of(f"<array of {' by '.join(map(str, given.shape))}>", given)
    if isinstance(given, str) and re.fullmatch("<array of .*>", given):
        return given if isinstance(given, InMemory) else InMemory(given)
    return TypeAdapter(File).validate_python(given)


def _ends(given: Any) -> tuple[float, float]:
    """Read the coordinates of an axis's first and last sample, which may rise or fall."""
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise InvalidValueError(f"expected [first, last], found {shown(given)}")
    first, last = map(real, given)
    if first == last:
        raise InvalidValueError("the first and the last sample cannot lie in one place")
    return first, last


def _one_or_more(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _plain_spelling(given: Any) -> Any:
    """Accept kg/m³ and kg/m^3 for kg/m3, and likewise for g/cm3."""
    return given.replace("³", "3").replace("^", "") if isinstance(given, str) else given


Values = Annotated[Path, PlainValidator(_array)]
Ends = Annotated[tuple[float, ...], BeforeValidator(_ends)]


class Arrays(Section):
    """One `.npy` file for each property, or in Python one array. All have the same shape."""

    vp: Values | None = Field(None, description="The P speed.")
    vs: Values | None = Field(None, description="The S speed.")
    density: Values | None = Field(None, description="The density.")
    qkappa: Values | None = Field(None, description="Q of the bulk modulus.")
    qmu: Values | None = Field(None, description="Q of the shear modulus.")
    qp: Values | None = Field(None, description="Q of P waves.")
    qs: Values | None = Field(None, description="Q of S waves.")


class Units(Section):
    """The units of a model's numbers. They replace any that its file states. With neither, SI units are assumed."""

    length: Annotated[LengthUnit, words(LengthUnit)] | None = Field(None, description="Of x, y, z and depth.")
    speed: Annotated[SpeedUnit, words(SpeedUnit)] | None = Field(None, description="Of vp and vs.")
    density: Annotated[DensityUnit, words(DensityUnit), BeforeValidator(_plain_spelling)] | None = Field(
        None, description="Of the density."
    )


class VelocityModel(Section):
    """Values that are sampled at every GLL point. It takes one of `file`, `arrays` and `function`.

    A file name or a Python function alone stands for these keys. [Velocity models](models.md) has the formats.
    """

    file: File | None = Field(None, description="NetCDF, HDF5, `.npz`, a SPECFEM tomography file, `.nd` or `.tvel`.")
    arrays: Arrays | None = Field(None, description="Values on an even grid. They need `axes` and `extent`.")
    function: Annotated[str, PlainValidator(_function)] | None = Field(
        None, description="In Python, f(x, y, z) or f(x, z) on arrays. It returns a mapping of vp, vs, density and Q's."
    )
    format: Annotated[Format, words(Format)] | None = Field(
        None, description="By default the file's suffix tells, and an unknown suffix means `tomography`."
    )
    variables: dict[Annotated[VariableName, words(VariableName)], Name] | None = Field(
        None, description="The file's own names for properties and axes, such as `{vs: vsv, depth: level}`."
    )
    ignore: Annotated[tuple[Name, ...], BeforeValidator(_one_or_more), DISTINCT] | None = Field(
        None, description="Variables or columns to leave out, such as `[vsh, eta]`. Other unused ones are refused."
    )
    crs: Name | None = Field(
        None,
        description="The system of its horizontal axes, such as EPSG:32610, or `mesh` for the mesh's own x and y. "
        "It replaces any that the file states.",
    )
    axes: Annotated[tuple[Annotated[AxisName, words(AxisName)], ...], FILLED, DISTINCT] | None = Field(
        None, description="What each index of the arrays runs along, such as `[z, x]`, where the file does not say."
    )
    extent: dict[Annotated[AxisName, words(AxisName)], Ends] | None = Field(
        None, description="Where each axis's first and last sample lie, such as `{x: [0, 9200], z: [0, -3000]}`."
    )
    units: Units | None = Field(None, description="The units, where the file states none or the wrong ones.")
    interpolation: Annotated[Interpolation, words(Interpolation)] = Field(
        "linear", description="How values between the model's samples are found."
    )
    fill: Annotated[Fill, words(Fill)] | None = Field(
        None, description="Give points outside the model, or in its holes, the nearest value. By default refused."
    )
    depth_from: Annotated[Datum, words(Datum), WrapValidator(_keep_unstated)] = Field(
        cast(Datum, Unstated("zero")),
        description="Whether the model's depths or heights count from z = 0, or from the top of the mesh.",
    )
    ignore_q: Flag = Field(False, description="Leave out the model's own Q.")

    @property
    def label(self) -> str:
        """The name of this model in messages."""
        files = [str(given) for _, given in self.arrays or () if isinstance(given, Path)]
        return f"the function {self.function}" if self.function else str(self.file or ", ".join(files) or "the arrays")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("file", "arrays", "function")
        unused_keys = ["format", "variables", "ignore"] if self.arrays else []
        if self.function:
            unused_keys = [
                "format",
                "variables",
                "ignore",
                "crs",
                "axes",
                "extent",
                "interpolation",
                "fill",
                "depth_from",
            ]
        self._forbid(unused_keys, f"it has no meaning beside {'a function' if self.function else 'arrays'}")
        if self.function and self.units and self.units.length:
            raise InvalidValueError("a function is always given metres", "units", "length")
        if self.arrays and not any(value for _, value in self.arrays):
            raise InvalidValueError("needs at least one entry", "arrays")
        if self.arrays and not (self.axes and self.extent):
            raise InvalidValueError(
                "arrays need axes and extent, such as axes: [z, x], extent: {x: [0, 9200], z: [0, -3000]}"
            )
        if self.extent and (unlisted_axes := [name for name in self.extent if name not in (self.axes or ())]):
            raise InvalidValueError("`axes` must list it, to say which index runs along it", "extent", unlisted_axes[0])
        return self


def _spelt_out(given: Any) -> Any:
    """Expand a bare file name or function to the keys of a `VelocityModel`."""
    if isinstance(given, str | os.PathLike):
        return {"file": given}
    return {"function": given} if callable(given) and not isinstance(given, Mapping) else given


ModelKeys = Annotated[VelocityModel, BeforeValidator(_spelt_out)]
