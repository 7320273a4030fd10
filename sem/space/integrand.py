"""The arithmetic of an element, and the order of the numbers that it reads. Every back end traces this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.mesh.basis import derivative_matrix, tensor_weights
from sem.physics import boundaries, pml_filters, weak_form
from sem.physics.attenuation import LOSSLESS, Memory
from sem.physics.law import Law, NonlinearLaw
from sem.physics.pointwise import count_numbers
from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Matrix, Number, Vector, chunks, dot
from sem.space.geometry import grid_points

Reader = Callable[[int], Number]
"""A function that returns the stored number with a given index. Each back end supplies its own."""
_FIRST_OF_MEMORY = len(StepCoefficients._fields) + 2


class CoefficientLayout(NamedTuple):
    """The constitutive law of a patch, and what the patch stores at every GLL point instead of once per element."""

    curved: bool
    """Whether the geometry is stored at every GLL point."""
    varying: bool
    """Whether the moduli are stored at every GLL point."""
    law: Law
    nonlinear: bool = False
    """Whether the field's nonlinear law acts in some element of the patch."""


@dataclass(frozen=True)
class Integrand:
    """The arithmetic of one field's elements, from the derivatives of the field to the update of a node.

    A patch's coefficients are laid out as [uniform value, lane] and then [pointwise value, GLL point, lane], where a
    lane holds one element. In each of the two parts, the geometry comes before the moduli. A nonlinear law's numbers
    follow those: the seconds in the kernels' unit of time, or zero where the law does not act, and its parameters.

    The field's constants are, in order: its `StepCoefficients`, the PML's frequency shift, the pole of the PML's
    stabilising filter, and the constants of the attenuation's memory variables.
    """

    dimension: int
    degree: int
    precision: str
    components: int
    terms: tuple[tuple[int, int], ...]
    """The (direction, term) of each coefficient of `geometry.monomials` that some straight element needs.

    The others are zero, and drop out in tracing.
    """
    layouts: tuple[CoefficientLayout, ...]
    """The layouts that the field's patches have."""
    memory: Memory = LOSSLESS
    pml: bool = False
    nonlinear_law: NonlinearLaw | None = None
    hanging: bool = False
    """Whether some element has hanging nodes; see `sem.space.hanging_nodes`."""

    @property
    def size(self) -> int:
        """The number of GLL points along an edge."""
        return self.degree + 1

    @property
    def points(self) -> int:
        """The number of GLL points in an element."""
        return self.size**self.dimension

    @property
    def inputs(self) -> int:
        """The number of components that elements read: those of u, and those of the first part of the memory."""
        return self.components * (1 + self.memory.rank)

    @property
    def constants(self) -> int:
        """The number of the field's constants."""
        return _FIRST_OF_MEMORY + self.memory.constant_count

    @property
    def pml_states(self) -> int:
        """The number of the PML's memory variables for each GLL point and outward axis."""
        return self.pml * (self.inputs + self.components * (self.dimension - 1))

    @property
    def law_states(self) -> int:
        """The number of the nonlinear law's states at each GLL point."""
        return count_numbers(self.nonlinear_law.states) if self.nonlinear_law else 0

    @property
    def damping_passes(self) -> int:
        """The number of passes of `damp` at a damped node.

        Stacey's condition takes one. A PML takes one for each axis, after a stabilising filter if u is a vector.
        """
        return self.dimension + (self.components > 1) if self.pml else 1

    @property
    def damping_parameters(self) -> int:
        """The number of a damped node's parameters in each pass."""
        return 1 if self.pml else self.components * (self.components + 1) // 2

    def moduli(self, layout: CoefficientLayout) -> int:
        """Return the number of moduli at one point: the law's, for u and for each memory field that elements read."""
        return layout.law.moduli * (1 + self.memory.rank)

    def material_count(self, layout: CoefficientLayout) -> int:
        """Return the number of coefficients that describe the material at one point."""
        if layout.nonlinear and self.nonlinear_law:
            return self.moduli(layout) + 1 + len(self.nonlinear_law.parameters)
        return self.moduli(layout)

    def uniform_count(self, layout: CoefficientLayout) -> int:
        """Return the number of coefficients that are stored once for an element."""
        return (0 if layout.curved else len(self.terms)) + (0 if layout.varying else self.material_count(layout))

    def pointwise_count(self, layout: CoefficientLayout) -> int:
        """Return the number of coefficients that are stored at each GLL point."""
        return (self.dimension**2 if layout.curved else 0) + (self.material_count(layout) if layout.varying else 0)

    def rows(self, layout: CoefficientLayout) -> int:
        """Return the number of all coefficients of one element."""
        return self.uniform_count(layout) + self.pointwise_count(layout) * self.points

    def column_table(self) -> Array:
        """Return a row for each column of GLL points along an element's last reference axis.

        The row holds the column's other reference coordinates, and then the product of their quadrature weights.
        """
        across = self.dimension - 1
        degree = self.degree
        return np.column_stack([grid_points(across, degree), tensor_weights(degree, across)]).astype(self.precision)

    def differentiate(self, line: Vector) -> Vector:
        """Return the derivative D u along one line of GLL points, where D is the derivative matrix."""
        return _apply_antisymmetric(derivative_matrix(self.degree), line)

    def differentiate_transposed(self, line: Vector) -> Vector:
        """Return the forces -Dᵀ F from the fluxes F along one line of GLL points, where D is the derivative matrix."""
        return _apply_antisymmetric(-derivative_matrix(self.degree).T, line)

    def flux(
        self,
        layout: CoefficientLayout,
        derivatives: Matrix,
        uniform: Reader,
        pointwise: Reader,
        place: Vector,
        weight: Number,
        state: Reader,
        constant: Reader,
    ) -> tuple[Matrix, Vector]:
        """Return the weighted flux F = W J σ · ∇ξ [component][reference axis] at one GLL point, and the new states.

        `derivatives` is the reference gradient ∂u/∂ξ [component][reference axis]. `place` holds the point's reference
        coordinates, and `weight` is its quadrature weight W. Only a nonlinear law has states.
        """
        tangents = self.tangents(layout, uniform, pointwise, place)
        stop = self.pointwise_count(layout) if layout.varying else self.uniform_count(layout)
        material = _read(pointwise if layout.varying else uniform, stop, stop - self.material_count(layout))
        if not (layout.nonlinear and self.nonlinear_law):
            return weak_form.flux(layout.law, derivatives, tangents, material, weight), []
        moduli = material[: self.moduli(layout)]
        seconds, *parameters = material[len(moduli) :]
        step = shift_and_coefficients(constant)[1]
        respond = partial(
            self.nonlinear_law.respond,
            moduli=moduli[: layout.law.moduli],
            parameters=parameters,
            states=_read(state, self.law_states),
            time_step=2 * step.half_step * step.keep * seconds,
        )
        return weak_form.nonlinear_flux(layout.law, derivatives, tangents, moduli, weight, respond)

    def tangents(self, layout: CoefficientLayout, uniform: Reader, pointwise: Reader, place: Vector) -> Matrix:
        """Return ∂x/∂ξ [reference axis][direction] at the GLL point with the reference coordinates `place`."""
        axes = range(self.dimension)
        if layout.curved:
            return chunks(_read(pointwise, self.dimension**2), self.dimension)
        shape = dict(zip(self.terms, _read(uniform, len(self.terms)), strict=True))
        return [[_tangent(shape, direction, axis, place) for direction in axes] for axis in axes]

    def before_flux(
        self, derivatives: Vector, damping: Number, state: Reader, constant: Reader
    ) -> tuple[Vector, dict[int, Number]]:
        """Divide the derivatives along an outward axis of a PML by that axis's stretching factor.

        Return the new derivatives, and the memory variables to store, by index.
        """
        derivatives, states = pml_filters.divide(
            derivatives, _read(state, self.inputs), damping, *shift_and_coefficients(constant)
        )
        return derivatives, dict(enumerate(states))

    def after_flux(
        self, across: Vector, damping: Number, state: Reader, constant: Reader
    ) -> tuple[Vector, dict[int, Number]]:
        """Multiply the fluxes along the other axes by the stretching factor of an outward axis of a PML.

        Return the new fluxes, and the memory variables to store, by index.
        """
        old = _read(state, self.pml_states, self.inputs)
        across, states = pml_filters.multiply(across, old, damping, *shift_and_coefficients(constant))
        return across, dict(enumerate(states, self.inputs))

    def across(self, axis: int) -> list[tuple[int, int]]:
        """Return the component and the reference axis of each flux that `after_flux` takes for this outward axis."""
        return [
            (component, other)
            for component in range(self.components)
            for other in range(self.dimension)
            if other != axis
        ]

    def damp(
        self, index: int, q: Vector, previous: Vector, parameter: Reader, state: Reader, constant: Reader
    ) -> tuple[Vector, Vector]:
        """Return a damped node's momentum after the pass number `index`, and that pass's new states.

        `previous` is the momentum one step earlier. A pass whose first parameter is zero changes nothing, and neither
        do those after it, so the back ends skip them.
        """
        if not self.pml:
            return boundaries.stacey(q, previous, _read(parameter, self.damping_parameters)), []
        shift, step = shift_and_coefficients(constant)
        if index < self.damping_passes - self.dimension:  # the stabilising filter has its own pole
            shift = constant(_FIRST_OF_MEMORY - 1)
        states = _read(state, self.components)
        return boundaries.stretched_mass(q, previous, states, parameter(0), shift, step.half_step)

    def advance(
        self, u: Number, q: Number, inverse_mass: Number, state: Reader, weight: Reader, constant: Reader
    ) -> tuple[Number, Number, Vector]:
        """Step one component of a node, and return its new u, q and memory variables.

        q is the momentum over the time step, p / Δt, to which all of this step's forces have been added. So without
        attenuation, the new u is u + Δt² M⁻¹ q.
        """
        memory = self.memory
        states = _read(state, memory.states)
        weights = _read(weight, memory.weights)
        scale = constant(0) * inverse_mass
        return memory.advance(u, q, scale, states, weights, _read(constant, self.constants, _FIRST_OF_MEMORY))

    def gains(self, constants: Array, scale: float) -> Array:
        """Return what u and each memory variable gain in a step per unit of `scale * inverse_mass * q`."""
        moved, still = (
            self.advance(0, 1 / scale, inverse_mass, lambda _: 0, lambda _: 0, constants.tolist().__getitem__)
            for inverse_mass in (1, 0)
        )
        return np.append(moved[0], np.subtract(moved[2], still[2]))


def _read(reader: Reader, stop: int, start: int = 0) -> list[Number]:
    return [reader(n) for n in range(start, stop)]


def shift_and_coefficients(constant: Reader) -> tuple[Number, StepCoefficients]:
    """Return the PML's frequency shift and the step coefficients, read from the field's constants."""
    *step_coefficients, shift, _ = _read(constant, _FIRST_OF_MEMORY)
    return shift, StepCoefficients(*step_coefficients)


def _tangent(shape: dict[tuple[int, int], Number], direction: int, along: int, place: Vector) -> Number:
    """Return the derivative of a multilinear map's `direction` along the reference axis `along`, at `place`.

    This is Horner's rule with the last axis outermost, so that the GLL points of a column share the inner sums.
    """
    values = [shape.get((direction, term), 0.0) for term in range(2 ** len(place))]
    for axis, coordinate in enumerate(place):
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [high if axis == along else low + high * coordinate for low, high in pairs]
    return values[0]


def _apply_antisymmetric(matrix: Array, line: Vector) -> Vector:
    """Return `matrix @ line` for a matrix that changes sign when both its rows and its columns are reversed.

    Splitting the line into its even and odd parts halves the number of products.
    """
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
