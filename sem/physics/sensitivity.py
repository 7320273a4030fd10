"""Products of an adjoint field (`left`) with a forward field (`right`), whose sums over all steps are sensitivities.

A filter in time on the forward field is applied to the adjoint field instead, whose time runs the other way. So the
products need none of the forward run's memory variables.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sem.physics import pml_filters, weak_form
from sem.physics.attenuation import low_pass
from sem.physics.law import Law
from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Matrix, Number, Vector, chunks, dot, total


class FilterStates:
    """The states of a product's filters, handed out in the order of their use.

    `read(n)` gives the old state number n, and `new` collects the new states in the same order.
    """

    def __init__(self, read: Callable[[int], Number]) -> None:
        self._read = read
        self.new = list[Number]()

    def through(self, law: Callable[..., tuple[Vector, Vector]], values: Vector, *arguments: Number) -> Vector:
        """Pass the `values` through the filter `law` and return its outputs. Each value takes the next unused state."""
        values, states = law(values, [self._read(len(self.new) + n) for n in range(len(values))], *arguments)
        self.new.extend(states)
        return values

    def with_last(self, values: Vector, signs: tuple[int, ...]) -> Vector:
        """Add each value's predecessor in time (sign 1), or subtract it (sign -1), once for each of the `signs`."""
        for sign in signs:
            values = self.through(_with_last, values, sign)
        return values


def _with_last(values: Vector, last: Vector, sign: int) -> tuple[Vector, Vector]:
    return [new + old if sign > 0 else new - old for new, old in zip(values, last, strict=True)], values


def _step_coefficients(half_step: Number) -> StepCoefficients:
    return StepCoefficients(0.0, half_step, 0.0, 1.0)


@dataclass(frozen=True)
class NodeProduct:
    """The product of the two fields at a node, for the terms that have no derivative in space.

    The point's parameters are the `gains` of a PML's filters. The `constants` are half the time step, those filters'
    poles, and Δt / (2τ + Δt) for each standard linear solid of a fluid.
    """

    signs: tuple[int, ...] = ()
    """The sums and differences in time that are taken of the adjoint field, as in `Past.with_last`."""
    right_signs: tuple[int, ...] = ()
    """Those that are taken of the forward field."""
    outer: bool = False
    """Whether the result holds the products of all pairs of components.

    Otherwise it holds the fields' dot product, and then that product through each standard linear solid's filter.
    """

    def __call__(
        self, left: Vector, right: Vector, filter_states: FilterStates, gains: Vector, constants: Vector
    ) -> Vector:
        left, right = filter_states.with_last(left, self.signs), filter_states.with_last(right, self.right_signs)
        if self.outer:
            return [a * b for a in left for b in right]
        for gain, pole in zip(gains, constants[1:], strict=False):
            left = filter_states.through(pml_filters.multiply, left, gain, pole, _step_coefficients(constants[0]))
        fractions = constants[1 + len(gains) :]
        return [
            dot(left, right),
            *(dot(filter_states.through(low_pass, left, [fraction]), right) for fraction in fractions),
        ]


@dataclass(frozen=True)
class GradientProduct:
    """The product of the two fields' gradients at a GLL point: the virtual work per unit of each of a law's moduli.

    In a PML, the point's parameters are the `damping` along each reference axis. The `constants` are half the time step
    and the PML's frequency shift.
    """

    signs: tuple[int, ...] = ()
    """The sums and differences in time that are taken of the adjoint field, as in `Past.with_last`."""

    def __call__(
        self,
        law: Law,
        left: Vector,
        right: Vector,
        tangents: Matrix,
        weight: Number,
        filter_states: FilterStates,
        damping: Vector,
        constants: Vector,
    ) -> Vector:
        """`left` and `right` are reference gradients, flattened by component and then by reference axis."""
        dimension = len(tangents)
        left = list(filter_states.with_last(left, self.signs))

        def work(tests: Vector, derivatives: Vector) -> Vector:
            return weak_form.work(law, chunks(tests, dimension), chunks(derivatives, dimension), tangents, weight)

        if not len(damping):
            return work(left, right)
        settings = constants[1], _step_coefficients(constants[0])
        for axis, rate in enumerate(damping):
            across = [n for n in range(len(left)) if n % dimension != axis]
            stretched = filter_states.through(pml_filters.multiply, [left[n] for n in across], rate, *settings)
            for n, value in zip(across, stretched, strict=True):
                left[n] = value
        parts = [
            work(
                filter_states.through(pml_filters.divide, left, rate, *settings),
                [derivative * (n % dimension == axis) for n, derivative in enumerate(right)],
            )
            for axis, rate in enumerate(damping)
        ]
        return [total(terms) for terms in zip(*parts, strict=True)]
