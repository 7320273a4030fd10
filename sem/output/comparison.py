"""Measure the misfits between the traces of two results."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline

from sem.arrays import Array, in_pieces
from sem.errors import InputError
from sem.output.loading import as_result
from sem.output.result import Result, require_two_samples
from sem.signal.misfit import misfit, time_frequency_misfits
from sem.signal.resampling import Resampler
from sem.text import listed, percent, table

SAME_TIME = 1e-5
"""Two samples count as simultaneous if they lie within this fraction of the sample interval."""
VALUES_PER_BLOCK = 2**22
RECEIVERS_AT_ONCE = 4


@dataclass(frozen=True)
class ReceiverMisfit:
    """The misfits of one receiver's traces a against its reference traces b, as fractions.

    `misfit` is ‖a − b‖ / ‖b‖ over all components. `envelope` and `phase` are the time-frequency misfits. Against a
    reference that is all zero the misfits are infinite, or zero if both are all zero.
    """

    name: str
    misfit: float
    envelope: float
    phase: float
    distance: float
    """This is the distance between the receiver's positions in the two results, in m."""
    reference_is_zero: bool


@dataclass(frozen=True)
class Comparison:
    """The misfits of a result against a reference, from `start` to `end` at samples `interval` apart, all in s."""

    result: str
    reference: str
    quantity: str
    start: float
    end: float
    interval: float
    receivers: list[ReceiverMisfit]
    only_in_result: list[str]
    only_in_reference: list[str]
    notes: list[str]

    @property
    def worst(self) -> ReceiverMisfit:
        """Return the receiver with the largest misfit. A misfit that is NaN counts as the largest."""
        return max(self.receivers, key=lambda entry: (math.isnan(entry.misfit), entry.misfit))

    def __str__(self) -> str:
        def shown(value: float) -> str:
            return percent(value) if math.isfinite(value) else "-"

        rows = [(entry.name, *map(shown, (entry.misfit, entry.envelope, entry.phase))) for entry in self.receivers]
        lines = [
            f"{self.result} against {self.reference}: {self.quantity} from {self.start:.6g} to {self.end:.6g} s",
            table([("receiver", "misfit", "envelope", "phase"), *rows]),
        ]
        finite = [entry for entry in self.receivers if math.isfinite(entry.misfit)]
        if len(finite) > 1:
            worst = max(finite, key=lambda entry: entry.misfit)
            median = np.median([entry.misfit for entry in finite])
            lines.append(
                f"The median misfit is {percent(median)}, the largest {percent(worst.misfit)} at {worst.name}."
            )
        return "\n".join([*lines, *self.notes])


def compare(
    a: str | Path | Result, b: str | Path | Result, quantity: str | None = None, components: str | None = None
) -> Comparison:
    """Return the misfits of `a` against the reference `b` at each receiver that both name.

    The traces are compared over the span of time that both cover. `quantity` is by default the first that both hold.
    `components` "rtz" compares the radial, transverse and vertical components.
    """
    a, b = as_result(a), as_result(b)
    if a.dimension != b.dimension:
        raise InputError(f"{a.label} is {a.dimension}-D and {b.label} is {b.dimension}-D, so they cannot be compared")
    if a.polarization != b.polarization:
        waves = (f"{result.label} holds {result.polarization.upper()} waves" for result in (a, b))
        raise InputError(f"{' and '.join(waves)}, so they cannot be compared")
    quantity = quantity or _shared_quantity(a, b)
    a, b = a.view(quantity, components), b.view(quantity, components)
    width = max(len(result.components(quantity)) for result in (a, b))  # refuses what either does not hold
    in_a, in_b = set(a.names), set(b.names)
    names = [name for name in a.names if name in in_b]
    if not names:
        holdings = (f"{result.label} has {listed(result.names) or 'none'}" for result in (a, b))
        raise InputError(f"no {a.noun} has the same name in both results: {'; '.join(holdings)}")
    times, interval = _common_times(a, b)

    rows_a, rows_b = a.indices(names), b.indices(names)
    positions_a, positions_b = a.positions[rows_a], b.positions[rows_b]
    distances = np.linalg.norm(positions_a - positions_b, axis=1)
    distances[distances <= 1e-12 * np.abs(positions_b).max()] = 0  # rounding along a line of receivers
    entries: list[ReceiverMisfit] = []
    block_size = max(1, VALUES_PER_BLOCK // (width * max(len(a.time), len(b.time))))
    for start in range(0, len(names), block_size):
        block = names[start : start + block_size]
        traces, references = (_sampled(result, quantity, block, times, interval) for result in (a, b))
        entries += _measure(block, traces, references, distances[start : start + block_size], interval)

    only_a = [name for name in a.names if name not in in_b]
    only_b = [name for name in b.names if name not in in_a]
    # Fluid and solid slide past each other at an interface, so one position can have two right answers.
    across = [a.names[one] for one, other in zip(rows_a, rows_b, strict=True) if a.media[one] != b.media[other]]
    notes = _time_notes(a, b, times, interval)
    if (a.crs is None) != (b.crs is None) and a.components(quantity)[0] in ("x", "xx"):
        notes.append("Only one result has a projection: its x and y are true east and north, the other's the mesh's.")
    if a.origin_time and b.origin_time and (gap := abs(a.origin_time - b.origin_time).total_seconds()):
        notes.append(f"The origin times differ by {gap:g} s. Each result's times count from its own.")
    findings = [
        (f"Only in {a.label}, so not compared", only_a),
        (f"Only in {b.label}, so not compared", only_b),
        ("At different positions", [f"{entry.name} ({entry.distance:.4g} m)" for entry in entries if entry.distance]),
        ("In the fluid in one result and in the solid in the other", across),
        (f"All zero in {b.label}, so without a scale", [entry.name for entry in entries if entry.reference_is_zero]),
        ("With values that are not numbers", [entry.name for entry in entries if math.isnan(entry.envelope)]),
    ]
    notes += [f"{finding}: {listed(affected)}." for finding, affected in findings if affected]
    return Comparison(
        a.label, b.label, quantity, float(times[0]), float(times[-1]), interval, entries, only_a, only_b, notes
    )


def _measure(names: list[str], a: Array, b: Array, distances: Array, interval: float) -> list[ReceiverMisfit]:
    """Return each receiver's misfits. The traces `a` and the reference `b` are [receiver, component, sample]."""

    def one(row: int) -> ReceiverMisfit:
        misfits = misfit(a[row], b[row]), *time_frequency_misfits(a[row], b[row], interval)
        return ReceiverMisfit(names[row], *misfits, float(distances[row]), not b[row].any())

    pieces = in_pieces(lambda piece: list(map(one, range(piece.start, piece.stop))), len(names), RECEIVERS_AT_ONCE)
    return [entry for piece in pieces for entry in piece]


def _shared_quantity(a: Result, b: Result) -> str:
    shared = [quantity for quantity in a.all_quantities if quantity in b.all_quantities]
    if shared:
        return next((name for name in shared if a.view(name).names and b.view(name).names), shared[0])
    holdings = (f"{result.label} holds {', '.join(result.all_quantities)}" for result in (a, b))
    raise InputError(f"the results have no quantity in common: {'; '.join(holdings)}")


def _common_times(a: Result, b: Result) -> tuple[Array, float]:
    """Return the coarser result's sample times within the span of both results, and their interval, in s."""
    for result in a, b:
        require_two_samples(result, "That is too few to compare.")
    coarser, finer = (a, b) if a.interval > b.interval else (b, a)
    margin = SAME_TIME * finer.interval
    times = coarser.time[(coarser.time >= finer.time[0] - margin) & (coarser.time <= finer.time[-1] + margin)]
    if len(times) < 2:
        spans = (f"{result.label} covers {result.time[0]:.6g} to {result.time[-1]:.6g} s" for result in (a, b))
        raise InputError(f"the results have no span of time in common: {'; '.join(spans)}")
    return times, coarser.interval


def _samples_at(result: Result, times: Array) -> slice | None:
    """Return the slice of the result's samples that lie at `times`, or None if no consecutive samples do."""
    first = int(np.abs(result.time - times[0]).argmin())
    window = slice(first, first + len(times))
    sample_times = result.time[window]
    return (
        window
        if len(sample_times) == len(times) and np.abs(sample_times - times).max() <= SAME_TIME * result.interval
        else None
    )


def _sampled(result: Result, quantity: str, names: list[str], times: Array, interval: float) -> Array:
    """Return the named receivers' traces at `times`, as [receiver, component, sample], resampled if need be."""
    traces = result.traces(quantity, names)
    step = result.interval
    if window := _samples_at(result, times):
        return traces[..., window]
    # A resampler's two grids start together, so first shift the samples, by a spline, onto one that starts at a
    # target time. Mirroring about both ends gives the filter something smooth to reach into.
    resampler = Resampler(step, interval)
    lead = math.ceil(resampler.reach / interval)
    grid = times[0] - lead * interval + step * np.arange(resampler.inputs_needed(lead + len(times)))
    margin = math.ceil(lead * interval / step) + 3
    padded = np.pad(traces.astype(np.float64), ((0, 0), (0, 0), (margin, margin)), "reflect", reflect_type="odd")
    known = result.time[0] + step * np.arange(-margin, len(result.time) + margin)
    shifted = make_interp_spline(known, padded, k=5, axis=-1, check_finite=False)(grid)
    return resampler.push(shifted)[..., lead : lead + len(times)]


def _time_notes(a: Result, b: Result, times: Array, interval: float) -> list[str]:
    notes = []
    for result, other in (a, b), (b, a):
        if result.unfinished:
            notes.append(result.unfinished)
        if not _samples_at(result, times):
            how = f"from {result.interval:g} s, with anti-aliasing, " if result.interval != interval else ""
            notes.append(f"{result.label} was resampled {how}onto the times of {other.label}, every {interval:g} s.")
        if max(times[0] - result.time[0], result.time[-1] - times[-1]) > 2 * interval:
            notes.append(f"{result.label} covers more: {result.time[0]:.6g} to {result.time[-1]:.6g} s.")
        if result.dispersion_corrected and not other.dispersion_corrected:
            notes.append(f"{result.label} is corrected for time dispersion, and {other.label} is not.")
    return notes
