"""Meshes to and from the files and arrays of other programs."""

from sem.io.meshes.formats import read_mesh
from sem.io.meshes.ibool import mesh_from_ibool
from sem.io.meshes.writer import write_mesh

__all__ = ["mesh_from_ibool", "read_mesh", "write_mesh"]
