"""Standing waves of a box whose walls are all free."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.validation.analytic.medium import UniformMedium


@dataclass(frozen=True)
class LameMode:
    """A Lamé mode of a square, or of a box of any length with a square cross-section.

    It consists of SV waves that meet the walls at 45°, where they reflect without making P waves. The volume
    changes nowhere, so the two ends of the box are free as well. Released from rest, the displacement is
    `shape(positions) * cos(2π * frequency * t)`.

    `corner` is the box's lowest corner, `number` counts the half wavelengths along a side, and `axes` are the
    two that span the square: x and z by default.
    """

    medium: UniformMedium
    corner: Sequence[float]
    side: float
    number: int = 1
    axes: tuple[int, int] = (0, -1)

    def __post_init__(self) -> None:
        if not (self.side > 0 and self.number >= 1 and self.number % 1 == 0):
            raise ValueError("a mode needs a positive side and a positive whole number")
        if (self.axes[0] - self.axes[1]) % len(self.corner) == 0:
            raise ValueError("a mode needs two different axes")

    @property
    def frequency(self) -> float:
        """The mode's natural frequency, in Hz."""
        return float(self.number * self.medium.vs / (np.sqrt(2) * self.side))

    def shape(self, positions: ArrayLike) -> Array:
        """Return the mode's displacement [..., component], with a peak of 1, at positions [..., axis]."""
        phase = (np.asarray(positions, float) - self.corner) * (self.number * np.pi / self.side)
        first, second = self.axes
        result = np.zeros_like(phase)
        result[..., first] = np.cos(phase[..., first]) * np.sin(phase[..., second])
        result[..., second] = -np.sin(phase[..., first]) * np.cos(phase[..., second])
        return result
