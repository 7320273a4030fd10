"""When the samples of an ObsPy trace were recorded, on the run's clock."""

import math
import re
from typing import Any

import numpy as np

from sem.inversion.observed_files import Entry, processing_steps, trace_header
from sem.inversion.selection import TraceSelection
from sem.output.dates import EPOCH

_UNDATED = 86400.0  # s from 1970-01-01, where our exports of a run without a date put time zero
_SAME_TIME = 2e-6  # s; ObsPy compares times to a microsecond
_SAC_ORIGIN = 11  # the iztype that makes the reference time the origin
_TIME_SCALARS = {0, 1, 10, 100, 1000, 10000}


def is_undated(time: Any) -> bool:
    """Return whether a time is within a day of 1970-01-01, where exports without a date put time zero."""
    return abs(time.timestamp) < _UNDATED


def sample_interval(entry: Entry) -> float:
    """Return a trace's sample interval in s, without the rounding that SAC and ObsPy add."""
    stats = entry.trace.stats
    header = trace_header(entry.trace.stats)
    # ObsPy puts 1 s for an interval that a trace header lacks, whatever the file's own header says.
    is_default = stats.delta == 1 and getattr(header, "sample_interval_in_ms_for_this_trace", None) == 0
    if is_default or not 0 < stats.delta < math.inf:
        raise entry.error(f"{entry.trace.id} has no sample interval; set its stats.delta")
    if "delta" not in stats.get("sac", {}):
        return float(stats.delta)
    # SAC holds the interval in float32, and ObsPy by default rounds it to a microsecond.
    stored = float(stats.sac.delta)
    rounded = round(stored, 6)
    if not any(math.isclose(stats.delta, interval, rel_tol=3e-7) for interval in (stored, rounded)):
        return float(stats.delta)  # the trace has been resampled
    return rounded if abs(rounded - stored) <= np.spacing(np.float32(stored)) else stored


def start_time(entry: Entry, selection: TraceSelection, label: str) -> float:
    """Return the time of the first sample, in seconds from the run's time zero."""
    from obspy import UTCDateTime

    stats, date = entry.trace.stats, selection.layout.origin_time
    origin = UTCDateTime(date) if date else None
    if trace_header(stats) is not None or "seg2" in stats:
        first, zero = _shot_times(entry, origin)
    else:
        first, zero = _first_sample(entry), _stated_origin(entry)

    if is_undated(first) and not (origin is not None and is_undated(origin)):
        if zero is None:
            selection.note(f"{label} is dated 1970-01-01, as exports without a date are; that midnight is time zero.")
        return _seconds(first, UTCDateTime(EPOCH) if zero is None else zero)
    if origin is not None:
        if zero is not None and abs(lag := _seconds(zero, origin)) > 1e-3:
            selection.note(f"Time zero of {label} is at {lag:.3f} s of this run; they are aligned by date.")
        return _seconds(first, origin)
    if zero is None:
        raise entry.error(
            f"{entry.trace.id} starts at {stats.starttime}, but the run has no date to align that by; give time.origin"
        )
    selection.note(f"The run has no time.origin, so time zero is the origin time in the headers of {label}.")
    return _seconds(first, zero)


def _seconds(time: Any, since: Any) -> float:
    """Return the seconds from `since` to `time`. ObsPy's own difference is rounded to a microsecond."""
    return (time.ns - since.ns) * 1e-9


def _first_sample(entry: Entry) -> Any:
    stats = entry.trace.stats
    if "sac" not in stats or not processing_steps(stats, "trim"):
        return stats.starttime
    # ObsPy dated what it kept by its own, rounded, interval.
    skipped = _seconds(stats.starttime, _sac_reference(entry)) - float(stats.sac.get("b", 0))
    drift = sample_interval(entry) / stats.delta - 1
    is_of_this_file = 0 < skipped < stats.sac.get("npts", 0) * stats.delta
    return stats.starttime + skipped * drift if is_of_this_file else stats.starttime


def _stated_origin(entry: Entry) -> Any:
    """Return the date of time zero, if `to_obspy` or SAC's header gives one."""
    stats = entry.trace.stats
    header = stats.get("sac", {})
    if "origin_time" in stats.get("sem", {}):
        return stats.sem.origin_time
    if "o" in header or header.get("iztype") == _SAC_ORIGIN:
        return _sac_reference(entry) + float(header.get("o", 0))
    return None


def _sac_reference(entry: Entry) -> Any:
    from obspy import UTCDateTime
    from obspy.io.sac.util import SacHeaderTimeError, get_sac_reftime

    try:
        return get_sac_reftime(entry.trace.stats.sac)
    except SacHeaderTimeError:
        return UTCDateTime(EPOCH)  # as ObsPy dates such a trace


def _shot_times(entry: Entry, origin: Any) -> tuple[Any, Any]:
    """The dates of the first sample and of the shot, for SEG-Y, Seismic Unix and SEG-2.

    ObsPy starts a trace at the date in its header, and leaves out the delay from the shot to the first sample. The
    user may have added the delay since, or dated the trace anew. The shot's date is None if it cannot be told.
    """
    from obspy import UTCDateTime

    stats = entry.trace.stats
    delay, recorded = _recording_delay(entry), _header_date(stats)
    if not delay:
        if not _may_have_started(stats, recorded):
            return stats.starttime, None
        if origin is not None and _SAME_TIME < _seconds(origin, recorded) < 1:
            raise entry.error(
                f"{entry.trace.id} is dated {recorded} by a header that holds only whole seconds, and time zero is "
                f"{origin - recorded:g} s later. If the recording began at time zero, add that to stats.starttime. "
                "If its date is exact, delete its stats.segy, stats.su or stats.seg2."
            )
        return stats.starttime, recorded

    readings = {}
    for date in (recorded, UTCDateTime(EPOCH)) if origin is None else (recorded, UTCDateTime(EPOCH), origin):
        for added in 0.0, delay:
            if _may_have_started(stats, date + added):
                shot = origin if origin is not None and _stands_for(date, origin, delay) else date
                first = shot + (_seconds(stats.starttime, date) + delay - added)
                readings[round(first.timestamp, 5)] = first, shot
    if len(readings) != 1:
        field = "DELAY" if "seg2" in stats else "delay_recording_time"
        raise entry.error(
            f"{entry.trace.id} has a delay recording time of {delay:g} s, which ObsPy does not apply. The trace was "
            "trimmed or dated anew, so its start may or may not include that delay. Right after reading, add the "
            f"delay to stats.starttime and set the header's {field} to 0."
        )
    return readings.popitem()[1]


def _stands_for(date: Any, origin: Any, delay: float) -> bool:
    """Whether a header's date, in whole seconds, is that of a shot at the origin time or of its first sample."""
    lag = _seconds(origin, date)
    return 0 <= lag < 1 or (abs(delay) >= 1 and 0 <= lag + delay < 1)


def _field(header: Any, name: str) -> int:
    """Return a trace header's value, or 0. ObsPy unpacks values on demand, and a header made by hand lacks most."""
    return int(getattr(header, name, 0))


def _recording_delay(entry: Entry) -> float:
    """Return the seconds from the shot to the first sample."""
    stats = entry.trace.stats
    if (header := trace_header(stats)) is None:
        return float(stats.seg2.get("DELAY", 0))
    milliseconds = _field(header, "delay_recording_time")
    scalar = _field(header, "scalar_to_be_applied_to_times")
    if abs(scalar) not in _TIME_SCALARS:
        if milliseconds and "segy" in stats:  # Seismic Unix leaves these bytes to other uses
            raise entry.error(
                f"{entry.trace.id} has a delay recording time, but its time scalar (bytes 215-216) is {scalar}, which "
                "is no power of ten. If the delay is in ms, set the header's scalar_to_be_applied_to_times to 1."
            )
        scalar = 1
    return milliseconds * (scalar or 1) / 1000 if scalar >= 0 else milliseconds / -scalar / 1000


def _header_date(stats: Any) -> Any:
    """Return the start time that ObsPy gave the trace on reading it."""
    from obspy import UTCDateTime

    if (header := trace_header(stats)) is None:
        # SEG-2 spells its dates in many ways, but the time of day is enough to find the nearest such moment.
        time_axis = re.findall(r"[0-9]+", stats.seg2.get("ACQUISITION_TIME", ""))
        time_of_day = sum(int(part) * unit for part, unit in zip(time_axis, (3600, 60, 1), strict=False))
        return UTCDateTime(time_of_day + 86400 * round((stats.starttime.timestamp - time_of_day) / 86400))
    year = _field(header, "year_data_recorded")
    if year <= 0:
        return UTCDateTime(EPOCH)
    if year < 100:
        year += 2000 if year < 30 else 1900
    days, hours, minutes, seconds = (
        _field(header, name) for name in ("day_of_year", "hour_of_day", "minute_of_hour", "second_of_minute")
    )
    return UTCDateTime(year, 1, 1) + 86400 * max(days - 1, 0) + 3600 * hours + 60 * minutes + seconds


def _may_have_started(stats: Any, date: Any) -> bool:
    """Whether the trace could have started at this date before it was trimmed."""
    skipped = _seconds(stats.starttime, date)
    trims = processing_steps(stats, "trim")
    moves_start = [step for step in trims + processing_steps(stats, "interpolate") if "starttime=None" not in step]
    if not moves_start:
        return abs(skipped) < _SAME_TIME
    header = trace_header(stats)
    interval = _field(header, "sample_interval_in_ms_for_this_trace") * 1e-6
    length = (_field(header, "number_of_samples_in_this_trace") - 1) * interval
    if header is None or length <= 0 or any("pad=True" in step for step in trims):
        return abs(skipped) < _UNDATED
    left_over = length - _seconds(stats.endtime, date)
    slack = _SAME_TIME if math.isclose(stats.delta, interval) else stats.delta
    if all("endtime=None" in step for step in moves_start + trims):
        return abs(left_over) <= slack
    return min(skipped, left_over) >= -slack
