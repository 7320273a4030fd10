"""The levels of local time stepping (LTS) that are planned for a run."""

from dataclasses import dataclass, replace

import numpy as np

from sem.arrays import Array

MAX_REDUCTION = 0.9
"""The largest fraction of the velocity that sub-stepping may take from a level's fastest mode.

At 1 that mode would stand still, and the least error would make it grow.
"""
MAX_SPONGE_RATE = 0.4
"""The cap on the sponge's damping rate times the coarse step.

The damping is not sub-stepped, and this much is enough for resolved waves.
"""


@dataclass(frozen=True, eq=False)
class LtsPlan:
    """The level of each cell, and the coefficients of the sub-stepping; see "Local time stepping" in docs/method.md."""

    levels: Array
    """The level of each cell of the extended mesh. A cell on level k is evaluated 2 ** k times in a coarse step."""
    step: float
    """The coarse step, in seconds."""
    factors: Array
    """The sub-stepping coefficients a_k of the levels from 1 on, in s²."""
    costs: Array
    """The cost of each of those levels in one coarse step, relative to that of a plain step."""
    error: float
    """An estimate of the misfit that local time stepping adds, as a fraction."""

    @property
    def max_sponge_rate(self) -> float:
        """The largest damping rate that the sponge may have, in 1/s."""
        return MAX_SPONGE_RATE / self.step

    @property
    def work(self) -> float:
        """The cost of a coarse step, relative to that of a plain step."""
        return 1 + float(self.costs.sum())

    def without_finest(self) -> "LtsPlan":
        levels = self.levels.clip(max=len(self.factors) - 1)
        return replace(self, levels=levels, factors=self.factors[:-1], costs=self.costs[:-1])

    @property
    def counts(self) -> list[int]:
        """The number of cells on each level."""
        return np.bincount(self.levels).tolist()
