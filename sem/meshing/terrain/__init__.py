"""Surfaces from GeoTIFF, NetCDF and text files."""

from sem.meshing.terrain.surface import Terrain
from sem.meshing.terrain.vertical import DEPTH_KEYS, Position

__all__ = ["DEPTH_KEYS", "Position", "Terrain"]
