"""A zero-phase band-pass that is the same at any sample interval, and its transpose."""

import math

import numpy as np
from scipy import fft

from sem.arrays import Array
from sem.inversion.windowing import rising
from sem.signal.traces import map_traces

_POLES = 4
_FADE_PERIODS = 2.0  # of the high corner
_LONGEST_FADE = 0.1  # of the span


class BandPass:
    """A filter with the gain of a four-pole Butterworth high-pass and low-pass, each run forwards and backwards.

    `band` holds the corners in Hz, and traces are [receiver, component, sample]. Each receiver's trace is known from
    the time `first` to `last`, in s. Towards those times it fades to its local mean, which it keeps for ever. So an
    offset does not ring, and it does not matter where the record's own samples stop. A trace whose `first` is -inf
    starts from rest.
    """

    def __init__(self, band: tuple[float, float], time: Array, interval: float, first: Array, last: Array) -> None:
        low, high = band
        self._count = len(time)
        self._size = fft.next_fast_len(2 * self._count, real=True)
        # The product of the two gains is a multiple of the difference of two low-passes.
        parts = _low_pass(high * interval, self._count) - _low_pass(low * interval, self._count)
        response, tail = parts / (1 - (low / high) ** (2 * _POLES))
        self._gain = 2 * fft.rfft(response, self._size).real - response[0]

        if not (np.ptp(last) or (first != first[0]).any()):
            first, last = first[:1], last[:1]
        first, last = first[:, None, None], last[:, None, None]
        fade = np.minimum(_FADE_PERIODS / high, _LONGEST_FADE * (last - np.where(np.isinf(first), 0, first)))
        fade = np.maximum(fade, 2 * interval)
        self._kept: Array = np.ones(())
        self._ends: list[tuple[Array, Array]] = []
        """For each end: the weights of its local mean, and what a unit of that mean adds to the output."""
        for distance, beyond in (time - first, tail), (last - time, tail[::-1]):
            fraction = rising(distance, fade)
            self._kept = self._kept + fraction - 1
            weights = (fraction * (1 - fraction)) ** 2
            if weights.any():
                weights /= np.maximum(weights.sum(axis=-1, keepdims=True), np.finfo(np.float64).tiny)
                self._ends.append((weights, self._convolve(1 - fraction) + beyond))

    def __call__(self, traces: Array) -> Array:
        result = self._convolve(traces * self._kept)
        for weights, response in self._ends:
            result += _dot(traces, weights) * response
        return result

    def transposed(self, values: Array) -> Array:
        result = self._convolve(values)
        result *= self._kept
        for weights, response in self._ends:
            result += _dot(values, response) * weights
        return result

    def _convolve(self, traces: Array) -> Array:
        size, count = self._size, self._count
        return map_traces(lambda rows: fft.irfft(fft.rfft(rows, size) * self._gain, size)[:, :count], traces, count)


def _dot(traces: Array, weights: Array) -> Array:
    return traces @ weights.swapaxes(1, 2)


def _low_pass(corner: float, count: int) -> Array:
    """Return a low-pass's impulse response at `count` lags and, for each lag, its sum over all later lags.

    `corner` is in cycles per sample. In closed form, even a response that far outlasts the record needs no padding.
    """
    if not corner:
        return np.zeros((2, count))
    rates = 2 * math.pi * corner * np.exp(0.5j * math.pi * ((2 * np.arange(_POLES) + 1) / _POLES - 1))
    decays = np.exp(-np.outer(np.arange(count), rates)) * rates / (2 * _POLES)
    parts = np.array([decays.sum(axis=1).real, (decays @ (1 / np.expm1(rates))).real])
    return parts / (parts[0, 0] + 2 * parts[1, 0])  # so that a constant passes exactly
