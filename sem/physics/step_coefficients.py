"""How a pass of the kernels treats time."""

from typing import NamedTuple

from sem.physics.tensors import Number


class StepCoefficients(NamedTuple):
    """Times are in the kernels' unit."""

    factor: Number
    """The squared step. With zero, forces are found and nothing moves."""
    half_step: Number
    """Of the filters that remember the past. With zero they act as at the highest frequency."""
    rate: Number
    """Turns a change over one step into a velocity."""
    keep: Number
    """One where the pass is remembered, and else zero."""

    @classmethod
    def stepping(cls, step: float) -> "StepCoefficients":
        return cls(step**2, step / 2, 1 / step, 1.0)

    @classmethod
    def trial(cls, factor: float, step: float) -> "StepCoefficients":
        """From a blank memory, the forces on a motion that turns round at every `step`. Those limit the step."""
        return cls(factor, 0.0, 2 / step, 0.0)

    @classmethod
    def frozen(cls, step: float) -> "StepCoefficients":
        """The forces that store energy."""
        return cls(0.0, step / 2, 0.0, 0.0)
