"""The thickness of a PML, and its damping at the grid points."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.plan import Needs
from sem.acquisition.band import Band
from sem.arrays import Array, aligned_zeros, in_pieces, offsets
from sem.backends.interface import LayerBlocks
from sem.config.limits import LAYER_ELEMENTS
from sem.mesh.basis import gll_points
from sem.mesh.lattice import lattice
from sem.space import geometry
from sem.space.patches import Patches

MIN_ELEMENTS = 4
MAX_ELEMENTS = LAYER_ELEMENTS
LOSS_PER_INTERVAL = 1.15
"""In nepers, there and back at normal incidence, for each step from one grid point to the next. More would echo."""
MIN_LOSS = 7.5
"""For the most glancing path from a source to a receiver."""
GUARD_SHARE, GUARD_POLE = 0.3, 4.0
"""In a solid, some of the grid's own waves run backwards, and would grow at up to a twentieth of the damping.

So the mass is stretched once more, by this share of the damping, and only above this many slowest speeds per grid
interval. That is three times the highest frequency that the grid resolves.
"""
MAX_GLANCING = 2.5
"""The guard echoes along paths that run more than this many times farther along a side than towards it and back."""


@dataclass(frozen=True, eq=False)
class Pml:
    name: ClassVar = "PML"
    ending: ClassVar = "held"
    band: Band
    needs: list[Needs]
    sizes: list[Array]
    degree: int

    @classmethod
    def design(cls, band: Band, needs: list[Needs], degree: int, elements: int | None) -> Self:
        def sizes(side: Needs) -> Array:
            size = min(max(each.size for each in needs), side.resolving_size(band, degree))
            counts = np.arange(
                2 * math.ceil(2 * MIN_ELEMENTS / degree) if degree < 4 else MIN_ELEMENTS, MAX_ELEMENTS + 1, 2
            )
            towards = side.towards + 2 * size * counts[:, None]
            losses = LOSS_PER_INTERVAL * degree * counts * (towards / np.hypot(towards, side.along)).min(axis=1)
            return np.full(elements or np.take(counts, np.searchsorted(losses, MIN_LOSS), mode="clip"), size)

        return cls(band, needs, list(map(sizes, needs)), degree)

    @property
    def glancing(self) -> bool:
        pairs = zip(self.needs, self.sizes, strict=True)
        return any(
            (side.along > MAX_GLANCING * (side.towards + sizes[:MIN_ELEMENTS].sum())).any() for side, sizes in pairs
        )

    @property
    def shift(self) -> float:
        """Per second. Slower motion than this meets a long but lossless layer, so static fields settle."""
        return 2 * math.pi * self.band.low

    @property
    def guard_pole(self) -> float:
        """Per second: about the lowest frequency of the grid's own waves that run backwards."""
        return (
            GUARD_POLE
            * self.degree
            * min(side.slowest / sizes.max() for side, sizes in zip(self.needs, self.sizes, strict=True))
        )

    def damping(self, body: ExtendedMesh, cells: Array, axes: Array) -> Array:
        """[cell, grid point], per second, along one axis of each cell. It rises as the square of the depth."""
        sides = body.sides[cells, axes, None]
        shares = (1 + gll_points(self.degree)) / 2
        thickness, counts = np.array([(sizes.sum(), len(sizes)) for sizes in self.sizes]).T
        peaks = 1.5 * LOSS_PER_INTERVAL * self.degree * counts * [side.fastest for side in self.needs] / thickness
        rates = peaks[sides] * (body.depths[cells, axes] @ [1 - shares, shares] / thickness[sides]) ** 2
        return np.take_along_axis(rates, lattice(body.mesh.dimension, self.degree + 1).T[axes], 1)


def layer_blocks(body: ExtendedMesh, pml: Pml | None, patches: Patches, length: float, precision: str) -> LayerBlocks:
    members = patches.members
    dimension = body.mesh.dimension
    if not pml:
        return LayerBlocks(np.zeros(len(members), np.uint32), np.zeros((0, 0, 0), precision))
    outward = (body.sides[members] >= 0).any(axis=1)
    starts = offsets(outward.sum(axis=1))
    owners, axes = np.nonzero(outward)
    points = (pml.degree + 1) ** dimension
    lanes = members.shape[1]
    damping = aligned_zeros((len(owners), points, lanes), precision)

    def fill(piece: slice) -> None:
        rates = pml.damping(body, members[owners[piece]].ravel(), np.repeat(axes[piece], lanes)) * length
        damping[piece] = rates.reshape(-1, lanes, points).swapaxes(1, 2)

    in_pieces(fill, len(owners), max(1, geometry.POINTS_PER_PIECE // (points * lanes)))
    return LayerBlocks((8 * starts[:-1] + outward @ 2 ** np.arange(dimension)).astype(np.uint32), damping)
