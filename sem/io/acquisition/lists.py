"""The checks and conventions that all formats of station and source lists share."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sem.config import limits
from sem.config.values import shown
from sem.errors import InputError
from sem.io.acquisition.records import PointSource, SourceList, StationList, Where

SIGMA_PER_HALF_DURATION = 1 / (1.628 * math.sqrt(2))
"""The standard deviation of the Gaussian that is most like a triangle, divided by the triangle's half duration."""


class StationCodes(NamedTuple):
    network: str
    station: str
    location: str = ""


def step_of(half_duration: float) -> dict[str, Any] | None:
    """Return the keys of the smooth step in moment for a catalogue's half duration in s, or None if that is zero."""
    return {"type": "step", "sigma": half_duration * SIGMA_PER_HALF_DURATION} if half_duration > 0 else None


def check_degrees(path: Path, where: Where) -> None:
    """Refuse latitudes beyond ±90° and longitudes beyond ±360°, if the positions are known to be in degrees."""
    if not where.degrees or where.north is None:
        return
    for name, values, bound in (("latitude", where.north, 90), ("longitude", where.east, 360)):
        for index in np.flatnonzero(np.abs(values) > bound)[:1]:
            cause = f"a {name} of {values[index]:.12g} is beyond ±{bound}°; are the columns swapped, or in metres?"
            raise where.error(path, index, cause)


def station_list(
    path: Path, codes: Sequence[StationCodes], where: Where, sides: list[str | None] | None = None
) -> StationList:
    """Check the stations and name them, with a location code only where one station has several sensors."""
    if not 0 < len(codes) <= limits.RECEIVERS:
        raise InputError(f"{path}: expected from 1 to {limits.RECEIVERS:,} stations, found {len(codes):,}")
    check_degrees(path, where)
    sensors = Counter(code[:2] for code in codes)
    seen: dict[str, int] = {}
    for index, code in enumerate(codes):
        name = ".".join(filter(None, code if sensors[code[:2]] > 1 else code[:2]))
        if not code.station:
            cause = "the station has no name"
        elif "\ufffd" in name or not name.isprintable():
            cause = f"the name {shown(name)} is not plain text; save the file as UTF-8"
        elif seen.setdefault(name, index) != index:
            cause = f"the name {name} is already taken by {where.label(seen[name])}; rename or remove one"
        else:
            continue
        raise where.error(path, index, cause)
    return StationList(list(seen), where, sides or [None] * len(codes))


def source_list(path: Path, sources: list[PointSource], where: Where, dates: Sequence[datetime | None]) -> SourceList:
    """Check the sources, and convert each delay from the source's own date to the earliest date."""
    if not sources:
        raise InputError(f"{path}: found no sources")
    check_degrees(path, where)
    for index, source in enumerate(sources):
        if not any([*(source.moment_tensor or {}).values(), *(source.force or ()), source.pressure]):
            raise where.error(path, index, "every component is zero, so the source would do nothing")
    known = [date for date in dates if date]
    if not known:
        return SourceList(sources, where, None)
    if len(known) < len(dates):
        raise where.error(
            path,
            dates.index(None),
            f"this source has no real date, but {where.label(dates.index(known[0]))} has; date all sources or none",
        )
    origin = min(known)
    delayed = [
        replace(source, delay=source.delay + (date - origin).total_seconds())
        for source, date in zip(sources, known, strict=True)
    ]
    return SourceList(delayed, where, origin)
