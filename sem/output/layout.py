"""Define the names, units and format versions that the writer and the readers of results share."""

from pathlib import Path
from typing import NamedTuple

FORMAT_VERSION = 1
CHECKPOINT_VERSION = 2
GRADIENT_VERSION = 1
GRADIENT = "gradient"
"""A gradient's file has this value in its root attribute `content`. A result has no such attribute."""
MANIFEST = "manifest.npz"
PROGRAM = "sem-seismic"
MOTIONS = ("displacement", "velocity", "acceleration")
FIBRE_QUANTITIES = ("axial_strain", "axial_strain_rate")
PEAK_MEASURES = ("horizontal", "vertical", "whole")
MEASURE_UNITS = {
    "longitude": "degrees",
    "latitude": "degrees",
    "back_azimuth": "degrees",
    "distance": "m",
    "gauge_length": "m",
}


class Description(NamedTuple):
    units: str
    derivative: int
    """The quantity is differentiated this many times with respect to time, compared with the displacement."""


QUANTITIES = {
    "displacement": Description("m", 0),
    "velocity": Description("m/s", 1),
    "acceleration": Description("m/s^2", 2),
    "pressure": Description("Pa", 0),
    "strain": Description("1", 0),
    "rotation": Description("rad", 0),
    "axial_strain": Description("1", 0),
    "axial_strain_rate": Description("1/s", 1),
}


# The keys are the axes of the motion. Strain has tensor components, not engineering ones. Rotation is half the curl.
_STRAINS = {"xyz": ("xx", "yy", "zz", "yz", "xz", "xy"), "xz": ("xx", "zz", "xz"), "y": ("yz", "xy")}
_ROTATIONS = {"xyz": "xyz", "xz": "y", "y": "xz"}


def axis_names(dimension: int) -> str:
    """Return the names of the axes of a position, one letter each."""
    return "xyz" if dimension == 3 else "xz"


def component_names(quantity: str, axes: str) -> list[str]:
    """Return the names of a quantity's components. `axes` are those of the motion: "xyz", "xz", or "y" for SH waves."""
    if quantity in FIBRE_QUANTITIES:
        return ["axial"]
    return list({"pressure": "p", "strain": _STRAINS[axes], "rotation": _ROTATIONS[axes]}.get(quantity, axes))


def is_scalar(quantity: str) -> bool:
    """Return whether a quantity is a scalar, which is stored without a component axis."""
    return quantity == "pressure" or quantity in FIBRE_QUANTITIES


def snapshot_path(result: Path, name: str) -> Path:
    return result.with_name(f"{result.name.removesuffix('.h5')}.{name}.vtkhdf")


def checkpoint_folder(result: Path) -> Path:
    return result.with_name(f"{result.name}.checkpoint")
