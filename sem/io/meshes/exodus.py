"""Read Exodus II, as Cubit writes it. meshio is not used here, because it drops side sets and block numbers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, as_text, read_bytes, through_library
from sem.io.meshes.cells import EXODUS, QUAD_SIDES
from sem.io.meshes.contents import NO_SIDE, CellBlock, MeshContents, unusable_cells
from sem.io.meshes.numbers import NumberStream

# Exodus knows an element type by its first three letters.
_SHAPES = {"HEX": "hexahedron", "QUA": "quad", "SHE": "quad", "TET": "tetra", "WED": "wedge", "PYR": "pyramid"}
_SHAPES |= {"TRI": "triangle", "BAR": "line", "BEA": "line", "TRU": "line", "EDG": "line", "SPH": "vertex"}
_SIDES = {"HEX": [*QUAD_SIDES, 4, 5], "QUA": QUAD_SIDES, "SHE": [NO_SIDE, NO_SIDE, *QUAD_SIDES]}


def read_exodus(path: Path) -> MeshContents:
    import netCDF4

    data = read_bytes(path)
    # From memory, reading past the end of a cut file is an error; from disk it gives zeros.
    with through_library("Exodus"), netCDF4.Dataset("mesh", memory=data) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        return _contents(file)


def _contents(file: Any) -> MeshContents:
    if "coord" in file.variables:
        points = _values(file, "coord").T
    else:
        points = np.stack([_values(file, f"coord{axis}") for axis in "xyz"[: _size(file, "num_dim") or 3]], axis=1)
    contents = MeshContents(points, [], EXODUS)
    nodes = NumberStream.counting(len(points), "node", first=1)
    count = _size(file, "num_elem")
    ids = _values(file, "elem_num_map") if "elem_num_map" in file.variables else np.arange(1, count + 1)
    blocks = [(name, f"connect{place}") for place, name in _groups(file, "eb", "num_el_blk", "num_el_in_blk")]
    if (cell_count := sum(len(file[variable]) for _, variable in blocks)) != count:
        raise FileError(f"declares {count} elements, but its blocks hold {cell_count}")
    first = 0
    types = np.empty(count, "U3")
    for name, variable in blocks:
        table = _values(file, variable)
        element_type = file[variable].elem_type
        members = np.arange(first, first + len(table))
        types[members] = key = element_type[:3].upper()
        if key not in _SHAPES:
            raise unusable_cells({element_type: len(table)})
        shape = "triangle" if key == "SHE" and table.shape[1] in (3, 6) else _SHAPES[key]
        contents.blocks.append(CellBlock.numbered(shape, ids[members], table, nodes))
        contents.element_sets.append((name, members))
        first += len(table)
    elements = NumberStream.counting(count, "element", first=1)
    for place, name in _groups(file, "els", "num_elem_sets", "num_ele_els"):
        contents.element_sets.append((name, elements.places(_values(file, f"elem_els{place}"), f"element set {name}")))
    for place, name in _groups(file, "ss", "num_side_sets", "num_side_ss"):
        members = elements.places(_values(file, f"elem_ss{place}"), f"side set {name}")
        contents.side_sets.append((name, members, _faces(name, types[members], _values(file, f"side_ss{place}"))))
    for place, name in _groups(file, "ns", "num_node_sets", "num_nod_ns"):
        contents.node_sets.append((name, nodes.places(_values(file, f"node_ns{place}"), f"node set {name}")))
    return contents


def _size(file: Any, dimension: str) -> int:
    """Return the length of a netCDF dimension, or 0 if the file lacks it."""
    return len(file.dimensions.get(dimension, ()))


def _values(file: Any, variable: str) -> Array:
    if variable not in file.variables:
        raise FileError(f"has no variable {variable}, so it is not a complete Exodus mesh")
    try:
        return np.asarray(file[variable][:])
    except RuntimeError:
        raise FileError(f"is cut short or damaged in variable {variable}") from None


def _groups(file: Any, prefix: str, count: str, size: str) -> Iterator[tuple[int, str]]:
    """Yield the place, counted from 1, and the name of each block or set that has members."""
    if not _size(file, count):
        return
    names = _values(file, f"{prefix}_names") if f"{prefix}_names" in file.variables else None
    for place, number in enumerate(_values(file, f"{prefix}_prop1"), 1):
        if _size(file, f"{size}{place}"):
            name = "" if names is None else as_text(names[place - 1].tobytes().partition(b"\0")[0]).strip()
            yield place, name or str(number)


def _faces(name: str, types: Array, sides: Array) -> Array:
    """Convert a side set's Exodus side numbers to lattice faces. `types` holds the type of each side's element."""
    faces = np.full(len(sides), NO_SIDE)
    for key, known in _SIDES.items():
        numbers = NumberStream.counting(len(known), "side", first=1)
        faces[types == key] = np.array(known)[numbers.places(sides[types == key], f"side set {name}")]
    return faces
