"""The surfaces that the mesh follows, from top to bottom: the given ones, and jumps of the materials."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.io.terrain.area import find_area
from sem.meshing.levels import Levels
from sem.model.material_field import Earth
from sem.model.systems import require_one_system


class Cut(NamedTuple):
    """A jump of the materials inside a layer, at the height `offset`, or that far above the top if `follows_top`."""

    layer: int
    offset: float
    follows_top: bool

    def heights(self, top: Array) -> Array:
        return self.follows_top * top + self.offset


class Stack:
    """The layers of the mesh, divided into bands by cuts. Each band is filled with whole rows of elements.

    A *level* is a band's number plus the fraction of the way down through it.
    """

    def __init__(self, earth: Earth) -> None:
        self.earth = earth
        self.config = config = earth.config
        self.area = find_area(config, earth.geography)
        self.levels = Levels(config, self.area)
        self.cuts: list[Cut] = []
        if earth.geography is None:
            require_one_system(config, [*self.levels.systems(), *earth.systems()], self.area.middle)

    @property
    def layers(self) -> list[int]:
        """The index of the layer that each band belongs to."""
        return sorted([*range(len(self.levels.regions)), *(cut.layer for cut in self.cuts)])

    @property
    def regions(self) -> list[str | None]:
        """The name of the layer that each band belongs to."""
        return [self.levels.regions[layer] for layer in self.layers]

    def heights(self, places: Array) -> Array:
        """Return the heights [surface, ...] in m at `places` [horizontal axis, ...].

        Band b lies between the surfaces b and b + 1.
        """
        surfaces = self.levels.heights(places)
        result = [surfaces[0]]
        for layer, bottom in enumerate(surfaces[1:]):
            result += [*(cut.heights(surfaces[0]) for cut in self.cuts if cut.layer == layer), bottom]
        return np.array(result)

    def probe(self, region: str | None, places: Array, top: Array) -> Array:
        """Return `Earth.probe`, and refuse a place that has no material."""
        values = self.earth.probe(region, places, top)
        if (found := np.isfinite(values[0])).all():
            return values
        known = [name for name in self.levels.regions if name]
        for index, material in enumerate(self.config.materials):
            if material.region is not None and material.region not in known:
                cause = f"the mesh has no layer {material.region!r}. It has: {', '.join(known) or 'no named ones'}"
                raise self.config.error(("materials", index, "region"), cause)
        place = places[:, found.argmin()]
        where = f"z = {place[-1]:.6g} under {self.area.describe(place[:-1])}"
        raise self.config.error(("materials",), f"none holds {f'in layer {region!r} ' if region else ''}at {where}")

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


def heights_at(surfaces: Array, levels: Array) -> Array:
    """Return the heights at `levels` [...], between the `surfaces` [surface, ...] of `Stack.heights`."""
    bands = np.minimum(levels.astype(int), len(surfaces) - 2)
    top, bottom = (np.take_along_axis(surfaces, bands[None] + below, 0)[0] for below in (0, 1))
    return np.asarray(np.where(levels - bands == 1, bottom, top + (levels - bands) * (bottom - top)))
