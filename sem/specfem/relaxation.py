"""The standard linear solids that the two programs fit to a Q."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from sem.arrays import Array


@dataclass(frozen=True, eq=False)
class Modulus:
    """The complex modulus M(ω) = unrelaxed − Σ relaxing / (1 + iω times) of a set of standard linear solids.

    In this form, moduli with the same relaxation times can be added.
    """

    unrelaxed: float
    relaxing: Array
    times: Array

    @classmethod
    def of(cls, ratios: Array, times: Array) -> "Modulus":
        """Return the modulus that is 1 at infinite frequency, from each standard linear solid's τε/τσ and τσ."""
        return cls(1.0, (ratios - 1) / ratios.sum(), times)

    def __mul__(self, factor: float) -> "Modulus":
        return Modulus(self.unrelaxed * factor, self.relaxing * factor, self.times)

    def __add__(self, other: "Modulus") -> "Modulus":
        return Modulus(self.unrelaxed + other.unrelaxed, self.relaxing + other.relaxing, self.times)

    def at(self, frequency: float) -> complex:
        return complex(self.unrelaxed - np.sum(self.relaxing / (1 + 2j * np.pi * frequency * self.times)))

    def phase_speed(self, density: float, frequency: float) -> float:
        """Return the phase speed 1 / Re √(density / M) in m/s, at a frequency in Hz."""
        return float(1 / np.sqrt(density / self.at(frequency)).real)

    def strain(self, times: Array, stress: Array) -> Array:
        """Return the history of strain under a history of stress that starts from rest, at evenly spaced times."""
        from scipy.signal import lsim  # slow to import, and seldom needed

        coefficients = self.relaxing[None] / self.unrelaxed
        rates = 1 / self.times[:, None]
        # Each memory variable relaxes towards the strain, which is the stress plus their weighted sum.
        system = rates * (coefficients - np.eye(len(rates))), rates, coefficients, np.ones((1, 1))
        return lsim(system, stress, times - times[0])[1] / self.unrelaxed


def fit_2d(quality: float, frequency: float, count: int) -> Modulus:
    """Fit `count` standard linear solids to a Q as SPECFEM2D does.

    The fit is by linear least squares, over a decade on each side of `frequency`.
    """

    def spread(points: int) -> Array:
        return 2 * np.pi * frequency * (np.geomspace(0.1, 10, points) if points > 1 else np.ones(1))

    poles = spread(count)
    angular = spread(2 * count - 1)[:, None]
    terms = angular * (poles - angular / quality) / (poles**2 + angular**2)
    weights = np.linalg.lstsq(terms, np.full(len(terms), 1 / quality))[0]
    return Modulus.of(1 + count * weights, 1 / poles)


def fit_3d(quality: float, periods: tuple[float, float], frequency: float) -> Modulus:
    """Fit three standard linear solids to a Q as SPECFEM3D does, scaled to be near 1 at `frequency`.

    The fit is a simplex search. It stops early, so its start and its tolerances are part of the model.
    """
    times = np.geomspace(periods[1], periods[0], 3) / (2 * np.pi)
    angular = 2j * np.pi / np.geomspace(periods[1], periods[0], 100)[:, None]

    def misfit(strain_times: Array) -> float:
        modulus = ((1 + angular * strain_times) / (1 + angular * times)).sum(axis=1)
        return float(np.abs(quality * modulus.imag / modulus.real - 1).sum())

    fit = minimize(misfit, times * (1 + 2 / quality), method="Nelder-Mead", options={"xatol": 1e-4, "fatol": 1e-4})
    modulus = Modulus.of(fit.x / times, times)
    middle = 1 / math.sqrt(periods[0] * periods[1])
    return modulus * ((1 + 2 * math.log(middle / frequency) / (math.pi * quality)) / modulus.at(middle).real)
