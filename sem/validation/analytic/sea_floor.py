"""A monopole in a fluid half-space above a solid half-space.

The source is that of `acoustic`, at a `height` above the floor that may be zero. The direct wave has a closed
form, and the reflected and transmitted waves are integrals over the horizontal wavenumber.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.validation.analytic.acoustic import direct_wave
from sem.validation.analytic.inputs import source_and_offset
from sem.validation.analytic.layer_waves import LayerWaves, inverse
from sem.validation.analytic.medium import Fluid, UniformMedium
from sem.validation.analytic.spectrum import Spectrum, TimeFunction
from sem.validation.analytic.wavenumbers import Wavenumbers

Side = Literal["solid", "fluid"]


def sea_floor_pressure(
    fluid: Fluid,
    solid: UniformMedium,
    amplitude: float,
    height: float,
    offset: ArrayLike,
    time_function: TimeFunction,
    times: ArrayLike,
) -> Array:
    """Return the pressure [1, sample] in the fluid or on the floor, in 2-D or 3-D."""
    source, offset = source_and_offset(amplitude, offset, rank=0)
    if height + offset[-1] < 0:
        raise ValueError(f"the receiver is {-height - offset[-1]:g} m below the floor, where there is no pressure")
    return source * _seismogram(fluid, solid, height, offset, "fluid", Spectrum(time_function, times))[:1]


def sea_floor_displacement(
    fluid: Fluid,
    solid: UniformMedium,
    amplitude: float,
    height: float,
    offset: ArrayLike,
    time_function: TimeFunction,
    times: ArrayLike,
    side: Side = "solid",
) -> Array:
    """Return the displacement [component, sample] in either medium, in 2-D or 3-D.

    The fluid slides along the floor, so `side` says in which medium a receiver on the floor records.
    """
    source, offset = source_and_offset(amplitude, offset, rank=0)
    if side not in ("solid", "fluid"):
        raise ValueError(f"the side must be 'solid' or 'fluid', but is {side!r}")
    if receiver_height := height + offset[-1]:
        side = "fluid" if receiver_height > 0 else "solid"
    return source * _seismogram(fluid, solid, height, offset, side, Spectrum(time_function, times))[1:]


def _seismogram(
    fluid: Fluid, solid: UniformMedium, height: float, offset: Array, side: Side, spectrum: Spectrum
) -> Array:
    """Return the traces [1 + component, sample] of the pressure (zero in the solid) and then the displacement."""
    if not height >= 0:
        raise ValueError(f"the source is {-height:g} m below the floor")
    laplace = spectrum.laplace
    receiver_height = height + offset[-1]
    sound = fluid.wavenumber(laplace)
    p_modulus, shear_modulus = solid.moduli(laplace)

    def plane_waves(frequency: int, wavenumbers: Array) -> Array:
        waves = LayerWaves(
            solid.density, p_modulus[frequency], shear_modulus[frequency], laplace[frequency], wavenumbers
        )
        per_pressure = -inverse(waves.traction)[:, 2]
        decay = np.sqrt(wavenumbers**2 + sound[frequency] ** 2)
        inertia = fluid.density * laplace[frequency] ** 2
        incident = 2 * np.pi * np.exp(-decay * height) / decay
        # The fluid follows the floor: decay × (reflected − incident) / inertia is the floor's rise.
        on_floor = 2 * incident / (1 - inertia / decay * (waves.displacement[2] * per_pressure).sum(axis=0))
        zero = np.zeros_like(decay)
        if side == "solid":
            amplitudes = on_floor * per_pressure * np.exp(waves.decay * receiver_height)
            return np.array([zero, *(waves.displacement * amplitudes).sum(axis=1)])
        reflected = (on_floor - incident) * np.exp(-decay * receiver_height)
        return reflected * np.array([zero + 1, -1j * wavenumbers / inertia, zero, decay / inertia])

    # A generous bound on the wavenumber of Scholte's wave, which is the slowest.
    loaded_shear = np.abs(laplace * np.sqrt((solid.density + fluid.density) / shear_modulus))
    limits = np.hypot(np.abs(sound), 1.5 * loaded_shear)
    ray = float(np.linalg.norm([*offset[:-1], height + abs(receiver_height)]))
    rule = Wavenumbers(offset[:-1], ray, max(fluid.vp, solid.vp) * spectrum.horizon, limits)
    integrals = rule.integrate(plane_waves)
    transfer = np.vstack([integrals[:, 0].sum(axis=-1), np.einsum("fad,dac->cf", integrals[:, 1:], rule.axes)])
    if side == "fluid":
        transfer += direct_wave(fluid, offset, laplace)
    return spectrum.seismogram(transfer)
