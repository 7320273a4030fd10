"""Readers of source and station files: a path goes in, and plain data comes out."""

from sem.io.acquisition.mechanisms import double_couple, moment_of
from sem.io.acquisition.reading import read_path, read_sources, read_stations
from sem.io.acquisition.records import PointSource, Rupture, SourceList, StationList, Where

__all__ = [
    "PointSource",
    "Rupture",
    "SourceList",
    "StationList",
    "Where",
    "double_couple",
    "moment_of",
    "read_path",
    "read_sources",
    "read_stations",
]
