"""The materials before there is a mesh."""

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.geography import Geography
from sem.model.local import Local


class Earth:
    def __init__(self, config: Config, geography: Geography | None) -> None:
        self.config, self.geography = config, geography

    def slowest(self, region: str | None, places: Array, top: Array) -> Array:
        """The slowest wave speed at `places` [axis, point] in a region, under a surface at the heights `top` [point].

        It is infinite where no material holds.
        """
        speeds = np.full(places.shape[1], np.inf)
        for index, material in enumerate(self.config.materials):
            low, high = material.z or (-np.inf, np.inf)
            own = np.flatnonzero((low <= places[-1]) & (places[-1] <= high) & (material.region in (None, region)))
            if len(own):
                found = Local(self.config, index, places[:, own, None]).extreme_speeds()[0][:, 0]
                speeds[own] = np.minimum(speeds[own], found)
        return speeds

    def discontinuities(self) -> tuple[list[float], list[float]]:
        """Where values jump: at these heights, and at these depths below the surface."""
        return sorted({height for material in self.config.materials for height in material.z or ()}), []
