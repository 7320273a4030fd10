"""Prepare one quantity of a result for export, with its receivers' names and its time axis."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.exports.regridding import regrid
from sem.output.dates import EPOCH, OriginTime, chosen_origin
from sem.output.orientation import ROTATED
from sem.output.result import Result
from sem.output.seed import channel_codes

_VALUES_PER_BLOCK = 2**22

Tell = Callable[[str], None]


class TimeSampling(NamedTuple):
    """A uniform time axis, whose `start` and `interval` are in s."""

    start: float
    interval: float
    samples: int

    @property
    def times(self) -> Array:
        return self.start + self.interval * np.arange(self.samples)


@dataclass(frozen=True, eq=False)
class Record:
    """One quantity of a result, with the names and the time axis that it is exported with."""

    result: Result
    quantity: str
    names: list[str]
    axis: TimeSampling
    known_origin: datetime | None
    """This is the date and time of the run's time zero, from the user or else from the result."""
    tell: Tell
    """This function is given each note that the user should read about the export."""

    @property
    def origin(self) -> datetime:
        """Return the date of time zero, which is the start of 1970 if none is known."""
        return self.known_origin or EPOCH

    @property
    def is_rotated(self) -> bool:
        return self.components == list(ROTATED)

    @property
    def components(self) -> list[str]:
        return self.result.components(self.quantity)

    @property
    def channels(self) -> list[str]:
        """Return each component's SEED channel code."""
        return channel_codes(self.quantity, self.components, self.axis.interval)

    @property
    def units(self) -> str:
        return self.result.units(self.quantity)

    @property
    def is_resampled(self) -> bool:
        return self.axis != _recorded_axis(self.result)

    @property
    def times(self) -> Array:
        return self.axis.times if self.is_resampled else self.result.time

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.result.label}: {cause}")

    def receivers(self) -> Iterator[Array]:
        """Yield each receiver's [component, sample]. They are read in blocks, so a result need not fit in memory."""
        recorded = _recorded_axis(self.result)
        size = max(1, _VALUES_PER_BLOCK // (len(self.components) * max(recorded.samples, self.axis.samples)))
        for first in range(0, len(self.names), size):
            block = self.result.traces(self.quantity, slice(first, first + size))
            if self.is_resampled:
                if not (finite := np.isfinite(block).all(axis=(1, 2))).all():
                    name = self.result.names[first + int(finite.argmin())]
                    raise self.error(f"the {self.quantity} at {name!r} is not finite; export it without --interval")
                block = regrid(block, recorded.interval, self.axis.start - recorded.start, *self.axis[1:])
            yield from block


def read_record(
    result: Result, quantity: str | None, components: str | None, origin_time: OriginTime, tell: Tell
) -> Record:
    """Select a quantity for export on its recorded time axis, and refuse a result that has no traces."""
    result, quantity = result.exported_view(quantity, components, tell)
    origin = chosen_origin(origin_time, result.origin_time)
    return Record(result, quantity, result.names, _recorded_axis(result), origin, tell)


def resampled_axis(record: Record, interval: float, earlier_start: Callable[[float], float]) -> TimeSampling:
    """Return a time axis with the new `interval` that covers the record's start and does not pass its end.

    The samples lie at whole multiples of the interval, if the format can hold such a start.
    """
    start = record.axis.start
    end = float(record.result.time[-1])
    if not 0 < interval <= end - start:
        raise record.error(
            f"--interval must be positive and at most the record's length of {end - start:.6g} s, not {interval:g} s"
        )
    if interval < record.axis.interval / 100:
        raise record.error(
            f"--interval {interval:g} s is over 100 times finer than the record's {record.axis.interval:g} s, "
            "which adds nothing; give a longer one, in seconds"
        )
    first = earlier_start(math.floor(start / interval + 1e-6) * interval)
    if math.isclose(first, start, abs_tol=1e-9 * interval):
        first = start
    return TimeSampling(first, interval, math.floor((end - first) / interval + 1e-6) + 1)


def _recorded_axis(result: Result) -> TimeSampling:
    return TimeSampling(float(result.time[0]), result.interval, len(result.time))
