"""The motion of the free surface for each plane wave that a buried source sends up.

By reciprocity this is the work that the source does on the wave which a plane load on the surface sends down.
"""

import numpy as np

from sem.arrays import Array
from sem.validation.analytic.medium import UniformMedium


class PlaneWaves:
    """Plane waves with the horizontal slowness (radial, ±i·across), in radial, transverse and vertical axes.

    Amplitudes are [component, *radial.shape], averaged over the two signs and multiplied by the shear modulus.
    The source is a force or a moment tensor.
    """

    def __init__(self, medium: UniformMedium, radial: Array, across: Array) -> None:
        self._radial = radial
        self._transverse = np.stack([1j * across, -1j * across])
        self._squared = radial**2 - across**2
        self.upward = {speed: np.sqrt(speed**-2 - self._squared) for speed in (medium.vp, medium.vs)}
        self._upward_p, self._upward_s = self.upward[medium.vp], self.upward[medium.vs]
        self._traction = medium.vs**-2 - 2 * self._squared
        self._rayleigh = self._traction**2 + 4 * self._squared * self._upward_p * self._upward_s

    def from_p(self, source: Array) -> Array:
        """Return the surface's amplitudes for the P wave that `source` sends up."""
        radial, transverse, vertical = self._force(source, self._upward_p)
        strength = self._radial * radial + self._transverse * transverse + self._upward_p * vertical
        strength = strength / self._rayleigh
        horizontal = 2 * self._upward_s * strength
        return _average(horizontal * self._radial, horizontal * self._transverse, self._traction * strength)

    def from_s(self, source: Array) -> Array:
        """Return the amplitudes for SV and SH together, since each alone is singular at vertical incidence."""
        radial, transverse, vertical = self._force(source, self._upward_s)
        along = (self._radial * radial + self._transverse * transverse) / self._rayleigh
        vertical = vertical / self._rayleigh
        unconverted = 1 / self._upward_s
        horizontal = (self._traction * unconverted - 4 * self._upward_p) * along - self._traction * vertical
        return _average(
            horizontal * self._radial + unconverted * radial,
            horizontal * self._transverse + unconverted * transverse,
            2 * self._upward_p * (self._squared * vertical - self._upward_s * along),
        )

    def _force(self, source: Array, upward: Array) -> list[Array]:
        """On a plane wave, a moment tensor acts as the force M·slowness, apart from a derivative in time."""
        if source.ndim == 1:
            return list(source)
        return [row[0] * self._radial + row[2] * upward + row[1] * self._transverse for row in source]


def _average(*components: Array) -> Array:
    return np.stack([component[0] + component[1] for component in components]) / 2
