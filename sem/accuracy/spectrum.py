"""The spectrum of the recorded waves, over which errors are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sem.acquisition.listing import Listing
from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.config.schema import Config

BINS = 64
DERIVATIVES = {"displacement": 0, "velocity": 1, "pressure": 1, "strain": 1, "rotation": 1, "acceleration": 2}
"""The time derivative of a travelling wave's displacement that each quantity is proportional to."""
OF_A_FIBRE = 2
ABOVE_THE_TOP = 0.003


@dataclass(frozen=True, eq=False)
class Spectrum:
    angular: Array
    """Angular frequencies, in rad/s."""
    power: Array
    """The fraction of a far-field trace's energy at each, before any attenuation."""
    signal: Signal
    """The signal that it comes from."""

    @cached_property
    def typical(self) -> float:
        """The angular frequency that has half of the energy below it."""
        return self._with_above(0.5)

    @cached_property
    def top(self) -> float:
        """The angular frequency that has nearly all of the energy below it. Errors of dispersion peak about here."""
        return self._with_above(ABOVE_THE_TOP)

    @cached_property
    def for_squares(self) -> float:
        """The angular frequency that has the whole spectrum's error, if the error grows as the square of it."""
        return float((self.power @ self.angular**4) ** 0.25)

    def energy_above(self, frequency: float) -> float:
        """Return the fraction of the energy above a `frequency` in Hz."""
        return float(self.power[self.angular > 2 * np.pi * frequency].sum())

    def up_to(self, frequency: float) -> "Spectrum":
        """Return the part below a `frequency` in Hz."""
        kept = max(1, int(np.searchsorted(self.angular, 2 * np.pi * frequency)))
        power = self.power[:kept] + 1e-300
        return replace(self, angular=self.angular[:kept], power=power / power.sum())

    def error(self, degree: int, lag: ArrayLike, at_ends: ArrayLike, t_star: ArrayLike, delay: ArrayLike = 0) -> Array:
        """Return the relative L2 error of a trace. All but the `degree` broadcast against each other.

        The phase is wrong by `lag` ω^(2p+1) + `delay` ω, and the amplitude by `at_ends` ω^p. On the way, attenuation
        has multiplied the energy by exp(−ω t*).
        """
        angular = self.angular
        outer = np.multiply.outer
        weights = self.power * np.exp(-outer(t_star, angular - angular[0]).clip(max=600))
        squares = outer(lag, angular ** (2 * degree + 1)) ** 2 + outer(at_ends, angular**degree) ** 2
        squares = saturated(squares + outer(delay, angular) ** 2)
        return np.asarray(np.sqrt((weights * squares).sum(axis=-1) / (weights.sum(axis=-1) + 1e-300)))

    def _with_above(self, fraction: float) -> float:
        return float(np.interp(1 - fraction, np.cumsum(self.power) - self.power / 2, self.angular))


def saturated(squares: Array) -> Array:
    """Limit squared errors to 2, which is that of a wave whose phase is random."""
    return squares / (1 + squares / 2)


def maps_surface(config: Config) -> bool:
    """Return whether the run maps the motion of the whole surface."""
    return config.output.peak_motion or any(series.type == "surface" for series in config.output.snapshots)


def records_gradients(config: Config, fluid: Array) -> Array:
    """Return whether receivers in a fluid, or else in a solid, take the gradient of the field."""
    quantities = set(config.output.quantities)
    return np.where(fluid, bool(quantities - {"pressure"}), bool(quantities & {"pressure", "strain", "rotation"}))


def recorded_derivative(config: Config) -> int:
    """Return the highest of the `DERIVATIVES` that the receivers record, or else that the snapshots and maps show."""
    output = config.output
    orders = [OF_A_FIBRE] if any(receiver.fibre for receiver in config.receivers) else []
    names: list[str] = [*output.quantities] if any(not receiver.fibre for receiver in config.receivers) else []
    if not config.receivers:
        names = [name for series in output.snapshots for name in series.quantities]
        names += ["acceleration"] if output.peak_motion else ["displacement"]
    return max([*orders, *(DERIVATIVES[name] for name in names)])


def recorded_spectrum(listings: Sequence[Listing]) -> Spectrum:
    """Return the spectrum that reaches highest, of those that the sources of these shots give in the output."""
    distinct = {}
    for listing in listings:
        config = listing.config
        for signal, key, order in zip(listing.signals, listing.keys, listing.derivatives, strict=True):
            distinct[key, order + recorded_derivative(config)] = config, signal
    spectra = (_spectrum(config, signal, order) for (_, order), (config, signal) in distinct.items())
    return max(spectra, key=lambda spectrum: spectrum.top)


def _spectrum(config: Config, signal: Signal, derivative: int) -> Spectrum:
    """Return the spectrum of that time `derivative` of a signal, as far as the output keeps it."""
    frequencies, above = signal.energy_fractions(config.output.low_pass)
    middles = np.pi * (frequencies[1:] + frequencies[:-1])
    derivative -= signal.ends_on_offset()  # such a signal is measured by its rate
    slowest = np.pi / max(config.time.end - signal.function.start, 1e-300)
    power = (-np.diff(above)).clip(0) * np.maximum(middles, min(slowest, middles[-1])) ** (2 * derivative)
    if config.output.interval and config.receivers:
        power[1:] *= middles[1:] < np.pi / config.output.interval
    rising = np.cumsum(power) / power.sum()
    low, high = middles[np.searchsorted(rising, [1e-3, 1 - 1e-10])]
    low = min(low, max(middles[np.argmax(above[1:] < 0.5)] / 2, high / 1e3))  # a filter may keep only that much
    bins = np.searchsorted(np.geomspace(low, high, BINS), middles)
    sums = np.bincount(bins, power)
    filled = sums > 0
    return Spectrum(np.bincount(bins, power * middles)[filled] / sums[filled], sums[filled] / sums.sum(), signal)
