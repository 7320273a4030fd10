"""What the writer and the readers of results agree on."""

from pathlib import Path
from typing import NamedTuple

FORMAT_VERSION = 1
PROGRAM = "sem-seismic"
MOTIONS = ("displacement", "velocity", "acceleration")
PEAK_MEASURES = ("horizontal", "vertical", "whole")


class Description(NamedTuple):
    units: str
    derivative: int
    """How often the displacement was differentiated in time."""


QUANTITIES = {
    "displacement": Description("m", 0),
    "velocity": Description("m/s", 1),
    "acceleration": Description("m/s^2", 2),
    "strain": Description("1", 0),
    "rotation": Description("rad", 0),
}


def component_names(quantity: str, dimension: int) -> list[str]:
    """Strain has tensor components, not engineering ones. Rotation is half the curl."""
    if quantity == "strain":
        return ["xx", "yy", "zz", "yz", "xz", "xy"] if dimension == 3 else ["xx", "zz", "xz"]
    if dimension == 3:
        return ["x", "y", "z"]
    return ["y"] if quantity == "rotation" else ["x", "z"]


def snapshot_path(result: Path, name: str) -> Path:
    return result.with_name(f"{result.name.removesuffix('.h5')}.{name}.vtkhdf")
