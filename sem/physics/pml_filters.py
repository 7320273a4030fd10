"""The filters that put a perfectly matched layer (PML) around any constitutive law.

The PML stretches an outward axis by s = 1 + damping / (shift + iω) (Kuzuoglu and Mittra, 1996). So derivatives along
that axis are divided by s, while the fluxes along the other axes and the mass are multiplied by it. Each value has its
own filter state. Where several axes lead outwards their filters follow one another, so equal poles need no special
case.
"""

from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Number, Vector


def stretch(value: Number, state: Number, gain: Number, pole: Number, half_step: Number) -> tuple[Number, Number]:
    """Return (1 + gain / (pole + iω)) `value` by the trapezoidal rule, and the change of the filter's state."""
    half_change = (value - pole * state) * (half_step / (1 + half_step * pole))
    return value + gain * (state + half_change), half_change + half_change


def multiply(
    values: Vector, states: Vector, damping: Number, shift: Number, step_coefficients: StepCoefficients
) -> tuple[Vector, Vector]:
    """Return the values multiplied by the stretch s, and the filters' new states."""
    pairs = [stretch(*pair, damping, shift, step_coefficients.half_step) for pair in zip(values, states, strict=True)]
    return [value for value, _ in pairs], [
        old + step_coefficients.keep * pair[1] for old, pair in zip(states, pairs, strict=True)
    ]


def divide(
    values: Vector, states: Vector, damping: Number, shift: Number, step_coefficients: StepCoefficients
) -> tuple[Vector, Vector]:
    """Return the values divided by the stretch s, and the filters' new states.

    This is the same kind of filter, since 1 / s = 1 − damping / (shift + damping + iω).
    """
    return multiply(values, states, -damping, shift + damping, step_coefficients)
