"""SH waves from line sources: motion along y that depends on (x, z) alone.

The solid is unbounded, unless the source has a `depth` below a free surface. That adds its mirror image.
"""

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.validation.analytic.full_space import scalar_wave
from sem.validation.analytic.inputs import source_and_offset
from sem.validation.analytic.medium import UniformMedium
from sem.validation.analytic.spectrum import Spectrum, TimeFunction


def antiplane_force(
    medium: UniformMedium,
    force: float,
    offset: ArrayLike,
    time_function: TimeFunction,
    times: ArrayLike,
    depth: float | None = None,
) -> Array:
    """Return the displacement [1, sample] at `offset` from a line force along y."""
    return _seismogram(medium, force, (0, 0), offset, depth, Spectrum(time_function, times))


def antiplane_moment_tensor(
    medium: UniformMedium,
    moment: ArrayLike,
    offset: ArrayLike,
    time_function: TimeFunction,
    times: ArrayLike,
    depth: float | None = None,
) -> Array:
    """Return the displacement [1, sample] at `offset` from a moment tensor with the components `moment` = (xy, yz)."""
    return _seismogram(medium, 0, moment, offset, depth, Spectrum(time_function, times))


def _seismogram(
    medium: UniformMedium, force: float, moment: ArrayLike, offset: ArrayLike, depth: float | None, spectrum: Spectrum
) -> Array:
    if np.shape(offset) != (2,):
        raise ValueError(f"the offset needs the 2 components x and z, but has the shape {np.shape(offset)}")
    moment, offset = source_and_offset(moment, offset, rank=1)
    offsets = [offset]
    if depth is not None:
        if not depth >= max(offset[1], 0):
            raise ValueError("the source or the receiver is above the surface")
        # The image acts on the receiver as the source does on the receiver's image.
        offsets.append(np.array([offset[0], 2 * depth - offset[1]]))

    _, shear_modulus = medium.moduli(spectrum.laplace)
    transfer = np.zeros((1, len(shear_modulus)), complex)
    for ray in offsets:
        wave = scalar_wave(spectrum.laplace * np.sqrt(medium.density / shear_modulus), ray)
        transfer += force * wave[0] - (moment @ ray) * wave[1]
    return spectrum.seismogram(transfer / shear_modulus)
