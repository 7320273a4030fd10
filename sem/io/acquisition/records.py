"""What the readers return: plain data in SI units, with x east, y north and z up."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sem.arrays import Array
from sem.errors import InputError


@dataclass(frozen=True)
class Where:
    """The positions of n sources or receivers, as a file gives them. Exactly one of `depth` and `z` is set."""

    east: Array
    """The longitudes, or x in m."""
    north: Array | None
    """The latitudes, or y in m. It is None in a 2-D table."""
    degrees: bool | None
    """Whether the positions are in degrees. It is None for SPECFEM's files, which hold either degrees or metres."""
    depth: Array | None
    """The depths in m below the local surface."""
    z: Array | None
    """The heights in m, positive upwards."""
    labels: Sequence[int | str] | Array
    """The line number or the name of each entry."""
    vertical_given: bool = True
    """Whether the file gives depths or heights. In a format that must state a depth, all zeros count as none."""

    def label(self, index: int) -> str:
        """Return where in the file an entry stands, for messages."""
        label = self.labels[index]
        return label if isinstance(label, str) else f"line {label}"

    def error(self, path: Path, index: int, cause: str) -> InputError:
        """Return an error that names the file and the place of an entry in it."""
        return InputError(f"{path}, {self.label(index)}: {cause}")


@dataclass(frozen=True)
class StationList:
    names: list[str]
    """The names, as NET.STA, or as NET.STA.LOC where that is needed to tell them apart."""
    where: Where
    sides: list[str | None]


@dataclass(frozen=True)
class PointSource:
    """One source of a list. Exactly one of `moment_tensor`, `force` and `pressure` is set."""

    moment_tensor: dict[str, float] | None
    """The components xx, yy, zz, xy, xz and yz, in N·m."""
    force: tuple[float, ...] | None
    """The force's components, in N."""
    pressure: float | None
    delay: float
    """The delay in s after the list's `origin_time`."""
    time_function: dict[str, Any] | None
    """The configuration keys of the time function, without the delay, or None if the file gives no function."""
    raw: dict[str, Any]
    """The file's own fields, for an importer."""


@dataclass(frozen=True)
class SourceList:
    sources: list[PointSource]
    where: Where
    origin_time: datetime | None
    """The time of the earliest event in UTC, or None if the file has no date or only a dummy."""


@dataclass(frozen=True)
class Rupture:
    """A kinematic fault as n terms. A subfault has one term for each slip component that it uses."""

    where: Where
    tensors: Array
    """The tensors [n, 3, 3]: the unit double couple, or the normal's outer product with itself where `opening` is set.
    """
    areas: Array
    """The area of each term's subfault, in m²."""
    rigidity: Array
    """The shear modulus at each term in Pa, or NaN where the file gives none."""
    starts: Array
    """The time of each term's first slip rate, in seconds."""
    intervals: Array
    """The sampling interval of each term's slip rates, in s."""
    offsets: Array
    """The n + 1 bounds of the terms in `rates`: term i has `rates[offsets[i] : offsets[i + 1]]`."""
    rates: Array
    """All slip rates, one term after the other, in m/s."""
    opening: Array
    """Whether each term is tensile."""
