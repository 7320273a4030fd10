"""Surfaces from GeoTIFF, NetCDF and text files."""

from sem.io.terrain.surface import Terrain
from sem.io.terrain.vertical import DEPTH_KEYS, Position

__all__ = ["DEPTH_KEYS", "Position", "Terrain"]
