"""Slip histories of a rupture, as coefficients of one set of cubic B-splines in time.

Slip rates are linear between their samples. Projecting them on the splines loses only what lies far above the rupture's
own band, and lets every subfault share the same few signals.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from sem.acquisition.signals import Signal
from sem.acquisition.time_functions import TimeFunction
from sem.arrays import Array
from sem.compiling import compiled
from sem.io.acquisition.records import Rupture
from sem.signal.resampling import low_pass, low_pass_reach

KNOTS_PER_PERIOD = 5
"""The number of spline knots in one period of the highest frequency."""
MARGIN = 16
"""The number of knots added at each end, over which the projection's ringing dies out."""
SAMPLED = 2000
"""The largest number of subfaults from which the mean spectrum is estimated."""
_OVERLAPS = np.array([2416, 2 * 1191, 2 * 120, 2]) / 5040


def typical_signal(rupture: Rupture, corner: float | None, entry: int) -> Signal:
    """Return a signal that begins with the rupture and has the mean power spectrum of its subfaults.

    It stands for all the subfaults in every check.
    """
    counts = np.diff(rupture.offsets)
    interval = float(np.median(rupture.intervals)) / 4
    times = interval * np.arange(-4, math.ceil((counts * rupture.intervals).max() / interval) + 4)
    size = fft.next_fast_len(2 * len(times))
    sampled_subfaults = range(0, len(counts), -(-len(counts) // SAMPLED))
    power = np.full(size // 2 + 1, 1e-300)
    for subfault in sampled_subfaults:
        rates = (
            np.pad(rupture.rates[rupture.offsets[subfault] : rupture.offsets[subfault + 1]], 1)
            * rupture.areas[subfault]
        )
        power += (
            np.abs(fft.rfft(np.interp(times / rupture.intervals[subfault] + 1, np.arange(len(rates)), rates), size))
            ** 2
        )
    moment = np.cumsum(fft.fftshift(fft.irfft(np.sqrt(power / power[0]), size)))
    start = float((rupture.starts - rupture.intervals).min())

    def shape(at: Array) -> Array:
        return np.interp(at / interval, np.arange(size), moment, left=0.0)

    return Signal(TimeFunction(shape, start, start, start + size * interval, interval), corner, entry)


@dataclass(frozen=True, eq=False)
class Splines:
    """The `count` cubic B-splines of a rupture, centred `spacing` seconds apart from the time `first`."""

    rupture: Rupture
    corner: float | None
    first: float
    spacing: float
    count: int

    @classmethod
    def fit(cls, rupture: Rupture, typical: Signal, step: float) -> Self:
        """Choose splines that span the rupture and resolve its band, with knots at least one time step apart."""
        frequencies, fractions = typical.energy_fractions(None)
        highest = typical.corner or np.interp(1e-7, fractions[::-1], frequencies[::-1])
        spacing = max(1 / (KNOTS_PER_PERIOD * highest), step)
        reach = MARGIN * spacing + (low_pass_reach(typical.corner) if typical.corner else 0)
        first = typical.function.start - reach
        last = (rupture.starts + np.diff(rupture.offsets) * rupture.intervals).max()
        return cls(
            rupture, typical.corner, first, spacing, fft.next_fast_len(math.ceil((last + reach - first) / spacing))
        )

    def signals(self, entry: int) -> list[Signal]:
        """Return the time integral of each spline as a signal, which rises from 0 to 1."""
        spacing = self.spacing

        def shape(times: Array) -> Array:
            near = np.maximum(np.array([2, 1])[:, None] - np.abs(times / spacing), 0) ** 4
            tail = (near[0] - 4 * near[1]) / 24
            return np.where(times < 0, tail, 1 - tail)

        middles = self.first + spacing * np.arange(self.count)
        return [
            Signal(TimeFunction(shape, at, at - 2 * spacing, at + 2 * spacing, spacing), None, entry) for at in middles
        ]

    def coefficients(self, terms: Array) -> Array:
        """Return the slip in m that each spline carries for the subfaults `terms`, as [subfault, spline]."""
        rupture = self.rupture
        integrals = np.zeros((len(terms), self.count))
        parts = math.ceil(4 * rupture.intervals.max() / self.spacing)
        times = (rupture.starts[terms] - self.first) / self.spacing, rupture.intervals[terms] / self.spacing
        _deposit(rupture.rates, rupture.offsets[terms], rupture.offsets[terms + 1], *times, parts, integrals)
        cycles_per_knot = fft.rfftfreq(self.count)
        gain = self.spacing / (np.cos(2 * np.pi * np.outer(cycles_per_knot, np.arange(4))) @ _OVERLAPS)
        gain *= (
            np.sinc(cycles_per_knot * np.median(rupture.intervals) / (parts * self.spacing)) ** 2
        )  # from impulses to slopes
        if self.corner:
            impulse = np.eye(1, self.count, self.count // 2)[0]
            gain *= np.abs(fft.rfft(low_pass(impulse, self.spacing, self.corner)))
        return fft.irfft(fft.rfft(integrals) * gain, self.count)


@compiled
def _deposit(
    rates: Array, firsts: Array, ends: Array, starts: Array, intervals: Array, parts: int, found: Array
) -> None:
    """Add the integral of each slip rate against each spline to `found` [subfault, spline].

    Each sampling interval is replaced by `parts` impulses. Times are counted in knots.
    """
    for term in range(len(starts)):
        for sample in range(firsts[term] - 1, ends[term]):
            before = rates[sample] if sample >= firsts[term] else 0.0
            after = rates[sample + 1] if sample + 1 < ends[term] else 0.0
            for part in range(parts):
                time = starts[term] + (sample - firsts[term] + part / parts) * intervals[term]
                size = (before + (after - before) * part / parts) * intervals[term] / (6 * parts)
                knot = int(time)
                on = time - knot
                off = 1 - on
                found[term, knot - 1] += size * off**3
                found[term, knot] += size * (4 - 6 * on**2 + 3 * on**3)
                found[term, knot + 1] += size * (4 - 6 * off**2 + 3 * off**3)
                found[term, knot + 2] += size * on**3
