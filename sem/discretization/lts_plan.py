"""The time levels of a run."""

from dataclasses import dataclass, replace

import numpy as np

from sem.arrays import Array

DEEPEST_CUT = 0.9
"""The share of the velocity that smoothing takes from a level's fastest mode. With all of it, that mode would stand
still, and the least error would make it grow."""
MAX_SPONGE_RATE = 0.4
"""The graded layer's rate, times the step. Friction is not smoothed, and this much is enough for resolved waves."""


@dataclass(frozen=True, eq=False)
class LtsPlan:
    levels: Array
    """Of each cell of the body. One of level k is stepped 2 ** k times in a coarse step."""
    step: float
    factors: Array
    """In s², for the levels from 1 on."""
    costs: Array
    """Of each of those in a coarse step, over that of a plain step."""
    error: float
    """About how much misfit this adds, as a share."""

    @property
    def max_sponge_rate(self) -> float:
        return MAX_SPONGE_RATE / self.step

    @property
    def work(self) -> float:
        return 1 + float(self.costs.sum())

    def without_finest(self) -> "LtsPlan":
        levels = self.levels.clip(max=len(self.factors) - 1)
        return replace(self, levels=levels, factors=self.factors[:-1], costs=self.costs[:-1])

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.levels).tolist()
