"""Move a finished record to another time axis, right up to its last sample."""

import math

import numpy as np
from scipy import fft

from sem.arrays import Array
from sem.signal.resampling import Resampler
from sem.signal.traces import map_traces

_PREDICTION_ORDER = 12
_FADE = 32  # samples


def regrid(traces: Array, step: float, offset: float, interval: float, samples: int) -> Array:
    """Samples every `interval` from `offset` seconds after the first, with anti-aliasing, along the last axis."""
    needed = Resampler(step, interval).inputs_needed(samples)
    reach = math.ceil(Resampler(step, interval).reach / step)

    def work(rows: Array) -> Array:
        # The filter looks past the record. Zeros, a held value or a mirror image there would ring back into it.
        ahead = _predict(rows[:, -max(4 * _FADE, reach) :], reach + 2 * _FADE)
        ahead[:, -_FADE:] *= np.cos(np.linspace(0, np.pi / 2, _FADE)) ** 2
        extended = np.concatenate([rows, ahead], axis=1, dtype=rows.dtype)
        if offset:
            extended = _delay(extended, -offset / step)
        return Resampler(step, interval).push(extended[:, :needed])[:, :samples]

    return map_traces(work, traces, samples)


def _predict(known: Array, count: int) -> Array:
    """Continue each row by Burg's linear prediction, which is stable and carries on offsets and oscillations."""
    past = np.ascontiguousarray(known.T, np.float64)
    order = min(_PREDICTION_ORDER, len(past) - 1)
    forward, backward = past, past
    weights = np.zeros((order + 1, len(known)))
    weights[0] = 1
    # Keeps the fit from following rounding errors once all else is explained.
    noise = np.finfo(known.dtype).eps ** 2 * np.einsum("sr,sr->r", past, past) + np.finfo(np.float64).tiny
    for stage in range(1, order + 1):
        forward, backward = forward[1:], backward[:-1]
        power = np.einsum("sr,sr->r", forward, forward) + np.einsum("sr,sr->r", backward, backward)
        reflection = -2 * np.einsum("sr,sr->r", forward, backward) / (power + noise)
        forward, backward = forward + reflection * backward, backward + reflection * forward
        weights[: stage + 1] += reflection * weights[stage::-1]
    series = np.concatenate([past[len(past) - order :], np.empty((count, len(known)))])
    for at in range(count):
        series[at + order] = -np.einsum("sr,sr->r", weights[:0:-1], series[at : at + order])
    return series[order:].T


def _delay(rows: Array, samples: float) -> Array:
    """Rows that are at rest at both ends, later by a number of samples that need not be whole."""
    size = fft.next_fast_len(rows.shape[1] + math.ceil(abs(samples)), real=True)
    spectra = fft.rfft(rows, size)
    spectra *= np.exp(-2j * np.pi * samples * fft.rfftfreq(size))
    return fft.irfft(spectra, size)
