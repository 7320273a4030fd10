"""Choosing a reader by what a file holds."""

from pathlib import Path

from sem.formats.records import Rupture, SourceList, StationList, Where


def read_stations(path: Path) -> StationList:
    """Stations from STATIONS, CSV or StationXML."""
    raise NotImplementedError


def read_sources(path: Path) -> SourceList | Rupture:
    """Sources from CMTSOLUTION, FORCESOLUTION, CSV, QuakeML or SRF."""
    raise NotImplementedError


def read_path(path: Path) -> Where:
    """The points of a fibre, in order, from CSV."""
    raise NotImplementedError
