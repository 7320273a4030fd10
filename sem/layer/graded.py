"""A layer that is stable in any medium: cells that grow outwards, and friction on what they cannot resolve.

Growing cells reflect nothing, since they are only more of the same medium. A wave goes on until its wavelength across
the layer is about its depth in it, whatever its frequency or angle, and there friction on the third derivative takes
it out. Friction is a symmetric matrix with no negative eigenvalue, so it can only remove energy.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from sem.acquisition.band import Band
from sem.arrays import Array
from sem.layer.plan import Needs
from sem.space.basis import derivative_matrix, gll_points, gll_weights

# Fitted to the reflection of plane waves, at degree 4 and at angles of up to 84 degrees.
P = dict(g=0.7, onset=4.4, start=0.7, power=1.5, cap=3.5, fade=0.3, reach=5.0, h0=1.0)
MOST = 40


@dataclass(frozen=True, eq=False)
class Graded:
    name: ClassVar = "graded"
    ending: ClassVar = "stacey"
    sizes: list[Array]
    degree: int

    @classmethod
    def design(cls, band: Band, needs: list[Needs], degree: int, elements: int | None) -> Self:
        def sizes(side: Needs) -> Array:
            # Deep enough for the longest waves, but no wave need come back from deeper than it can reach.
            wavelength = side.fastest / band.low
            glancing = np.sqrt(wavelength * side.along.max())
            depth = min(P["reach"] * max(wavelength / 2, glancing), side.fastest * band.duration / 2)
            found = [P["h0"] * min(side.resolving_size(band, degree), 2 * side.size)]
            while len(found) < (elements or MOST) and (elements or len(found) < 4 or sum(found) < depth):
                found.append(max(found[0], P["g"] * min(degree / 4, 1.25) * (sum(found) + P["start"] * found[0])))
            return np.array(found)

        return cls(list(map(sizes, needs)), degree)

    def friction(self, side: int) -> Array:
        """Per metre, on velocity times the root of the mass, at the nodes of a line outwards but for the first.

        Times a wave speed it is a rate.
        """
        degree, unit = self.degree, self.sizes[side][0] * 4 / self.degree
        sizes, weights = self.sizes[side][:, None] / unit, gll_weights(degree)
        nodes = degree * np.arange(len(sizes))[:, None] + np.arange(degree + 1)
        depths = (np.cumsum(sizes)[:, None] - sizes * (1 - gll_points(degree)) / 2).ravel()
        lengths, places = (sizes * weights / 2).ravel(), np.eye(nodes.max() + 1)[nodes]
        slopes = (derivative_matrix(degree) @ places * (2 / sizes[..., None])).reshape(len(depths), -1)
        masses = np.bincount(nodes.ravel(), lengths)
        curvature = slopes.T @ (lengths[:, None] * slopes) / masses[:, None]
        curvature[[0, -1]] = 0

        scales = depths + P["start"]
        strengths = (scales / P["onset"]) ** 6 / scales * (depths / scales) ** P["power"]
        third = (np.sqrt(lengths * strengths)[:, None] * (slopes @ curvature))[:, 1:] / np.sqrt(masses[1:])
        # An explicit step bears only a moderate rate, so the friction levels off for the shortest waves.
        at_nodes = np.append(depths.reshape(nodes.shape)[:, :-1], depths[-1])
        most = (
            P["cap"] * ((at_nodes + P["start"]) / (1 + P["start"])) ** -P["fade"] * (at_nodes / (at_nodes + 0.5)) ** 2
        )
        most = np.sqrt(most[1:])
        # The first node is shared with the user's cells. Only friction that does not need it is kept.
        shared = np.sqrt(lengths * strengths) * (slopes @ curvature)[:, 0]
        third -= np.outer(shared, shared @ third) / (shared @ shared)
        _, values, vectors = np.linalg.svd(third / most, full_matrices=False)
        root = values[:, None] / np.sqrt(1 + values[:, None] ** 2) * vectors * most
        return root.T @ root / unit
