"""The misfit of travel times, measured by cross-correlation."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from sem.arrays import Array, in_pieces
from sem.inversion.misfits import Kernel, energies, is_faint, peaks_of
from sem.inversion.selection import TraceSelection
from sem.inversion.windowing import Windowing

_MAX_ITERATIONS = 50
_CONVERGED = 1e-10  # samples; Newton's next step would be its square
_MAX_FROM_TAPER = 0.1
_VALUES_PER_PIECE = 2**18


class Lags(NamedTuple):
    """The cross-correlation measurements. Each array has one entry for each window."""

    lag: Array
    """The lag in samples, which is positive if the synthetic is late."""
    derivative: Array
    """The lag's derivative with respect to each sample of the synthetic, [window, component, sample]."""
    is_peak: Array
    """Whether the search converged on a maximum within the limits."""
    correlation: Array
    """The normalised correlation at the lag."""
    is_reversed: Array
    """Whether the traces would correlate better with opposite signs."""


def find_lags(synthetic: Array, observed: Array, limits: Array) -> Lags:
    """Find where the cross-correlation, summed over the components, peaks within `limits` samples of zero lag.

    The traces are [window, component, sample]. Between samples the correlation is its Fourier series, whose peak
    Newton's method finds. The slope is zero at the peak whatever the synthetic, and differentiating that condition
    gives the lag's exact derivative.
    """
    count = synthetic.shape[-1]
    size = fft.next_fast_len(2 * count, real=True)
    ours, theirs = _scales(synthetic), _scales(observed)
    synthetic, observed = synthetic / ours, observed / theirs
    spectra = fft.rfft(observed, size)[..., : (size + 1) // 2]  # Nyquist's own frequency cannot be shifted
    cross = (fft.rfft(synthetic, size)[..., : spectra.shape[-1]] * spectra.conj()).sum(axis=1)
    frequencies = 2 * math.pi / size * np.arange(cross.shape[-1])

    shifts = fft.fftfreq(size, 1 / size)
    sampled = np.where(np.abs(shifts) <= limits[:, None], fft.irfft(cross, size), 0)
    start = shifts[sampled.argmax(axis=1)]
    lag = start.copy()
    for _ in range(_MAX_ITERATIONS):
        terms = cross * np.exp(1j * np.outer(lag, frequencies)) * (2 / size)
        slope = -terms.imag @ frequencies
        curvature = -terms.real @ frequencies**2
        is_concave = curvature < 0
        step = np.where(is_concave, -slope / np.where(is_concave, curvature, 1), np.sign(slope)).clip(-0.5, 0.5)
        previous = lag
        lag = (lag + step).clip(start - 1, start + 1)
        if np.abs(lag - previous).max() < _CONVERGED:
            break
    is_peak = is_concave & (np.abs(step) < _CONVERGED) & (np.abs(lag) < limits) & (sampled.max(axis=1) > 0)
    height = terms.real.sum(axis=1) - terms.real[:, 0] / 2

    spectra *= (1j * frequencies * np.exp(-1j * np.outer(lag, frequencies)))[:, None]
    derivative = fft.irfft(spectra, size)[..., :count] / (np.where(is_peak, curvature, math.inf)[:, None, None] * ours)
    scale = np.sqrt(energies(synthetic) * energies(observed))
    return Lags(lag, derivative, is_peak, height / np.maximum(scale, 1), -sampled.min(axis=1) > height)


def traveltime(selection: TraceSelection, windowing: Windowing, traces: Array) -> Kernel:
    """Return the kernel of the misfit ½ Σ weight · delay², with each window's delay in s from the observed `traces`."""
    term = selection.term
    interval = selection.layout.interval
    observed = windowing(traces)
    limits = (np.full(len(observed), term.max_lag) if term.max_lag else windowing.lengths / 2) / interval
    limits = np.minimum(limits, observed.shape[-1] - 1)
    described = selection.described

    def reject(chosen: Array, cause: str) -> Array:
        if chosen.any():
            if term.unmeasurable == "refuse":
                raise selection.error(
                    f"no travel time can be measured at {described(chosen)}: {cause}. "
                    "Choose other windows, components or receivers, or give `unmeasurable: skip`."
                )
            selection.note(f"No travel time at {described(chosen)}, so left out: {cause}.")
        return chosen

    heard = ~reject(is_faint(observed, peaks_of(traces), selection), "the observed trace is as good as zero")
    if (cut := heard & _is_cut(windowing.untapered(traces), observed, windowing.shapes)).any():
        selection.note(
            f"The taper cuts through a wave or an offset at {described(cut)}, which draws the lag towards zero. "
            "A wider window or a `band` helps."
        )

    def kernel(synthetic: Array, peaks: Array) -> tuple[float, Array]:
        windows = windowing(synthetic)
        pieces = in_pieces(
            lambda piece: find_lags(windows[piece], observed[piece], limits[piece]),
            len(windows),
            max(1, _VALUES_PER_PIECE // windows[0].size),
        )
        lags = Lags(*map(np.concatenate, zip(*pieces, strict=True)))
        good = heard.copy()
        for failed, cause in (
            (is_faint(windows, peaks, selection), "the synthetic trace is as good as zero"),
            (~lags.is_peak, "the correlation has no peak within the lags that `max_lag` allows"),
            (lags.correlation < term.min_correlation, f"the correlation is below {term.min_correlation:g}"),
        ):
            good &= ~reject(good & failed, cause)
        if (doubtful := good & lags.is_reversed).any():
            selection.note(f"The traces at {described(doubtful)} match better with opposite signs; check the polarity.")
        delays = np.where(good, interval * lags.lag, 0)
        factors = selection.weights * delays
        return float(0.5 * factors @ delays), lags.derivative * (interval * factors)[:, None, None]

    return kernel


def _scales(windows: Array) -> Array:
    """Return each window's peak as [window, 1, 1], or one for a window that is all zero."""
    peaks = peaks_of(windows)[:, None, None]
    return np.where(peaks > 0, peaks, 1)


def _is_cut(traces: Array, tapered: Array, shapes: Array) -> Array:
    """Return which windows have a taper that cuts through a wave or an offset.

    The taper's part of a window's slope does not move with the wave, and pulls on the lag by its energy.
    """
    return energies(traces[..., 1:] * np.diff(shapes)) > _MAX_FROM_TAPER * energies(np.diff(tapered))
