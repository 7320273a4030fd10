"""Traces in the formats of other programs."""

from sem.output.export.exporting import export
from sem.output.export.streams import to_obspy

__all__ = ["export", "to_obspy"]
