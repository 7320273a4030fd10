"""The step, the span of the run, the record's time axis, and the source series to inject."""

import math
from dataclasses import dataclass

import numpy as np

from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.config.schema import Config
from sem.signal.dispersion import TraceCorrection, correction_helps, look_ahead, source_band, source_margin, warp_source
from sem.signal.resampling import Resampler

MOST_STEPS = 100_000_000
AT_REST = 0.01
"""The share of its peak that a source may have reached before a given start."""


@dataclass(frozen=True, eq=False)
class Clock:
    start: float
    step: float
    interval: float
    """Between the record's samples."""
    samples: int
    last_step: int
    """The last step within the span that was asked for."""
    steps: int
    """All steps, with those that filters need to get the record's end right."""
    corrected: bool
    """Whether time dispersion is removed from the traces."""
    band: float
    """The sources' highest frequency, in radians per step."""
    low_pass: float | None
    amplitudes: Array
    """[step, signal]."""

    @property
    def times(self) -> Array:
        return self.start + self.interval * np.arange(self.samples)

    def filters(self, derivative: int) -> list[TraceCorrection | Resampler]:
        """What turns a quantity at every step into the record, in order."""
        resampler = _resampler(self.step, self.interval, self.low_pass, self.band)
        if not self.corrected:
            return [resampler]
        return [TraceCorrection(resampler.inputs_needed(self.samples), derivative, self.band), resampler]

    def every(self, interval: float) -> list[int]:
        """The steps nearest to the multiples of `interval`."""
        if interval <= self.step:
            return list(range(self.last_step + 1))
        first, last = self.start / interval, (self.start + (self.last_step + 1) * self.step) / interval
        multiples = np.arange(math.ceil(first - 1e-6), math.floor(last) + 1) * interval
        steps = np.unique(np.round((multiples - self.start) / self.step).astype(int))
        return steps[(steps >= 0) & (steps <= self.last_step)].tolist() or [self.last_step]


def earliest_time(config: Config, signals: list[Signal]) -> float:
    """The given start, checked, or else one at which every source is still at rest."""
    start, end = config.time.start, config.time.end
    for signal in signals:
        place = ("sources", signal.source, "time_function")
        if signal.start >= end:
            raise config.error(place, f"it begins at {signal.start:.6g} s, after the run's end at {end:.6g} s")
        if start != "auto" and start > signal.start:
            first, step, samples = signal.whole()
            earlier = np.append(samples[: math.floor((start - first) / step) + 1], signal.sample(start, step, 1))
            missed = min(1, np.abs(earlier).max() / np.abs(samples).max())
            if missed > AT_REST:
                raise config.error(
                    ("time", "start"),
                    f"by {start:.6g} s, sources[{signal.source}] has already reached {missed:.0%} of its peak. "
                    f"Start at {signal.start:.3g} s or earlier, leave start out, or give the source a delay.",
                )
    return min(0.0, *(signal.start for signal in signals)) if start == "auto" else start


def set_clock(config: Config, signals: list[Signal], start: float, step: float) -> Clock:
    interval = config.output.interval or step
    if config.time.start == "auto":
        start = math.floor(start / interval) * interval  # so that time zero is a sample
    span = config.time.end - start
    if span / min(step, interval) > MOST_STEPS:
        cause = f"{span:.6g} s in steps of {min(step, interval):.3g} s is more than the limit of {MOST_STEPS:,}"
        raise config.error(("time", "end"), cause)
    samples = math.ceil(span / interval - 1e-6) + 1
    last_step = math.floor(span / step + 1e-6)
    low_pass, wanted = config.output.low_pass, config.time.dispersion_correction

    def series(count: int) -> Array:
        return np.array([signal.sample(start, step, count) for signal in signals])

    # The filters look past the end, so a source that begins there counts too.
    longest = Resampler(step, interval, low_pass).inputs_needed(samples)
    amplitudes = series(longest + source_margin(longest))
    band = source_band(amplitudes)
    steps = max(_resampler(step, interval, low_pass, band).inputs_needed(samples), last_step + 1)
    corrected = bool(config.receivers) and (correction_helps(amplitudes) if wanted == "auto" else wanted)
    if corrected:
        steps += look_ahead(steps)
        amplitudes = warp_source(series(steps + source_margin(steps)))
    return Clock(start, step, interval, samples, last_step, steps, corrected, band, low_pass, amplitudes[:, :steps].T)


def _resampler(step: float, interval: float, low_pass: float | None, band: float) -> Resampler:
    return Resampler(step, interval, low_pass, band / (2 * math.pi * step))
