"""From the kernels' scaled state to physical quantities at points, in either medium."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sem.arrays import Array
from sem.backends.interface import Probe
from sem.backends.tapes import MOMENTUM
from sem.discretization.interpolation import Sites
from sem.output.layout import QUANTITIES, axis_names, component_names
from sem.signal.field_correction import Stencil

CURL = {"x": "zy", "y": "xz", "z": "yx"}
Formula = Callable[[Array, Array], Array]
"""[step, site, component] from the samples [step, block, site, component] before and after that step."""


@dataclass(frozen=True)
class Scales:
    """What the numbers in the kernels mean."""

    metres: float
    """Per unit of u."""
    step: float
    length: float

    @property
    def factor(self) -> float:
        """The squared step in the kernels' unit of time."""
        return (self.step / self.length) ** 2

    def of(self, quantity: str) -> float:
        """The physical size of one unit of what a `Reading` gives."""
        units = {"displacement": 1, "velocity": 2 * self.step, "acceleration": self.step**2}
        units |= {"pressure": self.step**2 / self.length, "strain": 2 * self.length, "rotation": 2 * self.length}
        return self.metres / units[quantity]


def scaled(values: Array, scale: float) -> Array:
    """In place, and right even if the scale alone is outside the range of the values' precision."""
    return np.multiply(values, scale if 1e-30 < scale < 1e30 else np.float64(scale), out=values)


class ProbeBlock(NamedTuple):
    """One row for each site."""

    matrix: csr_array
    """Under `MOMENTUM`, it reads u's last increment."""
    slot: int
    axis: int | None = None
    """Of a fluid's motion, or the component that a solid's pressure takes. Only these blocks depend on the model."""
    direction: int | None = None
    unit: float = 1.0
    """Their factor."""


class Reading:
    """Quantities at the same points in all fields."""

    def __init__(self, sites: Sequence[Sites], count: int, quantities: Sequence[str], scales: Scales) -> None:
        self.parts = [FieldReading(own, quantities, scales) for own in sites]
        self._count = count
        self.ranks = sites[0].field.ranks
        self._points = self.ranks.gather([own.points for own in sites])
        self.probes = [part.probe for part in self.parts]

    def quantity(self, name: str, before: Sequence[Array], after: Sequence[Array]) -> Array | None:
        """[step, point, component] at the start of each step, on the root rank.

        It is from each field's samples [step, row, component].
        """
        found = [part.quantity(name, *samples) for part, *samples in zip(self.parts, before, after, strict=True)]
        return gather_points(self._points, self.ranks.gather(found), self._count)

    def from_stencils(self, name: str, sums: Sequence[Array]) -> Array | None:
        """The same, from each field's samples to which its `stencil` has been applied already."""
        is_value = [part.stencil(name) is Stencil.VALUE for part in self.parts]
        before = [own if value else np.zeros_like(own) for own, value in zip(sums, is_value, strict=True)]
        return self.quantity(name, before, sums)


def gather_points(points: list[list[Array]], values: list[list[Array]], count: int) -> Array | None:
    """[any, point, any]: the sum of each rank's and field's `values` at its `points`. None where none were given."""
    parts = [pair for own in zip(points, values, strict=True) for pair in zip(*own, strict=True)]
    if len(parts) < 2:
        return parts[0][1] if parts else None
    first = parts[0][1]
    result = np.zeros((len(first), count, first.shape[2]), first.dtype)
    for own, part in parts:
        result[:, own] += part
    return result


class FieldReading:
    """The probe is made of blocks, each with a row for every site."""

    def __init__(self, sites: Sites, quantities: Sequence[str], scales: Scales) -> None:
        self.sites = sites
        self._scales = scales
        self._medium = sites.field.medium
        self._axes = self._medium.model.config.motion_axes
        self._directions = axis_names(sites.field.mesh.dimension)
        self.blocks: list[ProbeBlock] = []
        self._known: dict[tuple[int | None, int], int | slice] = {}
        self._formulas = {name: self._formula(name) for name in quantities}
        slots = np.repeat([block.slot for block in self.blocks], len(sites.points))
        self.probe = Probe(sparse.vstack(list(map(self._on_slot, self.blocks)), format="csr"), slots)

    def quantity(self, name: str, before: Array, after: Array) -> Array:
        shape = len(before), len(self.blocks), len(self.sites.points), before.shape[-1]
        return self._formulas[name](before.reshape(shape), after.reshape(shape))

    def stencil(self, name: str) -> Stencil:
        """How the formula of a quantity combines the samples before and after a step."""
        if name == "velocity":
            return Stencil.SUM
        if name == "acceleration" or (name == "pressure" and self._medium.fluid):
            return Stencil.DIFFERENCE
        return Stencil.VALUE

    def transposed(self, name: str, values: Array) -> Array:
        """From [step, site, component] to the samples after each step, [step, block, site, component]."""
        shape = len(self.blocks), self._medium.components
        units = np.eye(math.prod(shape)).reshape(-1, shape[0], 1, shape[1])
        before, after = (
            np.tensordot(values, self._formulas[name](*pair).reshape(*shape, -1), (2, 2)).swapaxes(1, 2)
            for pair in ((units, 0 * units), (0 * units, units))
        )
        after[:-1] += before[1:]
        return after

    def _add(self, block: ProbeBlock) -> int:
        self.blocks.append(block)
        return len(self.blocks) - 1

    def _on_slot(self, block: ProbeBlock) -> csr_array:
        """Increments come from q, since differences of u would lose float32's digits."""
        matrix = block.matrix
        if block.slot != MOMENTUM:
            return matrix
        weights = matrix.data * self._scales.factor * self.sites.field.operator.inverse_mass[matrix.indices]
        return csr_array((weights, matrix.indices, matrix.indptr), shape=matrix.shape)

    def _motion(self, slot: int, direction: int | None = None) -> Callable[[Array], Array]:
        """What picks the displacement or its increment from samples, or its derivative along a direction."""
        if (direction, slot) not in self._known:
            unit = self._scales.length ** (self._medium.fluid + (direction is not None))
            matrices = self.sites.fluid_motion(direction) if self._medium.fluid else [self.sites.values(direction)]
            blocks = [
                self._add(ProbeBlock(matrix * unit, slot, axis if self._medium.fluid else None, direction, unit))
                for axis, matrix in enumerate(matrices)
            ]
            self._known[direction, slot] = slice(blocks[0], blocks[-1] + 1) if self._medium.fluid else blocks[0]
        at = self._known[direction, slot]
        return lambda samples: samples[:, at, :, 0].swapaxes(1, 2) if isinstance(at, slice) else samples[:, at]

    def _formula(self, name: str) -> Formula:
        if name == "pressure":
            return self._fluid_pressure() if self._medium.fluid else self._solid_pressure()
        if name == "displacement":
            motion = self._motion(0)
            return lambda before, after: motion(before)
        if QUANTITIES[name].derivative:
            increment = self._motion(MOMENTUM)
            combine = np.add if name == "velocity" else np.subtract
            return lambda before, after: combine(increment(after), increment(before))
        slopes = {name: self._motion(0, direction) for direction, name in enumerate(self._directions)}
        pairs = [tuple(pair if name == "strain" else CURL[pair]) for pair in component_names(name, self._axes)]

        def slope(samples: Array, moving: str, along: str) -> Array | int:
            return (
                slopes[along](samples)[..., self._axes.index(moving)] if along in slopes and moving in self._axes else 0
            )

        combine = np.add if name == "strain" else np.subtract
        return lambda before, after: np.stack([combine(slope(before, a, b), slope(before, b, a)) for a, b in pairs], -1)

    def _fluid_pressure(self) -> Formula:
        block = self._add(ProbeBlock(self.sites.values(), MOMENTUM))
        return lambda before, after: before[:, block] - after[:, block]

    def _solid_pressure(self) -> Formula:
        """Minus the mean normal stress. Block n of each slot weighs component n."""
        dimension, first = len(self._directions), len(self.blocks)
        shape = 1 + self._medium.memory.rank, dimension, dimension, 0
        moduli = self.sites.at_hits(self._medium.mean_stress) if len(self.sites.points) else np.zeros(shape)
        unit = -self._scales.factor * self._scales.length
        for slot, rows in enumerate(moduli * unit):
            for axis, row in enumerate(rows):
                terms = [
                    self.sites.values(direction, factors) for direction, factors in enumerate(row) if factors.any()
                ]
                matrix = sum(terms[1:], terms[0]) if terms else self.sites.values() * 0
                self._add(ProbeBlock(matrix, slot, axis, None, unit))
        blocks = range(first, len(self.blocks))
        return lambda before, after: np.sum([before[:, n, :, (n - first) % dimension, None] for n in blocks], axis=0)
