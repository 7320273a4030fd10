"""Convert traces to ObsPy's own objects."""

from collections.abc import Iterator
from typing import Any

from sem.errors import InputError
from sem.exports.naming import channels, split_name
from sem.exports.record import OriginTime, Record, read_record, warn
from sem.output.result import Result


def require_obspy(purpose: str, instead: str = "The csv and specfem formats work without it.") -> Any:
    """Return the ObsPy module, or raise an `InputError` that says how to install it."""
    try:
        import obspy
    except ImportError as error:
        cause = f'{purpose} needs ObsPy ({error}). Install it, as with the extra "[obspy]" or pip install obspy.'
        raise InputError(f"{cause} {instead}") from None
    return obspy


def obspy_traces(record: Record, start: float) -> Iterator[list[Any]]:
    """Yield a list of ObsPy traces for each receiver. They begin `start` seconds after the origin time."""
    from obspy import Trace, UTCDateTime

    timing = {"delta": record.axis.interval, "starttime": UTCDateTime(record.origin) + start}
    codes = channels(record)
    for name, traces in zip(record.names, record.receivers(), strict=True):
        header = {**split_name(name)._asdict(), **timing}
        yield [Trace(samples, {**header, "channel": code}) for code, samples in zip(codes, traces, strict=True)]


def to_obspy(
    result: Result, quantity: str | None = None, origin_time: OriginTime = None, components: str | None = None
) -> Any:
    """Return a `Stream` of each receiver's components in turn. `stats.sem` holds what SEED codes cannot."""
    obspy = require_obspy("to_obspy")
    record = read_record(result, quantity, components, origin_time, warn)
    result = record.result
    shared = {"quantity": record.quantity, "units": record.units, "origin_time": obspy.UTCDateTime(record.origin)}
    shared["source_positions"] = result.source_positions
    measures = record.measures
    names = record.components
    all_traces = []
    for index, traces in enumerate(obspy_traces(record, record.axis.start)):
        receiver = {"name": result.names[index], "position": result.positions[index].copy(), **shared}
        receiver.update({name: float(values[index]) for name, values in measures.items()})
        for component, trace in zip(names, traces, strict=True):
            trace.stats.sem = {"component": component, **receiver}
            if "back_azimuth" in measures:
                trace.stats.back_azimuth = receiver["back_azimuth"]  # where `Stream.rotate` looks
        all_traces += traces
    return obspy.Stream(all_traces)
