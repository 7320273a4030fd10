"""The surfaces that the mesh follows, from top to bottom."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.config.places import Place
from sem.config.schema import Config
from sem.meshing.area import Area
from sem.meshing.terrain import Terrain

TOUCHING = 1e-7
"""Surfaces touch if they are closer than this share of the mesh's length."""


class Cut(NamedTuple):
    """A jump of the materials inside a layer, at the height `offset`, or that far above the top if `follows_top`."""

    layer: int
    offset: float
    follows_top: bool

    def heights(self, top: Array) -> Array:
        return self.follows_top * top + self.offset


class _Level(NamedTuple):
    region: str | None
    """The layer above."""
    label: str
    place: Place
    surface: Surface
    least_thickness: float | None = None


@dataclass(eq=False)
class Stack:
    """Cuts divide the layers into bands. Each band is filled with whole rows of elements."""

    config: Config
    area: Area
    cuts: list[Cut] = field(default_factory=list)

    def __post_init__(self) -> None:
        asked = self.config.mesh
        self._levels = [_Level(None, "the top", ("mesh", "top"), asked.top or Surface.model_validate({"height": 0}))]
        if asked.bottom:
            self._levels.append(_Level(None, "the bottom", ("mesh", "bottom"), asked.bottom))
        for index, layer in enumerate(asked.layers or ()):
            label, place = f"the bottom of {layer.name!r}", ("mesh", "layers", index, "bottom")
            self._levels.append(_Level(layer.name, label, place, layer.bottom, layer.least_thickness))
        self._terrains = {
            level.place: Terrain(self.config, level.place, level.surface, self.area)
            for level in self._levels
            if level.surface.file
        }

    @property
    def regions(self) -> list[str | None]:
        """Each band's."""
        layers = sorted([*range(len(self._levels) - 1), *(cut.layer for cut in self.cuts)])
        return [self._levels[layer + 1].region for layer in layers]

    def heights(self, places: Array) -> Array:
        """[surface, ...] at `places` [horizontal axis, ...]. Band b lies between the surfaces b and b + 1."""
        surfaces = self._layer_heights(places)
        result = [surfaces[0]]
        for layer, bottom in enumerate(surfaces[1:]):
            result += [*(cut.heights(surfaces[0]) for cut in self.cuts if cut.layer == layer), bottom]
        return np.array(result)

    def cut(self, places: Array, heights: list[float], depths: list[float], size: float) -> None:
        """Follow those jumps that leave no slivers at `places`, beside elements of about `size`."""

        def clear(gap: Array) -> bool:
            return bool(gap.min() > max(min(gap.max() / 5, size / 4), size * 1e-4))

        surfaces = self._layer_heights(places)
        jumps = [Cut(0, height, False) for height in heights] + [Cut(0, -depth, True) for depth in depths]
        jumps.sort(key=lambda jump: -jump.heights(surfaces[0]).mean())
        self.cuts = []
        for layer, (above, below) in enumerate(pairwise(surfaces)):
            for jump in jumps:
                own = jump.heights(surfaces[0])
                if clear(above - own) and clear(own - below):
                    self.cuts.append(jump._replace(layer=layer))
                    above = own

    def _layer_heights(self, places: Array) -> list[Array]:
        flat = places.reshape(len(places), -1)
        result: list[Array] = []
        for index, level in enumerate(self._levels):
            if level.surface.file:
                own = self._terrains[level.place].heights(flat)
            elif level.surface.thickness:
                own = result[-1] - level.surface.thickness
            else:
                own = np.full(flat.shape[1], level.surface.height)
            if level.least_thickness:
                own = np.minimum(own, result[-1] - level.least_thickness)
            if index:
                self._check_order(index, flat, result[-1], own)
            result.append(own)
        return [heights.reshape(places.shape[1:]) for heights in result]

    def _check_order(self, index: int, places: Array, above: Array, below: Array) -> None:
        gaps, tolerance = above - below, TOUCHING * self.area.lengths.max()
        if gaps.min() > tolerance:
            return
        worst, upper, lower = gaps.argmin(), self._levels[index - 1], self._levels[index]
        remedy = f"To lower it there, give the layer a least_thickness{'' if lower.region else ', under layers'}"
        if gaps.max() <= tolerance:
            remedy = "It is nowhere lower: z counts upwards, and a file of depths needs depths: true"
        raise self.config.error(
            lower.place,
            f"{lower.label} (z = {below[worst]:.6g}) {'touches' if gaps[worst] >= -tolerance else 'lies above'} "
            f"{upper.label} (z = {above[worst]:.6g}) at {self.area.describe(places[:, worst])}. {remedy}",
        )
