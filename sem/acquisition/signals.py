"""The distinct signals that the sources send: time functions with their low-pass."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sem.acquisition.sources import Sources
from sem.acquisition.time_functions import TimeFunction, time_function
from sem.arrays import Array
from sem.config.places import Place
from sem.config.schema import Config
from sem.signal.resampling import low_pass, low_pass_reach

MAX_SAMPLES = 2**22


@dataclass(frozen=True)
class Signal:
    """A source time function, with the corner frequency in Hz of its low-pass filter, if it has one."""

    function: TimeFunction
    corner: float | None
    source: int
    """The index of the first of the configuration's sources that sends this signal."""
    is_pressure: bool = False
    """Whether it drives a pressure source, and so is the second time derivative of what is injected."""

    def place(self, config: Config) -> Place:
        """Return the configuration key that an error about this signal should name."""
        return "sources", self.source, "file" if config.sources[self.source].file else "time_function"

    @property
    def reach(self) -> float:
        """The time in s by which the low-pass filter extends the signal at each end."""
        return low_pass_reach(self.corner) if self.corner else 0.0

    @property
    def start(self) -> float:
        return self.function.start - self.reach

    def fit_for(self, step: float) -> "Signal":
        """Return the signal, with an anti-aliasing filter if it is too sharp for the time step.

        Periods of five steps and more still pass untouched.
        """
        if self.function.resolution >= step:
            return self
        return replace(self, corner=min(self.corner or math.inf, 0.4 / step))

    def sample(self, start: float, step: float, count: int) -> Array:
        """Return `count` samples of the filtered signal, `step` seconds apart from the time `start`."""
        samples = self.function(start + step * np.arange(count))
        if self.corner:
            # Filter where the function is well sampled, so that nothing aliases into the passband.
            first = math.floor((self.start - start) / step)
            last = min(math.ceil((self.function.end + self.reach - start) / step), count + math.ceil(self.reach / step))
            if max(first, 0) < min(last, count):
                oversampling = min(
                    math.ceil(step / self.function.resolution), max(1, 2 * MAX_SAMPLES // (last - first))
                )
                times = start + step * (first + np.arange((last - first) * oversampling) / oversampling)
                filtered = low_pass(self.function(times), step / oversampling, self.corner)[::oversampling]
                samples[max(first, 0) : last] = filtered[max(-first, 0) : count - first]
        return samples

    def whole(self, extra_reach: float = 0.0) -> tuple[float, float, Array]:
        """Return the start time, the sampling interval and the samples of the whole signal.

        `extra_reach` adds that many seconds at each end.
        """
        start = self.start - extra_reach
        end = self.function.end + self.reach + extra_reach
        step = max(self.function.resolution, (end - start) / MAX_SAMPLES)
        return start, step, self.sample(start, step, math.ceil((end - start) / step) + 2)

    def ends_on_offset(self) -> bool:
        """Return whether the signal ends at more than 0.1% of its peak, as a step does."""
        return _ends_on_offset(self.whole()[2])

    def energy_fractions(self, trace_corner: float | None) -> tuple[Array, Array]:
        """Return frequencies in Hz, and the fraction of the signal's energy above each.

        A signal that ends on an offset is measured by its time derivative.
        """
        _, step, samples = self.whole(low_pass_reach(trace_corner) if trace_corner else 0.0)
        if trace_corner:
            samples = low_pass(samples, step, trace_corner)
        if _ends_on_offset(samples):
            samples = np.diff(samples)
        size = max(4096, 2 * len(samples))
        power = np.abs(np.fft.rfft(samples / np.abs(samples).max(), size)) ** 2
        above = np.cumsum(power[::-1])[::-1] - power / 2
        return np.fft.rfftfreq(size, step), above / above[0]


def _ends_on_offset(samples: Array) -> bool:
    return bool(abs(samples[-1]) > 1e-3 * np.abs(samples).max())


def list_signals(config: Config, sources: Sources) -> tuple[list[Signal], Array]:
    """Return the distinct signals of the point sources, and each source's index among them."""
    first_source_of: dict[object, int] = {}
    keys = ((point.time_function, point.low_pass, bool(point.pressure)) for point in sources.points)
    owners, columns = np.unique(
        [first_source_of.setdefault(key, index) for index, key in enumerate(keys)], return_inverse=True
    )
    signals = []
    for index in owners.tolist():
        point = sources.points[index]
        entry = int(sources.given_positions.entries[index])
        signals.append(
            Signal(time_function(config, entry, point.time_function), point.low_pass, entry, bool(point.pressure))
        )
    for signal in signals:
        check_filter(config, signal, signal.corner, ("sources", signal.source, "low_pass"))
        check_filter(config, signal, config.output.low_pass, ("output", "low_pass"))
        if signal.is_pressure and signal.ends_on_offset():
            cause = "it ends on an offset, and a lasting pressure would speed the fluid up for ever; end it at zero"
            raise config.error(signal.place(config), cause)
    return signals, columns


def check_filter(config: Config, signal: Signal, corner: float | None, place: tuple[str | int, ...]) -> None:
    """Refuse a filter so much longer than the signal that one grid of samples cannot hold both."""
    duration = signal.function.end - signal.function.start
    if corner and low_pass_reach(corner) / duration > MAX_SAMPLES / 100:
        cause = f"sources[{signal.source}] lasts {duration:.3g} s, too briefly for a filter at {corner:.3g} Hz"
        raise config.error(place, f"{cause}; make the source longer")
