"""The coefficients that set how one pass of the kernels treats time."""

from typing import NamedTuple

from sem.physics.tensors import Number


class StepCoefficients(NamedTuple):
    """The multiples of the time step Δt that the kernels use. Times are in the kernels' scaled unit."""

    factor: Number
    """This is Δt². With zero, the forces are computed and nothing moves."""
    half_step: Number
    """This is Δt / 2, for the filters in time. With zero, they act as they do at the highest frequency."""
    rate: Number
    """This is 1 / Δt, which converts a change over one step into a velocity."""
    keep: Number
    """This is one if the pass updates the memory variables, and zero if it leaves them as they are."""

    @classmethod
    def stepping(cls, step: float) -> "StepCoefficients":
        """Return the coefficients of an ordinary time step."""
        return cls(step**2, step / 2, 1 / step, 1.0)

    @classmethod
    def trial(cls, factor: float, step: float) -> "StepCoefficients":
        """Return the coefficients for the search for the CFL limit, with `factor` as the squared trial step.

        With the memory variables at zero, they give the forces on a motion that changes sign at every `step`.
        """
        return cls(factor, 0.0, 2 / step, 0.0)

    @classmethod
    def frozen(cls, step: float) -> "StepCoefficients":
        """Return coefficients that move and damp nothing, and give only the forces that store energy."""
        return cls(0.0, step / 2, 0.0, 0.0)
