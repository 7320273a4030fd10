"""The part of a grid that has been read for one material."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.geography import METRES_PER_DEGREE
from sem.model.phases import Phase
from sem.model.providers import READ_LOCK
from sem.raster import Raster, Rim


@dataclass(frozen=True, eq=False)
class Part:
    """The samples of a grid that cover the box from `low` to `high`.

    The box is in the mesh's x and y, and in the height as the model counts it.
    """

    low: Array
    high: Array
    plan: Raster | None
    """This gives the model's horizontal coordinates over the mesh's x and y. It is None if they are the same."""
    in_degrees: bool
    cuts: list[slice]
    """These are the slices of `Volume.lines` that were read."""
    raster: Raster
    phases: Array | None
    """This is the `Phase` of each sample [z, y, x], or None if all are rock."""

    @property
    def scales(self) -> list[float]:
        """The metres in one unit of each axis."""
        if not (self.in_degrees and self.plan):
            return [1.0, 1.0, 1.0]
        narrowing = np.cos(np.radians(self.plan.values[1].mean()))
        return [METRES_PER_DEGREE * narrowing, METRES_PER_DEGREE, 1.0]

    @cached_property
    def highest(self) -> Array:
        """The largest sample of each quantity."""
        return np.asarray(np.fmax.reduce(self.raster.values, axis=(1, 2, 3)))

    def on_axes(self, points: list[Array]) -> list[Array]:
        """Convert the mesh's x and y to the model's horizontal coordinates. The height stays as it is."""
        return [*self.plan.sample(points)[0], points[2]] if self.plan else points

    def indicator(self, marked: Array) -> Raster:
        """Return a raster whose value at a point is the interpolation weight of the `marked` samples [z, y, x]."""
        return Raster(self.raster.axes, marked[None].astype(np.float32))

    def count_phases(self, points: list[Array]) -> dict[Phase, int]:
        """For each phase in the part, count the `points` that have only samples of that phase around them."""
        assert self.phases is not None
        present = [phase for phase in Phase if phase != Phase.UNKNOWN and (self.phases == phase).any()]
        return {phase: int((self.indicator(self.phases == phase).sample(points)[0] > 0.999).sum()) for phase in present}


@dataclass(frozen=True, eq=False)
class ModelSelection:
    """The samples of a part that a material may take."""

    part: Part
    excluded: Array | None = None
    """This marks the samples [z, y, x] of another phase. It is None if there are none."""
    _rims: dict[int, Rim] = field(default_factory=dict)

    @cached_property
    def included(self) -> Raster:
        """A raster that gives the interpolation weight of the samples that are not excluded."""
        assert self.excluded is not None
        return self.part.indicator(~self.excluded)

    def unusable(self, count: int) -> Array:
        """Mark the holes and the excluded samples of the first `count` quantities, as [quantity, z, y, x]."""
        holes = np.isnan(self.part.raster.values[:count])
        return holes if self.excluded is None else holes | self.excluded

    def rim(self, quantity: int) -> Rim:
        """Return the samples that border on a quantity's holes. They are found on first use."""
        with READ_LOCK:
            if quantity not in self._rims:
                self._rims[quantity] = Rim(self.part.raster, quantity, self.part.scales, self.excluded)
            return self._rims[quantity]
