"""From the kernels' scaled state to physical quantities at receivers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sem.arrays import Array
from sem.backends.interface import Probe
from sem.output.layout import QUANTITIES, component_names
from sem.solver.clock import Clock
from sem.solver.problem import Problem
from sem.space.location import Location

CURL = {"x": "zy", "y": "xz", "z": "yx"}


@dataclass(frozen=True)
class Scales:
    """What the numbers in the kernels mean."""

    metres: float
    """Per unit of u."""
    step: float
    factor: float
    """The squared step in the kernels' unit of time."""

    def of(self, quantity: str) -> float:
        """The physical size of one unit of u, or of what `rate` gives."""
        return self.metres / {"velocity": 2 * self.step, "acceleration": self.step**2}.get(quantity, 1.0)


def rate(quantity: str, before: Array, after: Array) -> Array:
    """Velocity or acceleration at a step, unscaled, from the increments of u that lead to it and from it."""
    return before + after if quantity == "velocity" else after - before


def scaled(values: Array, scale: float) -> Array:
    """In place, and right even if the scale alone is outside the range of the values' precision."""
    return np.multiply(values, scale if 1e-30 < scale < 1e30 else np.float64(scale), out=values)


def increments(problem: Problem, matrix: sparse.csr_array, factor: float) -> sparse.csr_array:
    """Rows that read u's last increment from q. Differences of u itself would lose float32's digits."""
    weights = matrix.data * factor * problem.operator.inverse_mass[matrix.indices]
    return sparse.csr_array((weights, matrix.indices, matrix.indptr), shape=matrix.shape)


class Receivers:
    """Turns what a back end samples after each step into the quantities at the start of that step."""

    def __init__(self, problem: Problem, location: Location, count: int, quantities: tuple[str, ...], scales: Scales):
        self._quantities, self._scales, self._count = quantities, scales, count
        self._dimension, self._length = problem.domain.mesh.dimension, problem.length
        values = problem.interpolation(location, count)
        blocks = [values] if "displacement" in quantities else []
        self._first_slope = len(blocks)
        if {"strain", "rotation"} & set(quantities):
            blocks += [slopes * problem.length for slopes in problem.gradient(location, count)]
        displacement_rows = count * len(blocks)
        if any(QUANTITIES[name].derivative for name in quantities):
            blocks.append(increments(problem, values, scales.factor))
        self.probe, self._blocks = Probe(sparse.vstack(blocks, format="csr"), displacement_rows), len(blocks)

    def recorder(self, clock: Clock, precision: str) -> Callable[[Array], dict[str, Array]]:
        """A function from the next [step, row, component] to what that completes of each quantity's record."""
        filters = {name: clock.filters(QUANTITIES[name].derivative) for name in self._quantities}
        previous = np.zeros((1, self._blocks, self._count, self._dimension), precision)

        def record(samples: Array) -> dict[str, Array]:
            after, traces = samples.reshape(len(samples), *previous.shape[1:]), {}
            before = np.concatenate([previous, after[:-1]])
            previous[0] = after[-1]
            for name, stages in filters.items():
                values, scale = self._quantity(name, before, after)
                values = np.moveaxis(values, 0, -1)
                for stage in stages:
                    values = stage.push(values)
                traces[name] = scaled(values, scale)  # last, since small physical values would be slow to filter
            return traces

        return record

    def _quantity(self, name: str, before: Array, after: Array) -> tuple[Array, float]:
        """[step, receiver, component], and its scale."""
        if name == "displacement":
            return before[:, 0], self._scales.metres
        if QUANTITIES[name].derivative:
            return rate(name, before[:, -1], after[:, -1]), self._scales.of(name)
        axes = component_names("displacement", self._dimension)

        def slope(axis_pair: str) -> Array:
            return before[:, self._first_slope + axes.index(axis_pair[1]), :, axes.index(axis_pair[0])]

        names = component_names(name, self._dimension)
        if name == "strain":
            parts = [slope(pair) + slope(pair[::-1]) for pair in names]
        else:
            parts = [slope(CURL[axis]) - slope(CURL[axis][::-1]) for axis in names]
        return np.stack(parts, axis=-1), self._scales.metres / (2 * self._length)
