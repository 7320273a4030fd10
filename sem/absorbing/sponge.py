"""The sponge layer, which is stable in any medium: cells that grow outwards, and damping of what they cannot resolve.

It resembles the supergrid layer of Petersson and Sjögreen (2014). The growing cells are only more of the same medium. A
wave travels on until its wavelength across the layer is about its depth in it, whatever its frequency or angle. There,
a damping of its third derivative removes it. The damping is a symmetric matrix with no negative eigenvalue, so it can
only remove energy.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from sem.absorbing.plan import Needs
from sem.acquisition.band import Band
from sem.arrays import Array
from sem.config.limits import LAYER_ELEMENTS
from sem.mesh.basis import derivative_matrix, gll_points, gll_weights

# These were fitted to the spurious reflections of plane waves and point sources, at angles of up to 84 degrees.
# scripts/fit_sponge.py measures the reflections and the work against each of them, from `GROWTH` to `GENTLENESS`.
GROWTH = 0.62
"""This is a cell's thickness over its depth into the layer, at degree 4."""
ONSET = 5.2
"""The damping sets in where the wavenumber times the depth reaches this value."""
HEAD_START = 0.8
"""Depths count from this many cells inside the mesh."""
FASTEST_RATE = 4.5
"""The damping rate is capped at this many times the wave speed over the first cell's thickness, at degree 4."""
FIRST_CELL = 0.9
"""The first cell is this fraction of the size that just carries the shortest waves."""
REACH = 2.5
"""The whole layer is this many of the longest half wavelengths thick, or more for grazing paths."""
GENTLENESS = 1.0
"""The layer's lengths grow by this fraction for each unit of `Needs.skew`."""
MIN_ELEMENTS = 4
MAX_ELEMENTS = LAYER_ELEMENTS


@dataclass(frozen=True, eq=False)
class SpongeLayer:
    """The design of a sponge layer, which the configuration calls `graded`."""

    name: ClassVar = "graded"
    ending: ClassVar = "stacey"
    """This is the boundary condition at the far end of the layer."""
    sizes: list[Array]
    """These are the thicknesses of each side's cells, in metres, from the inside outwards."""
    gentleness: list[float]
    """This is the factor g by which each side's lengths are stretched. It is one in an isotropic medium."""
    degree: int

    @classmethod
    def design(cls, band: Band, needs: list[Needs], degree: int, elements: int | None) -> Self:
        """Give each side enough cells for its longest waves and grazing paths, unless `elements` sets their number."""

        def sizes(side: Needs, gentleness: float) -> Array:
            # Deep enough for the longest waves, but no wave need come back from deeper than it can reach.
            wavelength = side.fastest / band.low
            glancing = np.sqrt(wavelength * side.along.max())
            depth = min(gentleness * REACH * max(wavelength / 2, glancing), side.fastest * band.duration)
            first = FIRST_CELL * min(side.resolving_size(band, degree), 2 * side.size)
            growth = GROWTH * min(degree / 4, 1.25)
            thicknesses = [first]
            while len(thicknesses) < (elements or MAX_ELEMENTS) and (
                elements or len(thicknesses) < MIN_ELEMENTS or sum(thicknesses) < depth
            ):
                thicknesses.append(max(first, growth * (sum(thicknesses) / gentleness + HEAD_START * first)))
            return np.array(thicknesses)

        # In an anisotropic solid, short waves too can run along the side, so they must be let in further.
        gentleness = [1 + GENTLENESS * side.skew for side in needs]
        return cls(list(map(sizes, needs, gentleness)), gentleness, degree)

    def fastest_rate(self, side: int) -> float:
        """Return the cap on the damping of `sponge`, in 1/m. Times a wave speed, it is a rate."""
        return FASTEST_RATE * self.degree / (4 * self.sizes[side][0])

    def sponge(self, side: int) -> Array:
        """Return the damping matrix G [node, node] of a line of nodes that leads outwards, in 1/m.

        Times a wave speed it is a rate, which acts on the velocity times the square root of the mass. The line's first
        node, which is shared with the user's cells, is left out.

        G = G₀ (G₀ + R)⁻¹ R, where G₀ is the discrete form of −∂³(γ ∂³v) and the diagonal R caps the rate. The section
        "Sponge layer" of docs/method.md gives γ and R.
        """
        degree = self.degree
        unit = self.sizes[side][0] * 4 / self.degree
        sizes = self.sizes[side][:, None] / unit
        weights = gll_weights(degree)
        nodes = degree * np.arange(len(sizes))[:, None] + np.arange(degree + 1)
        depths = (np.cumsum(sizes)[:, None] - sizes * (1 - gll_points(degree)) / 2).ravel()
        lengths = (sizes * weights / 2).ravel()
        gather = np.eye(nodes.max() + 1)[nodes]
        derivative = (derivative_matrix(degree) @ gather * (2 / sizes[..., None])).reshape(len(depths), -1)
        masses = np.bincount(nodes.ravel(), lengths)
        curvature = derivative.T @ (lengths[:, None] * derivative) / masses[:, None]
        curvature[[0, -1]] = 0

        scales = depths + self.gentleness[side] * HEAD_START
        gamma = (scales / (self.gentleness[side] * ONSET)) ** 6 / scales * (depths / scales) ** 2
        third_derivative = (np.sqrt(lengths * gamma)[:, None] * (derivative @ curvature))[:, 1:] / np.sqrt(masses[1:])
        # An explicit step bears only a moderate rate, so the damping of the shortest waves is capped.
        at_nodes = np.append(depths.reshape(nodes.shape)[:, :-1], depths[-1])
        cap = FASTEST_RATE * (at_nodes / (at_nodes + 0.5)) ** 2
        cap = np.sqrt(cap[1:])
        # The first node is shared with the user's cells, so the part of the damping that needs it is projected out.
        shared = np.sqrt(lengths * gamma) * (derivative @ curvature)[:, 0]
        third_derivative -= np.outer(shared, shared @ third_derivative) / (shared @ shared)
        _, singular, vectors = np.linalg.svd(third_derivative / cap, full_matrices=False)
        root = singular[:, None] / np.sqrt(1 + singular[:, None] ** 2) * vectors * cap
        return root.T @ root / unit
