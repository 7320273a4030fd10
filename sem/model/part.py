"""The part of a grid that has been read for one material."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.formats.conventions import METRES_PER_DEGREE
from sem.model.holes import Rim
from sem.model.phases import Phase
from sem.model.providers import TURN
from sem.model.raster import Raster


@dataclass(frozen=True, eq=False)
class Part:
    """It is enough for a box in the mesh's x and y, and the height that the model counts."""

    low: Array
    high: Array
    plan: Raster | None
    """The model's horizontal coordinates over the mesh's x and y, unless they are the same."""
    in_degrees: bool
    cuts: list[slice]
    """Of the volume's lines."""
    raster: Raster
    phases: Array | None
    """The `Phase` of each sample [z, y, x], unless all are rock."""

    @property
    def scales(self) -> list[float]:
        """What turns each axis into metres."""
        if not (self.in_degrees and self.plan):
            return [1.0, 1.0, 1.0]
        narrowing = np.cos(np.radians(self.plan.values[1].mean()))
        return [METRES_PER_DEGREE * narrowing, METRES_PER_DEGREE, 1.0]

    @cached_property
    def highest(self) -> Array:
        """The largest sample of each quantity."""
        return np.asarray(np.fmax.reduce(self.raster.values, axis=(1, 2, 3)))

    def on_axes(self, points: list[Array]) -> list[Array]:
        return [*self.plan.sample(points)[0], points[2]] if self.plan else points

    def indicator(self, marked: Array) -> Raster:
        """Sampling it gives the weight that the `marked` samples [z, y, x] have at a point."""
        return Raster(self.raster.axes, marked[None].astype(np.float32))

    def count_phases(self, points: list[Array]) -> dict[Phase, int]:
        """How many of the `points` have samples of one phase all around them, for each phase that the part has."""
        assert self.phases is not None
        present = [phase for phase in Phase if phase != Phase.UNKNOWN and (self.phases == phase).any()]
        return {phase: int((self.indicator(self.phases == phase).sample(points)[0] > 0.999).sum()) for phase in present}


@dataclass(frozen=True, eq=False)
class ModelSelection:
    """The samples of a part that a material may take."""

    part: Part
    excluded: Array | None = None
    """[z, y, x]: the samples of another phase, if there are any."""
    _rims: dict[int, Rim] = field(default_factory=dict)

    @cached_property
    def included(self) -> Raster:
        assert self.excluded is not None
        return self.part.indicator(~self.excluded)

    def unusable(self, count: int) -> Array:
        """[quantity, z, y, x] for the first `count` quantities: the holes and the excluded samples."""
        holes = np.isnan(self.part.raster.values[:count])
        return holes if self.excluded is None else holes | self.excluded

    def rim(self, quantity: int) -> Rim:
        with TURN:
            if quantity not in self._rims:
                self._rims[quantity] = Rim(self.part.raster, quantity, self.part.scales, self.excluded)
            return self._rims[quantity]
