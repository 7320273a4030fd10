"""SPECFEM's time functions in our terms. Each comes with the factor that goes into the source's size."""

import math
from typing import Any, NamedTuple

import numpy as np

from sem.acquisition.time_functions import time_function
from sem.arrays import Array
from sem.config.schema import Gaussian, Ricker, Step
from sem.specfem.case import SpecfemSeries


class SpecfemPulse(NamedTuple):
    """The configuration keys of a time function, and the factor that goes into the source's size."""

    keys: dict[str, Any]
    factor: float = 1.0

    def delayed(self, delay: float) -> dict[str, Any]:
        return self.keys | ({"delay": delay} if delay else {})

    def at(self, times: Array) -> Array:
        """Return the values without the factor. A table ignores `times`, and returns the values at its own times."""
        if isinstance(series := self.keys.get("file"), SpecfemSeries):
            return series.values
        shapes: dict[str, type[Ricker | Gaussian | Step]] = {"ricker": Ricker, "gaussian": Gaussian, "step": Step}
        given = shapes[self.keys["type"]].model_validate(self.keys)
        return time_function(None, 0, given)(times)  # type: ignore[arg-type]  # only a table needs a configuration


def ricker(frequency: float, factor: float = 1.0) -> SpecfemPulse:
    return SpecfemPulse({"type": "ricker", "frequency": frequency}, factor)


def gaussian(width: float, factor: float = 1.0) -> SpecfemPulse:
    """Return the pulse exp(−t²/τ²) / (τ√π), with τ the `width` in s."""
    return SpecfemPulse({"type": "gaussian", "sigma": width / math.sqrt(2)}, factor)


def table(times: Array, values: Array) -> SpecfemPulse:
    return SpecfemPulse({"type": "table", "file": SpecfemSeries(times, values)})


def burst(times: Array, frequency: float, cycles: float) -> Array:
    """Return that many cycles of a sine under a Hann window, from time zero."""
    phase = 2 * np.pi * np.clip(frequency * times, 0, cycles)
    return np.sin(phase) * (1 - np.cos(phase / cycles)) / 2


def burst_integrated_twice(times: Array, frequency: float) -> Array:
    """Return the second time integral of a `burst` of four cycles."""
    phase = 2 * np.pi * np.clip(frequency * times, 0, 4)
    waves = sum(np.sin(rate * phase) / (2 * rate**2) for rate in (3 / 4, 5 / 4)) - np.sin(phase)
    return (waves - phase / 15) / (2 * (2 * np.pi * frequency) ** 2)


def ormsby(times: Array, frequency: float) -> Array:
    """Return the Ormsby wavelet with corners at 5, 10, 60 and 80 Hz.

    It is tapered between one and two periods of `frequency` from its middle.
    """

    def ramp(low: float, high: float) -> Array:
        return np.pi * ((high * np.sinc(high * times)) ** 2 - (low * np.sinc(low * times)) ** 2) / (high - low)

    return (ramp(60, 80) - ramp(5, 10)) * np.cos(np.pi / 2 * np.clip(np.abs(times) * frequency - 1, 0, 1))
