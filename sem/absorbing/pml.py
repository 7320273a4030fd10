"""The thickness of a perfectly matched layer (PML), and its damping at the GLL points."""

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
"""Each interval between GLL points adds this loss, in nepers, there and back at normal incidence.

A stronger damping would itself cause spurious reflections. scripts/fit_pml.py measures them.
"""
MIN_LOSS = 7.5
"""The most grazing path from a source to a receiver is to lose at least this many nepers; see scripts/fit_pml.py."""
STABILISER_FRACTION, STABILISER_POLE = 0.3, 4.0
"""These are the gain and the pole of the stabilising filter.

In a solid, some waves that the mesh does not resolve run backwards, and would grow at up to a twentieth of the damping.
So the mass is stretched once more, by `STABILISER_FRACTION` of the damping. That acts only above an angular frequency
of `STABILISER_POLE` times the slowest speed over the mean spacing of the GLL points, which is about three times the
highest that the mesh resolves. scripts/fit_pml.py measures the reflections and the growth against both.
"""
MAX_GLANCING = 2.5
"""A path grazes a side if it runs more than this many times farther along it than towards it and back.

The stabilising filter causes spurious reflections on such paths. scripts/fit_pml.py measures them.
"""


@dataclass(frozen=True, eq=False)
class Pml:
    """The design of a PML (Bérenger, 1994). `needs` and `sizes` have one entry for each side."""

    name: ClassVar = "PML"
    ending: ClassVar = "held"
    """This is the boundary condition at the far end of the layer."""
    band: Band
    needs: list[Needs]
    sizes: list[Array]
    """These are the thicknesses of each side's cells, in metres, from the inside outwards."""
    degree: int

    @classmethod
    def design(cls, band: Band, needs: list[Needs], degree: int, elements: int | None) -> Self:
        """Give each side enough cells for `MIN_LOSS`, up to `MAX_ELEMENTS`, unless `elements` sets their number."""

        def sizes(side: Needs) -> Array:
            size = min(max(other.size for other in needs), side.resolving_size(band, degree))
            min_count = 2 * math.ceil(2 * MIN_ELEMENTS / degree) if degree < 4 else MIN_ELEMENTS
            counts = np.arange(min_count, MAX_ELEMENTS + 1, 2)
            towards = side.towards + 2 * size * counts[:, None]
            losses = LOSS_PER_INTERVAL * degree * counts * (towards / np.hypot(towards, side.along)).min(axis=1)
            return np.full(elements or np.take(counts, np.searchsorted(losses, MIN_LOSS), mode="clip"), size)

        return cls(band, needs, list(map(sizes, needs)), degree)

    @property
    def glancing(self) -> bool:
        """Whether any path grazes its side, as `MAX_GLANCING` defines that."""
        pairs = zip(self.needs, self.sizes, strict=True)
        return any(
            (side.along > MAX_GLANCING * (side.towards + sizes[:MIN_ELEMENTS].sum())).any() for side, sizes in pairs
        )

    @property
    def shift(self) -> float:
        """The frequency shift α, in rad/s. Slower motion meets a long but lossless layer, so static fields settle."""
        return 2 * math.pi * self.band.low

    @property
    def stabiliser_pole(self) -> float:
        """The stabilising filter's pole, in rad/s. It is about the lowest frequency of the mesh's backward waves."""
        return (
            STABILISER_POLE
            * self.degree
            * min(side.slowest / sizes.max() for side, sizes in zip(self.needs, self.sizes, strict=True))
        )

    def damping(self, body: ExtendedMesh, cells: Array, axes: Array) -> Array:
        """Return the damping d along the reference axis `axes[cell]` of each cell, as [cell, GLL point], in 1/s.

        At the depth x into a layer of n cells of degree N and the thickness L, it is
        d = `LOSS_PER_INTERVAL` N n (3c / 2L) (x / L)², where c is the fastest wave speed.
        """
        sides = body.sides[cells, axes, None]
        fractions = (1 + gll_points(self.degree)) / 2
        thickness, counts = np.array([(sizes.sum(), len(sizes)) for sizes in self.sizes]).T
        peaks = 1.5 * LOSS_PER_INTERVAL * self.degree * counts * [side.fastest for side in self.needs] / thickness
        rates = peaks[sides] * (body.depths[cells, axes] @ [1 - fractions, fractions] / thickness[sides]) ** 2
        return np.take_along_axis(rates, lattice(body.mesh.dimension, self.degree + 1).T[axes], 1)


def layer_blocks(body: ExtendedMesh, pml: Pml | None, patches: Patches, length: float, precision: str) -> LayerBlocks:
    """Lay out the PML's damping for the kernels, in one block for each outward reference axis of each patch.

    The damping is multiplied by `length`, which converts it to the kernels' unit of time.
    """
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
