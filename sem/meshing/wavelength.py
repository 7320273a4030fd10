"""How many grid points a wave needs."""

import math


def points_per_wavelength(degree: int) -> float:
    """The usual 5 at degree 4, more below it, and tending to π above it."""
    return math.pi + (5 - math.pi) * (4 / degree) ** 2
