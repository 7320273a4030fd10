"""Motion on the symmetry axis of an unbounded, transversely isotropic solid, from a force along that axis.

For a horizontal wavenumber k, the two waves exp(i k x − ν |z|) have the values of ν² at which Christoffel's
determinant vanishes. With k real, the root that decays is always the right one, even in a solid such as zinc
whose wave front has cusps on the axis.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.validation.analytic.inputs import source_and_offset
from sem.validation.analytic.spectrum import Spectrum, TimeFunction
from sem.validation.analytic.wavenumbers import Wavenumbers


@dataclass(frozen=True)
class TransverselyIsotropic:
    """An elastic solid with a vertical axis. A force along the axis does not feel c66."""

    c11: float
    c13: float
    c33: float
    c44: float
    density: float

    def __post_init__(self) -> None:
        if not (self.density > 0 and self.c44 > 0 and self.c33 > 0 and self.c13**2 < self.c11 * self.c33):
            raise ValueError(f"{self} is not a solid with positive density and positive strain energy")


def symmetry_axis_force(
    medium: TransverselyIsotropic, force: float, offset: ArrayLike, time_function: TimeFunction, times: ArrayLike
) -> Array:
    """Return the displacement [component, sample] from a `force` along z, at the `offset` (0, z) or (0, 0, z)."""
    source, offset = source_and_offset(force, offset, rank=0)
    if offset[:-1].any():
        raise ValueError(f"the receiver must be on the axis, but has the offset {offset}")
    spectrum = Spectrum(time_function, times)
    distance = abs(offset[-1])

    def plane_waves(frequency: int, wavenumbers: Array) -> Array:
        inertia = medium.density * spectrum.laplace[frequency] ** 2
        squares = _squared_decays(medium, inertia, wavenumbers)
        decays = np.sqrt(squares)
        residues = (inertia + medium.c11 * wavenumbers**2 - medium.c44 * squares) / (squares[::-1] - squares)
        return (residues * np.exp(-decays * distance) / decays).sum(axis=0) / (2 * medium.c33 * medium.c44)

    speeds = _phase_speeds(medium)
    # Short waves may decay more slowly along the axis than in an isotropic solid.
    ray = distance * np.sqrt(_squared_decays(medium, 0j, np.ones(1))).real.min()
    rule = Wavenumbers(offset[:-1], ray, speeds.max() * spectrum.horizon, 1.2 * np.abs(spectrum.laplace) / speeds.min())
    return spectrum.seismogram(np.outer(source * np.eye(len(offset))[-1], rule.integrate(plane_waves).sum(axis=-1)))


def _squared_decays(medium: TransverselyIsotropic, inertia: complex, wavenumbers: Array) -> Array:
    """Return the two roots ν² [wave, wavenumber] of Christoffel's determinant, where `inertia` is ρ s²."""
    horizontal = (inertia + medium.c11 * wavenumbers**2) / medium.c44
    vertical = (inertia + medium.c44 * wavenumbers**2) / medium.c33
    mean = (horizontal + vertical - ((medium.c13 + medium.c44) * wavenumbers) ** 2 / (medium.c33 * medium.c44)) / 2
    return mean + np.outer([1, -1], np.sqrt(mean**2 - horizontal * vertical))


def _phase_speeds(medium: TransverselyIsotropic) -> Array:
    """Return the phase speeds [angle, wave] of both waves in m/s, at every degree from 0 to 90 off the axis."""
    angles = np.radians(np.arange(91))
    x, z = np.sin(angles), np.cos(angles)
    coupling = (medium.c13 + medium.c44) * x * z
    christoffel = [[medium.c11 * x**2 + medium.c44 * z**2, coupling], [coupling, medium.c44 * x**2 + medium.c33 * z**2]]
    return np.sqrt(np.linalg.eigvalsh(np.transpose(christoffel)) / medium.density)
