"""The derivatives by vp, vs and density at the user's grid points, and the chain rule that leads to them.

The rules that turn a material into the operator's numbers are pointwise. They are differentiated as they stand, by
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
from sem.model.material_point import PROPERTIES, Local
from sem.model.materials import Model

DIFFERENCE_STEP = 2.0**-18
"""As a share. The errors of truncation and of rounding are then both near 1e-11."""


@dataclass(frozen=True, eq=False)
class Slopes:
    """Of some numbers at each point of some cells, by the properties at the point that it picks."""

    cells: Array
    picks: Array | None
    entries: dict[tuple[int, int], Array]
    """By property and number, unless they are zero: [cell, point or 1]."""


def differentiate(
    model: Model,
    cells: Array,
    rule: Callable[[Local], list[Array]],
    picks: Array | None = None,
    then: Callable[[list[Array]], Sequence[Array]] = list,
) -> Slopes:
    """The numbers are what `then` makes of the rule's values. `picks` is as in `Model.gather`."""

    def perturbed(local: Local) -> list[Array]:
        sides = (local.perturbed(key, DIFFERENCE_STEP) for key in PROPERTIES)
        return [value for above, below, span in sides for value in (span, *rule(above), *rule(below))]

    found = model.gather(cells, perturbed, picks=picks)
    entries = {}
    size = len(found) // len(PROPERTIES)
    for key, start in enumerate(range(0, len(found), size)):
        span, *both = found[start : start + size]
        for number, (above, below) in enumerate(zip(then(both[: size // 2]), then(both[size // 2 :]), strict=True)):
            if (change := above - below).any():
                entries[key, number] = change / span
    return Slopes(cells, picks, entries)


class Totals:
    def __init__(self, model: Model) -> None:
        self._lock = threading.Lock()
        self.values = np.empty((len(PROPERTIES), len(model.owners), (model.degree + 1) ** model.mesh.dimension))
        in_pieces(lambda piece: self.values[:, piece].fill(0), len(model.owners), 4096)

    def add(
        self, slopes: Slopes, by_numbers: Sequence[Array], factors: Sequence[float] = (), alone: bool = False
    ) -> None:
        """From the misfit's derivative by each number, [cell, point], times any `factors`.

        Threads may call this at once. If they are all `alone` at their cells, they need not wait.
        """
        points = np.arange(self.values.shape[2]) if slopes.picks is None else slopes.picks
        with nullcontext() if alone else self._lock:
            for (key, number), entry in slopes.entries.items():
                given = by_numbers[number]
                spread = (np.broadcast_to(own, given.shape) for own in (points, entry))
                _add(self.values[key], slopes.cells, *spread, given, factors[number] if factors else 1.0)

    def add_at_hits(self, sites: Sites, work: Callable[[Array], Array]) -> None:
        """`work` gives each hit's part of the misfit, from [(vp, vs, density), hit] as they are interpolated there."""
        speeds = sites.speeds()
        model = sites.field.medium.model
        changes = DIFFERENCE_STEP * np.where(speeds > 0, speeds, 1)
        each = np.eye(len(speeds))[..., None] * changes
        by_speeds = np.array([(work(speeds + own) - work(speeds - own)) / 2 for own in each])

        def add(hits: slice) -> None:
            parts = (by_speeds[:, hits] / changes[:, hits])[..., None] * sites.weights(hits, None)
            self.add(differentiate(model, sites.cell[hits], lambda local: local.speeds), list(parts))

        in_pieces(add, len(sites.cell), HITS_AT_ONCE)


@compiled
def _add(values: Array, cells: Array, points: Array, slopes: Array, by_number: Array, factor: float) -> None:
    for row in range(len(cells)):
        own = values[cells[row]]
        for column in range(by_number.shape[1]):
            own[np.uint64(points[row, column])] += factor * slopes[row, column] * by_number[row, column]
