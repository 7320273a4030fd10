"""SAC: a folder with one file for each trace."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.output.export.fitting import check_positions, check_start, header_positions, single_precision
from sem.output.export.naming import channels, check_file_names, checked_codes
from sem.output.export.record import Record
from sem.output.export.streams import require_obspy

TITLE = "SAC"
_UNSET = "-12345"
_DIRECTIONS = {
    "x": {"cmpaz": 90, "cmpinc": 90},
    "y": {"cmpaz": 0, "cmpinc": 90},
    "z": {"cmpaz": 0, "cmpinc": 0},
}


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
    shared.update(zip(("user3", "user4", "user5"), positions[0], strict=True))
    components = list(zip(record.components, channels(record), strict=True))

    for index, traces in enumerate(single_precision(record, TITLE)):
        header = {**shared, **_place(positions[index + 1], positions[0])}
        header.update({key: code for key, code in zip(("knetwk", "kstnm", "khole"), codes[index], strict=True) if code})
        for (component, channel), samples in zip(components, traces, strict=True):
            # ObsPy would find these with a Python loop over the samples.
            summary = {"depmin": samples.min(), "depmax": samples.max(), "depmen": samples.mean(dtype=np.float64)}
            trace = SACTrace(data=samples, kcmpnm=channel, **header, **summary, **_DIRECTIONS.get(component, {}))
            packed = io.BytesIO()
            trace.write(packed, flush_headers=False)
            (folder / f"{record.names[index]}.{channel}.sac").write_bytes(packed.getbuffer())


def _timing(record: Record) -> dict[str, Any]:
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


def _place(receiver: Array, source: Array) -> dict[str, float]:
    """SAC has fields only for latitude and longitude, so x, y and z go in its free ones."""
    east, north, _ = receiver - source
    azimuth = math.degrees(math.atan2(east, north))
    return {
        **dict(zip(("user0", "user1", "user2"), receiver, strict=True)),
        "dist": math.hypot(east, north) / 1000,
        "az": azimuth % 360,
        "baz": (azimuth + 180) % 360,
    }
