"""The effective medium of an element with layers or a sharp contrast inside it (Backus, 1962).

Across layers, some combinations of the moduli add up as they are, such as the compliance 1/μ. Each is replaced, along
every line of GLL points across them, by its mean weighted with each point's basis function. The result is
transversely isotropic.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legint, legval, legvander

from sem.arrays import Array
from sem.mesh.basis import gll_points, gll_weights
from sem.model import stiffness
from sem.model.material_point import MaterialPoints

LEAST = 0.7
"""Beside a jump a polynomial undershoots. It may fall to this fraction of the lowest true value."""
MOMENT_RATIO = 30.0
"""Where it is raised to that, the squared change of each moment counts this many times as much as the next one's."""
MAX_SOFTENING = 16.0
"""The compliance that soft layers add to a point may be raised by up to this factor."""
CONSTANTS = 6
"""The number of values at each point: the density, c11, c13, c33, c44 and c66."""


def backus_average(degree: int, edges: Array, vp: Array, vs: Array, density: Array) -> Array:
    """Return the `CONSTANTS` [6, ..., GLL point] on lines across layers, whose values are [..., layer].

    The layers lie between `edges` [..., layer + 1], which rise from −1 to 1.
    """
    points, weights = gll_points(degree), gll_weights(degree)
    to_legendre = np.linalg.inv(legvander(points, degree))
    shares = np.einsum("p...l,p->...pl", np.diff(legval(edges, legint(to_legendre))), 1 / weights)
    bounds = np.append(-1, np.cumsum(weights) - 1)
    overlaps = np.diff(edges[..., None, :].clip(bounds[:-1, None], bounds[1:, None])) / weights[:, None]

    def smoothed(values: Array, is_compliance: bool) -> Array:
        safe = np.einsum("...pl,...l->...p", overlaps, values)
        least = LEAST * values.min(axis=-1, keepdims=True)
        polynomial = np.einsum("...pl,...l->...p", shares, values)
        change = (polynomial if is_compliance else _lifted(degree, polynomial, 1.01 * least)) - safe
        room = safe - least
        result = safe + change * (room / np.maximum(-change, room)).min(axis=-1, keepdims=True)
        return _yielding(degree, result, values.min(axis=-1, keepdims=True)) if is_compliance else np.asarray(result)

    shear, longitudinal = density * vs**2, density * vp**2
    c33, c44 = 1 / smoothed(1 / longitudinal, True), 1 / smoothed(1 / shear, True)
    c66 = smoothed(shear, False)
    squared_ratio = smoothed(shear / longitudinal, False)
    c13 = c33 * (1 - 2 * squared_ratio)
    c11 = c66 + smoothed(shear * (3 - 4 * shear / longitudinal), False) + c13**2 / c33
    return np.array([smoothed(density, False), c11, c13, c33, c44, c66])


def _lifted(degree: int, values: Array, least: Array) -> Array:
    """Return `values` [..., GLL point] with those under `least` raised to it, and the others moved to make up for that.

    The lowest moments change the least, since they set the speeds of long waves.
    """
    moments = legvander(gll_points(degree), degree).T * gll_weights(degree)
    importance = MOMENT_RATIO ** -np.arange(degree + 1.0) * np.where(np.arange(degree + 1), 1, 1e4)
    cost = moments.T @ (importance[:, None] * moments)
    lines = (values < least).any(axis=-1)
    needed = (least - values)[lines]
    change = np.zeros(needed.shape)
    held = np.zeros(needed.shape, bool)
    for _ in range(3):
        held |= change < needed
        matrices = np.where(held[..., None], np.eye(degree + 1), cost)
        change = np.linalg.solve(matrices, (held * needed)[..., None])[..., 0]
    lifted = values.copy()
    lifted[lines] += change
    return lifted


def stiffening(degree: int, compliance: Array, stress: Array | float = 1.0) -> Array:
    """Return by how much an element yields less than the mean of its points' `compliance` [..., GLL point] says.

    The cause is that its strain lacks the Legendre polynomial of its degree. `stress` is that at the points.
    """
    highest = legvander(gll_points(degree), degree)[:, -1]
    weights = gll_weights(degree) / 2 * highest
    return np.asarray((compliance @ (weights * stress)) ** 2 / (compliance @ (weights * highest)))


def _yielding(degree: int, compliance: Array, stiffest: Array) -> Array:
    """Return a compliance with which the element yields as much as the mean of the given one says.

    It is added to the points that are soft already. Spread over the element, the give of a soft cover would also act
    at depth, where the stress is far higher than under a free surface.
    """
    weights = gll_weights(degree) / 2
    excess = (compliance - stiffest).clip(0)
    low = np.zeros(compliance.shape[:-1])
    high = low + np.log(MAX_SOFTENING)
    for _ in range(12):
        middle = (low + high) / 2
        trial = compliance + np.expm1(middle)[..., None] * excess
        enough = trial @ weights - stiffening(degree, trial) >= compliance @ weights
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.asarray(compliance + np.expm1(low)[..., None] * excess)


class EffectiveMedium(NamedTuple):
    """The cells that hold an effective medium, and its values."""

    rows: Array
    """For each cell of the mesh, its index into `values`, or −1 if it has none."""
    values: Array
    """The `CONSTANTS` and then the unit normal of the layers, as [9, row, GLL point]."""


class EffectivePoints(MaterialPoints):
    """A material whose density and stiffness are those of an effective medium. Its Q stays that at each point."""

    values: Array
    """These are `EffectiveMedium.values`, as [9, row, column]."""

    @cached_property
    def unaveraged(self) -> MaterialPoints:
        return MaterialPoints(self.config, self.index, self._places, self._found)

    @cached_property
    def speeds(self) -> list[Array]:
        """The speeds across the layers, and the density."""
        density, _, _, c33, c44, _ = self.values[:CONSTANTS]
        return [np.sqrt(c33 / density), np.sqrt(c44 / density), density]

    @cached_property
    def tensor(self) -> dict[tuple[int, int], Array]:
        return stiffness.about_axis(self.values[CONSTANTS:], list(self.values[1:CONSTANTS]))

    def extreme_speeds(self) -> list[Array]:
        """Return the extremes of the speeds across and along the layers, which are close to those in any direction."""
        density, c11, _, c33, c44, c66 = self.values[:CONSTANTS]
        fastest = np.maximum(c44, c66) if self.shape[0] == 1 else np.maximum(c11, c33)
        return [np.sqrt(np.minimum(c44, c66) / density), np.sqrt(fastest / density)]
