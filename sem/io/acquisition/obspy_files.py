"""StationXML and QuakeML, which ObsPy parses."""

import re
import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO
from xml.parsers import expat

import numpy as np

from sem.config.values import shown
from sem.errors import InputError
from sem.input_files import FileError, naming, open_bytes, through_library
from sem.io.acquisition.lists import StationCodes, source_list, step_of
from sem.io.acquisition.mechanisms import SPHERICAL, fault_tensor, from_spherical, plausible_moment
from sem.io.acquisition.records import PointSource, SourceList, StationList, Where
from sem.io.acquisition.sensors import merge_sensors
from sem.io.text import LARGEST, refusal

MAX_BYTES = 500_000_000
# ObsPy only warns when it leaves out an event or a channel.
_LEFT_OUT = re.compile(r"event will be ignored|will not be (?:read|part)", re.IGNORECASE)
# The elements whose numbers are used. ObsPy takes one that it cannot read as absent, and lets infinity through.
_NUMERIC = {
    "StationXML": {"Latitude", "Longitude", "Depth"},
    "QuakeML": {"latitude", "longitude", "depth", "strike", "dip", "rake", "mag", "scalarMoment", "duration"}
    | {f"M{key}" for key in SPHERICAL},
}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")  # XML has no Fortran exponents


def read_station_xml(path: Path) -> StationList:
    entries = []
    for network in _parse(path, "StationXML", "read_inventory", level="channel"):
        for station in network:
            for sensor in station.channels or [station]:
                codes = StationCodes(network.code, station.code, getattr(sensor, "location_code", ""))
                place = float(sensor.longitude), float(sensor.latitude), float(getattr(sensor, "depth", 0))
                entries.append((codes, place))
    return merge_sensors(path, entries, "as ObsPy's Inventory.select(time=...) does")


def read_channel_inventory(path: Path) -> Any:
    """Read StationXML as an ObsPy Inventory, with the orientations of its channels checked too."""
    return _parse(path, "StationXML", "read_inventory", frozenset({"Azimuth", "Dip"}), level="channel")


def read_quakeml(path: Path) -> SourceList:
    """Read each event of a QuakeML file as a moment tensor source."""
    sources = []
    places = []
    labels = []
    dates: list[datetime] = []
    for event in _parse(path, "QuakeML", "read_events"):
        labels.append(f"event {event.resource_id}")
        with naming(f"{path}, {labels[-1]}"):
            mechanism = _preferred(event.focal_mechanisms, event.preferred_focal_mechanism_id, "focal mechanism")
            origin = _origin(event, mechanism)
            longitude, latitude, depth, time = _required(origin, "origin", "longitude", "latitude", "depth", "time")
            sources.append(_source(event, mechanism))
        places.append((longitude, latitude, 0.0 - depth))
        dates.append(time.datetime.replace(tzinfo=UTC))
    east, north, z = np.reshape(places, (-1, 3)).T.copy()
    return source_list(path, sources, Where(east, north, True, None, z, labels), dates)


def _parse(path: Path, title: str, reader: str, also_numeric: frozenset[str] = frozenset(), **options: str) -> Any:
    """Parse a file with the ObsPy function named `reader`, and refuse it if ObsPy leaves out any part."""
    try:
        import obspy
    except ImportError as error:
        raise InputError(
            f"{path}: reading {title} needs ObsPy ({error}). Install it with pip install obspy. "
            "CSV files work without it."
        ) from None
    # Given a name, ObsPy would expand wildcards in it, or fetch it if it looked like a URL.
    with naming(path), open_bytes(path, MAX_BYTES) as stream, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with through_library(title):
            _check_numbers(path, stream, _NUMERIC[title] | also_numeric)
            stream.seek(0)
            content = getattr(obspy, reader)(stream, format=title.upper(), **options)
    for warning in caught:
        if _LEFT_OUT.search(str(warning.message)):
            raise InputError(f"{path}: a part of this {title} cannot be read. ObsPy says: {warning.message}")
    return content


def _check_numbers(path: Path, stream: BinaryIO, numeric: set[str]) -> None:
    """Refuse a value of the `numeric` elements that is not a finite number.

    This also names the line of an error in the XML itself, which ObsPy's messages can lack.
    """
    parser = expat.ParserCreate()
    names = [""]
    parts = list[str]()

    def start(name: str, _: object) -> None:
        names.append(name.rpartition(":")[2])
        parts.clear()

    def end(_: str) -> None:
        name = names.pop()
        name = names[-1] if name == "value" else name
        text = "".join(parts).strip() if name in numeric else ""
        if text and not (_NUMBER.fullmatch(text) and abs(float(text)) < LARGEST):
            raise refusal(path, parser.CurrentLineNumber, f"expected a finite number for {name}, found {shown(text)}")
        parts.clear()

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, parts.append
    parser.ParseFile(stream)


def _origin(event: Any, mechanism: Any) -> Any:
    """Return the moment tensor's centroid if there is one, since the preferred origin is often the hypocentre."""
    derived = mechanism.moment_tensor and mechanism.moment_tensor.derived_origin_id
    centroids = [origin for origin in event.origins if derived and origin.resource_id == derived]
    return _preferred(centroids or event.origins, event.preferred_origin_id, "origin")


def _preferred(choices: list[Any], identifier: Any, what: str) -> Any:
    # ObsPy's own look-up is shared by the whole process, and may answer from another file.
    chosen = [choice for choice in choices if choice.resource_id == identifier] or choices
    if len(chosen) != 1:
        raise FileError(
            f"it has {len(chosen)} {what}s, and none is marked as preferred" if chosen else f"it has no {what}"
        )
    return chosen[0]


def _required(element: Any, what: str, *keys: str) -> list[Any]:
    for key in keys:
        if element[key] is None:
            raise FileError(f"its {what} has no valid {key}")
    return [element[key] for key in keys]


def _source(event: Any, mechanism: Any) -> PointSource:
    solution = mechanism.moment_tensor
    if solution and solution.tensor:
        moments = _required(solution.tensor, "moment tensor", *(f"m_{key}" for key in SPHERICAL))
        tensor = from_spherical(moments)
    else:
        planes = mechanism.nodal_planes
        plane = planes and ((planes.preferred_plane == 2 and planes.nodal_plane_2) or planes.nodal_plane_1)
        if not plane:
            raise FileError("its focal mechanism has neither a moment tensor nor a nodal plane")
        strike, dip, rake = _required(plane, "nodal plane", "strike", "dip", "rake")
        tensor = fault_tensor(strike, dip, rake, (solution and solution.scalar_moment) or _moment(event))
    history = solution and solution.source_time_function
    half_duration = ((history and history.duration) or 0.0) / 2
    raw = {"format": "QuakeML", "event_name": str(event.resource_id), "half_duration": half_duration}
    return PointSource(tensor, None, None, 0.0, step_of(half_duration), raw)


def _moment(event: Any) -> float:
    """Return the scalar moment in N·m, from Mw if the event has one, since the other scales only approximate it."""
    choices = [candidate for candidate in event.magnitudes if (candidate.magnitude_type or "").lower().startswith("mw")]
    magnitude = _preferred(choices or event.magnitudes, event.preferred_magnitude_id, "magnitude")
    return plausible_moment(*_required(magnitude, "magnitude", "mag"))
