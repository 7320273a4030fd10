"""Read the external mesh folders of SPECFEM3D and SPECFEM2D."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.input_files import FileError, naming, read_text
from sem.io.meshes.cells import SHAPES, SPECFEM, corners_in_lattice_order
from sem.io.meshes.contents import CellBlock, MeshContents
from sem.io.meshes.numbers import NumberStream, members_by_value
from sem.io.rows import TextRows, parse_rows
from sem.io.text import without_fortran_comments
from sem.mesh.lattice import face_points

_SURFACES = {
    3: {f"absorbing_surface_file_{side}": side for side in ("xmin", "xmax", "ymin", "ymax", "bottom")}
    | {"free_or_absorbing_surface_file_zmax": "top", "free_surface_file": "top"},
    2: {"absorbing_surface_file": "absorbing", "free_surface_file": "free_surface"},
}
# This matches a remark after a row's numbers. A damaged number is no remark, nor is a unit other than metres.
_REMARK = re.compile(
    r"""(?<=[0-9.,])[ \t]+(?!\W?(?:nan|inf|infinity|km|ft|feet)\b)(?:m\b.*|(?:[^\W\d]|[(\[<=:%/"']|--?[ >]).+)""",
    re.IGNORECASE,
)
_SIDES_2D = ["bottom", "xmax", "top", "xmin"]


def read_specfem(folder: Path) -> MeshContents:
    optional = "absorbing_cpml_file", *_SURFACES[3], *_SURFACES[2]
    files = {name: _required(folder, name) for name in ("nodes_coords_file", "mesh_file", "materials_file")}
    return read_specfem_files(files | {name: path for name in optional if (path := _find(folder, name))})


def read_specfem_files(files: Mapping[str, Path]) -> MeshContents:
    """Read a mesh from its separate files. The keys of `files` are their usual names, as in SPECFEM2D's Par_file."""
    with naming(path := files["nodes_coords_file"]):
        rows = read_rows(path, float).after_count()
        table = rows.leading(4).table(4, 2)
        # SPECFEM2D's rows carry no numbers of their own.
        dimension = 3 if table.shape[1] == 4 else 2
        points = table[:, -dimension:]
        nodes = NumberStream(rows.ids(), "node") if dimension == 3 else None
    with naming(path := files["mesh_file"]):
        rows = read_rows(path, int).after_count()
        if not len(rows):
            raise FileError("has no elements")
        if nodes is not None:
            # A row of 21 numbers is an element of 20 nodes, which SPECFEM does not have.
            table = rows.leading(28 if rows.widths[0] > 20 else 9).table(9, 28)
            ids = table[:, 0].copy()
            table = table[:, 1:]
        else:
            table = rows.table(4, 9)
            ids = np.arange(1, len(table) + 1)
            nodes = NumberStream.counting(len(points), "node", first=1 if table.min() else 0)
        elements = NumberStream(ids, "element")
        block = CellBlock(SHAPES[dimension], _places(nodes, table, rows), ids)
    contents = MeshContents(points, [block], SPECFEM)
    with naming(path := files["materials_file"]):
        materials = _materials(read_rows(path, int), elements, dimension)
        contents.element_sets += [(str(material), cells) for material, cells in members_by_value(materials).items()]
    if layer := files.get("absorbing_cpml_file"):
        with naming(layer):
            contents.element_sets.append(("pml", _layer(read_rows(layer, int).after_count(), elements, dimension)))
    for file, name in _SURFACES[dimension].items():
        if surface := files.get(file):
            with naming(surface):
                contents.side_sets += _surface(read_rows(surface, int).after_count(), name, block, nodes, elements)
    return contents


def _find(folder: Path, name: str) -> Path | None:
    """Return the file of this name in the folder, in any letter case and gzipped or not, or None."""
    return min((path for path in folder.iterdir() if path.name.lower() in (name, f"{name}.gz")), default=None)


def _required(folder: Path, name: str) -> Path:
    if path := _find(folder, name):
        return path
    raise InputError(
        f"{folder}: has no {name}, which a SPECFEM mesh folder needs; name the folder that holds it, "
        "or rename a SPECFEM2D file after its key in Par_file"
    )


def read_rows(path: Path, dtype: type[int] | type[float]) -> TextRows:
    """Read a file's rows of numbers, without comments or the words that may follow a row's numbers or the last row."""
    text = without_fortran_comments(read_text(path))
    try:
        return parse_rows(text, dtype)
    except FileError:
        # Most files have no remarks, and searching for them would double the time that they take.
        lines = _REMARK.sub("", text).split("\n")
        while len(lines) > 1 and not re.search("[0-9]", lines[-1]):
            lines.pop()
        return parse_rows("\n".join(lines), dtype)


def _places(numbers: NumberStream, wanted: Array, rows: TextRows) -> Array:
    return numbers.places(wanted, lambda row: f"line {rows.lines[row]}")


def _distinct_places(elements: NumberStream, wanted: Array, rows: TextRows) -> Array:
    places = _places(elements, wanted, rows)
    NumberStream(wanted, "element")  # refuses one that is listed twice
    return places


def _materials(rows: TextRows, elements: NumberStream, dimension: int) -> Array:
    """Return each element's material number, in the order of the mesh file."""
    table = rows.leading(2).table(2) if dimension == 3 else rows.table(1)
    if len(table) != len(elements.order):
        raise FileError(f"has {len(table)} rows, but the mesh has {len(elements.order)} elements")
    if dimension == 2:
        return table[:, 0]
    materials = np.empty(len(table), np.int64)
    materials[_distinct_places(elements, table[:, 0], rows)] = table[:, 1]
    return materials


def _layer(rows: TextRows, elements: NumberStream, dimension: int) -> Array:
    """Return the PML's cells.

    The flags say along which axes each cell damps. They are only checked, since the cell's position says that too.
    """
    numbers, flags = rows.leading(2).table(2).T
    max_flag = 2**dimension - 1
    for row in np.flatnonzero((flags < 1) | (flags > max_flag))[:1]:
        raise rows.error(row, f"expected a PML flag from 1 to {max_flag}, found {flags[row]}")
    return _distinct_places(elements, numbers, rows)


def _surface(
    rows: TextRows, name: str, block: CellBlock, nodes: NumberStream, elements: NumberStream
) -> list[tuple[str, Array, Array]]:
    """Return a surface file's side sets, found by matching each row's corners to a face of its element."""
    dimension = block.dimension
    table = rows.leading(5).table(5, 10) if dimension == 3 else rows.leading(5).table(4, 5)
    if dimension == 2 and (lone := table[:, 1] == 1).any():
        # Such a row lists an element that touches the surface at one corner only.
        table = table[~lone]
        rows = TextRows(table.ravel(), np.arange(len(table) + 1) * table.shape[1], rows.lines[~lone])
    cells = _places(elements, table[:, 0], rows)
    wanted = np.sort(_places(nodes, table[:, 1:5] if dimension == 3 else table[:, 2:4], rows), axis=1)
    corners = corners_in_lattice_order(block.nodes[cells], dimension)
    matches = (np.sort(corners[:, face_points(dimension, 2)], axis=2) == wanted[:, None]).all(axis=2)  # [row, face]
    for row in np.flatnonzero(~matches.any(axis=1))[:1]:
        raise rows.error(row, f"these nodes are not the corners of a face of element {table[row, 0]}")
    faces = matches.argmax(axis=1)
    if name != "absorbing" or table.shape[1] == 4:
        return [(name, cells, faces)]
    sides = _places(NumberStream.counting(4, "side", first=1), table[:, 4], rows)
    return [(_SIDES_2D[side], cells[members], faces[members]) for side, members in members_by_value(sides).items()]
