"""Removal of the time-stepping error from the wave field at chosen times, for snapshots and PGD, PGV and PGA.

It is the inverse transform of `sem.signal.dispersion`, as a weighted sum over nearby steps. With U(w) the spectrum of
the stepped field, in radians per step, the continuous equation's field at the time t is

    u(t) = 1/2π ∫ U(w) · exp(2i·sin(w/2)·t) · cos(w/2) dw

The field holds no frequency above the sources' band, so only every few steps need to be sampled.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np
from scipy import fft

from sem.arrays import Array
from sem.signal.dispersion import BAND_EDGE, RINGING, WIDEST_BAND, trace_gain

NARROWEST_EDGE = 0.027
"""The narrowest edge of the band, in radians per step. A narrower one costs steps for little less noise."""
LONGEST_STRIDE = 16
"""The most steps between samples. Fewer samples would average out less of the rounding noise."""
HISTORY_VALUES = 2**23
"""Unresolved frequencies are corrected too, while a map's points times their delay in steps is below this."""
SHORTEST_DELAY, LONGEST_DELAY = 256, 1024
"""Bounds in steps on the delay that `HISTORY_VALUES` allows for unresolved frequencies."""


class Stencil(Enum):
    """How a quantity at a step follows from the samples at that step and the next, as the weights of the two."""

    VALUE = 1, 0
    SUM = 1, 1
    """The sum of two increments, which is twice the velocity in units of the step."""
    DIFFERENCE = -1, 1
    """The difference of two increments, which is the acceleration in units of the step."""


class Sampling(Protocol):
    """Quantities at any step as weighted sums of samples, which are taken at the multiples of `stride`."""

    @property
    def stride(self) -> int: ...

    def window(self, step: int) -> range:
        """Return the steps whose samples the quantities at `step` need. The field is at rest before step 0."""

    def weights(self, steps: Array, samples: Array, stencils: Sequence[Stencil]) -> Array:
        """Return the weights, [stencil, step, sample], of the `samples` in the windows of all the `steps`."""


class AsStepped:
    """The `Sampling` that gives the field as it was stepped, with the time-stepping error left in."""

    stride = 1

    def window(self, step: int) -> range:
        return range(step, step + 2)

    def weights(self, steps: Array, samples: Array, stencils: Sequence[Stencil]) -> Array:
        lags = samples - steps[:, None]
        return np.array([now * (lags == 0) + following * (lags == 1) for now, following in (s.value for s in stencils)])


@dataclass(frozen=True)
class FieldCorrection:
    """The `Sampling` that gives the field of the continuous equation, from that of a run with warped sources."""

    origin: int
    """The step from which the warp of the sources counts time."""
    highest: float
    """The sources' highest frequency, in radians per step."""
    exact_band: float
    """Frequencies above this keep their amplitude, but are delayed no further, which bounds the window."""

    edge: float
    """The width over which the gain falls to zero above the band, in radians per step."""

    @classmethod
    def design(
        cls, origin: int, steps: int, highest: float, resolved: float, points: float, edge: float = BAND_EDGE
    ) -> "FieldCorrection":
        """Design the correction for a run of `steps`, whose maps have about this many `points`.

        The mesh resolves frequencies up to `resolved`, in radians per step.
        """
        delay = np.clip(HISTORY_VALUES / points, SHORTEST_DELAY, LONGEST_DELAY)
        affordable = math.sqrt(8 * delay / max(steps - origin, 1))
        present = highest if highest <= WIDEST_BAND else WIDEST_BAND + BAND_EDGE
        return cls(origin, highest, min(present, max(affordable, 1.5 * resolved)), edge)

    @property
    def band(self) -> float:
        """The highest frequency that passes with a gain of one, as in the traces, in radians per step."""
        return min(self.highest, WIDEST_BAND)

    @property
    def stride(self) -> int:
        """The most steps between samples at which no frequency of the sources has an alias in the passed band."""
        free_of_aliases = max(1, math.floor(2 * math.pi / (self.highest + self.band + self.edge)))
        return min(free_of_aliases, LONGEST_STRIDE)

    def error(self, step: int) -> float:
        """Estimate the relative error of the uncorrected field, n·w³/24 + w²/8, at n steps after the origin.

        The frequency w is half the `band`.
        """
        frequency = self.band / 2
        return frequency**3 * (step - self.origin) / 24 + frequency**2 / 8

    def delay(self, step: int) -> int:
        """Return the most steps by which the stepped field runs ahead of the true one at `step`."""
        latest = min(self.exact_band + self.edge / 2, self.band + self.edge)
        return math.ceil(max(step - self.origin, 0) * (1 - math.cos(latest / 2)))

    def window(self, step: int) -> range:
        reach = kernel_reach(step - self.origin, self.edge)
        first = math.ceil((step - self.delay(step) - reach) / self.stride) * self.stride
        return range(first, step + reach + 1, self.stride)

    def weights(self, steps: Array, samples: Array, stencils: Sequence[Stencil]) -> Array:
        # Transforms on the samples' own grid would alias the band's edge, so their length counts steps.
        length = self.stride * fft.next_fast_len(2 * len(samples))
        frequencies = np.arange(0, self.band + self.edge, 2 * math.pi / length)
        phases = np.outer(np.maximum(steps - self.origin, 0), self._phase_errors(frequencies))
        responses = trace_gain(frequencies, self.band, self.edge) * np.exp(
            1j * (np.outer(steps - samples[0], frequencies) - phases)
        )

        weights = []
        spread = np.hanning(len(samples) + 2)[1:-1] * 2 / (len(samples) + 1)
        for stencil in stencils:
            now, following = stencil.value
            # The factor cos(w/2) of the integral also makes up for what a centred first difference lacks.
            gain = 1 if stencil is Stencil.SUM else np.cos(frequencies / 2)
            spectra = responses * (gain * (now + following * np.exp(1j * frequencies)))
            sampled = self.stride * fft.irfft(spectra.conj(), length)[:, :: self.stride][:, : len(samples)]
            # A steady offset or drift can be far larger than the waves, so it gets exactly its right gain.
            weights.append(sampled + (now + following - sampled.sum(axis=1, keepdims=True)) * spread)
        return np.array(weights)

    def _phase_errors(self, frequencies: Array) -> Array:
        """Return the phase error per step: w − 2·sin(w/2) in the exact band. Above it, the slope smoothly flattens."""
        fine = np.linspace(self.exact_band, self.band + self.edge, 2049)
        flattened = self.exact_band + _integral(trace_gain(fine, self.exact_band, self.edge), fine)
        beyond = np.interp(frequencies, fine, _integral(1 - np.cos(flattened / 2), fine))
        within = np.minimum(frequencies, self.exact_band)
        return within - 2 * np.sin(within / 2) + beyond


def kernel_reach(time: int, edge: float) -> int:
    """Return how many later steps a corrected sample needs, `time` steps after the origin."""
    # Beside the ringing of the band's edge, the kernel has a precursor that decays like an Airy function.
    return math.floor(math.hypot(2.5 * math.cbrt(max(time, 0)), RINGING * BAND_EDGE / edge))


def edge_against_rounding(band: float) -> float:
    """Return the width of the band's edge for second differences, which in slow waves are full of rounding noise.

    The waves' own second difference falls as the square of their band, so the edge does too. At 0.05 radians per step
    it is as wide as the band, like that of the traces' filter against rounding.
    """
    return min(max(band**2 / 0.05, NARROWEST_EDGE), BAND_EDGE)


def _integral(values: Array, points: Array) -> Array:
    """Integrate from the first point to each point, by the trapezoidal rule."""
    return np.append(0, np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(points)))
