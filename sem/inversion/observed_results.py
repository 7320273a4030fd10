"""Observations that are a result of sem, or an array on the synthetic record's own axes."""

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.inversion.observed_checks import check_positions, note_extras, refuse_missing
from sem.inversion.observed_samples import Samples
from sem.inversion.observed_units import given_scale
from sem.inversion.selection import TraceSelection
from sem.inversion.shot_layout import Layout
from sem.output.orientation import AS_RECORDED
from sem.output.result import Result

SAME_PLACE = 1e-3
"""The distance within which two sources count as being at the same place, in m."""


def from_result(result: Result, selection: TraceSelection) -> Samples:
    """Check a result of sem against the run, and bring its traces onto the synthetic record's times."""
    layout = selection.layout
    config = selection.layout.config
    label = result.label
    if result.unfinished:
        raise InputError(f"{result.unfinished} Finish it with `sem run --resume`.")
    if result.dimension != config.dimension:
        raise InputError(f"{label} is {result.dimension}-D, and this run is {config.dimension}-D")
    if result.polarization != config.polarization:
        waves = result.polarization.upper(), config.polarization.upper()
        raise InputError(f"{label} holds {waves[0]} waves, and this run has {waves[1]} waves")
    result = result.view(selection.quantity, AS_RECORDED)
    result.components(selection.quantity)  # refuses one that it does not hold
    if given_scale(selection) not in (None, 1):
        raise InputError(f"{label} is in {selection.units}, but the misfit's `units` say {selection.term.units}")
    present = set(result.names)
    refuse_missing(selection, label, [name for name in selection.names if name not in present], result.names)
    note_extras(selection, label, result.names)
    rows = np.arange(len(selection.rows))
    check_positions(selection, label, rows, result.positions[result.indices(selection.names)], result.source_centre)
    _check_shot(result, layout)

    shift = (
        (result.origin_time - layout.origin_time).total_seconds() if result.origin_time and layout.origin_time else 0
    )
    if shift:
        selection.note(f"Time zero of {label} is at {shift:g} s of this run; the two are aligned by their dates.")
    samples = Samples(selection, label)
    traces = result.traces(selection.quantity, selection.names)
    traces = selection.take_components(traces.astype(np.float64) if selection.is_rotated else traces)
    samples.add_receivers(rows, traces, float(result.time[0]) + shift, result.interval)
    return samples.finish(from_rest=True)


def _check_shot(result: Result, layout: Layout) -> None:
    """Refuse a result whose source is that of another shot. Sources may move in an inversion, but not exactly there."""
    gaps = {name: np.abs(place - result.source_positions[0]).max() for name, place in layout.first_sources.items()}
    if gaps.get(layout.shot, 0) > SAME_PLACE > gaps[nearest := min(gaps, key=gaps.__getitem__)]:
        raise InputError(
            f"{result.label} is given for the shot {layout.shot}, but its source is that of the shot {nearest}"
        )


def from_array(values: Array, selection: TraceSelection) -> Samples:
    """Take observations from an array, [receiver, component, sample], that is shaped like the synthetic record."""
    layout = selection.layout
    label = f"the observed array of shot {layout.shot}" if layout.shot else "the observed array"
    samples = Samples(selection, label)
    shape = len(selection.all_names), len(selection.recorded), len(layout.time)
    if values.shape != shape and (shape[1] != 1 or values.shape != shape[::2]):
        raise samples.error(
            f"its shape is {values.shape}, but the record of {selection.quantity} has {shape}: {selection.noun}s, "
            "components and samples. An array has no times, so it needs the run's own; fix time.start and"
            " output.interval."
        )
    if values.dtype.kind != "f":
        raise samples.error(f"it holds {values.dtype}; give floating-point numbers in SI units")
    traces = np.ma.filled(values, np.nan).reshape(shape)[selection.rows].astype(np.float64, copy=False)
    traces *= given_scale(selection) or 1
    rows = np.arange(len(selection.rows))
    samples.add_receivers(rows, selection.take_components(traces), float(layout.time[0]), layout.interval)
    return samples.finish(from_rest=True)
