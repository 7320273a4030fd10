"""How the error of spectral elements of degree p depends on kh, the wavenumber times an element's edge.

The powers of kh are those of the theory. scripts/fit_error_model.py fits the constants in capitals.
"""

from math import factorial

import numpy as np

from sem.arrays import Array
from sem.physics.tensors import Number

ELASTIC = 1.2
"""Shear and surface waves disperse this many times vp/vs as much as a scalar wave of the same wavelength does."""
OF_A_GRADIENT, OF_A_VALUE = 0.08, 0.02
"""The share of the interpolation error that a source or receiver passes on, if it takes the field's gradient or not."""
NEAR_FIELD = 0.05
"""The error of a moment tensor's static field is about half this times vp/vs, at four GLL points' distance."""
IN_THREE_DIMENSIONS = 3.0
"""In 3-D it is this many times as large."""
VALUE_ONLY = 0.1
"""The near field of a force has this fraction of that error."""
AVERAGING = 2.2e-4
"""The relative error of speed that an effective medium leaves, if the speeds differ by a factor e and kh is p/4."""
AVERAGING_POWER = 2.5
MISPLACING = 0.85
"""The error from an interface inside an element is this times the phase in radians that the GLL points misplace."""
STRAIN_IN_LAYERS = 0.12
"""The strain in an effective medium errs by about this, if vs differs by a factor e within the element."""
THIN_LAYER = 0.2
"""An effective medium misplaces a thin layer by this fraction of the GLL points' spacing."""
DOUBLING_PHASE = 12.0
"""A wave that travels along that layer for this many radians has twice the error of one that only crosses it."""


def dispersion(degree: int) -> float:
    """Return C in the relative error C (kh)^(2p) of a scalar wave's speed (Ainsworth and Wajid, 2009)."""
    return _truncation(degree) ** 2 / ((2 * degree + 1) * 2 * degree)


def elastic_factor(ratio: Array) -> Array:
    """Return how many times a wave disperses more than a scalar one, if the fastest is `ratio` times the slowest."""
    return np.where(ratio > 1.15, ELASTIC * ratio, 1.0)


def end_error(degree: int, ratio: Array, takes_gradient: Array | bool) -> Array:
    """Return C in the error C (kh)^p that a source or a receiver makes where it stands."""
    return np.asarray(_truncation(degree) * elastic_factor(ratio) * np.where(takes_gradient, OF_A_GRADIENT, OF_A_VALUE))


def near_field_error(degree: int, dimension: int, distance: Array, ratio: Array, takes_gradient: Array | bool) -> Array:
    """Return the error at a `distance` from a point source, which is given in edges of the source's element."""
    strength = NEAR_FIELD * np.minimum(ratio, 4) * np.where(takes_gradient, 1, VALUE_ONLY)
    power = 0.85 * degree
    if dimension == 3:  # the field is more singular, and the source's neighbours gain nothing from a degree above 4
        degree = min(degree, 4)
        strength = IN_THREE_DIMENSIONS * strength
        power = 1.35 * degree
    scaled = distance * degree / 4
    return np.asarray(strength / np.maximum(strength, 0.6 * scaled + scaled**power))


def averaging_error(degree: int, kh: Number, contrast: Number) -> Number:
    """Return the relative error of a guided wave's speed, from an element that averages over a jump in the speeds.

    `kh` is that of the slower side, and `contrast` is the logarithm of the ratio of the speeds.
    """
    return AVERAGING * (4 * kh / degree) ** AVERAGING_POWER * contrast**1.5


def thin_layer_error(degree: int, angular: float, prominence: Number, height: Number, seconds: Number) -> Number:
    """Return the error after some `seconds` among elements of this `height`, which average over a thin layer.

    The layer acts as a spring or a mass in a slightly wrong place. `sem.model.thin_layers` defines its `prominence`.
    """
    return THIN_LAYER * angular**2 * prominence * height / degree * (1 + angular * seconds / DOUBLING_PHASE)


def _truncation(degree: int) -> float:
    """Return p!/(2p)!. Times (kh)^p, it is the Legendre coefficient p of a plane wave across an element."""
    return factorial(degree) / factorial(2 * degree)
