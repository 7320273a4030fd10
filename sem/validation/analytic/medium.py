"""A homogeneous, isotropic, elastic solid."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq


@dataclass(frozen=True)
class Medium:
    vp: float
    vs: float
    density: float

    def __post_init__(self) -> None:
        if not (self.density > 0 and 0 < self.vs < np.sqrt(0.75) * self.vp):
            raise ValueError(f"{self} is not a solid with positive density, shear modulus and bulk modulus")

    @property
    def shear_modulus(self) -> float:
        return self.density * self.vs**2

    @property
    def rayleigh_speed(self) -> float:
        """The root of Rayleigh's equation."""

        def residual(squared: float) -> float:
            return (2 - squared) ** 2 - 4 * np.sqrt((1 - squared) * (1 - squared * (self.vs / self.vp) ** 2))

        # The bracket of (speed / vs)² holds for every Poisson ratio and leaves out the trivial root at zero.
        return float(self.vs * np.sqrt(brentq(residual, 0.4, 1)))
