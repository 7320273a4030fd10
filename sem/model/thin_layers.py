"""How much a thin layer stands out from the rock around it, which decides how well it can be averaged.

Its *prominence*, in s²/m, is its thickness times its relative excess in some property, over the host rock's vs².
"""

import numpy as np
from numpy.polynomial.legendre import legint, legval, legvander

from sem.arrays import Array
from sem.mesh.basis import gll_points

WEIGHTS = np.array([1, 0.5, 1, 0.1])
"""How much an excess in each of the `additive_properties` counts."""
THIN_SHARES = np.array([0.25, 0.25, 0.25, 0.08])
"""A layer that fills this share of an element is no longer thin in each property, but a side of an ordinary jump."""
HELD = 0.8
"""A polynomial holds a property if it nowhere falls below this fraction of the lowest true value."""


def additive_properties(vp: Array, vs: Array, density: Array) -> Array:
    """Return [..., 4] what adds up across layers: the compliances of S and P waves, the density and the rigidity."""
    return np.stack([1 / (density * vs**2), 1 / (density * vp**2), density, density * vs**2], axis=-1)


def prominences(own: Array, host: Array) -> Array:
    """Return [..., property] the prominence of one metre of layer. The arguments are `additive_properties`."""
    return np.asarray(WEIGHTS * (own / host - 1).clip(0) * host[..., :1] * host[..., 2:3])


def find_thin_layers(degree: int, means: Array, goes_on: Array | bool = False) -> Array:
    """Return the prominence per metre of the thin layers on each line, or zero where a polynomial can hold them.

    `means` [line, part, property] are the `additive_properties` in equal parts of the lines. `goes_on` [line, 2, 1]
    says whether a layer at either end may continue beyond it, and so need not be thin.
    """
    hosts = np.stack([np.quantile(means[..., n], 1 - share, axis=1) for n, share in enumerate(THIN_SHARES)], axis=1)
    moments = np.diff(legval(np.linspace(-1, 1, means.shape[1] + 1), legint(np.eye(degree))))
    at_points = legvander(gll_points(degree), degree - 1) * (np.arange(degree) + 0.5) @ moments @ means
    is_held = at_points.min(axis=1) > HELD * means.min(axis=1)
    is_thick = ((means[:, [0, -1]] > 0.9 * means.max(axis=1, keepdims=True)) & goes_on).any(axis=1)
    return np.where(is_held | is_thick, 0, prominences(means, hosts[:, None]).mean(axis=1)).max(axis=1)
