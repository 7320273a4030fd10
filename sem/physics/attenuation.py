"""How a node moves on, and what it remembers of its past for attenuation.

All mechanisms are low-pass filters 1 / (1 + iωτ), stepped by the trapezoidal rule, which keeps them passive. Each law
acts on one component: `advance(u, q, scale, memory, weights, constants)` gives the new u, q and memory, where
`scale` times q is the step of u, `weights` are the node's own numbers, and `constants` those of the whole field.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sem.arrays import Array
from sem.physics.step_coefficients import StepCoefficients
from sem.physics.tensors import Number, Vector, chunks, dot

Advanced = tuple[Number, Number, Vector]


def _shares(times: Array, step_coefficients: StepCoefficients) -> Array:
    return step_coefficients.keep * step_coefficients.half_step / (times + step_coefficients.half_step)


def low_pass(values: Vector, states: Vector, shares: Vector) -> tuple[Vector, Vector]:
    """The outputs of some filters, and their new states."""
    triples = list(zip(values, states, shares, strict=True))
    return (
        [state + share * (value - state) for value, state, share in triples],
        [state + (share + share) * (value - state) for value, state, share in triples],
    )


@dataclass(frozen=True)
class Relaxation:
    """A solid. Its stress is that of u, less that of filtered copies of u with moduli of their own.

    The memory is the mechanisms' copies in an orthonormal basis, whose first `rank` members are all that the elements
    need. With no mechanisms the node is lossless.
    """

    mechanisms: int = 0
    rank: int = 0
    weights: ClassVar[int] = 0

    @property
    def states(self) -> int:
        return self.mechanisms

    @property
    def constant_count(self) -> int:
        return self.mechanisms * (self.mechanisms + 1)

    def constants(self, times: Array, basis: Array, step_coefficients: StepCoefficients) -> list[float]:
        return [*basis.sum(axis=1) / 2, *(basis * 2 * _shares(times, step_coefficients) @ basis.T).ravel()]

    def advance(self, u: Number, q: Number, scale: Number, memory: Vector, _: Vector, constants: Vector) -> Advanced:
        new = u + scale * q
        if not self.mechanisms:
            return new, q, []
        at_rest, *matrix = chunks(constants, self.mechanisms)
        drive = u + new
        lags = [share * drive - old for share, old in zip(at_rest, memory, strict=True)]
        return new, q, [old + dot(row, lags) for row, old in zip(matrix, memory, strict=True)]


@dataclass(frozen=True)
class ViscoacousticMemory:
    """A fluid. Its compliance is in the mass, so forces change q plus a weighted sum of filtered copies of q.

    The memory is the filters' states, and last that sum.
    """

    mechanisms: int
    rank: ClassVar[int] = 0

    @property
    def states(self) -> int:
        return self.mechanisms + 1

    @property
    def weights(self) -> int:
        return self.mechanisms

    @property
    def constant_count(self) -> int:
        return self.mechanisms + 1

    def constants(self, times: Array, basis: Array, step_coefficients: StepCoefficients) -> list[float]:
        return np.append(_shares(times, step_coefficients), step_coefficients.keep).tolist()

    def advance(
        self, u: Number, q: Number, scale: Number, memory: Vector, weights: Vector, constants: Vector
    ) -> Advanced:
        (*states, carried), (*shares, keep) = memory, constants
        filtered = low_pass([q] * len(states), states, shares)[0]
        change = keep * (carried - dot(weights, filtered)) / (1 + dot(weights, shares))
        q = q + change
        states = list(low_pass([q] * len(states), states, shares)[1])
        return u + scale * q, q, [*states, carried - change]


Memory = Relaxation | ViscoacousticMemory
LOSSLESS = Relaxation()
