"""Standard linear solids that hold Q constant across a band (Emmerich and Korn, 1987).

A modulus is M∞ (1 − Σ y / (1 + iωτ)), and a fluid's compliance is J∞ (1 + Σ y / (1 + iωτ)). The relaxation times τ are
the same everywhere. The anelastic coefficients y, called strengths here, are blends of a few sets, called shapes. Each
shape is fitted at one Q with y ≥ 0, so no blend is ever negative. Every shape costs the elements of a solid one more
gradient.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sem.arrays import Array
from sem.config.medium import MAX_MECHANISMS

MAX_SHAPES = 16


@dataclass(frozen=True, eq=False)
class Mechanisms:
    """A set of standard linear solids, fitted over a `band` in Hz and a range of Q."""

    band: tuple[float, float]
    sign: int
    """This is -1 for a modulus, and 1 for a compliance."""
    times: Array
    """These are the relaxation times τ, in seconds."""
    losses: Array
    """These are the evenly spaced values of 1/Q at which the shapes were fitted."""
    shapes: Array
    """These are the anelastic coefficients per unit of `_amplitude`, as [shape, standard linear solid]."""
    error: float = 0.0
    """This is the largest relative error of Q, across the band and the range of Q."""

    def strengths(self, loss: Array | float) -> Array:
        """Return the anelastic coefficients [standard linear solid, ...] for values of 1/Q."""
        blend = np.array([np.interp(loss, self.losses, row) for row in np.eye(len(self.losses))])
        return np.tensordot(self.shapes.T, blend * self._amplitude(loss), 1)

    def response(self, strengths: Array, frequency: Array | float) -> Array:
        """Return the complex modulus or compliance over its unrelaxed value, at frequencies in Hz.

        The result has the axes of `frequency`, followed by those of `strengths` after its first.
        """
        return 1 + self.sign * np.tensordot(_filters(self.times, frequency), strengths, 1)

    def _amplitude(self, loss: Array | float) -> Array | float:
        """Return the size of the coefficients for 1/Q. It is not proportional, as they change the real part too."""
        mid_band = _filters(self.times, math.sqrt(math.prod(self.band))) @ self.shapes.mean(axis=0)
        return loss / (1 + self.sign * loss * mid_band.real / mid_band.imag)


def _filters(times: Array, frequency: Array | float) -> Array:
    """Return 1 / (1 + iωτ) for frequencies in Hz, as [..., relaxation time]."""
    return 1 / (1 + 2j * np.pi * np.multiply.outer(frequency, times))


@cache
def fit_mechanisms(
    band: tuple[float, float], sign: int, losses: tuple[float, float], tolerance: float, times: tuple[float, ...] | None
) -> Mechanisms:
    """Return the cheapest set that meets the tolerance over this range of 1/Q. Given relaxation `times` are kept.

    If none meets it, return the cheapest whose error is within half the tolerance of the best.
    """
    if times:
        sets = [np.array(times)]
    else:
        count = 1
        while count < MAX_MECHANISMS and _best_times(band, sign, losses, count)[1] > tolerance:
            count += 1
        sets = [_best_times(band, sign, losses, n)[0] for n in range(count, min(count + 2, MAX_MECHANISMS) + 1)]
    tried: list[Mechanisms] = []
    for shapes in range(1, 2 if losses[0] == losses[1] else MAX_SHAPES + 1):
        for candidate in sets:
            tried.append(_with_shapes(band, sign, candidate, losses, shapes))
            if tried[-1].error <= tolerance:
                return tried[-1]
    best = min(fit.error for fit in tried)
    return next(fit for fit in tried if fit.error <= best + tolerance / 2)


def _frequencies(band: tuple[float, float], count: int = 80) -> Array:
    """Return Chebyshev points in log frequency, on which least squares come close to the minimax fit."""
    return band[0] * (band[1] / band[0]) ** ((1 - np.cos(np.linspace(0, np.pi, count))) / 2)


def _fit(band: tuple[float, float], sign: int, times: Array, loss: float) -> tuple[Array, float]:
    """Return the anelastic coefficients for one 1/Q, and their largest relative error of Q.

    They solve Σ y (Q ωτ − sign) / (1 + ω²τ²) = 1 across the band, by weighted least squares with y ≥ 0.
    """
    from scipy.optimize import nnls

    filters = _filters(times, _frequencies(band))
    matrix = -filters.imag / loss - sign * filters.real
    weights = np.ones(len(filters))
    for _ in range(6):  # Lawson's weights even out the ripple
        strengths = nnls(matrix * weights[:, None], weights)[0]
        real = 1 + sign * filters.real @ strengths
        errors = np.abs(matrix @ strengths - 1) / np.abs(real)
        weights *= np.sqrt(errors / (errors.max() + 1e-15) + 0.05)
    return strengths, float(errors.max())


@cache
def _best_times(band: tuple[float, float], sign: int, losses: tuple[float, float], count: int) -> tuple[Array, float]:
    """Return the `count` relaxation times that best fit both ends of the range of 1/Q, and their error.

    The logarithms of the times follow a cubic in their index, whose three coefficients are optimised.
    """
    from scipy.optimize import minimize

    places = np.linspace(-1, 1, count) * (count > 1)
    half_width = math.log(band[1] / band[0]) / 2

    def spread(shape: Array) -> Array:
        return np.exp(shape[0] * places + shape[1] * places**3 + shape[2]) / (2 * np.pi * math.sqrt(math.prod(band)))

    def error(shape: Array) -> float:
        return max(_fit(band, sign, spread(shape), loss)[1] for loss in set(losses))

    start = np.array([half_width, 0.0, 0.0])
    options = {"initial_simplex": start + 0.3 * np.eye(4, 3), "xatol": 0.02, "fatol": 1.0}
    optimum = minimize(error, start, method="Nelder-Mead", options=options)
    return spread(optimum.x), float(optimum.fun)


def _with_shapes(
    band: tuple[float, float], sign: int, times: Array, losses: tuple[float, float], count: int
) -> Mechanisms:
    """Fit `count` shapes across the range of 1/Q, and measure the error of their blends."""
    knots = np.linspace(*losses, count) if count > 1 else np.array([np.mean(losses)])
    fitted = np.array([_fit(band, sign, times, loss)[0] for loss in knots])
    result = Mechanisms(band, sign, times, knots, fitted / knots[:, None])
    for _ in range(3):
        result = replace(result, shapes=fitted / np.array(result._amplitude(knots))[:, None])
    wanted = np.linspace(*losses, 8 * count + 1)
    values = result.response(result.strengths(wanted), _frequencies(band, 200))
    return replace(result, error=float(np.abs(wanted * values.real / np.abs(values.imag) - 1).max()))
