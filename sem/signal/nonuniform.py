"""The Fourier transform of evenly sampled series at uneven frequencies."""

import math
from typing import Any

import numpy as np
from scipy import fft, sparse

from sem.arrays import Array


class NonuniformTransform:
    """Computes Σ x[n]·exp(−i·w·n) over `count` samples, times a factor, at each w in [0, 2π) radians per sample.

    The series is divided by a Kaiser window and transformed at twice its length. Interpolating that spectrum with the
    window's own transform, which is only a few bins wide, then multiplies the window back in.
    """

    def __init__(self, count: int, frequencies: Array, factors: Array, precision: np.dtype[Any]) -> None:
        taps = 7 if precision == np.float32 else 12
        self._size = fft.next_fast_len(2 * max(count, taps), real=True)
        self._centre = count // 2  # the interpolation weights are real for a series centred on zero
        half_width = self._size - count / 2
        shape = math.pi * taps * half_width / self._size

        times = (np.arange(count) - self._centre) / half_width
        self._inverse_window = (np.i0(shape) / np.i0(shape * np.sqrt(1 - times**2))).astype(precision)
        scale = 2 * half_width / (self._size * np.i0(shape))
        self._factors = (factors * np.exp(-1j * self._centre * frequencies)).astype(np.result_type(precision, 1j))

        places = frequencies * (self._size / (2 * math.pi))
        first = np.ceil(places - taps / 2).astype(np.int32)
        weights = np.empty((len(places), taps), precision)
        for tap in range(taps):
            root = shape * np.sqrt(np.maximum(1 - ((first + tap - places) / (taps / 2)) ** 2, 1e-30))
            weights[:, tap] = scale * np.sinh(root) / root
        columns = (first - first.min())[:, None] + np.arange(taps, dtype=np.int32)
        self._interpolation = sparse.csr_array(
            (weights.ravel(), columns.ravel(), np.arange(0, weights.size + 1, taps, dtype=np.int32))
        )

        # A real transform stores half of the bins; the others are their conjugates.
        bins = np.arange(first.min(), first.max() + taps) % self._size
        self._bins = np.minimum(bins, self._size - bins)
        self._mirrored = np.flatnonzero(self._bins != bins)

    def __call__(self, rows: Array) -> Array:
        """Transform `rows`, [trace, sample], into spectra, [frequency, trace]."""
        centre = self._centre
        padded = np.zeros((len(rows), self._size), rows.dtype)
        np.multiply(rows[:, centre:], self._inverse_window[centre:], out=padded[:, : rows.shape[1] - centre])
        np.multiply(rows[:, :centre], self._inverse_window[:centre], out=padded[:, self._size - centre :])
        spectrum = np.ascontiguousarray(fft.rfft(padded).T[self._bins])
        spectrum[self._mirrored] = spectrum[self._mirrored].conj()
        result = (self._interpolation @ spectrum.view(rows.dtype)).view(spectrum.dtype)
        result *= self._factors[:, None]
        return result

    def transposed(self, spectra: Array) -> Array:
        """Apply the transpose, from [frequency, trace] to [trace, sample].

        The result is the derivative of Σ Re(conj(spectra) · transform) with respect to the samples.
        """
        near = self._interpolation.T @ (spectra * self._factors.conj()[:, None])
        near[self._mirrored] = near[self._mirrored].conj()
        half = np.zeros((self._size // 2 + 1, near.shape[1]), near.dtype)
        np.add.at(half, self._bins, near)
        padded = fft.ifft(half.T, self._size, norm="forward").real
        return np.roll(padded, self._centre, axis=1)[:, : len(self._inverse_window)] * self._inverse_window
