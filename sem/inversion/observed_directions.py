"""Where each observed channel points, and how channels add up to the components of a misfit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from sem.errors import InputError
from sem.inversion.observed_files import Entry
from sem.inversion.observed_times import is_undated
from sem.inversion.selection import TraceSelection
from sem.io.acquisition.orientations import ChannelEpoch, read_channel_epochs
from sem.io.acquisition.station_text import plain_location
from sem.output.orientation import horizontal_azimuths
from sem.output.seed import ORIENTATIONS
from sem.text import listed

Direction = tuple[float, float, float]
"""A unit vector, as its east, north and up components."""

_ALIGNED = math.radians(0.1)
_AGREEING = math.radians(1)  # headers and station files often round to whole degrees
_MAX_GAIN = 3.0  # of the channels' noise in their sum; more means that they are nearly parallel
_NOMINAL = {"E": (90.0, 0.0), "N": (0.0, 0.0), "Z": (0.0, -90.0)}  # azimuth and dip
_ATTACHED = "the stream's inventory"
_REMEDY = "If the traces point as their channel codes say, add `already_rotated: true` to the misfit."


class Sensors:
    """The epochs of the channels that the receivers' files list, and those of an inventory on the stream."""

    def __init__(self, selection: TraceSelection, attached: Sequence[ChannelEpoch]) -> None:
        self.epochs: dict[tuple[str, str], list[ChannelEpoch]] = defaultdict(list)
        """The epochs of each (network, station)."""
        self.files: dict[tuple[str, str], str] = {}
        """The name, for messages, of the inventory that gave each station's epochs. The first to list it counts."""
        if selection.term.already_rotated:
            return
        paths = [receiver.file for receiver in selection.layout.config.receivers if receiver.file]
        inventories = [(_ATTACHED, attached), *((str(path), _file_epochs(path)) for path in paths)]
        for label, epochs in inventories:
            for epoch in epochs:
                if self.files.setdefault(epoch[:2], label) == label:
                    self.epochs[epoch[:2]].append(epoch)


class Channels:
    """The traces of a vector at one receiver, from which each component is a weighted sum."""

    def __init__(self, entries: list[Entry], row: int, selection: TraceSelection, sensors: Sensors) -> None:
        self._selection = selection
        self._sensors = sensors
        self._name = selection.names[row]
        self._first = entries[0]
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        """The traces of each SEED id. A channel with breaks has several."""
        for entry in entries:
            self.entries[entry.trace.id].append(entry)
        self._axes = {letter: _direction(*angles) for letter, angles in _NOMINAL.items()}
        if selection.layout.back_azimuth is not None:
            azimuths = horizontal_azimuths(selection.layout.back_azimuth[selection.rows[row]])
            self._axes |= {name.upper(): _direction(float(azimuth), 0) for name, azimuth in azimuths.items()}
        self.is_reoriented = False
        """Whether a component so far differs from what the channel codes alone would give."""

    def weights(self, component: str) -> dict[str, float]:
        """Return the weight of each channel in a component, by SEED id. As few channels as possible are used."""
        letter = ORIENTATIONS[component]
        target = self._axes[letter]
        named = [code for code in self.entries if code.endswith(letter)]
        if len(named) > 1:
            raise duplicate_channels(self._first, named, self._name)
        if named and _is_near(self._pointing(named[0]), target, _ALIGNED):
            return {named[0]: 1.0}

        # Radial and transverse are not rotated back, since they may have been made for another back azimuth.
        directions = {code: self._pointing(code) for code in self.entries if code in named or code[-1] not in "RT"}
        known = {code: direction for code, direction in directions.items() if direction}
        for count in 1, 2, 3:
            by_sensor: dict[str, dict[str, float]] = {}
            for codes in combinations(known, count):
                is_one_sensor = len({code[:-1] for code in codes}) == 1
                if is_one_sensor and (factors := _solve(tuple(known[code] for code in codes), target)):
                    by_sensor.setdefault(codes[0][:-1], dict(zip(codes, factors, strict=True)))
            if len(by_sensor) > 1:
                sums = [" + ".join(weights) for weights in by_sensor.values()]
                raise duplicate_channels(self._first, sums, self._name)
            for weights in by_sensor.values():
                self.is_reoriented |= any(known[code] != self._axes.get(code[-1]) for code in weights)
                return weights
        raise self._missing(component, known)

    def _pointing(self, code: str) -> Direction | None:
        """Return where a channel points: by SAC's header and the station files, or else by its last letter."""
        entry = self.entries[code][0]
        nominal = self._axes.get(code[-1])
        if self._selection.term.already_rotated:
            return nominal
        if code[-1] in "RT":
            return nominal and _radial_or_transverse(entry, nominal)
        in_header = _header_direction(entry)
        in_file = self._listed_direction(entry)
        if in_header and in_file and not _is_near(in_header, in_file, _AGREEING):
            raise entry.error(
                f"{code} has the orientation {_described(in_header)} by SAC's cmpaz and cmpinc, but "
                f"{_described(in_file)} in {self._file(entry)}; correct one of them. {_REMEDY}"
            )
        if (stated := in_header or in_file) is None:
            return nominal
        if nominal and not _is_near(stated, nominal, _ALIGNED):
            self._check_plausible(entry, stated, "SAC's cmpaz and cmpinc" if in_header else self._file(entry))
        return stated

    def _check_plausible(self, entry: Entry, stated: Direction, origin: str) -> None:
        """Refuse a direction that is a placeholder, or that may date from before the user rotated the traces."""
        code = entry.trace.id
        said = f"{code} has the orientation {_described(stated)} by {origin}"
        if (abs(stated[2]) > math.sqrt(0.5)) != code.endswith("Z"):
            raise entry.error(f"{said}, which contradicts its code; correct that. {_REMEDY}")
        siblings = self._siblings(code)
        if any(map(_is_renamed, siblings.values())) or siblings.keys() & {"R", "T"}:
            raise entry.error(
                f"{said}, but the channels of its sensor were rotated or renamed, so that may no longer hold. {_REMEDY}"
            )
        # Rotating leaves no mark on channels that were already called E, N and Z, so only the user can tell.
        is_unrotated = (
            self._selection.term.already_rotated is False
            or origin == _ATTACHED
            or any(letter not in _NOMINAL for letter in siblings)
        )
        if not is_unrotated and not _is_near(stated, self._axes[code[-1]], _AGREEING):
            raise entry.error(
                f"{said}, and nothing shows whether it has been rotated since. If the traces are as the sensors "
                f"recorded them, add `already_rotated: false` to the misfit, and they will be rotated. {_REMEDY}"
            )

    def _listed_direction(self, entry: Entry) -> Direction | None:
        """Return the direction in the station's epoch that covers the run's origin time, or else the trace's date."""
        stats, code = entry.trace.stats, entry.trace.id
        station = self._sensors.epochs.get((stats.network, stats.station), [])
        if not station or not stats.channel:
            return None
        time = self._selection.layout.origin_time
        if time is None and not is_undated(stats.starttime):
            time = stats.starttime.datetime.replace(tzinfo=UTC)
        current = [epoch for epoch in station if time is None or epoch.covers(time)]
        sensor_code = plain_location(stats.location), stats.channel[:-1]
        sensor = [epoch for epoch in current if (epoch.location, epoch.channel[:-1]) == sensor_code]
        listed_letters = {epoch.channel[-1:] for epoch in sensor}
        observed_letters = set(self._siblings(code))
        if listed_letters & {"1", "2"} and not listed_letters & {"N", "E"} and observed_letters & set("NERT"):
            return None  # the sensor's 1 and 2 have been rotated, and its Z with them

        exact = [epoch for epoch in sensor if epoch.channel == stats.channel]
        related = exact or [epoch for epoch in station if epoch.channel[1:] == stats.channel[1:]]
        completed = (_completed(epoch.channel, epoch.azimuth, epoch.dip) for epoch in related)
        directions = [direction for direction in completed if direction]
        if not exact:
            nominal = self._axes.get(code[-1])
            if all(_is_near(nominal, direction, _ALIGNED) for direction in directions):
                return None
            others = sorted({".".join(epoch[:4]) for epoch in related})
            when = f" at {time:%Y-%m-%dT%H:%M:%S}" if time else ""
            raise entry.error(
                f"{self._file(entry)} has no epoch of {code}{when}, so its orientation is unknown; it has other epochs "
                f"or codes ({listed(others)}) that differ from east, north and up. Add that epoch. {_REMEDY}"
            )
        if not all(_is_near(directions[0], direction, _ALIGNED) for direction in directions):
            remedy = "keep one" if time else "give time.origin, or keep one"
            raise entry.error(f"{code} has epochs of different orientations in {self._file(entry)}; {remedy}")
        return directions[0] if directions else None

    def _siblings(self, code: str) -> dict[str, Entry]:
        """Return the first trace of each channel of the sensor that `code` belongs to, by the channel's last letter."""
        return {other[-1]: entries[0] for other, entries in self.entries.items() if other[:-1] == code[:-1]}

    def _file(self, entry: Entry) -> str:
        return self._sensors.files[entry.trace.stats.network, entry.trace.stats.station]

    def _missing(self, component: str, known: dict[str, Direction]) -> InputError:
        firsts = {code: entries[0] for code, entries in sorted(self.entries.items())}
        present = [
            entry.trace.stats.channel + (f" {_described(known[code])}" if code in known else "")
            for code, entry in firsts.items()
        ]
        return next(iter(firsts.values())).error(
            f"{self._name} has no component {component}, whose channel ends in {ORIENTATIONS[component]}, and no "
            f"channels that can be rotated to it; it has {listed(present)}. Add the missing channels, or their "
            "orientations in StationXML or SAC's cmpaz and cmpinc, or choose the misfit's `components`."
        )


def duplicate_channels(entry: Entry, codes: Iterable[str], name: str) -> InputError:
    """Return the error for several channels that all give one component of the receiver `name`."""
    return entry.error(f"{listed(sorted(codes))} are all the same component of {name}; keep only one")


def refuse_oriented_gauges(entry: Entry, sensors: Sensors) -> None:
    """Refuse a strainmeter's gauge, whose numbered channel would pass for a component of strain in our exports."""
    stats = entry.trace.stats
    for epoch in sensors.epochs.get((stats.network, stats.station), []):
        if epoch.channel == stats.channel and epoch.azimuth:
            raise entry.error(
                f"{entry.trace.id} is a gauge at an azimuth of {epoch.azimuth:g}° by {sensors.files[epoch[:2]]}, and "
                f"not a component of the strain tensor; convert the gauges to the tensor first. {_REMEDY}"
            )


def _file_epochs(path: Path) -> list[ChannelEpoch]:
    status = path.stat()
    return _cached_epochs(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _cached_epochs(path: Path, modified: int, size: int) -> list[ChannelEpoch]:
    """Cache a file's epochs, since every term, shot and iteration asks for them and ObsPy parses slowly."""
    return read_channel_epochs(path)


def _direction(azimuth: float, dip: float) -> Direction:
    """Return the unit vector for an azimuth clockwise from north and a dip down from horizontal, in degrees."""
    azimuth, dip = math.radians(azimuth), math.radians(dip)
    east = math.sin(azimuth) * math.cos(dip)
    north = math.cos(azimuth) * math.cos(dip)
    up = -math.sin(dip)
    return round(east, 15), round(north, 15), round(up, 15)


def _described(direction: Direction) -> str:
    east, north, up = direction
    azimuth = math.degrees(math.atan2(east + 0.0, north + 0.0)) % 360
    dip = 0.0 - math.degrees(math.asin(up))
    return f"(azimuth {azimuth:.4g}°, dip {dip:.4g}°)"


def _is_near(first: Direction | None, second: Direction, angle: float) -> bool:
    return first is not None and math.dist(first, second) <= angle


def _completed(channel: str, azimuth: float | None, dip: float | None) -> Direction | None:
    """Return a direction from angles of which one may be missing. The channel's letter supplies that, where it can."""
    if azimuth is None and dip is None:
        return None
    usual_azimuth, usual_dip = _NOMINAL.get(channel[-1:], (None, 0.0 if channel.endswith(("1", "2")) else None))
    dip = usual_dip if dip is None else dip
    if azimuth is None:
        azimuth = 0.0 if dip in (-90, 90) else usual_azimuth
    return None if azimuth is None or dip is None else _direction(azimuth, dip)


def _header_direction(entry: Entry) -> Direction | None:
    """Return the direction that SAC's cmpaz and cmpinc give, if any. The angle cmpinc counts from up."""
    stats = entry.trace.stats
    header = stats.get("sac", {})
    azimuth, incidence = (float(header.get(key, math.nan)) for key in ("cmpaz", "cmpinc"))
    angles = (angle if math.isfinite(angle) else None for angle in (azimuth, incidence - 90))
    return _completed(stats.channel, *angles)


def _is_renamed(entry: Entry) -> bool:
    """Return whether a channel's last letter differs from that in its SAC header.

    ObsPy's rotation renames a channel, but leaves its SAC header as it was and records no processing step.
    """
    stats = entry.trace.stats
    original = stats.get("sac", {}).get("kcmpnm", "").strip()
    return original[-1:] in set("ENZRT123") and original[-1] != stats.channel[-1:]


def _radial_or_transverse(entry: Entry, nominal: Direction) -> Direction:
    """Return the `nominal` direction of a radial or transverse channel, or its opposite if SAC's header says so.

    Only a reversal counts, as SAC's `rotate reversed` makes. Other angles are those from before a rotation.
    """
    stated = _header_direction(entry)
    if stated is None or _is_renamed(entry):
        return nominal
    before_rotation = _direction(*_NOMINAL["N" if entry.trace.id.endswith("R") else "E"])
    opposite = -nominal[0], -nominal[1], -nominal[2]
    return opposite if stated != before_rotation and _is_near(stated, opposite, _AGREEING) else nominal


@lru_cache(maxsize=1024)
def _solve(directions: tuple[Direction, ...], target: Direction) -> list[float] | None:
    """Return the factors with which the directions add up to the target, or None. They need not be perpendicular."""
    matrix = np.transpose(directions)
    factors = np.linalg.lstsq(matrix, target)[0]
    is_reached = np.linalg.norm(matrix @ factors - target) <= _ALIGNED
    return factors.tolist() if is_reached and np.linalg.norm(factors) <= _MAX_GAIN else None
