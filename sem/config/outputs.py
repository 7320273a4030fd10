"""The keys of what a run writes."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sem.config.section import Section
from sem.config.values import (
    DISTINCT,
    FILLED,
    File,
    Flag,
    InvalidValueError,
    Name,
    Positive,
    PositiveOrAuto,
    Real,
    words,
)

Shown = Literal["displacement", "velocity", "acceleration", "pressure"]
Quantity = Literal["displacement", "velocity", "acceleration", "pressure", "strain", "rotation"]
SnapshotType = Literal["volume", "surface", "slice"]


def check_file_names(key: str, names: list[str]) -> None:
    """Refuse names in the list `key` that cannot be part of a file name, or that differ only in letter case."""
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            cause = "use up to 64 letters, digits, '_', '-' and '.', and begin with a letter or digit"
            raise InvalidValueError(f"it becomes part of a file name, so {cause}", key, index, "name")
        # Some file systems do not tell letter cases apart.
        if (earlier := first.setdefault(name.casefold(), index)) != index:
            raise InvalidValueError(
                f"{key}[{earlier}] is also named '{name}'; give each its own name", key, index, "name"
            )


class Snapshots(Section):
    """A series of pictures of the wave field. A slice takes exactly one of `x`, `y` and `z`."""

    type: Annotated[SnapshotType, words(SnapshotType)] = Field(
        description="The whole mesh, the ground with the sea floor, or a plane across one axis."
    )
    interval: Positive = Field(description="The time between snapshots, in s.")
    name: Name | None = Field(
        None,
        description="A unique name, used in file names: up to 64 letters, digits, `_`, `-` and `.`. "
        "By default the type.",
    )
    quantities: Annotated[tuple[Annotated[Shown, words(Shown)], ...], FILLED, DISTINCT] = Field(
        ("velocity",), description="What each snapshot holds."
    )
    x: Real | None = Field(None, description="The slice lies at this x, in m.")
    y: Real | None = Field(None, description="The slice lies at this y, in m (3-D only).")
    z: Real | None = Field(None, description="The slice lies at this z, in m.")
    spacing: Positive | None = Field(
        None, description="The distance between a slice's points, in m. By default the typical grid spacing."
    )

    @property
    def derivative(self) -> int:
        """The highest time derivative among the quantities. A fluid's pressure is the second one of its potential."""
        return max({"displacement": 0, "velocity": 1}.get(name, 2) for name in self.quantities)

    @model_validator(mode="before")
    @classmethod
    def _name_by_type(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("name") is None and isinstance(given.get("type"), str):
            return {**given, "name": given["type"].strip().lower()}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "slice":
            self._require_one("x", "y", "z")
        else:
            self._forbid(("x", "y", "z", "spacing"), f"only a slice takes this key, and the type here is {self.type}")
        return self


class Output(Section):
    """What is recorded, and where it goes."""

    file: File | None = Field(
        None,
        description="The HDF5 result. By default the config file's name with `.h5`. "
        "A Python call with neither this key nor a config file writes no file.",
    )
    quantities: Annotated[tuple[Annotated[Quantity, words(Quantity)], ...], FILLED, DISTINCT] = Field(
        ("displacement",), description="What the receivers record."
    )
    interval: Positive | None = Field(
        None,
        description="The traces' sample interval, in s, with anti-aliasing, which all output shares. "
        "By default the time step.",
    )
    low_pass: Positive | None = Field(
        None,
        description="A zero-phase low-pass on all output, in Hz. Nothing passes above this frequency. "
        "The gain is one up to half of it, and one half at three quarters.",
    )
    energy_interval: Positive | None = Field(None, description="Record the energy in the mesh this often, in s.")
    peak_motion: Flag = Field(False, description="Map the peak ground displacement, velocity and acceleration.")
    snapshots: tuple[Snapshots, ...] = Field((), description="Series of snapshots.")

    @property
    def maps_second_differences(self) -> bool:
        """Whether the snapshots or the maps of PGD, PGV and PGA need the field's second time derivative."""
        return self.peak_motion or any(series.derivative == 2 for series in self.snapshots)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_file_names("snapshots", [series.name or series.type for series in self.snapshots])
        return self


class Checkpoint(Section):
    """What lets `sem run --resume` go on after a crash."""

    enabled: Flag = Field(True, description="Keep a checkpoint beside the result, until the run is complete.")
    interval: PositiveOrAuto = Field(
        "auto",
        description="The time between checkpoints on the wall clock, in s. "
        "`auto` is 600, or 100 times what one takes to write if that is longer.",
    )
