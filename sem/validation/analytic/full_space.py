"""Point and line sources in an unbounded solid: Stokes' solution and its counterpart in plane strain.

With the Laplace variable s, Green's tensor in either dimension is

    G = I gₛ / μ + ∇∇(gₚ − gₛ) / (ρ s²),

where g solves (s²/c² − ∇²) g = δ for the speed c of S or P waves. With loss, μ and c depend on s.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import kv

from sem.arrays import Array
from sem.validation.analytic.inputs import source_and_offset
from sem.validation.analytic.medium import UniformMedium
from sem.validation.analytic.spectrum import Spectrum, TimeFunction


def full_space_force(
    medium: UniformMedium, force: ArrayLike, offset: ArrayLike, time_function: TimeFunction, times: ArrayLike
) -> Array:
    """Return the displacement [component, sample] at `offset` from a force, in 2-D or 3-D."""
    force, offset = source_and_offset(force, offset, rank=1)
    spectrum = Spectrum(time_function, times)
    shear, coupling = _potentials(medium, offset, spectrum.laplace)
    return spectrum.seismogram(
        np.outer(force, shear[0] + coupling[1]) + np.outer(offset * (force @ offset), coupling[2])
    )


def full_space_moment_tensor(
    medium: UniformMedium, moment_tensor: ArrayLike, offset: ArrayLike, time_function: TimeFunction, times: ArrayLike
) -> Array:
    """Return the displacement [component, sample] at `offset` from a moment tensor, in 2-D or 3-D."""
    moment, offset = source_and_offset(moment_tensor, offset, rank=2)
    spectrum = Spectrum(time_function, times)
    shear, coupling = _potentials(medium, offset, spectrum.laplace)
    return -spectrum.seismogram(
        np.outer(moment @ offset, shear[1])
        + np.outer(moment @ offset + offset @ moment + np.trace(moment) * offset, coupling[2])
        + np.outer(offset * (offset @ moment @ offset), coupling[3])
    )


def _potentials(medium: UniformMedium, offset: Array, laplace: Array) -> tuple[Array, Array]:
    """Return gₛ / μ and (gₚ − gₛ) / (ρ s²) as [n, frequency], with (1/r d/dr)ⁿ applied for n from 0 to 3."""
    p_modulus, shear_modulus = medium.moduli(laplace)
    compression = scalar_wave(laplace * np.sqrt(medium.density / p_modulus), offset)
    shear = scalar_wave(laplace * np.sqrt(medium.density / shear_modulus), offset)
    return shear / shear_modulus, (compression - shear) / (medium.density * laplace**2)


def scalar_wave(wavenumber: Array, offset: Array) -> Array:
    """Return the scalar Green's function g and its radial derivatives, for s / c = `wavenumber`.

    The result is [n, frequency], with (1/r d/dr)ⁿ applied for n from 0 to 3.
    """
    distance = np.linalg.norm(offset)
    derivative = np.arange(4)[:, None]
    order = len(offset) / 2 - 1 + derivative
    scale = (-1) ** derivative / (2 * np.pi) ** (len(offset) / 2)
    return scale * (wavenumber / distance) ** order * kv(order, wavenumber * distance)
