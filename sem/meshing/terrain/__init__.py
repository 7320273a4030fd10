"""Surfaces from GeoTIFF, NetCDF and text files."""

from sem.meshing.terrain.surface import Terrain

__all__ = ["Terrain"]
