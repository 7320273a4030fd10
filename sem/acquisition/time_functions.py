"""The functions of time that multiply a source's force or moment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.config.schema import Config, Gaussian, Ricker, Step, Table, TimeFunctionConfig
from sem.errors import InputError
from sem.io.acquisition.function_tables import read_table

AT_REST = 1e-7
"""The fraction of its peak below which a function counts as being at rest."""
MAX_OVERSHOOT = 0.15
"""The fraction of a table's peak by which its spline may leave the range of two neighbouring rows."""

# Where each shape has fallen to AT_REST, in its own unit of time.
_RICKER_REACH = 4.45
_GAUSSIAN_REACH = 5.68
_STEP_REACH = 5.2


@dataclass(frozen=True)
class TimeFunction:
    """A function of time in seconds: at rest before `start`, and constant after `end`.

    Samples `resolution` apart hold its whole spectrum.
    """

    shape: Callable[[Array], Array]
    delay: float
    start: float
    end: float
    resolution: float

    def __call__(self, times: ArrayLike) -> Array:
        return self.shape(np.asarray(times, np.float64) - self.delay)


def time_function(config: Config, index: int, given: TimeFunctionConfig | None = None) -> TimeFunction:
    """Return the time function of `config.sources[index]`, or the one `given` in that source's file.

    It includes the delay, but not the low-pass filter.
    """
    given = given or config.sources[index].time_function
    assert given
    match given:
        case Ricker():
            return _centred(_ricker, 1 / (math.pi * given.frequency), _RICKER_REACH, given.delay)
        case Gaussian():
            sigma = given.sigma
            return _centred(lambda x: _gaussian(x) / sigma, sigma, _GAUSSIAN_REACH, given.delay)
        case Step():
            return _centred(_step, given.sigma, _STEP_REACH, given.delay)
        case Table():
            try:
                if given.file:
                    return _spline(*read_table(given.file, given.column), given.delay)
                return _spline(given.times or (), given.values or (), given.delay)
            except InputError as error:
                key = "file" if given.file else "times"
                raise config.error(("sources", index, "time_function", key), str(error)) from None


def _ricker(x: Array) -> Array:
    return (1 - 2 * x**2) * np.exp(-(x**2))


def _gaussian(x: Array) -> Array:
    return np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


def _step(x: Array) -> Array:
    from scipy.special import ndtr

    return ndtr(x)


def _centred(shape: Callable[[Array], Array], unit: float, reach: float, delay: float) -> TimeFunction:
    """Return shape((t - delay) / unit), which is taken to be constant beyond `reach` units from its centre."""
    # At a quarter of the unit, each of the spectra is below 1e-15 of its peak at the Nyquist frequency.
    return TimeFunction(lambda times: shape(times / unit), delay, delay - reach * unit, delay + reach * unit, unit / 4)


def _spline(sample_times: Sequence[float], sample_values: Sequence[float], delay: float) -> TimeFunction:
    """Return the cubic spline through a table. It is zero before the first row, and holds the last row's value."""
    from scipy.interpolate import CubicSpline

    times, values = np.array(sample_times), np.array(sample_values)
    peak = np.abs(values).max()
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            # A zero end slope would join the held value more smoothly, but spoil a table that stops on a slope.
            spline = CubicSpline(times, values / peak, bc_type="not-a-knot")
            middles = spline((times[:-1] + times[1:]) / 2)
    except (ValueError, FloatingPointError, np.linalg.LinAlgError):
        raise InputError("the times are too close together or too far apart to interpolate") from None
    around = np.stack([values[:-1], values[1:]]) / peak
    swings = np.maximum(middles - around.max(axis=0), around.min(axis=0) - middles)
    if swings.max() > MAX_OVERSHOOT:
        at = swings.argmax()
        raise InputError(
            f"between {times[at]:g} and {times[at + 1]:g} s, a smooth curve through the table swings to "
            f"{peak * middles[at]:.3g}; add rows there, or end the table sooner, since its last value is held"
        )

    def shape(at: Array) -> Array:
        return np.where(at < times[0], 0.0, peak * spline(np.clip(at, times[0], times[-1])))

    def moving(level: float) -> Array:
        """Return the intervals in which the spline leaves `level`, if only by ringing next to a corner."""
        away = np.abs(values / peak - level) > AT_REST
        return np.flatnonzero(away[:-1] | away[1:] | (np.abs(middles - level) > AT_REST))

    first = moving(0.0)[0]
    last = moving(values[-1] / peak)[-1]
    first, last = min(first, last), max(first, last)
    start = times[first]
    end = times[last + 1]
    # One pair of nearly equal times must not ask for billions of samples.
    spacing = max(np.diff(times[first : last + 2]).min(), (end - start) / max(2**20, 2 * len(times)))
    return TimeFunction(shape, delay, float(start + delay), float(end + delay), float(spacing / 2))
