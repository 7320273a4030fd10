"""The interface of a constitutive law."""

from collections.abc import Callable
from typing import NamedTuple

from sem.physics.tensors import Matrix, Number, Vector


class Law(NamedTuple):
    """A linear constitutive law at one point."""

    moduli: int
    """The number of moduli that the law takes."""
    stress: Callable[[Matrix, Vector], Matrix]
    """Gives the stress from `gradient[component][direction]` and the moduli. It is linear in each of the two."""
    impedance: Callable[[Vector, Number, Vector], Matrix]
    """Gives the impedance matrix from the moduli, the density and a unit normal.

    That is the traction per unit velocity of the plane waves that leave along the normal.
    """
