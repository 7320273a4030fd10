"""Write a mesh with its groups, in a form that `read_mesh` gives back."""

import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array, offsets
from sem.errors import InputError
from sem.filesystem import replacing
from sem.io.meshes.cells import SHAPES, lattice_places
from sem.io.meshes.contents import with_three_axes
from sem.io.meshes.vtk_cells import CELL_IDS, GROUP_PREFIX
from sem.mesh.faces import find_faces
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh

_Block = tuple[str, Array]


def write_mesh(mesh: Mesh, path: Path | str, values: Mapping[str, Array] | None = None) -> None:
    """Write .vtu, or .msh in Gmsh's binary format 2.2. A 2-D mesh goes into the x-y plane.

    A .vtu file also takes `values`: one real number for each cell, by name.
    """
    import meshio

    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".vtu", ".msh"):
        raise InputError(f"{path}: a mesh can be written as .vtu or .msh")
    if mesh.order > 2:
        raise InputError(f"{path}: {mesh.name} has curved cells of order {mesh.order}; only 1 and 2 can be written")
    points = with_three_axes(mesh.points)
    cells = _block(mesh.cells, mesh.dimension)
    faces = {name: _face_block(mesh, name) for name, corners in mesh.face_groups.items() if len(corners)}
    try:
        with replacing(path) as draft:
            if suffix == ".vtu":
                meshio.vtu.write(draft, meshio.Mesh(points, **_for_vtu(mesh, cells, faces, values or {})))
            else:
                meshio.gmsh.write(draft, meshio.Mesh(points, **_for_gmsh(mesh, cells, faces)), "2.2", binary=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or 'the disk took only a part of it'}") from None


def _block(cells: Array, dimension: int) -> _Block:
    """Return meshio's name for the cells, and their nodes in its order."""
    count = cells.shape[1]
    return SHAPES[dimension] + (str(count) if count > 2**dimension else ""), cells[:, lattice_places(dimension, count)]


def _face_block(mesh: Mesh, name: str) -> _Block:
    # A group gives only corners, in any order; the cell knows their order and the nodes between them.
    cells, faces = find_faces(mesh.corners, mesh.face_groups[name])
    if (cells < 0).any():
        raise InputError(f"{mesh.name}: face {np.argmin(cells) + 1} of group {name} is not a face of any element")
    return _block(mesh.cells[cells[:, None], face_points(mesh.dimension, mesh.order + 1)[faces]], mesh.dimension - 1)


def _for_vtu(mesh: Mesh, cells: _Block, faces: dict[str, _Block], shown: Mapping[str, Array]) -> dict[str, Any]:
    """Return the arguments of `meshio.Mesh` for a .vtu file, in which each group is an array of zeros and ones."""
    blocks = [cells, *faces.values()]
    starts = offsets(np.array([len(nodes) for _, nodes in blocks]))
    padding = 0, starts[-1] - starts[1]  # the faces follow the cells
    data = {name: np.pad(values, padding, constant_values=np.nan) for name, values in shown.items()}
    for name, members in [*mesh.regions.items(), *zip(faces, map(np.arange, starts[1:], starts[2:]), strict=True)]:
        # meshio does not escape the names that it puts into XML.
        key = GROUP_PREFIX + html.escape(name).encode("ascii", "xmlcharrefreplace").decode()
        data.setdefault(key, np.zeros(starts[-1], np.uint8))[members] = 1
    if mesh.cell_ids is not None:
        data[CELL_IDS] = np.pad(mesh.cell_ids.astype(np.int64), padding)
    return {"cells": blocks, "cell_data": {name: np.split(values, starts[1:-1]) for name, values in data.items()}}


def _for_gmsh(mesh: Mesh, cells: _Block, faces: dict[str, _Block]) -> dict[str, Any]:
    """Return the arguments of `meshio.Mesh` for a .msh file, in which each group is a physical group."""
    kind, nodes = cells
    blocks = [cells]
    groups = [np.zeros(len(nodes), np.int32)]
    names = {}
    for number, (name, members) in enumerate(mesh.regions.items(), 1):
        names[name] = (number, mesh.dimension)
        # An element has one group, so a cell is listed again for each further region that it is in.
        taken = groups[0][members] != 0
        groups[0][members[~taken]] = number
        if taken.any():
            blocks.append((kind, nodes[members[taken]]))
            groups.append(np.full(taken.sum(), number))
    for number, (name, block) in enumerate(faces.items(), len(names) + 1):
        # meshio keeps all names in one table. A trailing space, which reading strips, tells a face group from a region
        # of the same name.
        names[f"{name} " if name in names else name] = (number, mesh.dimension - 1)
        blocks.append(block)
        groups.append(np.full(len(block[1]), number))
    tags = {"gmsh:physical": groups, "gmsh:geometrical": [numbers + 1 for numbers in groups]}
    return {"cells": blocks, "cell_data": tags, "field_data": names}
