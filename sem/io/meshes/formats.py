"""Choose a reader by the file's name."""

from collections.abc import Callable
from pathlib import Path

from sem.input_files import FileError, format_suffix, naming, reading
from sem.io.meshes.abaqus import read_abaqus
from sem.io.meshes.contents import MeshContents, to_mesh
from sem.io.meshes.exodus import read_exodus
from sem.io.meshes.gmsh import read_gmsh
from sem.io.meshes.hdf5 import read_hdf5
from sem.io.meshes.medit import read_medit
from sem.io.meshes.specfem import read_specfem
from sem.io.meshes.vtk_legacy import read_legacy_vtk
from sem.io.meshes.vtk_xml import SUFFIXES, read_vtk_xml
from sem.io.meshes.xdmf import read_xdmf
from sem.mesh.mesh import Mesh

_READERS: dict[str, Callable[[Path], MeshContents | Mesh]] = {
    ".msh": read_gmsh,
    **dict.fromkeys([".e", ".exo", ".ex2", ".g", ".gen"], read_exodus),
    ".inp": read_abaqus,
    ".vtk": read_legacy_vtk,
    **dict.fromkeys(SUFFIXES, read_vtk_xml),
    **dict.fromkeys([".xdmf", ".xmf", ".xdmf2", ".xmf2", ".xdmf3", ".xmf3"], read_xdmf),
    ".mesh": read_medit,
    **dict.fromkeys([".h5", ".hdf5"], read_hdf5),
}


def read_mesh(path: Path | str) -> Mesh:
    """Read a mesh file, gzipped or not, or a SPECFEM mesh folder. Cells keep the file's orientation."""
    path = Path(path)
    with naming(path), reading():
        contents = _reader(path)(path)
        return contents if isinstance(contents, Mesh) else to_mesh(contents, str(path))


def _reader(path: Path) -> Callable[[Path], MeshContents | Mesh]:
    if not path.exists():
        raise FileError("no such file or folder")
    if path.is_dir():
        return read_specfem
    suffix = format_suffix(path)
    if suffix not in _READERS:
        raise FileError(f"is not a known kind of mesh file ({', '.join(_READERS)}); for SPECFEM, name the folder")
    return _READERS[suffix]
