"""Source time functions with exact derivatives, written apart from the solver's so that its own are checked too."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erfc, eval_hermite

from sem.arrays import Array

REACH = 3.7
"""This many widths from its centre, a pulse is too faint to matter to a misfit."""


@dataclass(frozen=True)
class Pulse:
    """A source time function: `scale` times the `order`-th derivative in x of erfc(−x) / 2, with x = t / `width`."""

    config: dict[str, Any]
    """The `time_function` keys that give the solver the same function."""
    width: float
    order: int
    scale: float

    @property
    def reach(self) -> float:
        """The time from the pulse's centre to where it is negligible, in s."""
        return REACH * self.width

    def __call__(self, times: Array, derivative: int = 0) -> Array:
        x = times / self.width
        order = self.order + derivative
        shape = eval_hermite(order - 1, -x) * np.exp(-(x**2)) / math.sqrt(math.pi) if order else erfc(-x) / 2
        return self.scale * shape / self.width**derivative


def ricker(frequency: float) -> Pulse:
    return Pulse({"type": "ricker", "frequency": frequency}, 1 / (math.pi * frequency), 3, -math.sqrt(math.pi) / 2)


def gaussian(sigma: float) -> Pulse:
    width = math.sqrt(2) * sigma
    return Pulse({"type": "gaussian", "sigma": sigma}, width, 1, 1 / width)


def step(sigma: float) -> Pulse:
    return Pulse({"type": "step", "sigma": sigma}, math.sqrt(2) * sigma, 0, 1.0)
