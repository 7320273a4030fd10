"""Linear operations on many traces, in threads and at any magnitude."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sem.arrays import Array, in_pieces

# Enough for the vector units to work across traces, and few enough to stay in cache.
_SAMPLES_PER_PIECE = 100_000


def precision_of(samples: Array) -> np.dtype[Any]:
    """Return the type to compute in: float32 stays float32, and all else becomes float64."""
    return np.dtype(np.float32 if samples.dtype == np.float32 else np.float64)


def taper_end(traces: Array, count: int) -> None:
    """Fade the last `count` samples of `traces`, [..., sample], to zero with a cos² taper, in place."""
    traces[..., -count:] *= np.cos(np.linspace(0, np.pi / 2, count)) ** 2


def map_traces(operation: Callable[[Array], Array], traces: Array, length: int) -> Array:
    """Apply a linear `operation`, from [trace, sample] to [trace, length], along the last axis of `traces`.

    It sees traces that peak near 1, so its sums neither overflow nor sink into slow denormal numbers.
    """
    result = np.empty((*traces.shape[:-1], length), precision_of(traces))
    if result.size == 0:
        return result
    inputs = traces.reshape(-1, traces.shape[-1])
    outputs = result.reshape(-1, length)
    limit = np.finfo(result.dtype).maxexp - 2

    def work(piece: slice) -> None:
        rows = np.ascontiguousarray(inputs[piece], result.dtype)
        _, exponent = np.frexp(np.abs(rows).max(axis=1, keepdims=True))
        scale = np.ldexp(result.dtype.type(1), np.clip(exponent, -limit, limit))
        np.multiply(operation(rows / scale), scale, out=outputs[piece])

    in_pieces(work, len(inputs), 4 * max(1, _SAMPLES_PER_PIECE // (4 * inputs.shape[1])))
    return result
