"""What every reader returns: a grid as the file has it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sem.arrays import Array
from sem.io.datum import Level
from sem.io.gridded.projection import FittedProjection, Projection

MAX_VALUES = 2_000_000_000
"""At most this many of a model's values may be held in memory, at four bytes each."""
MAX_VARIABLES = 30
"""A message lists at most this many of a file's variables."""


@dataclass(frozen=True, eq=False)
class GridAxis:
    """The positions along one axis, in the file's own order and unit."""

    values: Array
    unit: str | None = None
    metres_per_unit: float | None = None
    """This replaces `unit` where the file's coordinate system sets the unit."""
    level: Level | None = None
    """This is the datum that the file says a vertical axis counts from."""


@dataclass(frozen=True, eq=False)
class Stored:
    """One property, such as vp, as the file stores it."""

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    """This is the shape in the file. A named variable may have further axes of one sample, such as a time."""
    read: Callable[[tuple[slice, ...]], Array]
    """It reads the part that one slice for each of the `axes` selects, with NaN in the holes."""
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class ModelContents:
    """The axes and the properties of a model, by their meanings, such as `depth` and `vs`."""

    axes: dict[str, GridAxis]
    properties: dict[str, Stored]
    names: tuple[str, ...] = ()
    """These are the names of all variables, in a format that names them."""
    unused: tuple[str, ...] = ()
    """These variables or columns are not read, although they may describe the medium."""
    projection: Projection | FittedProjection | None = None
    """This converts degrees on WGS 84 to the horizontal axes.

    Without it, those axes are such degrees already, or the mesh's x and y.
    """
    metres_by_format: bool = False
    """Whether the format prescribes metres, although no file states that."""

    def renamed(self, names: dict[str, str]) -> "ModelContents":
        """Return the contents with other meanings for some axes. `names` maps the old meanings to the new."""
        properties = {
            key: replace(stored, axes=tuple(names.get(name, name) for name in stored.axes))
            for key, stored in self.properties.items()
        }
        axes = {names.get(name, name): axis for name, axis in self.axes.items()}
        return replace(self, axes=axes, properties=properties)
