"""Move a finished record to another time axis, right up to its last sample."""

import math

import numpy as np
from scipy import fft

from sem.arrays import Array
from sem.signal.resampling import Resampler
from sem.signal.traces import map_traces, taper_end

_PREDICTION_ORDER = 12
_SHORTEST_FIT = 64  # samples
_FADE = 32  # samples
_NOISE = 1e-6  # as a fraction of the signal's amplitude


def regrid(traces: Array, step: float, offset: float, interval: float, samples: int) -> Array:
    """Resample `traces`, whose samples are `step` seconds apart along the last axis, with anti-aliasing.

    The result has `samples` samples, `interval` seconds apart, and begins `offset` seconds after the old first sample.
    """
    resampler = Resampler(step, interval)
    reach = math.ceil(resampler.reach / step)
    rows = traces.reshape(-1, traces.shape[-1])
    # The filter looks past the record. Zeros, a held value or a mirror image there would ring back into it.
    ahead = _predict(rows[:, -max(_SHORTEST_FIT, reach) :], reach + 2 * _FADE)
    taper_end(ahead, _FADE)
    rows = np.concatenate([rows, ahead], axis=1, dtype=rows.dtype)
    if offset:
        rows = _delay(rows, -offset / step)
    return resampler.push(rows[:, : resampler.inputs_needed(samples)])[:, :samples].reshape(*traces.shape[:-1], samples)


def _predict(known: Array, count: int) -> Array:
    """Continue each row by Burg's linear prediction, which is stable and carries on offsets and oscillations."""
    past = np.ascontiguousarray(known.T, np.float64)
    order = min(_PREDICTION_ORDER, len(past) - 1)
    forward, backward = past, past
    weights = np.zeros((order + 1, len(known)))
    weights[0] = 1
    # This floor keeps the fit from growing ill-conditioned once a smooth signal is explained.
    noise = _NOISE**2 * np.einsum("sr,sr->r", past, past) + np.finfo(np.float64).tiny
    for stage in range(1, order + 1):
        forward = forward[1:]
        backward = backward[:-1]
        power = np.einsum("sr,sr->r", forward, forward) + np.einsum("sr,sr->r", backward, backward)
        reflection = -2 * np.einsum("sr,sr->r", forward, backward) / (power + noise)
        forward, backward = forward + reflection * backward, backward + reflection * forward
        weights[: stage + 1] += reflection * weights[stage::-1]
    series = np.concatenate([past[len(past) - order :], np.empty((count, len(known)))])
    for at in range(count):
        series[at + order] = -np.einsum("sr,sr->r", weights[:0:-1], series[at : at + order])
    return series[order:].T


def _delay(rows: Array, samples: float) -> Array:
    """Delay rows that are at rest at both ends by a number of samples that need not be whole, using a phase shift."""
    length = rows.shape[1] + math.ceil(abs(samples))
    size = fft.next_fast_len(length, real=True)
    shift = np.exp(-2j * np.pi * samples * fft.rfftfreq(size)).astype(np.result_type(rows, np.complex64))
    return map_traces(lambda piece: fft.irfft(fft.rfft(piece, size) * shift, size)[:, :length], rows, length)
