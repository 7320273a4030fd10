"""The time step of a node's displacement, and of its memory variables for attenuation.

Each standard linear solid is a low-pass filter 1 / (1 + iωτ), stepped by the trapezoidal rule, which keeps it passive.

Each law acts on one component. `advance(u, q, scale, memory, weights, constants)` returns the new u, q and memory. Here
u is the displacement or the fluid's potential, q is the momentum divided by the time step, and `scale` times q is the
change of u in one step. The `weights` belong to the node, and the `constants` to the whole field.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sem.arrays import Array
from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Number, Vector, chunks, dot

Advanced = tuple[Number, Number, Vector]


def _fractions(times: Array, step_coefficients: StepCoefficients) -> Array:
    """Return Δt / (2τ + Δt) for each relaxation time τ, or zeros if this pass leaves the memory as it is."""
    return step_coefficients.keep * step_coefficients.half_step / (times + step_coefficients.half_step)


def low_pass(values: Vector, states: Vector, fractions: Vector) -> tuple[Vector, Vector]:
    """Step low-pass filters once, and return their outputs and their new states.

    `fractions` holds Δt / (2τ + Δt) for each filter.
    """
    triples = list(zip(values, states, fractions, strict=True))
    return (
        [state + fraction * (value - state) for value, state, fraction in triples],
        [state + (fraction + fraction) * (value - state) for value, state, fraction in triples],
    )


@dataclass(frozen=True)
class Relaxation:
    """The memory variables of a viscoelastic solid.

    Each standard linear solid has a filtered copy z of the displacement, with τ dz/dt + z = u. The stress is that of u,
    minus those of the copies, which have their own moduli. The copies are stored in an orthonormal basis, and the
    elements need only its first `rank` members.

    `mechanisms` is the number of standard linear solids. With none, the node is lossless.
    """

    mechanisms: int = 0
    rank: int = 0
    weights: ClassVar[int] = 0

    @property
    def states(self) -> int:
        """The number of memory variables for each component of a node."""
        return self.mechanisms

    @property
    def constant_count(self) -> int:
        return self.mechanisms * (self.mechanisms + 1)

    def constants(self, times: Array, basis: Array, step_coefficients: StepCoefficients) -> list[float]:
        """Return the constants that `advance` takes, for the relaxation `times` and the `basis` [state, filter].

        First comes half the memory that a static unit displacement leaves. Then come the rows of the diagonal matrix
        2Δt / (2τ + Δt), rotated into the basis.
        """
        return [*basis.sum(axis=1) / 2, *(basis * 2 * _fractions(times, step_coefficients) @ basis.T).ravel()]

    def advance(self, u: Number, q: Number, scale: Number, memory: Vector, _: Vector, constants: Vector) -> Advanced:
        new_u = u + scale * q
        if not self.mechanisms:
            return new_u, q, []
        at_rest, *matrix = chunks(constants, self.mechanisms)
        drive = u + new_u
        lags = [fraction * drive - old for fraction, old in zip(at_rest, memory, strict=True)]
        return new_u, q, [old + dot(row, lags) for row, old in zip(matrix, memory, strict=True)]


@dataclass(frozen=True)
class ViscoacousticMemory:
    """The memory variables of a fluid with attenuation.

    A fluid's compliance is in the mass matrix, so the forces change the sum q + Σ y z. Here each z is a low-pass
    filtered copy of q, and the anelastic coefficients y are the node's `weights`. `mechanisms` is the number of
    standard linear solids. The memory holds the filters' states, followed by Σ y z.
    """

    mechanisms: int
    rank: ClassVar[int] = 0

    @property
    def states(self) -> int:
        """The number of memory variables at a node."""
        return self.mechanisms + 1

    @property
    def weights(self) -> int:
        """The number of anelastic coefficients at a node."""
        return self.mechanisms

    @property
    def constant_count(self) -> int:
        return self.mechanisms + 1

    def constants(self, times: Array, basis: Array, step_coefficients: StepCoefficients) -> list[float]:
        """Return Δt / (2τ + Δt) for each relaxation time, followed by `StepCoefficients.keep`."""
        return np.append(_fractions(times, step_coefficients), step_coefficients.keep).tolist()

    def advance(
        self, u: Number, q: Number, scale: Number, memory: Vector, weights: Vector, constants: Vector
    ) -> Advanced:
        (*states, carried), (*fractions, keep) = memory, constants
        filtered = low_pass([q] * len(states), states, fractions)[0]
        change = keep * (carried - dot(weights, filtered)) / (1 + dot(weights, fractions))
        q = q + change
        states = list(low_pass([q] * len(states), states, fractions)[1])
        return u + scale * q, q, [*states, carried - change]


Memory = Relaxation | ViscoacousticMemory
LOSSLESS = Relaxation()
