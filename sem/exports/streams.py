"""Convert a result to an ObsPy stream."""

from typing import Any

from sem.output.dates import OriginTime
from sem.output.result import Result


def to_obspy(
    result: Result, quantity: str | None = None, origin_time: OriginTime = None, components: str | None = None
) -> Any:
    """Return the `Stream` of `Result.to_obspy`."""
    return result.to_obspy(quantity, components, origin_time)
