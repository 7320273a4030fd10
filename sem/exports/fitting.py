"""Check that numbers fit a format's fields. A harmless rounding is reported, and any other is refused."""

from collections.abc import Iterator

import numpy as np

from sem.arrays import Array
from sem.exports.record import Record
from sem.output.layout import axis_names
from sem.output.snapshots import in_space

_HARMLESS = 1e-3  # as a fraction of a sample interval, or of the extent of the sources and receivers
_EXACT = 1e-9  # a smaller fraction than this is only the round-off of the arithmetic that made the number
_SINGLE = np.finfo(np.float32)


def start_error(record: Record, stored: float) -> float:
    """Return how far the `stored` start time, in s, lies from the true one, in samples."""
    return abs(stored - record.axis.start) / record.axis.interval


def check_start(record: Record, stored: float, title: str, remedy: str) -> None:
    """Report or refuse the rounding of the start time to `stored`, in s. `title` is the format's name."""
    start = f"the start time, {record.axis.start:.12g} s"
    if (error := start_error(record, stored)) > _HARMLESS:
        raise record.error(f"{title} cannot hold {start}; the nearest is {stored:.12g} s. {remedy}")
    if error > _EXACT:
        record.tell(f"{title} rounds {start}, by {error:.1g} of a sample.")


def header_positions(record: Record) -> Array:
    """Return [point, (x, y, z)] in m, for the source and then for each receiver. In 2-D, y is 0."""
    result = record.result
    count = len(record.result.source_positions)
    if count > 1:
        which = "centre" if result.has_centre else "first"
        record.tell(f"The headers hold the position of the {which} of the {count:,} sources.")
    positions = np.vstack([result.source_centre, result.positions]).astype(np.float64)
    return in_space(positions, axis_names(result.dimension))


def check_positions(record: Record, positions: Array, stored: Array, title: str) -> None:
    """Report or refuse the rounding of `positions`, as `header_positions` gives them, to `stored`."""
    errors = np.abs(stored - positions)
    row, axis = np.unravel_index(errors.argmax(), errors.shape)
    extent = np.ptp(positions, axis=0).max() or np.abs(positions).max()
    if errors[row, axis] > _HARMLESS * extent:
        place = repr(record.result.names[row - 1]) if row else "the source"
        raise record.error(
            f"{title} cannot hold {'xyz'[axis]} = {positions[row, axis]:.12g} m of {place}; the nearest is "
            f"{stored[row, axis]:.12g} m. Move the model's origin nearer, or export to miniSEED or CSV."
        )
    if errors[row, axis] > _EXACT * extent:
        record.tell(f"{title} rounds positions by up to {errors[row, axis]:.1g} m.")


def single_precision(record: Record, title: str) -> Iterator[Array]:
    """Yield each receiver's [component, sample] as float32, and refuse a record beyond that type's range."""
    remedy = "Scale the source, or export to miniSEED or CSV, which keep float64."
    peak = 0.0
    for name, traces in zip(record.result.names, record.receivers(), strict=True):
        if traces.dtype != np.float32:
            peak = max(peak, float(np.abs(traces).max(initial=0, where=np.isfinite(traces))))
            if peak > float(_SINGLE.max):
                raise record.error(
                    f"the {record.quantity} at {name!r} reaches {peak:.3g}, too large for {title}'s float32. {remedy}"
                )
        yield traces.astype(np.float32, copy=False)
    # Only the whole record's peak counts: a receiver that no wave has reached is as good as zero.
    if 0 < peak < float(_SINGLE.tiny / _SINGLE.eps):
        raise record.error(f"the {record.quantity} peaks at {peak:.3g}, too small for {title}'s float32. {remedy}")
    if peak:
        record.tell(f"{title} holds only float32, so the float64 samples are rounded to about 7 digits.")
