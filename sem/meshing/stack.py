"""The surfaces that the mesh follows, from top to bottom: the given ones, and jumps of the materials."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.io.terrain.area import Area
from sem.meshing.levels import Levels


class Cut(NamedTuple):
    """A jump of the materials inside a layer, at the height `offset`, or that far above the top if `follows_top`."""

    layer: int
    offset: float
    follows_top: bool

    def heights(self, top: Array) -> Array:
        return self.follows_top * top + self.offset


@dataclass(eq=False)
class Stack:
    """The layers of the mesh, divided into bands by cuts. Each band is filled with whole rows of elements."""

    config: Config
    area: Area
    cuts: list[Cut] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.levels = Levels(self.config, self.area)

    @property
    def regions(self) -> list[str | None]:
        """The name of the layer that each band belongs to."""
        layers = sorted([*range(len(self.levels.regions)), *(cut.layer for cut in self.cuts)])
        return [self.levels.regions[layer] for layer in layers]

    def heights(self, places: Array) -> Array:
        """Return the heights [surface, ...] in m at `places` [horizontal axis, ...].

        Band b lies between the surfaces b and b + 1.
        """
        surfaces = self.levels.heights(places)
        result = [surfaces[0]]
        for layer, bottom in enumerate(surfaces[1:]):
            result += [*(cut.heights(surfaces[0]) for cut in self.cuts if cut.layer == layer), bottom]
        return np.array(result)

    def cut(self, places: Array, heights: list[float], depths: list[float], size: float) -> None:
        """Cut the layers at those jumps that leave no slivers at `places`, beside elements of about `size` metres."""

        def clear(gap: Array) -> bool:
            return bool(gap.min() > max(min(gap.max() / 5, size / 4), size * 1e-4))

        surfaces = self.levels.heights(places)
        jumps = [Cut(0, height, False) for height in heights] + [Cut(0, -depth, True) for depth in depths]
        jumps.sort(key=lambda jump: -jump.heights(surfaces[0]).mean())
        self.cuts = []
        for layer, (above, below) in enumerate(pairwise(surfaces)):
            for jump in jumps:
                jump_heights = jump.heights(surfaces[0])
                if clear(above - jump_heights) and clear(jump_heights - below):
                    self.cuts.append(jump._replace(layer=layer))
                    above = jump_heights
