"""From a source time function to its Laplace transform, and from transfer functions back to seismograms."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import erf

from sem.arrays import Array

TimeFunction = Callable[[Array], Array]

# The margin on each side of the record, and the Fourier transform's period, in lengths of the record.
MARGIN = 0.25
PERIOD = 4

DAMPING = 12  # what wraps around one period comes back weakened by exp(-DAMPING)
NEGLIGIBLE = 1e-9  # frequencies above the last that reaches this fraction of the source rate's peak are dropped
AT_REST = 1e-3  # the source counts as at rest below this fraction of its peak
MIN_SAMPLES = 8192  # the source gets this many samples within the record, so that coarse output cannot alias it
MAX_FREQUENCIES = 4096


class Spectrum:
    """A time function on a line of constant damping in the Laplace domain.

    The damping keeps static offsets and the slow tails of line sources from wrapping around.
    `laplace` holds the values of the Laplace variable at which the source has energy.
    Delays longer than `horizon` cannot affect the record.
    """

    def __init__(self, time_function: TimeFunction, times: ArrayLike) -> None:
        times = _evenly_spaced(times)
        record = times[-1] - times[0]
        refinement = math.ceil(MIN_SAMPLES / (len(times) - 1))
        intervals = refinement * (len(times) - 1)
        step = record / intervals
        margin = round(MARGIN * intervals)
        elapsed = step * np.arange(-margin, intervals + margin + 1)

        values = time_function(times[0] + elapsed)
        if not np.abs(values[: margin + 1]).max() <= AT_REST * np.abs(values).max():
            raise ValueError(f"the time function must be finite, and at rest until the first time, {times[0]:g} s")
        # Fading outside the record changes nothing within it, and keeps the spectrum as narrow as the source's.
        outside = np.maximum(-elapsed, elapsed - record) / (MARGIN * record)
        fade = (1 - erf(10 * (outside - 0.5))) / 2

        self._length = fft.next_fast_len(PERIOD * intervals, real=True)
        damping = DAMPING / (self._length * step)
        transform = fft.rfft(values * fade * np.exp(-damping * elapsed), self._length)
        laplace = damping + 2j * np.pi * fft.rfftfreq(self._length, step)
        rate = np.abs(laplace * transform)
        count = np.flatnonzero(rate > NEGLIGIBLE * rate.max()).max(initial=1) + 1
        if count > MAX_FREQUENCIES:
            raise ValueError("the time function is not smooth, or too brief for so long a record")

        self.laplace: Array = laplace[:count]
        self.horizon: float = (1 + MARGIN) * record
        self._transform = transform[:count]
        self._samples = margin + refinement * np.arange(len(times))
        self._growth = np.exp(damping * elapsed[self._samples])

    def seismogram(self, transfer: Array) -> Array:
        """Return the response [component, sample] of a transfer function [component, frequency] given at `laplace`."""
        return fft.irfft(transfer * self._transform, self._length)[:, self._samples] * self._growth


def _evenly_spaced(times: ArrayLike) -> Array:
    times = np.asarray(times, float)
    if times.ndim != 1 or len(times) < 2:
        raise ValueError("the times must be a sequence of at least two")
    uniform, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    if not np.abs(times - uniform).max() < 1e-3 * step:
        raise ValueError("the times must increase in even steps")
    return times
