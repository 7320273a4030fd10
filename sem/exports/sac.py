"""Write traces in the SAC format, as a folder with one file for each trace."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.exports.fitting import check_positions, check_start, header_positions, single_precision
from sem.exports.naming import check_file_names, checked_codes
from sem.exports.record import Record
from sem.geography import EARTH_RADIUS, Geography
from sem.output.orientation import horizontal_azimuths
from sem.output.result import Result
from sem.output.seed import require_obspy

TITLE = "SAC"
_UNSET = "-12345"


def write(record: Record, folder: Path) -> None:
    require_obspy(TITLE)
    from obspy.io.sac import SACTrace

    codes = checked_codes(record, TITLE, (8, 8, 8))
    check_file_names(record)
    for name, parts in zip(record.names, codes, strict=True):
        if any(code.startswith(_UNSET) for code in parts):
            raise record.error(f"{TITLE} reads {_UNSET} in {name!r} as no code. Rename it, or give --number-stations.")
    positions = header_positions(record)
    check_positions(record, positions, positions.astype(np.float32), TITLE)
    # SAC's own words for the quantities mean nanometres, so the units go in a free field.
    shared = {**_timing(record), "idep": "iunkn", "kuser0": record.units}
    places = _places(record.result, positions)
    components = list(zip(record.components, record.channels, strict=True))

    for index, traces in enumerate(single_precision(record, TITLE)):
        header = {**shared, **{name: values[index] for name, values in places.items()}}
        header.update({key: code for key, code in zip(("knetwk", "kstnm", "khole"), codes[index], strict=True) if code})
        for (component, channel), samples in zip(components, traces, strict=True):
            # ObsPy would find these with a Python loop over the samples.
            summary = {"depmin": samples.min(), "depmax": samples.max(), "depmen": samples.mean(dtype=np.float64)}
            direction = _direction(component, places["baz"][index])
            trace = SACTrace(data=samples, kcmpnm=channel, **header, **summary, **direction)
            packed = io.BytesIO()
            trace.write(packed, flush_headers=False)
            (folder / f"{record.names[index]}.{channel}.sac").write_bytes(packed.getbuffer())


def _timing(record: Record) -> dict[str, Any]:
    """Return the header fields of the reference time and the time axis."""
    origin, (start, interval, samples) = record.origin, record.axis
    milliseconds, microseconds = divmod(origin.microsecond, 1000)
    zero = microseconds * 1e-6  # the reference time holds whole milliseconds
    begin = float(np.float32(zero + start))
    check_start(record, begin - zero, TITLE, "Give a longer --interval, or export to miniSEED or CSV.")
    if not math.isclose(round(interval, 6), interval, rel_tol=1e-7):
        record.tell(
            f"The files hold the interval of {interval:.7g} s, but ObsPy rounds it to a microsecond on reading. "
            "Read with round_sampling_interval=False, or export with an --interval of whole microseconds."
        )
    return {
        "nzyear": origin.year,
        "nzjday": origin.timetuple().tm_yday,
        "nzhour": origin.hour,
        "nzmin": origin.minute,
        "nzsec": origin.second,
        "nzmsec": milliseconds,
        "iztype": "iunkn" if zero else "io",
        "o": zero,
        "b": begin,
        "e": begin + (samples - 1) * interval,
        "delta": interval,
        "npts": samples,
    }


def _places(result: Result, positions: Array) -> dict[str, Array]:
    """Return the header fields of the geometry, each with a value for each receiver.

    SAC has no fields for x, y and z, so the receiver's go in user0 to user2, and the source's in user3 to user5.
    """
    source = positions[0]
    receivers = positions[1:]
    fields = dict(zip(("user0", "user1", "user2"), receivers.T, strict=True))
    fields.update(zip(("user3", "user4", "user5"), source, strict=True))
    if result.crs and result.longitude is not None and result.latitude is not None:
        from pyproj import Geod

        event = Geography(result.crs).to_degrees(*source[:2])
        ends = [np.array(degrees) for degrees in np.broadcast_arrays(*event, result.longitude, result.latitude)]
        azimuth, back_azimuth, distance = Geod(ellps="WGS84").inv(ends[0], ends[1], ends[2], ends[3])
        fields.update(zip(("evlo", "evla", "stlo", "stla"), ends, strict=True))
        fields.update(stel=receivers[:, 2], evdp=-source[2] / 1000, gcarc=np.degrees(distance / EARTH_RADIUS))
    else:
        east, north, _ = (receivers - source).T
        azimuth = np.degrees(np.arctan2(east, north))
        distance = np.hypot(east, north)
        back_azimuth = azimuth + 180
    if result.back_azimuth is not None:  # so that rotating the files gives our own radial and transverse
        back_azimuth = np.where(np.isnan(result.back_azimuth), back_azimuth, result.back_azimuth)
    fields.update(dist=distance / 1000, az=azimuth % 360, baz=back_azimuth % 360)
    return {name: np.broadcast_to(values, len(receivers)) for name, values in fields.items()}


def _direction(component: str, back_azimuth: Array) -> dict[str, float]:
    """Return a component's azimuth and its angle from the upward vertical, in degrees, if it has a direction."""
    azimuths: dict[str, Array | float] = {"x": 90, "y": 0, "z": 0, **horizontal_azimuths(back_azimuth)}
    if component not in azimuths:
        return {}
    return {"cmpaz": float(azimuths[component]), "cmpinc": 0 if component == "z" else 90}
