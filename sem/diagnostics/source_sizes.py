"""Report how large each source is and how long it lasts, so that a wrong unit shows before the run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sem.acquisition.signals import Signal
from sem.acquisition.sources import FiniteFault
from sem.arrays import Array, in_pieces, ranges
from sem.config.schema import Source
from sem.discretization.interpolation import sites_in
from sem.equations.elastic import Elastic
from sem.io.acquisition.mechanisms import magnitude_of, scalar_moment
from sem.io.acquisition.records import Rupture
from sem.placement.finite_faults import moments_per_slip, reads_model
from sem.placement.points import Points
from sem.runtime.simulation import Simulation
from sem.text import MAX_NAMES, counted, span

DURATION_FRACTIONS = 0.01, 0.99
"""A source lasts from the first to the second of these fractions of the total variation of its time function.

For a catalogue's source, that is twice its half duration.
"""
_UNITS = {"moment": "N m", "force": "N", "pressure": "Pa m"}
_TIME_BINS = 4096
_TERMS_AT_ONCE = 4096


@dataclass(frozen=True)
class SourceSize:
    """The size of one point source or finite fault, and its duration in s."""

    entry: int
    """This is the source's index under `sources` in the configuration."""
    label: str
    """This says where the source stands in its file, if it comes from one."""
    quantity: Literal["moment", "force", "pressure"]
    size: float
    """This is the largest scalar moment, force or pressure that the source reaches, before any low-pass filter."""
    unit: str
    magnitude: float | None
    """This is the moment magnitude Mw, which only a moment in 3-D has."""
    duration: float
    time_function_peak: float = 1.0
    """The time function reaches this absolute value, so `size` is this times the size that the user stated."""
    subfaults: int = 0
    """This many subfaults slip, if the source is a finite fault."""

    def __str__(self) -> str:
        text = f"{self.quantity} {self.size:.3g} {self.unit}"
        if not math.isclose(self.time_function_peak, 1, rel_tol=0.005):
            text += f" ({self.size / self.time_function_peak:.3g} times a peak of {self.time_function_peak:.3g})"
        if self.magnitude is not None:
            text += f", Mw {self.magnitude:.2f}"
        text += f", duration {self.duration:.3g} s"
        return f"{text}, on {counted(self.subfaults, 'subfault')}" if self.subfaults else text


def source_sizes(simulation: Simulation) -> list[SourceSize]:
    """Return the size of each source, in the order of the configuration. All ranks must call this together."""
    forcing = simulation.forcing
    dimension = simulation.config.dimension
    sources = forcing.sources
    shapes = {column: _peak_and_duration(forcing.signals[column]) for column in set(forcing.columns.tolist())}
    points = zip(
        sources.points, sources.given_positions.entries.tolist(), sources.labels, forcing.columns.tolist(), strict=True
    )
    sizes = [_point_size(point, entry, label, *shapes[column], dimension) for point, entry, label, column in points]
    faults = zip(sources.faults, forcing.points[1:], strict=True)
    sizes += [_fault_size(simulation, fault, fault_points) for fault, fault_points in faults]
    return sorted(sizes, key=lambda size: size.entry)


def sizes_text(sizes: Sequence[SourceSize]) -> str:
    """Return a line for each source if there are few. Many are summed by configuration entry, or else all together."""
    if len(sizes) <= MAX_NAMES:
        return "\n".join([f"{_name(size)}: {size}" for size in sizes] + _totals(sizes))
    entries: dict[int, list[SourceSize]] = {}
    for size in sizes:
        entries.setdefault(size.entry, []).append(size)
    lines = []
    if 1 < len(entries) <= MAX_NAMES:
        lines = [f"sources[{entry}]: {summed_text(group)}" for entry, group in entries.items()] + _totals(sizes)
    return "\n".join([*(lines or [summed_text(sizes)]), "sem check --json lists each"])


def _name(size: SourceSize) -> str:
    return f"sources[{size.entry}], {size.label}" if size.label else f"sources[{size.entry}]"


def summed_text(sizes: Sequence[SourceSize]) -> str:
    """Return text that gives the total and the range of the sources' moments, forces and pressures."""
    if len(sizes) == 1:
        return str(sizes[0])
    lines = []
    for quantity in _UNITS:
        if group := [size for size in sizes if size.quantity == quantity]:
            values, durations = [size.size for size in group], [size.duration for size in group]
            extremes = f"each {min(values):.3g} to {max(values):.3g} {group[0].unit}"
            if magnitudes := [size.magnitude for size in group if size.magnitude is not None]:
                extremes += f", Mw {min(magnitudes):.2f} to {max(magnitudes):.2f}"
            lines.append(f"{counted(len(group), 'source')} with {_total(group)}")
            lines.append(f"{extremes}, duration {span(min(durations), max(durations), digits=3)} s")
    return "\n".join(lines)


def _totals(sizes: Sequence[SourceSize]) -> list[str]:
    moments = [size for size in sizes if size.quantity == "moment"]
    return [_total(moments)] if len(moments) > 1 else []


def _total(sizes: Sequence[SourceSize]) -> str:
    total = sum(size.size for size in sizes)
    text = f"a total {sizes[0].quantity} of {total:.3g} {sizes[0].unit}"
    return text if sizes[0].magnitude is None else f"{text}, Mw {magnitude_of(total):.2f}"


def _point_size(source: Source, entry: int, label: str, peak: float, duration: float, dimension: int) -> SourceSize:
    quantity: Literal["moment", "force", "pressure"]
    if source.moment_tensor:
        quantity = "moment"
        stated = scalar_moment(dict(source.moment_tensor))
    elif source.force:
        quantity = "force"
        stated = math.hypot(*source.force)
    else:
        quantity = "pressure"
        stated = abs(source.pressure or 0.0)
    unit = _UNITS[quantity] if dimension == 3 else f"{_UNITS[quantity]} per metre"
    magnitude = magnitude_of(stated * peak) if quantity == "moment" and dimension == 3 else None
    return SourceSize(entry, label, quantity, stated * peak, unit, magnitude, duration, peak)


def _peak_and_duration(signal: Signal) -> tuple[float, float]:
    """Return the absolute peak of a source time function, and its duration in s.

    Both are taken before the low-pass filter, which removes short periods but no moment.
    """
    function = signal.function
    half = math.ceil(np.clip((function.end - function.start) / function.resolution / 2, 200, 2**20))
    times = np.linspace(function.start, function.end, 2 * half + 1)  # the middle is a pulse's peak
    values = function(times)
    return float(np.abs(values).max()), _duration(times, np.abs(np.diff(values)))


def _duration(times: Array, changes: Array) -> float:
    """Return the time between the `DURATION_FRACTIONS` of the sum of `changes`, each between two `times`."""
    cumulative = np.append(0, np.cumsum(changes))
    first, last = np.interp(np.multiply(DURATION_FRACTIONS, cumulative[-1]), cumulative, times)
    return float(last - first)


def _fault_size(simulation: Simulation, fault: FiniteFault, points: Points) -> SourceSize:
    rupture = fault.rupture
    per_slip = _scalar_moments_per_slip(simulation, rupture, points)
    slips = np.add.reduceat(rupture.rates, rupture.offsets[:-1]) * rupture.intervals
    # The terms of one subfault are at right angles to each other, and have its line as their label.
    _, subfault = np.unique(rupture.where.labels, return_inverse=True)
    moments = np.sqrt(np.bincount(subfault, (per_slip * slips) ** 2))
    moment = float(moments.sum())
    duration = _rupture_duration(rupture, per_slip)
    label = str(simulation.config.sources[fault.entry].file)
    magnitude = magnitude_of(moment) if moment else None
    return SourceSize(fault.entry, label, "moment", moment, _UNITS["moment"], magnitude, duration, 1.0, len(moments))


def _scalar_moments_per_slip(simulation: Simulation, rupture: Rupture, points: Points) -> Array:
    """Return each term's scalar moment per metre of slip, in N, with the rigidity that the run uses."""
    if not reads_model(rupture):
        return rupture.rigidity * rupture.areas
    sites = sites_in(simulation.problem, Elastic.name, points.location, points.in_fluid)

    def speeds(cells: Array) -> Array:
        distinct, places = np.unique(cells, return_inverse=True)
        return np.array(np.broadcast_arrays(*sites.field.physics.model.sample(distinct)))[:, places]

    # A cell at the edge of a partition is held by several ranks, and must count once.
    is_local = sites.field.has_cell[points.location.cell] & ~simulation.problem.domain.model.fluid[points.location.cell]
    weights = sites.fractions / simulation.ranks.allreduce(is_local.astype(np.int64))[is_local]
    terms = sites.points[sites.site]
    per_slip = np.zeros(len(rupture.areas))
    if len(terms):
        tensors = moments_per_slip(rupture, terms, None, sites.at_hits(speeds))
        np.add.at(per_slip, terms, weights * np.linalg.norm(tensors, axis=(1, 2)) / math.sqrt(2))
    return np.asarray(simulation.ranks.allreduce(per_slip))


def _rupture_duration(rupture: Rupture, per_slip: Array) -> float:
    """Return a rupture's duration in s, from the moment rate of the whole fault.

    Each sample of a slip rate holds for one interval around its time.
    """
    counts = np.diff(rupture.offsets)
    starts = rupture.starts - rupture.intervals / 2
    times = np.linspace(starts.min(), (starts + counts * rupture.intervals).max(), _TIME_BINS + 1)

    def jumps(terms: slice) -> Array:
        """Return the changes in the moment rate that these terms cause at each time."""
        term = np.repeat(np.arange(terms.start, terms.stop), counts[terms])
        samples = ranges(rupture.offsets[terms], counts[terms])
        rates = np.abs(rupture.rates[samples]) * per_slip[term]
        intervals = rupture.intervals[term]
        begins = starts[term] + (samples - rupture.offsets[term]) * intervals
        changes = np.zeros(len(times) + 1)
        for sign, at in ((1, begins), (-1, begins + intervals)):
            bins, fraction = np.divmod(np.clip((at - times[0]) / (times[1] - times[0]), 0, _TIME_BINS), 1)
            changes += sign * np.bincount(bins.astype(np.int64), rates * (1 - fraction), len(changes))
            changes += sign * np.bincount(bins.astype(np.int64) + 1, rates * fraction, len(changes))
        return changes

    moment_rate = np.cumsum(np.sum(in_pieces(jumps, len(counts), _TERMS_AT_ONCE), axis=0))
    return _duration(times, np.maximum(moment_rate[:_TIME_BINS], 0))
