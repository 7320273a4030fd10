"""Zero-phase low-pass filtering and change of sample interval."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from sem.arrays import Array
from sem.signal.traces import map_traces, precision_of

PASS_BAND = 0.8  # of the Nyquist frequency
_LOW_PASS_BAND = 0.5  # of the frequency above which nothing passes

# Together these keep the ripple in both bands under 1e-4.
_WINDOW_SHAPE = 9.2
_REACH_TIMES_TRANSITION = 3.0

# Inputs are taken in chunks at fixed places in the record, so that sums do not depend on how they arrive.
_CHUNK = 64
# Keeps the products of small weights and the faint precursors of a wave out of the slow denormal range.
_WEIGHT_SCALE = 2.0**20


@dataclass(frozen=True)
class LowPass:
    """A windowed sinc filter that passes everything below the frequency `passes` and nothing above `stops`."""

    passes: float
    stops: float

    @classmethod
    def below(cls, frequency: float) -> "LowPass":
        """Return the filter whose gain falls from one at half of `frequency` to zero at it."""
        if not frequency > 0:
            raise ValueError(f"a low-pass frequency must be positive, not {frequency}")
        return cls(_LOW_PASS_BAND * frequency, frequency)

    @property
    def reach(self) -> float:
        """How far the filter looks ahead and back: in seconds, if its frequencies are in Hz."""
        return _REACH_TIMES_TRANSITION / (self.stops - self.passes)

    def response(self, lags: Array) -> Array:
        """Return the impulse response, up to a factor. The window is as good as Kaiser's and far cheaper."""
        inside = np.maximum(1 - (lags / self.reach) ** 2, 0)
        return np.sinc((self.passes + self.stops) * lags) * (np.cosh(_WINDOW_SHAPE * np.sqrt(inside)) - 1)

    def apply(self, samples: Array, step: float) -> Array:
        """Filter whole series, [..., sample]. They are zero before their start, and keep their last value after their
        end.
        """
        count = samples.shape[-1]
        reach = math.ceil(self.reach / step)
        weights = self.response(np.arange(-reach, reach + 1) * step)
        size = fft.next_fast_len(count + 2 * reach, real=True)
        gain = fft.rfft((weights / weights.sum()).astype(precision_of(samples)), size)

        def convolve(rows: Array) -> Array:
            padded = np.pad(rows, ((0, 0), (0, reach)), mode="edge")
            return fft.irfft(fft.rfft(padded, size) * gain, size)[:, reach : reach + count]

        return map_traces(convolve, samples, count)


def highest_kept(*intervals: float) -> float:
    """Return the highest frequency, in Hz, that resampling between these sample intervals in s leaves untouched."""
    return PASS_BAND * 0.5 / max(intervals)


def sampling_filter(step: float, interval: float, low_pass: float | None) -> LowPass:
    """Return the anti-aliasing filter between two sample intervals in s, narrowed to `low_pass` Hz if that is given."""
    nyquist = 0.5 / max(step, interval)
    asked = LowPass(math.inf, math.inf) if low_pass is None else LowPass.below(low_pass)
    return LowPass(min(asked.passes, PASS_BAND * nyquist), min(asked.stops, nyquist))


class Resampler:
    """Turns a stream of samples every `step` seconds into samples every `interval` seconds.

    Both grids start at the same time, and the signal is zero before it. Frequencies up to 0.8 of the lower Nyquist
    frequency pass and those above it are stopped, both to 1e-4. With `low_pass`, the gain instead falls smoothly from
    half of that frequency to nothing at it. `reach` is how far the filter looks ahead and back, in seconds.
    If the signal is known to lie below `band` Hz, only that much has to pass, and the filter is shorter.
    A `LowPass` in place of the frequency is used as it is.
    """

    STATE = "received", "returned", "chunk", "sums", "first", "gains"
    """The attributes that a checkpoint keeps. The names are part of its format."""

    def __init__(
        self, step: float, interval: float, low_pass: float | LowPass | None = None, band: float = math.inf
    ) -> None:
        if not (0 < step < math.inf and 0 < interval < math.inf):
            raise ValueError(f"the step and the interval must be positive, not {step} and {interval}")
        self._step = step
        self._ratio = interval / step
        if math.isclose(self._ratio, round(self._ratio), rel_tol=1e-14):
            self._ratio = float(round(self._ratio))
        self._is_identity = False
        if isinstance(low_pass, LowPass):
            self._filter = low_pass
        else:
            self._filter = sampling_filter(step, interval, low_pass)
            if low_pass is None or low_pass >= 0.5 / max(step, interval):
                self._filter = LowPass(min(self._filter.passes, band), self._filter.stops)
                self._is_identity = self._ratio == 1
        self.reach = 0.0 if self._is_identity else self._filter.reach

        self._received = 0
        self._returned = 0
        self._chunk = np.empty((0, 0))  # [input, channel]
        self._sums = np.empty((0, 0))  # [output, channel]: what whole chunks gave to outputs that need more
        self._first = 0  # the output that those sums begin with
        self._gains = np.empty(0)  # the sum of the weights of each output from there on
        self._weights = np.empty((0, _CHUNK))
        self._weights_lag = math.nan

    def inputs_needed(self, outputs: int) -> int:
        """Return the fewest input samples that complete this many outputs."""
        return math.floor((outputs - 1) * self._ratio + self.reach / self._step) + 1 if outputs > 0 else 0

    def push(self, block: Array) -> Array:
        """Take the next input samples, [..., n], and return the outputs that they complete, [..., m]."""
        if self._is_identity:
            return block
        channels = block.shape[:-1]
        if not len(self._chunk):
            self._chunk = np.zeros((_CHUNK, math.prod(channels)), precision_of(block))
            self._sums = self._chunk[:0]
        if math.prod(channels) != self._chunk.shape[1]:
            raise ValueError(f"a block has channels {channels}, but the first had {self._chunk.shape[1]}")

        inputs = np.moveaxis(block, -1, 0)
        result = np.empty(
            (self._outputs_from(self._received + len(inputs)) - self._returned, self._chunk.shape[1]), self._chunk.dtype
        )
        written = 0
        while len(inputs):
            filled = self._received % _CHUNK
            count = min(len(inputs), _CHUNK - filled)
            self._chunk.reshape(_CHUNK, *channels)[filled : filled + count] = inputs[:count]
            inputs = inputs[count:]
            self._received += count
            complete = self._complete_outputs()
            np.divide(complete, _WEIGHT_SCALE, out=result[written : written + len(complete)])
            written += len(complete)
        return np.moveaxis(result.reshape(len(result), *channels), 0, -1)

    def transposed(self, values: Array) -> Array:
        """Apply the transpose of `push`, from the first outputs, [..., m], to the inputs that those need, [..., n]."""
        if self._is_identity:
            return values
        result = np.zeros((*values.shape[:-1], self.inputs_needed(values.shape[-1])))
        reach = self.reach / self._step
        at_once = math.ceil(max(4 * _CHUNK, reach) / self._ratio)
        for first in range(0, values.shape[-1], at_once):
            block = values[..., first : first + at_once]
            centres = (first + np.arange(block.shape[-1])) * self._ratio
            low = max(0, math.floor(centres[0] - reach))
            high = min(math.ceil(centres[-1] + reach) + 1, result.shape[-1])
            weights = self._filter.response((np.arange(low, high) - centres[:, None]) * self._step)
            spread = block.reshape(-1, len(centres)) @ (weights / self._gains_at(centres)[:, None])
            result[..., low:high] += spread.reshape(*block.shape[:-1], -1)
        return result

    def _gains_at(self, centres: Array) -> Array:
        """Return the sum of the weights of each output. Dividing by it gives a constant signal exactly unit gain."""
        fractions, which = np.unique(centres % 1, return_inverse=True)
        reach = math.ceil(self.reach / self._step)
        lags = (np.arange(-reach, reach + 1) - fractions[:, None]) * self._step
        return self._filter.response(lags).sum(axis=1)[which]

    def _outputs_from(self, inputs: int) -> int:
        # Counting up from just below the answer agrees with inputs_needed however the division rounds.
        outputs = max(0, math.floor((inputs - self.reach / self._step) / self._ratio) - 1)
        while self.inputs_needed(outputs + 1) <= inputs:
            outputs += 1
        return outputs

    def _complete_outputs(self) -> Array:
        """Return the outputs that the latest inputs complete. A chunk's unfilled rest has no weight in those."""
        complete = self._outputs_from(self._received)
        is_full = self._received % _CHUNK == 0
        if complete == self._returned and not is_full:
            return self._sums[:0]
        sums = self._chunk_weights((self._received - 1) // _CHUNK * _CHUNK) @ self._chunk
        sums[: len(self._sums)] += self._sums
        done = complete - self._first
        result = sums[self._returned - self._first : done]
        self._returned = complete
        if is_full:
            self._sums, self._gains, self._first = sums[done:], self._gains[done:], complete
        return result

    def _chunk_weights(self, start: int) -> Array:
        """Return the weights, [output, input], of the chunk from input `start` in the unfinished outputs it reaches."""
        lag = self._first * self._ratio - start
        if lag == self._weights_lag and self._ratio.is_integer():
            return self._weights
        reach = self.reach / self._step
        centres = np.arange(self._first, math.floor((start + _CHUNK + reach) / self._ratio) + 1) * self._ratio
        self._gains = np.concatenate([self._gains, self._gains_at(centres[len(self._gains) :])])
        inputs = np.arange(start, start + _CHUNK)
        weights = self._filter.response((inputs - centres[:, None]) * self._step)
        self._weights = (weights * (_WEIGHT_SCALE / self._gains[:, None])).astype(self._chunk.dtype)
        self._weights_lag = lag
        return self._weights


def low_pass_reach(frequency: float) -> float:
    """Return how many seconds the low-pass filter for this frequency, in Hz, looks ahead and back."""
    return LowPass.below(frequency).reach


def low_pass(samples: Array, step: float, frequency: float) -> Array:
    """Filter whole series as a Resampler would. They are zero before their start and keep their last value after."""
    design = LowPass.below(frequency)
    return design.apply(samples, step) if frequency < 0.5 / step else samples.astype(precision_of(samples))


class Trimming:
    """Leaves out the first samples of a stream."""

    STATE = ("remaining",)
    """The attributes that a checkpoint keeps. The names are part of its format."""

    def __init__(self, count: int) -> None:
        self._count = self._remaining = count

    def push(self, block: Array) -> Array:
        kept = block[..., self._remaining :]
        self._remaining -= block.shape[-1] - kept.shape[-1]
        return kept

    def transposed(self, values: Array) -> Array:
        return np.concatenate([np.zeros((*values.shape[:-1], self._count), values.dtype), values], axis=-1)
