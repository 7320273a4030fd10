"""Homogeneous, isotropic solids and fluids, with or without attenuation.

Attenuation follows Kjartansson (1979): a modulus M is proportional to s^(2γ) with tan(πγ) = 1 / Q, so that
Q = Re M / Im M at every frequency. The speeds are then phase speeds at `reference_frequency`, in hertz.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.optimize import brentq

from sem.arrays import Array


@dataclass(frozen=True)
class UniformMedium:
    """An elastic solid, with its speeds in m/s and its density in kg/m³."""

    vp: float
    vs: float
    density: float

    def __post_init__(self) -> None:
        if not (self.density > 0 and 0 < self.vs < np.sqrt(0.75) * self.vp):
            raise ValueError(f"{self} is not a solid with positive density, shear modulus and bulk modulus")

    @property
    def shear_modulus(self) -> float:
        return self.density * self.vs**2

    def moduli(self, laplace: Array) -> tuple[Array, Array]:
        """Return the P modulus λ + 2μ and the shear modulus μ, in Pa, at values of the Laplace variable."""
        return np.full_like(laplace, self.density * self.vp**2), np.full_like(laplace, self.shear_modulus)

    @property
    def rayleigh_speed(self) -> float:
        """The speed of Rayleigh waves in m/s, which is the root of Rayleigh's equation."""

        def residual(squared: float) -> float:
            return (2 - squared) ** 2 - 4 * np.sqrt((1 - squared) * (1 - squared * (self.vs / self.vp) ** 2))

        # The bracket of (speed / vs)² holds for every Poisson ratio and leaves out the trivial root at zero.
        return float(self.vs * np.sqrt(brentq(residual, 0.4, 1)))


@dataclass(frozen=True, kw_only=True)
class Viscoelastic(UniformMedium):
    """A solid with a constant Q in its bulk and shear moduli (`qkappa`, `qmu`) or its P and shear moduli (`qp`, `qs`).

    The bulk modulus is that of three dimensions, in plane strain too. The inherited properties ignore the loss.
    """

    reference_frequency: float
    qkappa: float = np.inf
    qmu: float = np.inf
    qp: float = np.inf
    qs: float = np.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_loss(self, self.qkappa, self.qmu, self.qp, self.qs)
        if min(self.qkappa, self.qmu) < np.inf and min(self.qp, self.qs) < np.inf:
            raise ValueError("give either qkappa and qmu, or qp and qs")

    def moduli(self, laplace: Array) -> tuple[Array, Array]:
        shear_quality = min(self.qmu, self.qs)
        shear = _modulus(self, self.vs, shear_quality, laplace)
        if min(self.qkappa, self.qmu) == np.inf:
            return _modulus(self, self.vp, self.qp, laplace), shear

        def p_modulus(bulk_speed: float, laplace: Array) -> Array:
            bulk = _modulus(self, bulk_speed, self.qkappa, laplace)
            return bulk + 4 / 3 * _modulus(self, self.vs, shear_quality, laplace)

        def residual(bulk_speed: float) -> float:
            reference = np.array(2j * np.pi * self.reference_frequency)
            return float(np.sqrt(self.density / p_modulus(bulk_speed, reference)).real * self.vp - 1)

        # The sum of two such moduli has no constant Q, and its phase speed no closed inverse.
        return p_modulus(brentq(residual, 0, 2 * self.vp), laplace), shear


@dataclass(frozen=True)
class Fluid:
    """A fluid with its sound speed in m/s, its density in kg/m³, and optionally a constant Q."""

    vp: float
    density: float
    _: KW_ONLY
    qkappa: float = np.inf
    reference_frequency: float = 0.0

    def __post_init__(self) -> None:
        if not (self.density > 0 and self.vp > 0):
            raise ValueError(f"{self} is not a fluid with positive density and speed")
        _check_loss(self, self.qkappa)

    def wavenumber(self, laplace: Array) -> Array:
        """Return s / c in 1/m, the rate at which a plane wave decays with distance in the Laplace domain."""
        return laplace * np.sqrt(self.density / _modulus(self, self.vp, self.qkappa, laplace))


def _check_loss(medium: Viscoelastic | Fluid, *qualities: float) -> None:
    if not all(quality > 0 for quality in qualities):
        raise ValueError(f"{medium} needs a positive Q")
    if min(qualities) < np.inf and not 0 < medium.reference_frequency < np.inf:
        raise ValueError("Q needs the positive reference_frequency at which the speeds hold")


def _modulus(medium: Viscoelastic | Fluid, speed: float, quality: float, laplace: Array) -> Array:
    """Return the constant-Q modulus whose phase speed at the reference frequency is `speed`."""
    if quality == np.inf:
        return np.full_like(laplace, medium.density * speed**2)
    loss_angle = np.arctan(1 / quality)
    dispersion = (laplace / (2 * np.pi * medium.reference_frequency)) ** (2 * loss_angle / np.pi)
    return medium.density * (speed * np.cos(loss_angle / 2)) ** 2 * dispersion
