"""The conversion of the kernels' scaled state into physical quantities at points, in either medium."""

import math
from abc import ABC, abstractmethod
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
from sem.equations.elastic import Elastic
from sem.output.layout import QUANTITIES, axis_names, component_names
from sem.signal.field_correction import Stencil

CURL = {"x": "zy", "y": "xz", "z": "yx"}
Formula = Callable[[Array, Array], Array]
"""A function from the samples [step, block, site, component] before and after each step to [step, site, component]."""
Picker = Callable[[Array], Array]
"""A function from the samples [step, block, site, component] to one vector [step, site, component] at each site."""


@dataclass(frozen=True)
class Scales:
    """The scales that convert the numbers in the kernels to SI units."""

    metres: float
    """The metres in one unit of u."""
    step: float
    """The time step, in seconds."""
    length: float
    """The kernels' unit of length in metres, and of time in seconds."""

    @property
    def factor(self) -> float:
        """The squared step in the kernels' unit of time."""
        return (self.step / self.length) ** 2

    def of(self, quantity: str) -> float:
        """Return the size in SI units of one unit of a quantity, as a `Reading` gives it."""
        units = {"displacement": 1, "velocity": 2 * self.step, "acceleration": self.step**2}
        units |= {"pressure": self.step**2 / self.length, "strain": 2 * self.length, "rotation": 2 * self.length}
        return self.metres / units[quantity]


def scaled(values: Array, scale: float) -> Array:
    """Multiply `values` by `scale` in place, even if the scale alone is outside the range of their precision."""
    return np.multiply(values, scale if 1e-30 < scale < 1e30 else np.float64(scale), out=values)


class ProbeBlock(NamedTuple):
    """A block of a probe's matrix, with one row for each site."""

    matrix: csr_array
    """The matrix [site, node]. If the slot is `MOMENTUM`, it reads the last increment of u."""
    slot: int
    axis: int | None = None
    """The axis of a fluid's motion, or the component that a solid's pressure takes.

    Only the blocks that have an axis depend on the model.
    """
    direction: int | None = None
    """The axis along which the block differentiates, if it does."""
    unit: float = 1.0
    """The factor for the kernels' units that the matrix includes."""


class Reading:
    """The reading of some quantities at a set of points, whichever field and rank each point lies in."""

    def __init__(self, sites: Sequence[Sites], count: int, quantities: Sequence[str], scales: Scales) -> None:
        self.parts = [_reading_of(field_sites)(field_sites, quantities, scales) for field_sites in sites]
        self._count = count
        self.ranks = sites[0].field.ranks
        self._points = self.ranks.gather([field_sites.points for field_sites in sites])
        self.probes = [part.probe for part in self.parts]

    def quantity(self, name: str, before: Sequence[Array], after: Sequence[Array]) -> Array | None:
        """Return a quantity [step, point, component] at the start of each step on the root rank, and None elsewhere.

        `before` and `after` hold each field's samples [step, row, component] before and after the steps.
        """
        values = [part.quantity(name, *samples) for part, *samples in zip(self.parts, before, after, strict=True)]
        return gather_points(self._points, self.ranks.gather(values), self._count)

    def from_stencils(self, name: str, sums: Sequence[Array]) -> Array | None:
        """Return the same as `quantity`, from each field's samples that its `stencil` has already combined."""
        is_value = [part.stencil(name) is Stencil.VALUE for part in self.parts]
        before = [
            field_sums if value else np.zeros_like(field_sums) for field_sums, value in zip(sums, is_value, strict=True)
        ]
        return self.quantity(name, before, sums)


def gather_points(points: list[list[Array]], values: list[list[Array]], count: int) -> Array | None:
    """Add up the `values` of each rank and field at their `points`, into an array whose axis 1 has all `count` points.

    The result is None if there are no values, as on ranks other than the root.
    """
    parts = [pair for of_rank in zip(points, values, strict=True) for pair in zip(*of_rank, strict=True)]
    if len(parts) < 2:
        return parts[0][1] if parts else None
    first = parts[0][1]
    result = np.zeros((len(first), count, first.shape[2]), first.dtype)
    for indices, part in parts:
        result[:, indices] += part
    return result


class FieldReading(ABC):
    """The probe of one field, and the formulas that make quantities of its samples.

    The probe is a stack of blocks, each with a row for every site.
    """

    pressure_stencil = Stencil.VALUE

    def __init__(self, sites: Sites, quantities: Sequence[str], scales: Scales) -> None:
        self.sites = sites
        self._scales = scales
        self._physics = sites.field.physics
        self._axes = self._physics.model.config.motion_axes
        self._directions = axis_names(sites.field.mesh.dimension)
        self.blocks: list[ProbeBlock] = []
        self._known: dict[tuple[int | None, int], Picker] = {}
        self._formulas = {name: self._formula(name) for name in quantities}
        slots = np.repeat([block.slot for block in self.blocks], len(sites.points))
        self.probe = Probe(sparse.vstack(list(map(self._on_slot, self.blocks)), format="csr"), slots)

    def quantity(self, name: str, before: Array, after: Array) -> Array:
        """Return a quantity [step, site, component] from the samples [step, row, component] around each step."""
        shape = len(before), len(self.blocks), len(self.sites.points), before.shape[-1]
        return self._formulas[name](before.reshape(shape), after.reshape(shape))

    def stencil(self, name: str) -> Stencil:
        """Return how the formula of a quantity combines the samples before and after a step."""
        stencils = {"velocity": Stencil.SUM, "acceleration": Stencil.DIFFERENCE, "pressure": self.pressure_stencil}
        return stencils.get(name, Stencil.VALUE)

    def transposed(self, name: str, values: Array) -> Array:
        """Apply the transpose of `quantity` to `values` [step, site, component].

        The result belongs to the samples after each step, and is [step, block, site, component].
        """
        shape = len(self.blocks), self._physics.components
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
        """Return a block's matrix as it acts on its slot.

        Increments of u come from the momentum, since differences of u would lose digits in float32.
        """
        matrix = block.matrix
        if block.slot != MOMENTUM:
            return matrix
        weights = matrix.data * self._scales.factor * self.sites.field.operator.inverse_mass[matrix.indices]
        return csr_array((weights, matrix.indices, matrix.indptr), shape=matrix.shape)

    def _motion(self, slot: int, direction: int | None = None) -> Picker:
        """Return a function that picks the displacement, or its increment, out of the samples.

        With a `direction`, it picks the derivative along that axis. Any blocks that it needs are added.
        """
        if (direction, slot) not in self._known:
            self._known[direction, slot] = self._add_motion(slot, direction)
        return self._known[direction, slot]

    @abstractmethod
    def _add_motion(self, slot: int, direction: int | None) -> Picker:
        """Add the blocks that `_motion` needs, and return its function."""

    @abstractmethod
    def _pressure(self) -> Formula:
        """Add the blocks that the pressure needs, and return its formula."""

    def _formula(self, name: str) -> Formula:
        """Return the formula of a quantity, and add the blocks that it reads."""
        if name == "pressure":
            return self._pressure()
        if name == "displacement":
            motion = self._motion(0)
            return lambda before, after: motion(before)
        if QUANTITIES[name].derivative:
            increment = self._motion(MOMENTUM)
            combine = np.add if name == "velocity" else np.subtract
            return lambda before, after: combine(increment(after), increment(before))
        derivatives = {name: self._motion(0, direction) for direction, name in enumerate(self._directions)}
        pairs = [tuple(pair if name == "strain" else CURL[pair]) for pair in component_names(name, self._axes)]

        def slope(samples: Array, moving: str, along: str) -> Array | int:
            return (
                derivatives[along](samples)[..., self._axes.index(moving)]
                if along in derivatives and moving in self._axes
                else 0
            )

        combine = np.add if name == "strain" else np.subtract
        return lambda before, after: np.stack([combine(slope(before, a, b), slope(before, b, a)) for a, b in pairs], -1)


class PotentialReading(FieldReading):
    """The reading of a fluid's potential χ, whose displacement is ∇χ/ρ."""

    pressure_stencil = Stencil.DIFFERENCE

    def _add_motion(self, slot: int, direction: int | None) -> Picker:
        unit = self._scales.length ** (1 if direction is None else 2)
        first = len(self.blocks)
        for axis, matrix in enumerate(self.sites.fluid_motion(direction)):
            self._add(ProbeBlock(matrix * unit, slot, axis, direction, unit))
        blocks = slice(first, len(self.blocks))
        return lambda samples: samples[:, blocks, :, 0].swapaxes(1, 2)

    def _pressure(self) -> Formula:
        """Return the formula for a fluid's pressure, which is minus the second time derivative of the potential."""
        block = self._add(ProbeBlock(self.sites.values(), MOMENTUM))
        return lambda before, after: before[:, block] - after[:, block]


class DisplacementReading(FieldReading):
    """The reading of a solid's displacement."""

    def _add_motion(self, slot: int, direction: int | None) -> Picker:
        unit = 1.0 if direction is None else self._scales.length
        block = self._add(ProbeBlock(self.sites.values(direction) * unit, slot, None, direction, unit))
        return lambda samples: samples[:, block]

    def _pressure(self) -> Formula:
        """Return the formula for a solid's pressure, which is minus the mean normal stress.

        Block n of each slot holds the weights of component n.
        """
        assert isinstance(self._physics, Elastic)
        dimension = len(self._directions)
        first = len(self.blocks)
        shape = 1 + self._physics.memory.rank, dimension, dimension, 0
        moduli = self.sites.at_hits(self._physics.mean_stress) if len(self.sites.points) else np.zeros(shape)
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


def _reading_of(sites: Sites) -> type[PotentialReading | DisplacementReading]:
    return PotentialReading if sites.field.physics.is_potential else DisplacementReading
