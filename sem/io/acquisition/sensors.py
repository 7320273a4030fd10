"""From the epochs and channels that a data centre lists to one station for each place."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sem.errors import InputError
from sem.geography import METRES_PER_DEGREE
from sem.io.acquisition.lists import StationCodes, station_list
from sem.io.acquisition.records import StationList, Where

SAME_PLACE = 1.0
"""The distance in m within which epochs and channels count as one sensor."""

Place = tuple[float, float, float]  # longitude, latitude and depth


def merge_sensors(path: Path, entries: Iterable[tuple[StationCodes, Place]], remedy: str) -> StationList:
    """Merge the epochs and channels at one place into one station, and refuse a sensor that has moved.

    `remedy` tells the user how to keep only one epoch.
    """
    stations: dict[tuple[str, str], dict[str, list[Place]]] = {}
    for codes, place in entries:
        stations.setdefault(codes[:2], {}).setdefault(codes.location, []).append(place)
    merged: dict[StationCodes, Place] = {}
    for code, sensors in stations.items():
        everywhere = [place for places in sensors.values() for place in places]
        for location, places in ({"": everywhere} if _spread(everywhere) <= SAME_PLACE else sensors).items():
            if not (spread := _spread(places)) <= SAME_PLACE:
                raise InputError(
                    f"{path}, station {'.'.join(code)}: its epochs or channels with location code {location!r} are "
                    f"{spread:,.1f} m apart; keep one epoch, {remedy}"
                )
            merged[StationCodes(*code, location)] = places[0]
    east, north, depth = np.reshape(list(merged.values()), (-1, 3)).T.copy()
    labels = [f"station {'.'.join(filter(None, code))}" for code in merged]
    where = Where(east, north, True, depth, None, labels, vertical_given=bool(depth.any()))
    return station_list(path, list(merged), where)


def _spread(places: list[Place]) -> float:
    """Return the distance in m from the first place to the farthest."""
    if len(set(places)) == 1:  # as nearly always, and NumPy is slow for so few
        return 0.0
    east, north, depth = (np.array(places) - places[0]).T
    east = ((east + 180) % 360 - 180) * math.cos(math.radians(places[0][1]))
    return float(np.hypot(METRES_PER_DEGREE * np.hypot(east, north), depth).max())
