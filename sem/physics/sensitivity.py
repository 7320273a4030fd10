"""Products of an adjoint field, on the left, with a forward one. Over all steps, they sum to sensitivities.

Whatever filters the forward field in time acts on the adjoint one instead, whose time runs the other way. So the
forward run keeps no memory of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sem.physics import pml_filters, weak_form
from sem.physics.attenuation import low_pass
from sem.physics.law import Law
from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Matrix, Number, Vector, chunks, dot, total


class Past:
    """Hands out the states of filters, in the order of their use."""

    def __init__(self, read: Callable[[int], Number]) -> None:
        self._read = read
        self.new = list[Number]()

    def through(self, law: Callable[..., tuple[Vector, Vector]], values: Vector, *arguments: Number) -> Vector:
        values, states = law(values, [self._read(len(self.new) + n) for n in range(len(values))], *arguments)
        self.new.extend(states)
        return values

    def with_last(self, values: Vector, signs: tuple[int, ...]) -> Vector:
        """Plus or minus their own last values, once for each sign."""
        for sign in signs:
            values = self.through(_with_last, values, sign)
        return values


def _with_last(values: Vector, last: Vector, sign: int) -> tuple[Vector, Vector]:
    return [new + old if sign > 0 else new - old for new, old in zip(values, last, strict=True)], values


def _step_coefficients(half_step: Number) -> StepCoefficients:
    return StepCoefficients(0.0, half_step, 0.0, 1.0)


@dataclass(frozen=True)
class NodeProduct:
    """The parameters are the gains of a PML's filters.

    The constants are the half step, those filters' poles, and the shares of a fluid's mechanisms.
    """

    signs: tuple[int, ...] = ()
    right_signs: tuple[int, ...] = ()
    outer: bool = False
    """Whether it gives all pairs of components. Otherwise it gives their dot product, and then each mechanism's."""

    def __call__(self, left: Vector, right: Vector, past: Past, gains: Vector, constants: Vector) -> Vector:
        left, right = past.with_last(left, self.signs), past.with_last(right, self.right_signs)
        if self.outer:
            return [a * b for a in left for b in right]
        for gain, pole in zip(gains, constants[1:], strict=False):
            left = past.through(pml_filters.multiply, left, gain, pole, _step_coefficients(constants[0]))
        shares = constants[1 + len(gains) :]
        return [dot(left, right), *(dot(past.through(low_pass, left, [share]), right) for share in shares)]


@dataclass(frozen=True)
class SlopeProduct:
    """The work of each of a law's moduli. In a PML, the parameters are the damping along each reference axis.

    The constants are the half step and the PML's shift.
    """

    signs: tuple[int, ...] = ()

    def __call__(
        self,
        law: Law,
        left: Vector,
        right: Vector,
        tangents: Matrix,
        weight: Number,
        past: Past,
        damping: Vector,
        constants: Vector,
    ) -> Vector:
        """`left` and `right` are slopes, by component and then by reference axis."""
        dimension = len(tangents)
        left = list(past.with_last(left, self.signs))

        def work(tests: Vector, slopes: Vector) -> Vector:
            return weak_form.work(law, chunks(tests, dimension), chunks(slopes, dimension), tangents, weight)

        if not len(damping):
            return work(left, right)
        settings = constants[1], _step_coefficients(constants[0])
        for axis, rate in enumerate(damping):
            across = [n for n in range(len(left)) if n % dimension != axis]
            stretched = past.through(pml_filters.multiply, [left[n] for n in across], rate, *settings)
            for n, value in zip(across, stretched, strict=True):
                left[n] = value
        parts = [
            work(
                past.through(pml_filters.divide, left, rate, *settings),
                [slope * (n % dimension == axis) for n, slope in enumerate(right)],
            )
            for axis, rate in enumerate(damping)
        ]
        return [total(terms) for terms in zip(*parts, strict=True)]
