"""A perfectly matched layer around any law: lengths along an axis are s = 1 + damping / (shift + iω) times longer.

So slopes along that axis are divided by s, and fluxes across it and the mass are multiplied. Each value has its own
filter state. Where several axes lead outwards their filters follow one another, so equal poles need no care.
"""

from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Number, Vector


def stretch(value: Number, state: Number, gain: Number, pole: Number, half_step: Number) -> tuple[Number, Number]:
    """(1 + gain / (pole + iω)) value by the trapezoidal rule, and the change of the filter's state."""
    half_change = (value - pole * state) * (half_step / (1 + half_step * pole))
    return value + gain * (state + half_change), half_change + half_change


def multiply(
    values: Vector, states: Vector, damping: Number, shift: Number, step_coefficients: StepCoefficients
) -> tuple[Vector, Vector]:
    """The values times s, and the new states."""
    pairs = [stretch(*pair, damping, shift, step_coefficients.half_step) for pair in zip(values, states, strict=True)]
    return [value for value, _ in pairs], [
        old + step_coefficients.keep * pair[1] for old, pair in zip(states, pairs, strict=True)
    ]


def divide(
    values: Vector, states: Vector, damping: Number, shift: Number, step_coefficients: StepCoefficients
) -> tuple[Vector, Vector]:
    return multiply(values, states, -damping, shift + damping, step_coefficients)
