"""A layer that is stable in any medium: cells that grow outwards, and friction on what they cannot resolve.

Growing cells reflect nothing, since they are only more of the same medium. A wave goes on until its wavelength across
the layer is about its depth in it, whatever its frequency or angle, and there friction on the third derivative takes
it out. Friction is a symmetric matrix with no negative eigenvalue, so it can only remove energy.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from sem.absorbing.plan import Needs
from sem.acquisition.band import Band
from sem.arrays import Array
from sem.config.limits import LAYER_ELEMENTS
from sem.mesh.basis import derivative_matrix, gll_points, gll_weights

# These were fitted to the echoes of plane waves and point sources, at angles of up to 84 degrees.
GROWTH = 0.62
"""A cell's thickness over its depth, at degree 4."""
ONSET = 5.2
"""Wavenumber times depth where friction sets in."""
HEAD_START = 0.8
"""Depths count from this many cells inside the mesh."""
FASTEST_RATE = 4.5
"""In wave speeds per first cell."""
FIRST_CELL = 0.9
"""Its share of the size that just carries the shortest waves."""
REACH = 2.5
"""The whole thickness, in the longest half wavelengths."""
GENTLENESS = 1.0
"""How much slower all this goes for each unit of `Needs.skew`."""
MIN_ELEMENTS = 4
MAX_ELEMENTS = LAYER_ELEMENTS


@dataclass(frozen=True, eq=False)
class SpongeLayer:
    name: ClassVar = "graded"
    ending: ClassVar = "stacey"
    sizes: list[Array]
    gentleness: list[float]
    degree: int

    @classmethod
    def design(cls, band: Band, needs: list[Needs], degree: int, elements: int | None) -> Self:
        def sizes(side: Needs, gentleness: float) -> Array:
            # Deep enough for the longest waves, but no wave need come back from deeper than it can reach.
            wavelength = side.fastest / band.low
            glancing = np.sqrt(wavelength * side.along.max())
            depth = min(gentleness * REACH * max(wavelength / 2, glancing), side.fastest * band.duration)
            found = [FIRST_CELL * min(side.resolving_size(band, degree), 2 * side.size)]
            while len(found) < (elements or MAX_ELEMENTS) and (
                elements or len(found) < MIN_ELEMENTS or sum(found) < depth
            ):
                found.append(
                    max(found[0], GROWTH * min(degree / 4, 1.25) * (sum(found) / gentleness + HEAD_START * found[0]))
                )
            return np.array(found)

        # In an anisotropic solid, short waves too can run along the side, so they must be let in further.
        gentleness = [1 + GENTLENESS * side.skew for side in needs]
        return cls(list(map(sizes, needs, gentleness)), gentleness, degree)

    def fastest_rate(self, side: int) -> float:
        """Where `sponge` levels off."""
        return FASTEST_RATE * self.degree / (4 * self.sizes[side][0])

    def sponge(self, side: int) -> Array:
        """Per metre, on velocity times the root of the mass, at the nodes of a line outwards but for the first.

        Times a wave speed it is a rate.
        """
        degree = self.degree
        unit = self.sizes[side][0] * 4 / self.degree
        sizes = self.sizes[side][:, None] / unit
        weights = gll_weights(degree)
        nodes = degree * np.arange(len(sizes))[:, None] + np.arange(degree + 1)
        depths = (np.cumsum(sizes)[:, None] - sizes * (1 - gll_points(degree)) / 2).ravel()
        lengths = (sizes * weights / 2).ravel()
        places = np.eye(nodes.max() + 1)[nodes]
        slopes = (derivative_matrix(degree) @ places * (2 / sizes[..., None])).reshape(len(depths), -1)
        masses = np.bincount(nodes.ravel(), lengths)
        curvature = slopes.T @ (lengths[:, None] * slopes) / masses[:, None]
        curvature[[0, -1]] = 0

        scales = depths + self.gentleness[side] * HEAD_START
        strengths = (scales / (self.gentleness[side] * ONSET)) ** 6 / scales * (depths / scales) ** 2
        third = (np.sqrt(lengths * strengths)[:, None] * (slopes @ curvature))[:, 1:] / np.sqrt(masses[1:])
        # An explicit step bears only a moderate rate, so the friction levels off for the shortest waves.
        at_nodes = np.append(depths.reshape(nodes.shape)[:, :-1], depths[-1])
        most = FASTEST_RATE * (at_nodes / (at_nodes + 0.5)) ** 2
        most = np.sqrt(most[1:])
        # The first node is shared with the user's cells. Only friction that does not need it is kept.
        shared = np.sqrt(lengths * strengths) * (slopes @ curvature)[:, 0]
        third -= np.outer(shared, shared @ third) / (shared @ shared)
        _, values, vectors = np.linalg.svd(third / most, full_matrices=False)
        root = values[:, None] / np.sqrt(1 + values[:, None] ** 2) * vectors * most
        return root.T @ root / unit
