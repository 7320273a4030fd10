"""Removal of the time-stepping error from seismograms.

Leapfrog responds at w radians per step exactly as the continuous equation does at 2·sin(w/2). So if the source's
spectrum is moved from the one frequency to the other before the run, and the traces' spectra are moved back after it,
no error from the time step is left. Moving the source makes what happens at time t happen at t·cos(w/2), and moving
the traces delays it again. Time is counted from the first sample in both.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import fft

from sem.arrays import Array
from sem.signal.nonuniform import NonuniformTransform
from sem.signal.resampling import PASS_BAND
from sem.signal.traces import map_traces, precision_of

# Traces keep only the band that a sample every two steps would hold: periods of five steps and more pass untouched.
# No mesh resolves shorter ones, and their delay grows without bound, which would wrap them around to the start.
_FINEST_SPACING = 2.0
# How many such samples the edge of that band rings for, and over how many the end of a record is faded out.
_RINGING = 20
_END_FADE = 8


def _fade(position: Array, shape: float) -> Array:
    """1 up to position 0 and 0 from position 1: the integral of a Kaiser window, the step of least bandwidth."""
    rise = Chebyshev.interpolate(lambda x: np.i0(shape * np.sqrt(1 - x**2)), 48).integ(lbnd=-1)
    result = (position <= 0).astype(np.float64)
    between = (position > 0) & (position < 1)
    result[between] = rise(1 - 2 * position[between]) / rise(1)
    return result


def _trace_gain(frequencies: Array, spacing: float) -> Array:
    """The band kept of samples `spacing` steps apart, at frequencies in radians per step.

    Its edge is symmetric about their Nyquist frequency. That makes it twice as wide, so that it rings half as long,
    and a frequency and its alias add up to one, so that a negligible correction changes nothing.
    """
    half_width = 1 - PASS_BAND
    position = (frequencies * spacing / math.pi - PASS_BAND) / (2 * half_width)
    return _fade(position, math.pi * half_width * _RINGING)


def _source_fade_length(count: int) -> int:
    return math.ceil(8 * math.cbrt(count)) + 32


def _settling(count: int) -> Array:
    """Weights that take a source of `count` samples smoothly to zero at its last one."""
    return _fade((np.arange(count) - count + 1) / min(_source_fade_length(count), count / 2) + 1, 20)


def source_margin(steps: int) -> int:
    """How many samples `warp_source` needs beyond the first `steps` for those to be right.

    The share that grows with the run covers a source that is still active, with periods down to ten steps.
    """
    return steps // 10 + 2 * _source_fade_length(steps)


def warp_source(samples: Array, step: float) -> Array:
    """The series to inject in place of the true source series `samples`, [..., sample], taken every `step` seconds.

    The source is zero before its first sample and goes on smoothly after its last. As its future is not known there,
    the change fades out within the last `source_margin` samples. Counted in samples, it is the same for any step.
    """
    count = samples.shape[-1]
    precision = precision_of(samples)
    length = _source_fade_length(count)
    # A sudden end would send its high frequencies back over the whole series. So the source settles on its last
    # value, holds it, and then falls to zero.
    times = np.arange(count + 2 * length)
    settling = _settling(count).astype(precision)
    falling = _fade((times - count) / length - 1, 20).astype(precision)

    size = fft.next_fast_len(len(times) + 2 * length, real=True)
    frequencies = 2 * math.pi * fft.rfftfreq(size)
    # This band ends smoothly at the Nyquist frequency, and holds all that the traces keep.
    highest = (2 - PASS_BAND) * math.pi / _FINEST_SPACING
    gain = _fade((frequencies - highest) / (math.pi - highest), 16)
    transform = NonuniformTransform(len(times), 2 * np.sin(frequencies / 2), gain, precision)

    def warp(rows: Array) -> Array:
        last = rows[:, -1:]
        ended = last * falling
        ended[:, :count] += (rows - last) * settling
        return fft.irfft(transform(ended).T, size)[:, :count] + (rows - ended[:, :count])

    return map_traces(warp, samples, count)


def correction_helps(source_samples: Array, step: float) -> bool:
    """Whether the correction gains more than it loses for every one of the true source series, [..., sample].

    It removes periods under about four steps. A source made mostly of those is lost, even at nearby receivers where
    stepping had no time to distort it. A jump at the first sample does not count, as it errs as much either way.
    """
    rates = np.diff(source_samples.astype(np.float64))
    count = rates.shape[-1]
    if count == 0:
        return True
    size = fft.next_fast_len(count, real=True)
    amplitudes = np.abs(fft.rfft(rates * _settling(count), size))
    frequencies = 2 * math.pi * fft.rfftfreq(size)
    kept = _trace_gain(frequencies, _FINEST_SPACING)
    # The phase error of a wave that has travelled for a hundred steps, which is a few wavelengths.
    error = np.minimum(1, 100 * (frequencies - 2 * np.sin(frequencies / 2)))
    whole, lost, gained = (np.linalg.norm(amplitudes * share, axis=-1) for share in (1, 1 - kept, kept * error))
    return bool(np.all(lost <= np.maximum(gained, 0.01 * whole)))


class TraceCorrection:
    """Turns the response to a warped source into that of the continuous equation to the true source.

    The result has `samples` samples, `interval` seconds apart, of a run with time step `step`. It takes `padded`
    samples to get its end right.
    """

    def __init__(self, samples: int, interval: float, step: float) -> None:
        if samples < 1 or not (0 < step < math.inf and 0 < interval < math.inf):
            raise ValueError(f"cannot correct {samples} samples every {interval} s of a run with step {step} s")
        self.samples = samples
        self._ratio = interval / step
        self._spacing = max(self._ratio, _FINEST_SPACING)
        # The correction only ever delays, but for a precursor that decays like an Airy function of this width.
        precursor = 5 * math.cbrt(samples * self._ratio)
        extra = math.hypot(precursor, (_RINGING + _END_FADE / 2) * self._spacing) / self._ratio
        self.padded = samples + math.ceil(extra)

        # The transform is long enough for the most delayed part of the last sample not to wrap around.
        self._highest = (2 - PASS_BAND) * math.pi / self._spacing
        self._size = fft.next_fast_len(math.ceil(self.padded / math.cos(self._highest / 2) + 3 * extra), real=True)
        self._fade_length = math.ceil(_END_FADE * self._spacing / self._ratio)
        self._fade = _fade(np.arange(1, self._fade_length + 1) / (self._fade_length + 1), 8)
        self._transforms: dict[tuple[np.dtype[Any], bool], NonuniformTransform] = {}

    def apply(self, traces: Array, derivative: int) -> Array:
        """From [..., padded] to [..., samples].

        `derivative` is 0 for displacement, and 1 or 2 for its centred first or second difference in time.
        """
        if derivative not in (0, 1, 2):
            raise ValueError(f"the derivative must be 0, 1 or 2, not {derivative}")
        if traces.shape[-1] != self.padded:
            raise ValueError(f"the correction needs traces of {self.padded} samples, not {traces.shape[-1]}")
        transform = self._transform(precision_of(traces), is_velocity=derivative == 1)
        stored = self._size // 2 + 1

        def correct(rows: Array) -> Array:
            rows[:, -self._fade_length :] *= self._fade
            spectrum = transform(rows)
            # What lies at or above the Nyquist frequency adds to its alias.
            above = np.arange((self._size + 1) // 2, len(spectrum))
            spectrum[self._size - above] += spectrum[above].conj()
            return fft.irfft(spectrum[:stored].T, self._size)[:, : self.samples]

        return map_traces(correct, traces, self.samples)

    def _transform(self, precision: np.dtype[Any], is_velocity: bool) -> NonuniformTransform:
        key = (precision, is_velocity)
        if key not in self._transforms:
            true = np.arange(0, 2 * math.sin(self._highest / 2), 2 * math.pi / (self._size * self._ratio))
            stepped = 2 * np.arcsin(true / 2)
            gain = _trace_gain(stepped, self._spacing)
            # The second difference is the exact second derivative at the true frequency, but the first is not.
            if is_velocity:
                gain /= np.cos(stepped / 2)
            self._transforms[key] = NonuniformTransform(self.padded, stepped * self._ratio, gain, precision)
        return self._transforms[key]
