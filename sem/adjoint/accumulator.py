"""Accumulates the misfit's derivatives with respect to vp, vs and density at the GLL points of the user's mesh.

The adjoint run gives derivatives with respect to the operator's coefficients: moduli, masses and damping. The rules
that turn a material into those coefficients are pointwise, so the chain rule differentiates them as they stand, by
central differences.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from sem.arrays import Array, in_pieces
from sem.compiling import compiled
from sem.discretization.interpolation import HITS_AT_ONCE, Sites
from sem.equations.physics import Physics
from sem.model.material_point import PROPERTIES, MaterialPoints
from sem.model.materials import Model

DIFFERENCE_STEP = 2.0**-18
"""The relative step of the central differences. Truncation and rounding errors are then both near 1e-11."""


@dataclass(frozen=True, eq=False)
class CoefficientDerivatives:
    """The derivatives of some coefficients with respect to a physics' parameters, at each point of some cells.

    With `picks`, [cell, point], each point takes its material from that GLL point of its cell.
    """

    cells: Array
    picks: Array | None
    entries: dict[tuple[str, int], Array]
    """The derivatives, [cell, point or 1], keyed by (parameter, coefficient). Those that are zero are left out."""


def differentiate(
    physics: Physics,
    cells: Array,
    rule: Callable[[MaterialPoints], list[Array]],
    picks: Array | None = None,
    then: Callable[[list[Array]], Sequence[Array]] = list,
) -> CoefficientDerivatives:
    """Differentiate a pointwise material `rule` with respect to the physics' parameters, by central differences.

    The coefficients are what `then` makes of the rule's values. `picks` is as in `Model.gather`.
    """

    def perturbed(local: MaterialPoints) -> list[Array]:
        sides = (local.perturbed(name, DIFFERENCE_STEP) for name in physics.parameters)
        return [value for above, below, span in sides for value in (span, *rule(above), *rule(below))]

    gathered = physics.model.gather(cells, perturbed, picks=picks)
    entries = {}
    size = len(gathered) // len(physics.parameters)
    for name, start in zip(physics.parameters, range(0, len(gathered), size), strict=True):
        span, *both_sides = gathered[start : start + size]
        for number, (above, below) in enumerate(
            zip(then(both_sides[: size // 2]), then(both_sides[size // 2 :]), strict=True)
        ):
            if (change := above - below).any():
                entries[name, number] = change / span
    return CoefficientDerivatives(cells, picks, entries)


class ModelDerivatives:
    """The misfit's derivatives, summed over the shots. `values` is [(vp, vs, density), cell, GLL point]."""

    def __init__(self, model: Model) -> None:
        self._lock = threading.Lock()
        self.values = np.empty((len(PROPERTIES), len(model.owners), (model.degree + 1) ** model.mesh.dimension))
        in_pieces(lambda piece: self.values[:, piece].fill(0), len(model.owners), 4096)

    def add(
        self,
        derivatives: CoefficientDerivatives,
        by_numbers: Sequence[Array],
        factors: Sequence[float] = (),
        alone: bool = False,
    ) -> None:
        """Apply the chain rule, and add the result to the totals.

        `by_numbers` holds the misfit's derivative with respect to each coefficient, [cell, point], which is multiplied
        by that coefficient's entry in `factors`, if given. Threads may call this at once. With `alone`, the caller
        promises that no other thread adds to the same cells, so no lock is taken.
        """
        points = np.arange(self.values.shape[2]) if derivatives.picks is None else derivatives.picks
        with nullcontext() if alone else self._lock:
            for (name, number), entry in derivatives.entries.items():
                given = by_numbers[number]
                spread = (np.broadcast_to(array, given.shape) for array in (points, entry))
                totals = self.values[PROPERTIES.index(name)]
                _add(totals, derivatives.cells, *spread, given, factors[number] if factors else 1.0)

    def add_at_hits(self, sites: Sites, work: Callable[[Array], Array]) -> None:
        """Add the derivatives of a part of the misfit that reads the model at some sites, such as sources.

        A hit is a site in one of the cells that hold it. `work` takes the interpolated properties, [(vp, vs, density),
        hit], and returns each hit's part of the misfit.
        """
        speeds = sites.speeds()
        changes = DIFFERENCE_STEP * np.where(speeds > 0, speeds, 1)
        perturbations = np.eye(len(speeds))[..., None] * changes
        by_speeds = np.array([(work(speeds + change) - work(speeds - change)) / 2 for change in perturbations])

        def add(hits: slice) -> None:
            parts = (by_speeds[:, hits] / changes[:, hits])[..., None] * sites.weights(hits, None)
            self.add(differentiate(sites.field.physics, sites.cell[hits], lambda local: local.speeds), list(parts))

        in_pieces(add, len(sites.cell), HITS_AT_ONCE)


@compiled
def _add(values: Array, cells: Array, points: Array, derivatives: Array, by_number: Array, factor: float) -> None:
    for row in range(len(cells)):
        cell_values = values[cells[row]]
        for column in range(by_number.shape[1]):
            cell_values[np.uint64(points[row, column])] += factor * derivatives[row, column] * by_number[row, column]
