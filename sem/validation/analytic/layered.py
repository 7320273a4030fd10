"""Sources in a stack of horizontal layers on a half-space, recorded on its free surface.

By reciprocity, the surface moves by the work that the source does on the field of a load at the receiver.
For each plane wave of that field, the impedance (traction over displacement) is carried up from the half-space.
Every wave is followed only in the direction in which it decays, so no layer is too thick.

`media` run from the top down, and `thicknesses` are those of all but the last. The last component of `offset`
is the source's depth. A source on an interface lies in the medium below it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.validation.analytic.inputs import source_and_offset
from sem.validation.analytic.layer_waves import LayerWaves, inverse, product
from sem.validation.analytic.medium import UniformMedium
from sem.validation.analytic.spectrum import Spectrum, TimeFunction
from sem.validation.analytic.wavenumbers import Wavenumbers

SLOWEST_RAYLEIGH = 0.68  # the lowest Rayleigh speed over all Poisson ratios, as a fraction of the S speed


def layered_force(
    media: Sequence[UniformMedium],
    thicknesses: Sequence[float],
    force: ArrayLike,
    offset: ArrayLike,
    time_function: TimeFunction,
    times: ArrayLike,
) -> Array:
    """Return the surface displacement [component, sample] from a force, in 2-D or 3-D."""
    force, offset = source_and_offset(force, offset, rank=1)
    return _seismogram(media, thicknesses, force, offset, Spectrum(time_function, times))


def layered_moment_tensor(
    media: Sequence[UniformMedium],
    thicknesses: Sequence[float],
    moment_tensor: ArrayLike,
    offset: ArrayLike,
    time_function: TimeFunction,
    times: ArrayLike,
) -> Array:
    """Return the surface displacement [component, sample] from a moment tensor, in 2-D or 3-D."""
    moment, offset = source_and_offset(moment_tensor, offset, rank=2)
    return _seismogram(media, thicknesses, moment, offset, Spectrum(time_function, times))


def _seismogram(
    media: Sequence[UniformMedium], thicknesses: Sequence[float], source: Array, offset: Array, spectrum: Spectrum
) -> Array:
    if len(thicknesses) != len(media) - 1 or not all(0 < thickness < np.inf for thickness in thicknesses):
        raise ValueError("every medium but the last needs a positive thickness")
    if offset[-1] < 0:
        raise ValueError(f"the source is {-offset[-1]:g} m above the surface")
    laplace = spectrum.laplace
    moduli = np.array([medium.moduli(laplace) for medium in media])
    # The source splits its layer in two.
    tops = np.cumsum([0.0, *thicknesses])
    above = int(np.searchsorted(tops, offset[-1], side="right"))
    heights = np.diff(np.insert(tops, above, offset[-1]))

    def plane_waves(frequency: int, wavenumbers: Array) -> Array:
        layers = [
            LayerWaves(medium.density, p_modulus, shear_modulus, laplace[frequency], wavenumbers)
            for medium, (p_modulus, shear_modulus) in zip(media, moduli[..., frequency], strict=True)
        ]
        layers.insert(above, layers[above - 1])
        displacement, traction = _loaded(layers, heights, above)
        return displacement if source.ndim == 1 else layers[above].gradient(displacement, traction)

    # No wave is slower than in a solid as soft as the softest layer and as dense as the densest.
    slowness = np.sqrt(max(medium.density for medium in media) / np.abs(moduli[:, 1]).min(axis=0)) / SLOWEST_RAYLEIGH
    reach = max(medium.vp for medium in media) * spectrum.horizon
    rule = Wavenumbers(-offset[:-1], float(np.linalg.norm(offset)), reach, np.abs(laplace) * slowness)
    rotated = rule.axes @ source if source.ndim == 1 else rule.axes @ source.T @ rule.axes.transpose(0, 2, 1)
    integrals = rule.integrate(plane_waves).reshape(len(laplace), -1, 3, len(rotated))
    return spectrum.seismogram(np.einsum("ds,fsld,dlc->cf", rotated.reshape(len(rotated), -1), integrals, rule.axes))


def _loaded(layers: list[LayerWaves], heights: Array, level: int) -> tuple[Array, Array]:
    """Return the displacement and traction on top of `layers[level]`, from unit loads on the surface.

    Both are [axis, load's axis, wavenumber].
    """
    impedance = product(layers[-1].traction, inverse(layers[-1].displacement))
    impedances = [impedance]
    transmissions: list[Array] = []
    for layer, height in zip(layers[-2::-1], heights[::-1], strict=True):
        displacement, traction = layer.rising()
        decay = np.exp(-layer.decay * height)
        # The waves that leave the layer's floor, for each that leaves its top.
        reflected = decay * product(
            inverse(product(impedance, displacement) - traction),
            layer.traction - product(impedance, layer.displacement),
        )
        returned = decay[:, None] * reflected
        amplitudes = inverse(layer.displacement + product(displacement, returned))
        impedance = product(layer.traction + product(traction, returned), amplitudes)
        impedances.insert(0, impedance)
        transmissions.insert(0, product(layer.displacement * decay + product(displacement, reflected), amplitudes))

    displacement = inverse(impedance)
    for transmission in transmissions[:level]:
        displacement = product(transmission, displacement)
    return displacement, product(impedances[level], displacement)
