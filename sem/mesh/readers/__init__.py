"""Meshes to and from the files and arrays of other programs."""

from sem.mesh.readers.formats import read_mesh
from sem.mesh.readers.ibool import mesh_from_ibool
from sem.mesh.readers.writer import write_mesh

__all__ = ["mesh_from_ibool", "read_mesh", "write_mesh"]
