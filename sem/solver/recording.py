"""From the kernels' scaled state to physical quantities at receivers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sem.arrays import Array
from sem.backends.interface import Probe
from sem.output.layout import QUANTITIES, component_names
from sem.solver.problem import Problem
from sem.space.location import Location


@dataclass(frozen=True)
class Scales:
    """What the numbers in the kernels mean."""

    metres: float
    """Per unit of u."""
    step: float
    factor: float
    """The squared step in the kernels' unit of time."""

    def motion(self, quantity: str, before: Array, after: Array) -> Array:
        """Velocity or acceleration at a step, from the increments of u that lead to it and from it."""
        if quantity == "velocity":
            return scaled(before + after, self.metres / (2 * self.step))
        return scaled(after - before, self.metres / self.step**2)


def scaled(values: Array, scale: float) -> Array:
    """In the values' own precision, even if the scale alone is outside its range."""
    if 1e-30 < scale < 1e30:
        return values * scale
    return (values * np.float64(scale)).astype(values.dtype)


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

    def convert(self, previous: Array, samples: Array) -> dict[str, Array]:
        """[receiver, component, step] of each quantity, from [step, row, component] and the step before those."""
        shape = len(samples), self._blocks, self._count, self._dimension
        before, after = np.concatenate([previous[None], samples[:-1]]).reshape(shape), samples.reshape(shape)
        return {name: np.moveaxis(self._quantity(name, before, after), 0, -1) for name in self._quantities}

    def _quantity(self, name: str, before: Array, after: Array) -> Array:
        if name == "displacement":
            return scaled(before[:, 0], self._scales.metres)
        if QUANTITIES[name].derivative:
            return self._scales.motion(name, before[:, -1], after[:, -1])
        axes = component_names("displacement", self._dimension)

        def slope(component: str, direction: str) -> Array:
            return before[:, self._first_slope + axes.index(direction), :, axes.index(component)]

        names = component_names(name, self._dimension)
        if name == "strain":
            parts = [slope(a, b) + slope(b, a) for a, b in map(tuple, names)]
        else:
            parts = [
                slope(b, a) - slope(a, b)
                for a, b in ({"x": ("y", "z"), "y": ("z", "x"), "z": ("x", "y")}[n] for n in names)
            ]
        return scaled(np.stack(parts, axis=-1), self._scales.metres / (2 * self._length))
