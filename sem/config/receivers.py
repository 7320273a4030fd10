"""The keys of receivers."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sem.config import limits
from sem.config.section import Section
from sem.config.sites import Side, Sited
from sem.config.values import Coordinates, Counts, File, Flag, InvalidValueError, Name, Positive, whole, words

Outside = Literal["refuse", "drop"]


class Line(Section):
    """Evenly spaced receivers from `start` to `end`, both included."""

    start: Coordinates = Field(description="The first position, in m.")
    end: Coordinates = Field(description="The last position, in m.")
    count: Annotated[int, whole(2, limits.RECEIVERS)] = Field(description="The number of receivers, at least 2.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.start == self.end:
            raise InvalidValueError("the line ends where it starts", "end")
        return self


class Grid(Section):
    """Receivers from `start` to `end` along each axis, numbered with the first axis fastest."""

    start: Coordinates = Field(description="The first corner, in m.")
    end: Coordinates = Field(description="The opposite corner, in m.")
    counts: Counts = Field(description="Points along each axis. It is 1 just where `start` and `end` are equal.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.start) == len(self.end) == len(self.counts):
            raise InvalidValueError("start, end and counts must have the same number of entries")
        for axis, (start, end, count) in enumerate(zip(self.start, self.end, self.counts, strict=True)):
            if count == 1 and start != end:
                raise InvalidValueError("a count of 1 needs start and end to be equal on that axis", "counts", axis)
            if count > 1 and start == end:
                raise InvalidValueError("start and end are equal on this axis, so its count must be 1", "counts", axis)
        return self


class Fibre(Section):
    """A fibre-optic cable along `path` or the points in `file`. Each channel records the mean strain along it."""

    path: tuple[Coordinates, ...] | None = Field(
        None, description="Its corners, in m. With the receiver's `depth` it follows the surface between them."
    )
    file: File | None = Field(None, description="A table of its corners, in metres or degrees.")
    spacing: Positive = Field(description="Between channels, in m along the cable.")
    gauge_length: Positive = Field(description="The length that each channel averages over, in m.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("path", "file")
        if self.path is not None and len(set(self.path)) < 2:
            raise InvalidValueError("needs at least two different points", "path")
        return self


class Receiver(Sited):
    """One receiver, or a line, a grid, a fibre or a file of them."""

    name: Name | None = Field(
        None, description="A unique name. A line, grid or fibre adds a number: NAME0001 and so on. A file needs none."
    )
    line: Line | None = Field(None, description="A line of receivers.")
    grid: Grid | None = Field(None, description="A grid of receivers.")
    fibre: Fibre | None = Field(None, description="Fibre-optic (DAS) channels.")
    side: Side | None = Field(
        None,
        description="The medium that it records in. That is a choice only on a fluid-solid interface, "
        "where the default is the solid.",
    )
    outside: Annotated[Outside, words(Outside)] = Field(
        "refuse", description="`drop` leaves out those that lie outside the mesh, and lists them in the result."
    )
    allow_afloat: Flag | None = Field(
        None,
        description="Confirms a place on the free surface of a fluid, where pressure and horizontal motion are zero.",
    )

    @property
    def count(self) -> int:
        """The number of receivers in this entry. A file or a fibre counts as one, since the keys do not tell."""
        return self.line.count if self.line else math.prod(self.grid.counts) if self.grid else 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_one("position", "line", "grid", "latitude", "fibre", "file")
        if (self.name is None) != bool(self.file):
            if self.file:
                raise InvalidValueError("the file names its stations", "name")
            raise InvalidValueError("the key 'name' is missing")
        if self.fibre and self.outside == "drop":
            raise InvalidValueError("a fibre cannot lose parts of itself; shorten its path", "outside")
        return self
