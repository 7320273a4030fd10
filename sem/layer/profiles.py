"""The thickness of each kind of layer, and how its damping rises with depth."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from sem.acquisition.band import Band
from sem.arrays import Array
from sem.physics import layers

P = dict(N=4, R=1e-5, power=2, shift=1.0, grow=1.0, first=1.0, a=0.036, pw=0.9, g=0.42, reach=8.0, sigma=1.0, res=0.8)


class SideFacts(NamedTuple):
    slowest: float
    fastest: float
    size: float
    """The usual thickness of the mesh's cells there."""
    along: Array
    towards: Array


@dataclass(frozen=True, eq=False)
class Matched:
    law: ClassVar = layers.Matched()
    name: ClassVar = "PML"
    band: Band
    fastest: Array
    sizes: list[Array]
    degree: int

    @classmethod
    def design(cls, band: Band, sides: list[SideFacts], degree: int, elements: int | None) -> Self:
        sizes = [side.size * P["first"] * P["grow"] ** np.arange(elements or P["N"]) for side in sides]
        return cls(band, np.array([side.fastest for side in sides]), sizes, degree)

    @property
    def shift(self) -> float:
        """Per second."""
        return P["shift"] * 2 * math.pi * self.band.low

    def damping(self, sides: Array, depths: Array) -> Array:
        """Per second."""
        thickness = np.array([sizes.sum() for sizes in self.sizes])
        peak = (P["power"] + 1) * self.fastest * math.log(1 / P["R"]) / (2 * thickness)
        return peak[sides] * (depths / thickness[sides]) ** P["power"]


@dataclass(frozen=True, eq=False)
class Graded:
    law: ClassVar = layers.Viscous()
    name: ClassVar = "graded"
    shift: ClassVar = 0.0
    band: Band
    sizes: list[Array]

    @classmethod
    def design(cls, band: Band, sides: list[SideFacts], degree: int, elements: int | None) -> Self:
        all_sizes = []
        for side in sides:
            finest = P["res"] * side.slowest / band.high * degree / 4
            total = P["reach"] * side.fastest / band.middle
            sizes = [min(finest, 2.5 * side.size)]
            while sum(sizes) < total:
                sizes.append(min(2.5 * sizes[-1], max(finest, P["g"] * sum(sizes))))
            all_sizes.append(np.array(sizes))
        return cls(band, all_sizes)

    def length(self, sides: Array, depths: Array, speeds: Array) -> Array:
        """Viscosity over impedance, in metres."""
        return P["a"] * depths * (depths * self.band.middle / speeds) ** P["pw"]
