"""Write traces as one miniSEED 2 file, in the result's own precision."""

import io
from itertools import chain, islice
from pathlib import Path

from sem.exports.fitting import check_start
from sem.exports.naming import checked_codes
from sem.exports.record import Record
from sem.output.seed import obspy_traces, require_obspy

TITLE = "miniSEED"
# Each record of the file is dated to a microsecond, and readers join those that meet within half a sample.
_SHORTEST_INTERVAL = 2e-6
# Readers tell the byte order from the year, and 2056 reads the same both ways.
_YEARS = range(1900, 2056)
_RECEIVERS_PER_WRITE = 64


def write(record: Record, path: Path) -> None:
    obspy = require_obspy(TITLE)
    checked_codes(record, TITLE, (2, 5, 2))
    if record.axis.interval < _SHORTEST_INTERVAL:
        raise record.error(
            f"{TITLE} cannot hold the sample interval of {record.axis.interval:g} s. "
            f"Give --interval {_SHORTEST_INTERVAL:g} or more, or export to SAC or CSV."
        )
    if record.origin.year not in _YEARS:
        raise record.error(
            f"{TITLE} cannot hold the year {record.origin.year}; give an --origin-time from {_YEARS[0]} to {_YEARS[-1]}"
        )
    start = round(record.axis.start, 6)
    check_start(record, start, TITLE, "Give an --interval of whole microseconds, which moves the start to one.")

    start_date = obspy.UTCDateTime(record.origin) + start
    receivers = obspy_traces(record.names, record.channels, record.receivers(), start_date, record.axis.interval)
    with path.open("wb") as file:
        while traces := list(chain.from_iterable(islice(receivers, _RECEIVERS_PER_WRITE))):
            # ObsPy writes from a C callback, which would swallow the error of a full disk.
            packed = io.BytesIO()
            obspy.Stream(traces).write(packed, format="MSEED")
            file.write(packed.getbuffer())
