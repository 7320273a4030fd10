"""How many GLL points a wavelength needs."""

import math


def points_per_wavelength(degree: int) -> float:
    """Return the GLL points per wavelength: the usual 5 at degree 4, more below it, and tending to π above it."""
    return math.pi + (5 - math.pi) * (4 / degree) ** 2
