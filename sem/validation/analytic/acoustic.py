"""A monopole in an unbounded fluid.

The pressure solves p̈/c² − ∇²p = 4π A s(t) δ in either dimension, so in 3-D it is A s(t − r/c) / r.
The displacement follows from ρ ü = −∇p, and grows without end if s has a mean.
"""

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.validation.analytic.full_space import scalar_wave
from sem.validation.analytic.inputs import source_and_offset
from sem.validation.analytic.medium import Fluid
from sem.validation.analytic.spectrum import Spectrum, TimeFunction


def acoustic_pressure(
    fluid: Fluid, amplitude: float, offset: ArrayLike, time_function: TimeFunction, times: ArrayLike
) -> Array:
    """Return the pressure [1, sample] at `offset` from a monopole of the `amplitude` A, in 2-D or 3-D."""
    return _seismogram(fluid, amplitude, offset, Spectrum(time_function, times))[:1]


def acoustic_displacement(
    fluid: Fluid, amplitude: float, offset: ArrayLike, time_function: TimeFunction, times: ArrayLike
) -> Array:
    """Return the displacement [component, sample] at `offset` from a monopole of the `amplitude` A, in 2-D or 3-D."""
    return _seismogram(fluid, amplitude, offset, Spectrum(time_function, times))[1:]


def direct_wave(fluid: Fluid, offset: Array, laplace: Array) -> Array:
    """Return the transfer functions [1 + component, frequency] of the pressure and then the displacement, for A = 1."""
    wave = 4 * np.pi * scalar_wave(fluid.wavenumber(laplace), offset)
    return np.vstack([wave[0], -np.outer(offset, wave[1] / (fluid.density * laplace**2))])


def _seismogram(fluid: Fluid, amplitude: float, offset: ArrayLike, spectrum: Spectrum) -> Array:
    source, offset = source_and_offset(amplitude, offset, rank=0)
    return source * spectrum.seismogram(direct_wave(fluid, offset, spectrum.laplace))
