"""Write traces as one file of SEG-Y revision 1, with IEEE floats.

This uses ObsPy's SEG-Y classes and not its stream writer, which cuts intervals such as 249 microseconds short by one.
"""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.exports.fitting import check_positions, check_start, header_positions, single_precision
from sem.exports.record import Record
from sem.output.projection import projection_name
from sem.output.seed import require_obspy
from sem.version import __version__

TITLE = "SEG-Y"
_SHORT, _LONG = 2**15 - 1, 2**31 - 1
_SCALES = (1, 10, 100, 1000, 10000)
_IEEE = 5
UNIT_CODES = {"Pa": 1, "m": 5, "m/s": 6, "m/s^2": 7}
_SENSORS = {"p": 11, "z": 12, "y": 13, "x": 14, "t": 16, "r": 17}  # y is cross-line and x in-line


def earlier_start(start: float) -> float:
    """Return the latest start time, in s, that the trace header can hold and that is not after `start`."""
    _, scale = _scaled(np.array(start * 1000), _SHORT)
    return math.floor(start * 1000 * scale + 1e-6) / (1000 * scale)


def write(record: Record, path: Path) -> None:
    require_obspy(TITLE)
    from obspy.io.segy.segy import SEGYTrace

    microseconds = _microseconds(record)
    shared = {
        **_timing(record),
        "sample_interval_in_ms_for_this_trace": microseconds,
        "trace_value_measurement_unit": UNIT_CODES.get(record.units, -1),
        "original_field_record_number": 1,
    }
    places = _places(record)
    components = record.components
    trace = SEGYTrace(data_encoding=_IEEE)
    number = 0
    with path.open("wb") as file:
        for receiver, traces in enumerate(single_precision(record, TITLE)):
            for place, component in enumerate(components):
                number += 1
                vars(trace.header).update(
                    **shared,
                    **places[receiver],
                    trace_sequence_number_within_line=number,
                    trace_sequence_number_within_segy_file=number,
                    trace_number_within_the_original_field_record=number,
                    ensemble_number=receiver + 1,
                    trace_number_within_the_ensemble=place + 1,
                    trace_identification_code=_SENSORS[component] if record.units in UNIT_CODES else 1,
                )
                trace.data = traces[place]
                packed = io.BytesIO()
                (opening_lines(record, trace) if number == 1 else trace).write(packed, data_encoding=_IEEE, endian=">")
                file.write(packed.getbuffer())


def opening_lines(record: Record, first: Any) -> Any:
    """Return the file's headers with its first trace, from which ObsPy takes the interval and the sample count."""
    from obspy.io.segy.segy import SEGYBinaryFileHeader, SEGYFile

    lines = [
        f"Synthetic seismograms from sem {__version__}",
        f"Quantity: {record.quantity}. Units: {record.units}",
        f"One ensemble for each receiver, with components {' '.join(record.components)}",
        *_frame(record),
        f"Time zero: {record.origin.isoformat()}",
        f"First sample at {record.axis.start:.12g} s: bytes 109-110, scaled by 215-216",
        f"Status of the run: {record.result.status}",
    ]
    lines += [""] * (38 - len(lines)) + ["SEG Y REV1", "END EBCDIC"]
    opening = SEGYFile()
    opening.textual_file_header = "".join(f"C{row:2d} {line:76.76}" for row, line in enumerate(lines, 1))
    opening.textual_header_encoding = "EBCDIC"
    opening.binary_file_header = SEGYBinaryFileHeader()
    vars(opening.binary_file_header).update(
        number_of_data_traces_per_ensemble=len(record.components),
        fixed_length_trace_flag=1,
        measurement_system=1,
        impulse_signal_polarity=2,  # upward motion and compression are positive numbers
        unassigned_1=b"",  # ObsPy would write its default, 0, as a character
        unassigned_2=b"",
    )
    opening.traces = [first]
    return opening


def _frame(record: Record) -> list[str]:
    """Return the lines of the textual header that explain the axes of positions and motions."""
    lines = ["Positions in m. Positions and motions: x is east, y north and z up"]
    if record.result.crs:
        name = projection_name(record.result.crs).encode("ascii", "ignore").decode()
        lines = [f"Projection: {name}", "Positions in m on its grid. Motions: x is true east, y true north and z up"]
    if record.is_rotated:
        lines.append("r points away from the source, and t 90 degrees clockwise from r")
    return lines


def _microseconds(record: Record) -> int:
    """Return the sample interval in microseconds, and refuse an interval or a length that SEG-Y cannot hold."""
    _, interval, samples = record.axis
    microseconds = round(interval * 1e6)
    shortest = math.ceil(interval * 1e6 * samples / (_SHORT - 2))
    advice = max(shortest, min(math.floor(interval * 1e6), _SHORT))
    remedy = f"Resample with --interval {advice / 1e6:g}." if advice <= _SHORT else "Export to miniSEED or SAC."
    if not (math.isclose(microseconds, interval * 1e6, rel_tol=1e-9) and microseconds <= _SHORT):
        raise record.error(
            f"{TITLE} cannot hold the sample interval of {interval:.12g} s, only whole microseconds up to {_SHORT:,}. "
            + remedy
        )
    if samples > _SHORT:
        raise record.error(f"{TITLE} cannot hold {samples:,} samples in a trace, only {_SHORT:,}. {remedy}")
    return microseconds


def _timing(record: Record) -> dict[str, int]:
    """Return the trace header's time fields. The date is that of time zero, and the delay leads to the first sample."""
    origin = record.origin
    start = record.axis.start
    # An earthquake's own time is seldom a whole second, so only a chosen one is refused for its fraction.
    chosen = origin != record.result.origin_time
    if (origin.microsecond and chosen) or origin.year < 100:  # readers take a smaller year for its last two digits
        raise record.error(
            f"{TITLE} cannot hold the origin time {origin.isoformat()}; give whole seconds, from the year 100 on"
        )
    if origin.microsecond:
        record.tell(
            f"{TITLE} dates traces in whole seconds, so time zero is {origin.microsecond / 1e6:g} s after their date. "
            "The textual header has it exactly."
        )
    delay, scale = _scaled(np.array(start * 1000), _SHORT)
    remedy = f"Give --interval {record.axis.interval:g}, which moves the start to a time that it holds."
    check_start(record, float(delay) / (1000 * scale), TITLE, remedy)
    if delay:
        scalar = "" if scale == 1 else " and their time scalar"
        record.tell(
            f"The first sample is at {start:.12g} s. That is in the traces' delay recording time{scalar}, "
            "which ObsPy and some other readers do not apply."
        )
    return {
        "year_data_recorded": origin.year,
        "day_of_year": origin.timetuple().tm_yday,
        "hour_of_day": origin.hour,
        "minute_of_hour": origin.minute,
        "second_of_minute": origin.second,
        "time_basis_code": 4,  # UTC
        "delay_recording_time": int(delay),
        "scalar_to_be_applied_to_times": _scalar(scale),
    }


def _places(record: Record) -> list[dict[str, int]]:
    """Return the trace header's fields of source and receiver positions, for each receiver."""
    positions = header_positions(record)
    horizontal, horizontal_scale = _scaled(positions[:, :2], _LONG)
    height, height_scale = _scaled(positions[:, 2], _LONG)
    check_positions(record, positions, np.column_stack([horizontal / horizontal_scale, height / height_scale]), TITLE)
    east, north = (positions[1:, :2] - positions[0, :2]).T
    offsets = np.rint(east if record.result.dimension == 2 else np.hypot(east, north)).clip(-_LONG, _LONG)
    return [
        {
            "coordinate_units": 1,
            "scalar_to_be_applied_to_all_coordinates": _scalar(horizontal_scale),
            "scalar_to_be_applied_to_all_elevations_and_depths": _scalar(height_scale),
            "source_coordinate_x": int(horizontal[0, 0]),
            "source_coordinate_y": int(horizontal[0, 1]),
            "surface_elevation_at_source": int(height[0]),
            "group_coordinate_x": int(x),
            "group_coordinate_y": int(y),
            "receiver_group_elevation": int(z),
            "distance_from_center_of_the_source_point_to_the_center_of_the_receiver_group": int(offset),
        }
        for (x, y), z, offset in zip(horizontal[1:], height[1:], offsets, strict=True)
    ]


def _scaled(values: Array, limit: int) -> tuple[Array, float]:
    """Return `values` times a power of ten, rounded to whole numbers of at most `limit`, and that scale.

    The scale is the smallest one from 1 up that loses nothing, or else the largest that fits.
    """
    scales = [*_SCALES[::-1], *(1 / scale for scale in _SCALES[1:])]
    fitting = [scale for scale in scales if np.abs(values).max() * scale <= limit] or scales[-1:]
    exact = [
        scale
        for scale in fitting
        if scale >= 1 and np.allclose(np.rint(values * scale) / scale, values, rtol=1e-12, atol=1e-12)
    ]
    scale = exact[-1] if exact else fitting[0]
    return np.rint(values * scale).clip(-limit, limit), scale


def _scalar(scale: float) -> int:
    """Return SEG-Y's scalar that undoes `scale`. Readers multiply by a positive scalar and divide by a negative one."""
    return -round(scale) if scale > 1 else round(1 / scale)
