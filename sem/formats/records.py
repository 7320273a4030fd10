"""What the readers return: plain data in SI units, with x east, y north and z up."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sem.arrays import Array


@dataclass(frozen=True)
class Where:
    """The positions of n things, as a file gives them. Exactly one of `depth` and `z` is set."""

    east: Array
    """Longitude or x."""
    north: Array | None
    """Latitude or y. None in a 2-D table."""
    degrees: bool | None
    """None where the format does not say: SPECFEM's files hold either degrees or metres."""
    depth: Array | None
    """Metres below the local surface."""
    z: Array | None
    """Metres, up."""
    labels: Sequence[int | str] | Array = ()
    """For each thing, its line number or a name."""
    vertical_given: bool = True
    """False if the depths are zero for want of any in the file. A format that must write one counts all zeros so."""

    def label(self, index: int) -> str:
        """Where in the file a thing stands, for messages."""
        if not len(self.labels):
            return f"entry {index + 1}"
        label = self.labels[index]
        return label if isinstance(label, str) else f"line {label}"


@dataclass(frozen=True)
class StationList:
    names: list[str]
    """NET.STA, or NET.STA.LOC where that is needed to tell them apart."""
    where: Where
    sides: list[str | None]


@dataclass(frozen=True)
class PointSource:
    """One source of a list. Exactly one of `moment_tensor`, `force` and `pressure` is set."""

    moment_tensor: dict[str, float] | None
    """Keys xx, yy, zz, xy, xz and yz, in N·m."""
    force: tuple[float, ...] | None
    """In N."""
    pressure: float | None
    delay: float
    """Seconds after the list's `origin_time`."""
    time_function: dict[str, Any] | None
    """Config keys without the delay. None if the file gives no function."""
    raw: dict[str, Any]
    """The file's own fields, for an importer."""


@dataclass(frozen=True)
class SourceList:
    sources: list[PointSource]
    where: Where
    origin_time: datetime | None
    """UTC, of the earliest event. None if the file has no date, or a dummy."""


@dataclass(frozen=True)
class Rupture:
    """A kinematic fault as n terms. A subfault has one term for each slip component that it uses."""

    where: Where
    tensors: Array
    """[n, 3, 3]: the unit double couple, or n nᵀ of the fault's normal where `opening` is set."""
    areas: Array
    """In m²."""
    rigidity: Array
    """In Pa. NaN where the file gives none."""
    starts: Array
    """The time of each term's first slip rate, in seconds."""
    intervals: Array
    """Seconds between slip rates."""
    offsets: Array
    """[n + 1]: term i has `rates[offsets[i] : offsets[i + 1]]`."""
    rates: Array
    """All slip rates, one term after the other, in m/s."""
    opening: Array
    """[n] of bool: which terms are tensile."""
