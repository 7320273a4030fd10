"""What every reader returns: a grid as the file has it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sem.arrays import Array
from sem.model.files.datum import Level
from sem.model.files.projection import FittedProjection, Projection

MAX_VALUES = 2_000_000_000
"""How many of a model's values may be held in memory, at four bytes each."""


@dataclass(frozen=True, eq=False)
class GridAxis:
    values: Array
    unit: str | None = None
    metres_per_unit: float | None = None
    """Where the file's coordinate system sets it, in place of `unit`."""
    level: Level | None = None
    """What the file says that a vertical axis counts from."""


@dataclass(frozen=True, eq=False)
class Stored:
    """One property."""

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    """As the file has it. A named variable may have further axes of one sample, such as a time."""
    read: Callable[[tuple[slice, ...]], Array]
    """A part of it, with NaN in the holes."""
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class ModelContents:
    axes: dict[str, GridAxis]
    properties: dict[str, Stored]
    names: tuple[str, ...] = ()
    """Of all variables, in a format that names them."""
    unused: tuple[str, ...] = ()
    """The variables or columns that are not read, although they may describe the medium."""
    projection: Projection | FittedProjection | None = None
    """From degrees on WGS 84 to the horizontal axes. Without one they are those degrees, or the mesh's x and y."""
    metres_by_format: bool = False
    """Whether the format prescribes metres, although no file states that."""

    def renamed(self, names: dict[str, str]) -> "ModelContents":
        """With other meanings for some of its axes."""
        properties = {
            key: replace(stored, axes=tuple(names.get(name, name) for name in stored.axes))
            for key, stored in self.properties.items()
        }
        axes = {names.get(name, name): axis for name, axis in self.axes.items()}
        return replace(self, axes=axes, properties=properties)
