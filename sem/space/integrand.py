"""The arithmetic of an element, and the order of the numbers that it reads. Every back end traces this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.mesh.basis import derivative_matrix, tensor_weights
from sem.physics import pml_filters, weak_form
from sem.physics.attenuation import LOSSLESS, Memory
from sem.physics.law import Law
from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Matrix, Number, Vector, chunks, dot
from sem.space.geometry import grid_points

Reader = Callable[[int], Number]
_FIRST_OF_MEMORY = len(StepCoefficients._fields) + 2


class CoefficientLayout(NamedTuple):
    """What a patch stores at every grid point, rather than once for each element, and its law."""

    curved: bool
    varying: bool
    law: Law


@dataclass(frozen=True)
class Integrand:
    """A patch's coefficients are [uniform value, lane] and then [pointwise value, grid point, lane].

    In each part, geometry comes before moduli.
    The field's constants are a `StepCoefficients`, the PML's shift and guard pole, and the memory's.
    """

    dimension: int
    degree: int
    precision: str
    components: int
    terms: tuple[tuple[int, int], ...]
    """(direction, term) of each monomial that some straight element needs. The others fold away in tracing."""
    kinds: tuple[CoefficientLayout, ...]
    memory: Memory = LOSSLESS
    pml: bool = False

    @property
    def size(self) -> int:
        """Grid points along an edge."""
        return self.degree + 1

    @property
    def points(self) -> int:
        return self.size**self.dimension

    @property
    def inputs(self) -> int:
        """The components that elements read: those of u, and of the first part of the memory."""
        return self.components * (1 + self.memory.rank)

    @property
    def constants(self) -> int:
        return _FIRST_OF_MEMORY + self.memory.constant_count

    @property
    def pml_states(self) -> int:
        """For each grid point and outward axis."""
        return self.pml * (self.inputs + self.components * (self.dimension - 1))

    def moduli(self, kind: CoefficientLayout) -> int:
        return kind.law.moduli * (1 + self.memory.rank)

    def uniform_count(self, kind: CoefficientLayout) -> int:
        return len(self.terms) * (not kind.curved) + self.moduli(kind) * (not kind.varying)

    def pointwise_count(self, kind: CoefficientLayout) -> int:
        return self.dimension**2 * kind.curved + self.moduli(kind) * kind.varying

    def rows(self, kind: CoefficientLayout) -> int:
        """Coefficients per element."""
        return self.uniform_count(kind) + self.pointwise_count(kind) * self.points

    def column_table(self) -> Array:
        """[column along the last axis, its other reference coordinates and then its quadrature weight]."""
        across = self.dimension - 1
        degree = self.degree
        return np.column_stack([grid_points(across, degree), tensor_weights(degree, across)]).astype(self.precision)

    def differentiate(self, line: Vector) -> Vector:
        return _apply_antisymmetric(derivative_matrix(self.degree), line)

    def contract(self, line: Vector) -> Vector:
        """Forces from fluxes along one line."""
        return _apply_antisymmetric(-derivative_matrix(self.degree).T, line)

    def flux(
        self, kind: CoefficientLayout, slopes: Matrix, uniform: Reader, pointwise: Reader, place: Vector, weight: Number
    ) -> Matrix:
        read, count = (pointwise, self.pointwise_count(kind)) if kind.varying else (uniform, self.uniform_count(kind))
        tangents = self.tangents(kind, uniform, pointwise, place)
        return weak_form.flux(kind.law, slopes, tangents, _read(read, count, count - self.moduli(kind)), weight)

    def tangents(self, kind: CoefficientLayout, uniform: Reader, pointwise: Reader, place: Vector) -> Matrix:
        axes = range(self.dimension)
        if kind.curved:
            return chunks(_read(pointwise, self.dimension**2), self.dimension)
        shape = dict(zip(self.terms, _read(uniform, len(self.terms)), strict=True))
        return [[_tangent(shape, direction, axis, place) for direction in axes] for axis in axes]

    def before_flux(
        self, slopes: Vector, damping: Number, state: Reader, constant: Reader
    ) -> tuple[Vector, dict[int, Number]]:
        """In a PML: the new slopes along an outward axis, and the states to store."""
        slopes, states = pml_filters.divide(
            slopes, _read(state, self.inputs), damping, *shift_and_coefficients(constant)
        )
        return slopes, dict(enumerate(states))

    def after_flux(
        self, across: Vector, damping: Number, state: Reader, constant: Reader
    ) -> tuple[Vector, dict[int, Number]]:
        """The same for the fluxes along the other axes."""
        old = _read(state, self.pml_states, self.inputs)
        across, states = pml_filters.multiply(across, old, damping, *shift_and_coefficients(constant))
        return across, dict(enumerate(states, self.inputs))

    def across(self, axis: int) -> list[tuple[int, int]]:
        """The component and axis of each flux that `after_flux` takes."""
        return [(c, other) for c in range(self.components) for other in range(self.dimension) if other != axis]

    def advance(
        self, u: Number, q: Number, inverse_mass: Number, state: Reader, weight: Reader, constant: Reader
    ) -> tuple[Number, Number, Vector]:
        """One component of a node whose q holds all forces: its new u, q and memory."""
        memory = self.memory
        own = _read(state, memory.states), _read(weight, memory.weights)
        return memory.advance(u, q, constant(0) * inverse_mass, *own, _read(constant, self.constants, _FIRST_OF_MEMORY))

    def gains(self, constants: Array, scale: float) -> Array:
        """`scale`, and then what u and each state of the memory gain in a step per `scale * inverse_mass * q`."""
        moved, still = (
            self.advance(0, 1 / scale, m, lambda _: 0, lambda _: 0, constants.tolist().__getitem__) for m in (1, 0)
        )
        return np.array([scale, moved[0], *np.subtract(moved[2], still[2])], self.precision)


def _read(reader: Reader, stop: int, start: int = 0) -> list[Number]:
    return [reader(n) for n in range(start, stop)]


def shift_and_coefficients(constant: Reader) -> tuple[Number, StepCoefficients]:
    *step_coefficients, shift, _ = _read(constant, _FIRST_OF_MEMORY)
    return shift, StepCoefficients(*step_coefficients)


def _tangent(shape: dict[tuple[int, int], Number], direction: int, along: int, place: Vector) -> Number:
    """Horner's rule with the last axis outermost, so that the points of a column share the rest."""
    values = [shape.get((direction, term), 0.0) for term in range(2 ** len(place))]
    for axis, coordinate in enumerate(place):
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [high if axis == along else low + high * coordinate for low, high in pairs]
    return values[0]


def _apply_antisymmetric(matrix: Array, line: Vector) -> Vector:
    """`matrix @ line`, where turning the matrix half round negates it. Even and odd parts halve the products."""
    size = len(line)
    half = len(line) // 2
    sums = [line[n] + line[-1 - n] for n in range(half)] + list(line[half : size - half])
    differences = [line[n] - line[-1 - n] for n in range(half)]
    on_sums = (matrix + matrix[:, ::-1])[:, : size - half] / 2
    on_differences = (matrix - matrix[:, ::-1])[:, :half] / 2
    result: list[Number] = [dot(differences, on_differences[n].tolist()) for n in range(size - half)]
    result += [None] * half
    for n in range(half):
        odd = dot(sums, np.asarray(on_sums[n]).tolist())
        result[n], result[-1 - n] = result[n] + odd, result[n] - odd
    return result
