"""What a constitutive law offers."""

from collections.abc import Callable
from typing import NamedTuple

from sem.physics.tensors import Matrix, Number, Vector


class Law(NamedTuple):
    moduli: int
    stress: Callable[[Matrix, Vector], Matrix]
    """From `gradient[component][direction]` and the moduli, linear in each."""
    impedance: Callable[[Vector, Number, Vector], Matrix]
    """From the moduli, the density and a unit normal: traction per velocity of the plane waves that leave along it."""
