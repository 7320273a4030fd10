"""This package writes traces, meshes, models and kernels in the formats of other programs."""

from sem.exports.exporting import export
from sem.exports.streams import to_obspy

__all__ = ["export", "to_obspy"]
