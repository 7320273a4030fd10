"""The time axes of the run and of its record, and the source time functions as they are injected."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sem.acquisition.signals import Signal, check_filter
from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.signal.dispersion import (
    BAND_EDGE,
    TraceCorrection,
    correction_helps,
    look_ahead,
    motion_bands,
    source_band,
    source_margin,
    warp_source,
)
from sem.signal.field_correction import AsStepped, FieldCorrection, edge_against_rounding, kernel_reach
from sem.signal.resampling import PASS_BAND, LowPass, Resampler, Trimming, sampling_filter

MAX_STEPS = 100_000_000
MAX_MISSED = 0.01
"""The fraction of its peak that a source may have reached before a given start time."""
SIGNALS_AT_ONCE = 64
NARROWEST_BAND = 0.04
"""The lowest corner of the filter against rounding noise, in radians per step.

A narrower filter would cost more steps, and remove little more noise.
"""


@dataclass(frozen=True, eq=False)
class Blend:
    """Many time histories, such as those of a finite fault, written as weighted sums of a few signals."""

    signals: list[Signal]
    weights: list[Array]
    """One matrix [signal, history] for each group. The groups take consecutive signals and give consecutive histories.
    """


@dataclass(frozen=True, eq=False)
class FirstFormat:
    """The state of a run that release 0.1.0 began, and left in a checkpoint of format 1.

    The run continues as it began: the output filter acts on the traces alone, and only they can be corrected for time
    dispersion.
    """

    corrected: bool
    step: int
    """The step of its last checkpoint in that format. All output before this step was complete."""


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The steps of a run, the samples of its record, and the sources' values at each step. Times are in seconds."""

    start: float
    """The time of step 0."""
    first_time: float
    """The time of the record's first sample. It is later than `start` if filtered sources need a lead-in."""
    step: float
    interval: float
    """The time between the record's samples."""
    samples: int
    last_step: int
    """The last step within the span that was asked for."""
    steps: int
    """The number of steps, including those that the filters need beyond the record's end."""
    corrected: bool
    """Whether the sources get the forward time-dispersion transform, so that the output can get the inverse one."""
    quiet: int
    """The number of steps before any source begins.

    The dispersion correction counts time from there, so that it changes the sources least.
    """
    band: float
    """The sources' highest frequency, in radians per step."""
    motion_bands: Array
    """The highest frequency that matters in displacement, in velocity and in acceleration, in radians per step."""
    acceleration_edge: float
    """The `FieldCorrection.edge` of maps of acceleration or pressure."""
    source_filter: LowPass | None
    """The low-pass filter on the sources. The equations are linear, so it filters all output alike."""
    trace_filter: float | LowPass | None
    """The low-pass filter, or its corner in Hz, that the traces' `Resampler` is given."""
    first_format: FirstFormat | None
    amplitudes: Array
    """The injected source time functions [step, signal], each divided by its entry of `peaks`."""
    peaks: Array
    blend: Blend | None
    blended: Array
    """The injected signals of the blend, as [step, signal]. They are not divided by their peaks."""

    def drive(self, start: int, stop: int) -> Array:
        """Return the loads' time histories [step, history] in a range of steps: `amplitudes`, then the blend's sums."""
        if not self.blend:
            return self.amplitudes[start:stop]
        blends = (group[start:stop] @ weights for group, weights in zip(self.groups, self.blend.weights, strict=True))
        return np.hstack([self.amplitudes[start:stop], *blends])

    @cached_property
    def signals(self) -> Array:
        """The `amplitudes` followed by the signals that the blend is made of, as [step, signal]."""
        return np.hstack([self.amplitudes, self.blended])

    def by_signal(self, values: Array) -> Array:
        """Apply the transpose of the blend, from [..., history] as in `drive` to [..., signal] as in `signals`."""
        blends = self.blend.weights if self.blend else []
        counts = [len(self.peaks), *(weights.shape[1] for weights in blends)]
        plain, *groups = np.split(values, np.cumsum(counts)[:-1], axis=-1)
        unblended = [group @ weights.T for group, weights in zip(groups, blends, strict=True)]
        return np.concatenate([plain, *unblended], axis=-1)

    @property
    def groups(self) -> list[Array]:
        """The columns of `blended`, split into the groups of the blend."""
        if not self.blend:
            return []
        counts = [len(weights) for weights in self.blend.weights[:-1]]
        return np.hsplit(self.blended, np.cumsum(counts, dtype=int))

    def injected(self, signals: list[Signal]) -> Array:
        """Return any signals as they would be injected: [step, signal], in float64 and not divided by their peaks."""
        fitted = [signal.fit_for(self.step) for signal in signals]
        grid = _Grid(self.start, self.step, self.quiet, self.source_filter)
        values = grid.injected(fitted, self.steps, self.corrected)
        return np.pad(values.T, ((self.quiet, 0), (0, 0)))

    @property
    def times(self) -> Array:
        """The times of the record's samples."""
        return self.first_time + self.interval * np.arange(self.samples)

    @property
    def first_step(self) -> int:
        """The first step within the span that was asked for."""
        return math.ceil((self.first_time - self.start) / self.step - 1e-6)

    def filters(self, derivative: int, block: int = 0) -> list[TraceCorrection | Resampler | Trimming]:
        """Return the stages, in order, that convert a quantity at every step into the record.

        The quantity is this `derivative` in time of the field, and `block` steps may be taken at once.
        """
        resampler = _resampler(self.step, self.interval, self.trace_filter, self.band)
        lead_in = round((self.first_time - self.start) / self.interval)
        stages: list[TraceCorrection | Resampler | Trimming] = [resampler]
        if self.corrected:
            steps = resampler.inputs_needed(lead_in + self.samples)
            stages.insert(0, TraceCorrection(steps, derivative, self.band, self.quiet, block))
        if lead_in:
            stages.append(Trimming(lead_in))
        return stages

    def field_sampling(self, derivative: int, resolved: float, map_points: float) -> FieldCorrection | AsStepped:
        """Return how maps sample the field in time so that they agree with the traces.

        The maps need time derivatives up to the order `derivative`. The mesh resolves frequencies up to `resolved` Hz.
        """
        if not self.corrected or self.first_format:
            return AsStepped()
        frequencies = float(self.motion_bands[derivative]), 2 * math.pi * resolved * self.step
        edge = self.acceleration_edge if derivative == 2 else BAND_EDGE
        return FieldCorrection.design(self.quiet, self.steps, *frequencies, map_points, edge)

    def every(self, interval: float) -> list[int]:
        """Return the steps nearest to the multiples of `interval` seconds, within the span that was asked for."""
        if interval <= self.step:
            return list(range(self.first_step, self.last_step + 1)) or [self.last_step]
        first = self.first_time / interval
        last = (self.start + (self.last_step + 1) * self.step) / interval
        multiples = np.arange(math.ceil(first - 1e-6), math.floor(last) + 1) * interval
        steps = np.unique(np.round((multiples - self.start) / self.step).astype(int).clip(max=self.last_step))
        return steps[steps >= 0].tolist() or [self.last_step]


def round_down(step: float, finer: int = 1) -> float:
    """Round a step down by up to 2% / `finer`, so that devices whose estimates differ by rounding agree."""
    decade = 10.0 ** math.floor(math.log10(step))
    unit = decade * (0.02 if step < 2 * decade else 0.05 if step < 5 * decade else 0.1) / finer
    return float(f"{math.floor(step / unit) * unit:.4g}")


def earliest_time(config: Config, signals: list[Signal]) -> float:
    """Return the given start time after checking it, or else a time at which every source is still at rest."""
    start, end = config.time.start, config.time.end
    for signal in signals:
        place = signal.place(config)
        if signal.start >= end:
            cause = f"it begins at {signal.start:.6g} s, after the run's end at {end:.6g} s"
            if place[2] == "file":
                cause += ". All events of a run share one clock, so run those of other dates apart"
            raise config.error(place, cause)
        if start != "auto" and start > signal.start:
            first, step, samples = signal.whole()
            earlier = np.append(samples[: math.floor((start - first) / step) + 1], signal.sample(start, step, 1))
            missed = min(1, np.abs(earlier).max() / np.abs(samples).max())
            if missed > MAX_MISSED:
                raise config.error(
                    ("time", "start"),
                    f"by {start:.6g} s, sources[{signal.source}] has already reached {missed:.0%} of its peak. "
                    f"Start at {signal.start:.3g} s or earlier, leave start out, or give the source a delay.",
                )
    return min(0.0, *(signal.start for signal in signals)) if start == "auto" else start


def make_time_axis(
    config: Config,
    signals: list[Signal],
    step: float,
    blend: Blend | None = None,
    first_format: FirstFormat | None = None,
) -> TimeAxis:
    """Lay out the steps and the record for a time step in seconds, and compute the source series to inject.

    Snapshots, PGD/PGV/PGA and energy can add steps at the end. They change nothing else, and so no trace.
    """
    interval = config.output.interval or step
    low_pass = config.output.low_pass
    fitted = [signal.fit_for(step) for signal in signals]
    for signal in fitted:
        check_filter(config, signal, signal.corner, signal.place(config))
    # The forward time-dispersion transform gives a sharp source a precursor.
    onset = min(signal.start - step * look_ahead(1) * (signal.function.resolution < step) for signal in fitted)
    first_time = earliest_time(config, fitted)
    if config.time.start == "auto":
        first_time = math.floor(min(first_time, onset) / interval) * interval  # so that time zero is a sample
    span = config.time.end - first_time
    reach = Resampler(step, interval, low_pass).reach
    if (span + reach) / min(step, interval) > MAX_STEPS:
        place = ("time", "end") if span > reach else ("output", "low_pass" if low_pass else "interval")
        cause = f"{span + reach:.6g} s in steps of {min(step, interval):.3g} s is more than the limit of {MAX_STEPS:,}"
        raise config.error(place, cause)
    samples = math.ceil(span / interval - 1e-6) + 1

    # The filters look past the end, so a source that begins there counts too.
    horizon = config.time.end + interval + reach
    grid = _Grid.beginning(first_time, step, onset, config.time.end, None)
    band, bands, helps = grid.survey(fitted, horizon)
    lead_in = 0
    output_filter = sampling_filter(step, interval, low_pass)
    narrows = output_filter.stops < 0.5 / step and 2 * math.pi * output_filter.passes * step < band
    if narrows and not first_format:
        # The filter has zero phase, so the sources now begin earlier.
        onset = max(onset, first_time) - output_filter.reach
        lead_in = max(0, math.ceil((first_time - onset) / interval))
        grid = _Grid.beginning(first_time - lead_in * interval, step, onset, config.time.end, output_filter)
        band, bands, helps = grid.survey(fitted, horizon)
        band = min(band, 2 * math.pi * output_filter.stops * step)
        trace_filter = _for_filtered_sources(config, output_filter.stops, step, interval)
    else:
        trace_filter = low_pass or _against_rounding(config, band, step)

    asked = config.time.dispersion_correction
    corrected = first_format.corrected if first_format else asked is True or (asked == "auto" and helps)
    last_step = math.floor((config.time.end - grid.start) / step + 1e-6)
    steps = max(_resampler(step, interval, trace_filter, band).inputs_needed(lead_in + samples), last_step + 1)
    if corrected:
        steps += look_ahead(steps)
    bands = np.minimum(bands, band)
    edge = edge_against_rounding(bands[2])
    # The sources are always computed for as many steps as maps of acceleration or pressure would need, so that their
    # rounding does not depend on whether those are asked for.
    longest = max(steps, last_step + kernel_reach(last_step, edge)) if corrected and not first_format else steps
    if config.output.maps_second_differences:
        steps = longest
    fitted += blend.signals if blend else []
    amplitudes = np.zeros((longest, len(fitted)), config.solver.precision)

    def fill(some: slice) -> Array:
        values = grid.injected(fitted[some], longest, corrected)
        peaks = np.abs(values).max(axis=1)
        amplitudes[grid.quiet :, some] = values.T / np.where(peaks > 0, peaks, 1.0)
        return peaks

    peaks = np.concatenate(in_pieces(fill, len(fitted), SIGNALS_AT_ONCE))
    amplitudes, blended = np.hsplit(amplitudes[:steps], [len(signals)])
    peaks, sizes = np.split(peaks, [len(signals)])
    return TimeAxis(
        start=grid.start,
        first_time=first_time,
        step=step,
        interval=interval,
        samples=samples,
        last_step=last_step,
        steps=steps,
        corrected=corrected,
        quiet=grid.quiet,
        band=band,
        motion_bands=bands,
        acceleration_edge=edge,
        source_filter=grid.source_filter,
        trace_filter=trace_filter,
        first_format=first_format,
        amplitudes=amplitudes,
        peaks=peaks,
        blend=blend,
        blended=(blended * sizes).astype(blended.dtype),
    )


@dataclass(frozen=True)
class _Grid:
    """The times at which the sources are sampled, and their filter. The members are as in `TimeAxis`."""

    start: float
    step: float
    quiet: int
    source_filter: LowPass | None

    @classmethod
    def beginning(cls, start: float, step: float, onset: float, end: float, source_filter: LowPass | None) -> "_Grid":
        """Return the grid for sources that begin at the time `onset`."""
        quiet = min(math.floor((onset - start) / step), math.floor((end - start) / step + 1e-6))
        return cls(start, step, max(0, quiet), source_filter)

    def series(self, signals: list[Signal], steps: int) -> Array:
        """Return the filtered signals [signal, step after the quiet ones], with the margin that `warp_source` needs."""
        count = steps - self.quiet + source_margin(steps)
        beyond = math.ceil(self.source_filter.reach / self.step) if self.source_filter else 0
        values = np.array([s.sample(self.start + self.quiet * self.step, self.step, count + beyond) for s in signals])
        return self.source_filter.apply(values, self.step)[:, :count] if self.source_filter else values

    def survey(self, signals: list[Signal], until: float) -> tuple[float, Array, bool]:
        """Return the signals' `band` and `motion_bands`, and whether the dispersion correction helps them all."""

        def survey(some: slice) -> tuple[float, Array, bool]:
            true = self.series(signals[some], math.ceil((until - self.start) / self.step) + 1)
            return source_band(true), motion_bands(true), correction_helps(true)

        highest, bands, helps = zip(*in_pieces(survey, len(signals), SIGNALS_AT_ONCE), strict=True)
        return max(highest), np.max(bands, axis=0), all(helps)

    def injected(self, signals: list[Signal], steps: int, corrected: bool) -> Array:
        """Return the values to inject, as [signal, step after the quiet ones]."""
        series = self.series(signals, steps)
        values = (warp_source(series) if corrected else series)[:, : steps - self.quiet]
        # Two sums undo the second difference that makes a potential into a pressure.
        is_pressure = [signal.is_pressure for signal in signals]
        values[is_pressure] = self.step**2 * np.cumsum(
            np.cumsum(values[is_pressure], axis=1) - values[is_pressure], axis=1
        )
        return values


def _for_filtered_sources(config: Config, highest: float, step: float, interval: float) -> float | LowPass | None:
    """Return the traces' filter where the sources are already filtered.

    The traces hold nothing above `highest` Hz, so their own filter passes all of that and need not be sharp.
    """
    if corner := _against_rounding(config, 2 * math.pi * highest * step, step):
        return LowPass(highest, corner)
    if interval == step:
        return None
    passes = min(highest, PASS_BAND * 0.5 / step)
    return LowPass(passes, 1 / step - passes)


def _against_rounding(config: Config, band: float, step: float) -> float | None:
    """Return the corner in Hz of a low-pass filter against rounding noise, or None if none is needed.

    In float32, the second differences of slow waves are noisy. A filter far above the sources' band removes the noise.
    """
    noisy = config.solver.precision == "float32" and {"acceleration", "pressure"} & set(config.output.quantities)
    corner = max(2 * band, NARROWEST_BAND)
    return corner / (2 * math.pi * step) if noisy and config.receivers and corner < 4 * NARROWEST_BAND else None


def _resampler(step: float, interval: float, low_pass: float | LowPass | None, band: float) -> Resampler:
    return Resampler(step, interval, low_pass, band / (2 * math.pi * step))
