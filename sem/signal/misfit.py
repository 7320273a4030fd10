"""Measures of the difference between seismograms and reference ones."""

import math

import numpy as np
from scipy import fft

from sem.arrays import Array

_MORLET_FREQUENCY = 6.0  # radians per standard deviation of the wavelet's envelope
_FREQUENCIES = 48
_ENERGY_LEFT_OUT = 1e-3  # on each side of the band
_VALUES_AT_ONCE = 2**15


def _scaled(a: Array, b: Array) -> tuple[Array, Array]:
    """Return both in float64, divided by the peak of the reference `b` so that their squares stay in range."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if a.shape != b.shape:
        raise ValueError(f"cannot compare traces of shape {a.shape} with a reference of shape {b.shape}")
    peak = np.abs(b).max(initial=0) or 1.0
    return a / peak, b / peak


def _relative(difference: float, reference: float) -> float:
    """Return the ratio of the two. Against a reference of zero, any difference is infinite."""
    if reference == 0:
        return 0.0 if difference == 0 else math.inf
    return float(difference / reference)


def misfit(a: Array, b: Array) -> float:
    """Return the relative L2 misfit ‖a − b‖ / ‖b‖, over all axes."""
    a, b = _scaled(a, b)
    return _relative(float(np.linalg.norm(a - b)), float(np.linalg.norm(b)))


def frequency_band(traces: Array, interval: float) -> tuple[float, float]:
    """The band, in Hz, that holds nearly all of the energy in the traces' rate of change.

    Unlike the traces themselves, their rate is not swamped by a static offset.
    """
    count = traces.shape[-1]
    size = fft.next_fast_len(2 * count, real=True)
    power = np.abs(fft.rfft(np.diff(traces).astype(np.float64), size)) ** 2
    energy = np.cumsum(power.reshape(-1, power.shape[-1]).sum(axis=0))
    low, high = np.searchsorted(energy, energy[-1] * np.array([_ENERGY_LEFT_OUT, 1 - _ENERGY_LEFT_OUT])) / size
    # Below two periods per record, the wavelet would be far longer than the record.
    low = min(max(low, 2 / count), 0.5)
    return float(low / interval), float(max(low, high) / interval)


def time_frequency_misfits(a: Array, b: Array, interval: float) -> tuple[float, float]:
    """The envelope and phase misfits of one station's [component, sample] against the reference `b`.

    These are the single-valued, globally normalised misfits of Kristeková, Kristek and Moczo: each is that of the
    worst component, relative to the reference's strongest. A phase misfit of 1 is half a cycle. The traces are taken
    to keep their first and last values beyond the record, so a static offset does not end in a jump.
    """
    a, b = _scaled(a, b)
    count = b.shape[-1]
    if count < 2:
        raise ValueError("time-frequency misfits need at least two samples")
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return math.nan, math.nan
    low, high = frequency_band(b, interval)
    # Five deviations of the longest wavelet keep the ends of the record apart.
    size = fft.next_fast_len(count + math.ceil(5 * _MORLET_FREQUENCY / (2 * math.pi * low * interval)))
    # No wavelet has anything at twice its frequency, so a finely sampled record needs only a short inverse transform.
    short = min(size, fft.next_fast_len(max(256, math.ceil(4 * high * interval * size))))
    bins = np.arange(short // 2 + 1)
    spectra = fft.rfft(np.diff([a, b]), size)[..., : len(bins)]
    spectra[..., 0] = 0
    spectra[..., 1:] /= np.expm1(2j * math.pi * bins[1:] / size)

    sums = np.zeros((3, *b.shape[:-1]))
    # Short records take many frequencies at once, or the calls would cost more than the work.
    frequencies = np.geomspace(low, high, _FREQUENCIES).reshape(-1, *[1] * b.ndim)
    at_once = max(1, _VALUES_AT_ONCE // (short * b[..., 0].size))
    for frequency in np.split(frequencies, range(at_once, _FREQUENCIES, at_once)):
        detuning = _MORLET_FREQUENCY * (bins / (size * interval * frequency) - 1)
        wavelet = np.exp(-(detuning**2) / 2) * np.sqrt(low / frequency)
        trial, reference = fft.ifft(spectra[:, None] * wavelet, short)[..., : math.ceil(count * short / size)]
        envelope = np.abs(reference)
        phase = np.angle(trial * reference.conj() + 0.0) / math.pi  # + 0.0 clears −0, whose angle is π
        sums += np.square([np.abs(trial) - envelope, envelope * phase, envelope]).sum(axis=(1, -1))
    envelope_error, phase_error, strongest = np.sqrt(sums.reshape(3, -1).max(axis=1))
    return _relative(envelope_error, strongest), _relative(phase_error, strongest)
