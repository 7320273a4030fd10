"""Read a ready ibool with its coordinates and groups from an HDF5 file."""

import io
from pathlib import Path
from typing import Any

from sem.arrays import Array
from sem.input_files import FileError, read_bytes, through_library
from sem.io.meshes.ibool import mesh_from_ibool
from sem.mesh.mesh import Mesh


def read_hdf5(path: Path) -> Mesh:
    import h5py

    with through_library("HDF5"), h5py.File(io.BytesIO(read_bytes(path))) as file:
        for name in ("ibool", "coordinates"):
            if not isinstance(file.get(name), h5py.Dataset):
                raise FileError(f"has no dataset /{name}; a mesh in HDF5 needs /ibool and /coordinates")
        arrays = file["ibool"][()], file["coordinates"][()], _datasets(file, "regions"), _datasets(file, "faces")
    return mesh_from_ibool(*arrays, name=str(path))


def _datasets(file: Any, group: str) -> dict[str, Array]:
    """Return the arrays in an HDF5 group by name, or none if the file lacks the group."""
    import h5py

    members = file.get(group, {})
    if isinstance(members, h5py.Dataset) or not all(isinstance(item, h5py.Dataset) for item in members.values()):
        raise FileError(f"/{group} must be a group that holds one dataset for each name")
    return {name: dataset[()] for name, dataset in members.items()}
