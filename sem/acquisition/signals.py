"""The distinct signals that the sources send: time functions with their low-pass."""

import math
from dataclasses import dataclass

import numpy as np

from sem.acquisition.time_functions import TimeFunction, time_function
from sem.arrays import Array
from sem.config.schema import Config
from sem.signal.resampling import low_pass, low_pass_reach

MOST_SAMPLES = 2**22


@dataclass(frozen=True)
class Signal:
    function: TimeFunction
    corner: float | None
    source: int
    """The first source that sends it."""

    @property
    def reach(self) -> float:
        return low_pass_reach(self.corner) if self.corner else 0.0

    @property
    def start(self) -> float:
        return self.function.start - self.reach

    def sample(self, start: float, step: float, count: int) -> Array:
        if not self.corner:
            return self.function(start + step * np.arange(count))
        # Filter where the function is well sampled, so that nothing folds into the band that passes.
        finer = min(math.ceil(step / self.function.resolution), max(1, MOST_SAMPLES // count))
        margin = math.ceil(self.reach / step)
        times = start + step * (np.arange((count + 2 * margin) * finer) / finer - margin)
        return low_pass(self.function(times), step / finer, self.corner)[::finer][margin : margin + count]

    def whole(self, extra_reach: float = 0.0) -> tuple[float, float, Array]:
        """The start, the interval and the samples of all that happens."""
        start, end = self.start - extra_reach, self.function.end + self.reach + extra_reach
        step = max(self.function.resolution, (end - start) / MOST_SAMPLES)
        return start, step, self.sample(start, step, math.ceil((end - start) / step) + 2)

    def energy_shares(self, trace_corner: float | None) -> tuple[Array, Array]:
        """Frequencies, and the share of the energy above each. A signal that ends on an offset counts by its rate."""
        _, step, samples = self.whole(low_pass_reach(trace_corner) if trace_corner else 0.0)
        if trace_corner:
            samples = low_pass(samples, step, trace_corner)
        if abs(samples[-1]) > 1e-3 * np.abs(samples).max():
            samples = np.diff(samples)
        size = max(4096, 2 * len(samples))
        power = np.abs(np.fft.rfft(samples / np.abs(samples).max(), size)) ** 2
        above = np.cumsum(power[::-1])[::-1] - power / 2
        return np.fft.rfftfreq(size, step), above / above[0]


def list_signals(config: Config) -> tuple[list[Signal], Array]:
    """The signals, and each source's index among them."""
    first: dict[object, int] = {}
    owners = [first.setdefault((s.time_function, s.low_pass), index) for index, s in enumerate(config.sources)]
    sources, columns = np.unique(owners, return_inverse=True)
    return [Signal(time_function(config, n), config.sources[n].low_pass, n) for n in sources.tolist()], columns
