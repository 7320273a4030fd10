"""The time-dispersion transforms (Koene et al., 2018), which remove the time-stepping error from seismograms.

The leapfrog scheme responds at w radians per step exactly as the continuous equation does at 2·sin(w/2). So the forward
transform gives the injected source the spectrum S(2·sin(w/2)), where S is the true one. After the run, the inverse
transform takes the traces' spectrum U(w) to U(2·arcsin(w/2)). The first moves what happens at the time t to t·cos(w/2),
and the second delays it again. Time is counted from the first sample in both.
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import fft

from sem.arrays import Array
from sem.host_lock import giving_way
from sem.signal.nonuniform import NonuniformTransform
from sem.signal.traces import map_traces, precision_of

# In radians per step. Periods of five steps and more pass untouched. No mesh resolves shorter ones, and their delay
# grows without bound, which would wrap them around to the start.
WIDEST_BAND = 2 * math.pi / 5
BAND_EDGE = WIDEST_BAND / 2
# The number of steps that the band's edge rings for, and the number over which the end of a block is faded out.
RINGING = 40
_END_FADE = 16
_FAINT = 0.002
_HIGHEST_RADIATED = 0.45  # no mesh resolves more, so above this a source's far field stops growing with frequency
_MAX_DENSE_STEPS = 4000
_SHORTEST_BLOCK = 128
_WEIGHT_SCALE = 2.0**30  # keeps the products of small weights and faint precursors out of the slow denormal range


@cache
def _kaiser_integral(shape: float) -> Chebyshev:
    return Chebyshev.interpolate(lambda x: np.i0(shape * np.sqrt(1 - x**2)), 48).integ(lbnd=-1)


def _fade(position: Array, shape: float) -> Array:
    """Return a smooth step, from 1 up to position 0 to 0 from position 1. It is the integral of a Kaiser window."""
    rise = _kaiser_integral(shape)
    result = (position <= 0).astype(np.float64)
    between = (position > 0) & (position < 1)
    result[between] = rise(1 - 2 * position[between]) / rise(1)
    return result


def trace_gain(frequencies: Array, band: float, edge: float = BAND_EDGE) -> Array:
    """Return the gain of the inverse transform: one up to `band`, and zero from `band + edge`.

    All frequencies are in radians per step. The filter rings for `RINGING * BAND_EDGE / edge` steps.
    """
    return _fade((frequencies - band) / edge, BAND_EDGE * RINGING / 2)


def _source_fade_length(count: int) -> int:
    return math.ceil(8 * math.cbrt(count)) + 32


def _settling(count: int) -> Array:
    """Return weights that take a source of `count` samples smoothly to zero at its last one."""
    return _fade((np.arange(count) - count + 1) / min(_source_fade_length(count), count / 2) + 1, 20)


def source_margin(steps: int) -> int:
    """Return how many samples `warp_source` needs beyond the first `steps` for those to be right.

    The part that grows with the run covers a source that is still active, with periods down to ten steps.
    """
    return steps // 10 + 2 * _source_fade_length(steps)


def warp_source(samples: Array) -> Array:
    """Apply the forward transform: return the series to inject in place of the true source `samples`, [..., step].

    The source is taken as zero before its first sample, and as going on smoothly after its last. Since its future is
    not known there, the transform's effect fades out within the last `source_margin` samples.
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
    highest = WIDEST_BAND + BAND_EDGE
    gain = _fade((frequencies - highest) / (math.pi - highest), 16)
    transform = NonuniformTransform(len(times), 2 * np.sin(frequencies / 2), gain, precision)

    def warp(rows: Array) -> Array:
        last = rows[:, -1:]
        ended = last * falling
        ended[:, :count] += (rows - last) * settling
        return fft.irfft(transform(ended).T, size)[:, :count] + (rows - ended[:, :count])

    return map_traces(warp, samples, count)


def _rate_spectrum(samples: Array) -> tuple[Array, Array]:
    """Return frequencies in radians per step, and the amplitude spectrum of the series' first differences."""
    rates = np.diff(samples.astype(np.float64))
    size = fft.next_fast_len(max(rates.shape[-1], 256), real=True)
    return 2 * math.pi * fft.rfftfreq(size), np.abs(fft.rfft(rates * _settling(rates.shape[-1]), size))


def source_band(source_samples: Array) -> float:
    """Return the frequency, in radians per step, above which the sources [..., sample] are negligible.

    Above it, the spectrum of each series' rate of change is below a millionth of its peak.
    """
    frequencies, amplitudes = _rate_spectrum(np.insert(source_samples, 0, 0, axis=-1))
    present = (amplitudes > 1e-6 * amplitudes.max(axis=-1, keepdims=True)).reshape(-1, len(frequencies)).any(axis=0)
    return float(frequencies[present].max(initial=0.0) + frequencies[1])


def motion_bands(source_samples: Array) -> Array:
    """Return the highest frequency that matters to the far-field displacement, velocity and acceleration.

    Above it, in radians per step, none of the sources [..., sample] gives more than a small fraction of that motion.
    """
    frequencies, amplitudes = _rate_spectrum(np.insert(source_samples, 0, 0, axis=-1))
    motions = (
        amplitudes.reshape(-1, 1, len(frequencies))
        * np.minimum(frequencies, _HIGHEST_RADIATED) ** np.arange(3)[:, None]
    )
    energy_above = np.cumsum(motions[..., ::-1] ** 2, axis=-1)[..., ::-1]
    counts = (energy_above > _FAINT**2 * energy_above[..., :1]).sum(axis=-1).max(axis=0)
    return np.maximum(counts, 1) * frequencies[1]


def correction_helps(source_samples: Array) -> bool:
    """Whether the correction gains more than it loses for every one of the true source series, [..., sample].

    It removes periods under about four steps. A source made mostly of those is lost, even at nearby receivers where
    stepping had no time to distort it. A jump at the first sample does not count, as it errs as much either way.
    """
    if source_samples.shape[-1] < 2:
        return True
    frequencies, amplitudes = _rate_spectrum(source_samples)
    kept = trace_gain(frequencies, WIDEST_BAND)
    # The phase error of a wave that has travelled for a hundred steps, which is a few wavelengths.
    error = np.minimum(1, 100 * (frequencies - 2 * np.sin(frequencies / 2)))
    whole, lost, gained = (np.linalg.norm(amplitudes * weight, axis=-1) for weight in (1, 1 - kept, kept * error))
    return bool(np.all(lost <= np.maximum(gained, 0.01 * whole)))


def look_ahead(samples: int) -> int:
    """Return how many steps past a sample its correction needs, in a record of this many `samples`.

    The correction only ever delays, apart from the band's ringing and a precursor that decays like an Airy function.
    """
    return math.ceil(math.hypot(5 * math.cbrt(samples), RINGING + _END_FADE / 2))


class TraceCorrection:
    """The inverse time-dispersion transform, applied to traces in blocks as they arrive.

    It turns the response to a warped source into that of the continuous equation to the true source, and gives
    `samples` samples from `samples + look_ahead(samples)` steps. `derivative` is 0 for displacement, and 1 or 2 for its
    centred first or second difference. Above the source's `band`, in radians per step, there is only rounding noise,
    and leaving that out shortens the past that each sample draws on. The first `quiet` steps come before the warped
    source, and pass unchanged. A larger `shortest` block is less work, but returns its samples later.
    """

    STATE = "quiet", "history", "received", "returned", "dense", "shortest"
    """The attributes that a checkpoint keeps. The names are part of its format."""

    def __init__(
        self, samples: int, derivative: int, band: float = WIDEST_BAND, quiet: int = 0, shortest: int = 0
    ) -> None:
        self._shortest = max(shortest, _SHORTEST_BLOCK)
        self._quiet = self._origin = quiet
        self._samples = samples - quiet
        self._derivative = derivative
        self._band = min(band, WIDEST_BAND)
        self._ahead = look_ahead(samples)
        self._slowest = math.cos((self._band + BAND_EDGE) / 2)
        self._history = np.empty((0, 0))  # a ring buffer, [step, channel]
        self._received = self._returned = 0
        self._dense = False

    def push(self, block: Array) -> Array:
        """Take the next steps, [..., n], and return the samples that they complete, [..., m]."""
        still = block[..., : self._quiet]
        moving = block[..., self._quiet :]
        self._quiet -= still.shape[-1]
        if not moving.shape[-1]:
            return still
        steps = np.moveaxis(moving, -1, 0)
        if not self._received:
            longest = (
                self._samples - self._earliest(self._samples) + 3 * self._ahead + min(self._shortest, self._samples)
            )
            channels = math.prod(steps.shape[1:])
            # For many receivers, one matrix product beats all their transforms.
            self._dense = longest < min(_MAX_DENSE_STEPS, channels / 2)
            room = longest + (0 if self._dense else self._samples // 8)
            self._history = np.zeros((room, channels), precision_of(steps))
        parts = [still.reshape(self._history.shape[1], still.shape[-1])] if still.shape[-1] else []
        while len(steps) and self._returned < self._samples:
            stop, last = self._block(self._returned)
            place = self._received % len(self._history)
            count = min(len(steps), last - self._received, len(self._history) - place)
            self._history[place : place + count].reshape(count, *steps.shape[1:])[...] = steps[:count]
            steps = steps[count:]
            self._received = self._received + count
            if self._received == last:
                parts.append(self._correct(self._returned, stop, last))
                self._returned = stop
        done = parts[0] if len(parts) == 1 else np.concatenate([self._history[:0].T, *parts], axis=1)
        return done.reshape(*block.shape[:-1], done.shape[1])

    def transposed(self, values: Array) -> Array:
        """Apply the whole correction's transpose, from [..., sample] to the [..., step] that those samples need."""
        origin = self._origin
        start = 0
        result = np.zeros((*values.shape[:-1], origin + self._samples + self._ahead))
        result[..., :origin] = values[..., :origin]
        while start < self._samples:
            stop, last = self._block(start)
            first = self._earliest(start)
            block = values[..., origin + start : origin + stop].astype(float)
            result[..., origin + first : origin + last] += self._transposed_block(block, start, first, last)
            start = stop
        return result

    def _transposed_block(self, block: Array, start: int, first: int, last: int) -> Array:
        """Apply the transpose to a `block` of samples from `start`, and return the steps from `first` to `last`."""
        size, stepped, gain, window = self._design(first, last)
        transform = NonuniformTransform(last - first, stepped, gain, np.dtype(float))
        bin_weights = np.where(np.arange(len(stepped)) * 2 % size, 2, 1) / size  # most bins also stand for their mirror

        def back(rows: Array) -> Array:
            spectra = fft.rfft(np.pad(rows, ((0, 0), (start - first, 0))), size)[:, : len(stepped)]
            return transform.transposed((spectra * bin_weights).T) * window

        return map_traces(back, block, last - first)

    def _block(self, start: int) -> tuple[int, int]:
        """Return the end of the block that begins at the sample `start`, and the end of the steps that it needs.

        Blocks that use Fourier transforms grow with the delay, which keeps the work in proportion to the record.
        """
        to_round_number = _SHORTEST_BLOCK - (self._origin + start) % _SHORTEST_BLOCK  # which files store best
        length = to_round_number if self._dense else max(self._shortest, start // 8)
        stop = start + length if start + length + self._ahead < self._samples else self._samples
        # Only the record's end pays for looking ahead, so the blocks before it look twice as far.
        return stop, min(stop + 2 * self._ahead, self._samples + self._ahead)

    def _earliest(self, sample: int) -> int:
        """Return the first step that the transform may delay as far as `sample`."""
        return max(0, math.floor((sample - 2 * self._ahead) * self._slowest))

    def _design(self, first: int, last: int) -> tuple[int, Array, Array, Array]:
        """Design the transform of the steps from `first` to `last`.

        Return its length, its frequencies as they were stepped, their complex gains, and a taper for those steps.
        """
        # The transform is long enough for the most delayed part of the last step not to wrap around.
        size = fft.next_fast_len(math.ceil(last / self._slowest) - first + 3 * self._ahead, real=True)
        true = np.arange(0, 2 * math.sin((self._band + BAND_EDGE) / 2), 2 * math.pi / size)
        stepped = 2 * np.arcsin(true / 2)
        gain = trace_gain(stepped, self._band) * np.exp(1j * (true - stepped) * first)
        # The second difference is the exact second derivative at the true frequency, but the first is not.
        if self._derivative == 1:
            gain /= np.cos(stepped / 2)
        window = np.ones(last - first)
        window[-_END_FADE:] = _fade(np.arange(1, _END_FADE + 1) / (_END_FADE + 1), 8)
        if first:
            window *= window[::-1].copy()
        return size, stepped, gain, window

    def _correct(self, start: int, stop: int, last: int) -> Array:
        """Return the corrected samples from `start` to `stop`, [channel, sample], from the steps before `last`."""
        first = self._earliest(start)
        ring = self._history
        precision = self._history.dtype
        count = last - first
        older = ring[first % len(ring) :][: last - first]
        newer = ring[: count - len(older)]
        size, stepped, gain, window = self._design(first, last)
        window = window.astype(precision)

        def samples(spectra: Array) -> Array:
            return fft.irfft(spectra.T, size)[:, start - first : stop - first]

        if not self._dense:
            with giving_way():
                transform = NonuniformTransform(count, stepped, gain, precision)
                return map_traces(
                    lambda rows: samples(transform(rows * window)), np.concatenate([older, newer]).T, stop - start
                )
        impulses = np.vander(np.exp(-1j * stepped), count, increasing=True) * gain[:, None]
        weights = samples(impulses.astype(np.result_type(precision, 1j))) * (window[:, None] * _WEIGHT_SCALE)
        result = older.T @ weights[: len(older)]
        if len(newer):
            result += newer.T @ weights[len(older) :]
        result /= _WEIGHT_SCALE
        return result
