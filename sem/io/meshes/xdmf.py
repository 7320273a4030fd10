"""Read XDMF 2 and 3. meshio is not used here: it reads only files of one unstructured grid."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from sem.arrays import Array, ranges
from sem.input_files import FileError
from sem.io.meshes import vtk_cells
from sem.io.meshes.contents import MeshContents, unusable_cells
from sem.io.meshes.numbers import NumberStream
from sem.io.meshes.pieces import join_pieces
from sem.io.meshes.xdmf_document import Document, setting
from sem.io.meshes.xml_files import attribute_numbers, numbers_in

# Each row has a topology's names, its code in a mixed topology, its type in VTK and its number of nodes. Where that
# number is 0, the file gives it.
_TOPOLOGIES = [
    ("polyvertex", 1, vtk_cells.VERTEX, 0),
    ("polyline", 2, vtk_cells.LINE, 0),
    ("polygon", 3, vtk_cells.POLYGON, 0),
    ("triangle", 4, 5, 3),
    ("quadrilateral", 5, vtk_cells.QUAD, 4),
    ("tetrahedron", 6, 10, 4),
    ("pyramid", 7, 14, 5),
    ("wedge", 8, 13, 6),
    ("hexahedron", 9, vtk_cells.HEXAHEDRON, 8),
    ("edge_3", 34, 21, 3),
    ("quadrilateral_9 quad_9", 35, 28, 9),
    ("triangle_6 tri_6", 36, 22, 6),
    ("quadrilateral_8 quad_8", 37, 23, 8),
    ("tetrahedron_10 tet_10", 38, 24, 10),
    ("pyramid_13", 39, 27, 13),
    ("wedge_15", 40, 26, 15),
    ("wedge_18", 41, 32, 18),
    ("hexahedron_20 hex_20", 48, 25, 20),
    ("hexahedron_27 hex_27", 50, 29, 27),
]
_BY_NAME = {name: (cell_type, size) for names, _, cell_type, size in _TOPOLOGIES for name in names.split()}
_BY_CODE = {code: (cell_type, size) for _, code, cell_type, size in _TOPOLOGIES}


def read_xdmf(path: Path) -> MeshContents:
    document = Document(path)
    domains = document.children(document.root, "Domain")
    return join_pieces([_grid(document, grid) for domain in domains for grid in _uniform_grids(document, domain, 0)])


def _uniform_grids(document: Document, parent: Element, depth: int) -> Iterator[Element]:
    """Yield the uniform grids under `parent`, through any collections. Of a time series, take only the first step."""
    if depth > 20:
        raise FileError("its grids refer to each other in a circle")
    grids = document.children(parent, "Grid")
    for grid in grids[:1] if setting(parent, "CollectionType") == "temporal" else grids:
        kind = setting(grid, "GridType") or "uniform"
        if kind in ("collection", "tree"):
            yield from _uniform_grids(document, grid, depth + 1)
        elif kind == "uniform":
            yield grid
        else:
            raise FileError(f"has a grid of type {kind[:30]!r}, which is not supported")


def _grid(document: Document, grid: Element) -> MeshContents:
    topology, geometry = document.only(grid, "Topology"), document.only(grid, "Geometry")
    kind = setting(topology, "TopologyType", "Type")
    cell_data = {}
    for attribute in document.children(grid, "Attribute"):
        is_scalar = setting(attribute, "AttributeType", "Type") in ("", "none", "scalar")
        if is_scalar and setting(attribute, "Center") == "cell":
            cell_data[attribute.get("Name", "")] = document.values(document.only(attribute, "DataItem"))
    if structured := re.fullmatch("([23])d(s|rect|corect)mesh", kind):
        name = "Dimensions" if "Dimensions" in topology.attrib else "NumberOfElements"
        # XDMF lists the axis that varies slowest first.
        counts = attribute_numbers(topology, name, int(structured[1])).tolist()[::-1]
        points = _points(document, geometry, counts)
        contents = vtk_cells.structured_grid(points, counts, _single(cell_data, vtk_cells.count_cells(counts)))
    else:
        types, sizes, connectivity = _cells(document, topology, kind)
        points = _points(document, geometry, [])
        contents = vtk_cells.unstructured_grid(points, types, sizes, connectivity, _single(cell_data, len(types)))
    for group in document.children(grid, "Set"):
        _add_set(document, group, contents)
    return contents


def _single(cell_data: dict[str, Array], cell_count: int) -> dict[str, Array]:
    """Return the arrays flattened, without those of several values for each cell, which writers call scalars too."""
    return {
        name: values.ravel()
        for name, values in cell_data.items()
        if not (values.size > cell_count > 0 and values.ndim > 1 and values.size == cell_count * values.shape[-1])
    }


def _points(document: Document, geometry: Element, counts: list[int]) -> Array:
    """Return the points [point, axis] of a <Geometry>. `counts` has a structured grid's points along each axis."""
    kind = setting(geometry, "GeometryType", "Type") or "xyz"
    arrays = [document.values(item).astype(np.float64).ravel() for item in document.children(geometry, "DataItem")]
    sizes = list(map(len, arrays))
    if kind in ("xyz", "xy"):
        if len(arrays) == 1 and sizes[0] % len(kind) == 0:
            points = arrays[0].reshape(-1, len(kind))
            if geometry.get("Origin"):
                points = points + attribute_numbers(geometry, "Origin", len(kind), whole=False)
            return points
    elif kind in ("x_y_z", "x_y"):
        if len(arrays) == len(kind.split("_")) and len(set(sizes)) == 1:
            return np.stack(arrays, axis=1)
    elif kind in ("vxvyvz", "vxvy"):
        if counts and sizes in (counts, [*counts, 1]):
            return vtk_cells.rectilinear_points(arrays)
    elif kind in ("origin_dxdydz", "origin_dxdy"):
        if counts and sizes == [len(counts)] * 2:
            return vtk_cells.image_points(vtk_cells.extent_of(counts), arrays[0][::-1], arrays[1][::-1])
    else:
        raise FileError(f"has a geometry of type {kind[:30]!r}, which is not supported")
    raise FileError(f"its geometry of type {kind.upper()} has arrays of {sizes[:4]} values, which do not fit the grid")


def _cells(document: Document, topology: Element, kind: str) -> tuple[Array, Array, Array]:
    """Return each cell's type in VTK, its number of nodes, and the connectivity."""
    if topology.get("Order"):
        raise FileError("its topology has an Order of its own for the nodes, which is not supported")
    declared = numbers_in(topology.get("NumberOfElements") or topology.get("Dimensions", ""), True, "<Topology>")
    if kind != "mixed" and kind not in _BY_NAME:
        raise unusable_cells({f"XDMF {kind[:30]!r}": int(declared[:1].sum())})
    table = document.indices(document.only(topology, "DataItem"))
    if kind == "mixed":
        types, sizes, connectivity = _mixed_cells(table.ravel())
    else:
        cell_type, size = _BY_NAME[kind]
        if not size:
            size = attribute_numbers(topology, "NodesPerElement", 1, default=str(table.shape[-1])).item()
        if size < 1 or table.size % size:
            raise FileError(f"its topology holds {table.size} node numbers, which make no whole {kind} cells")
        sizes = np.full(table.size // size, size)
        types = np.full_like(sizes, cell_type)
        connectivity = table.ravel()
    # Some writers give the length of a mixed topology in place of its number of cells.
    if len(declared) and declared[0] not in (len(types), table.size) and math.prod(declared.tolist()) != len(types):
        raise FileError(f"its topology declares {declared[0]} cells, but holds {len(types)}")
    base = attribute_numbers(topology, "BaseOffset", 1, default=topology.get("Offset", "0"))
    return types, sizes, connectivity - base


def _mixed_cells(values: Array) -> tuple[Array, Array, Array]:
    """Return the cells' VTK types, their numbers of nodes and the connectivity of a mixed topology.

    In `values`, each cell is its code, then its number of nodes if the code leaves that open, and then its nodes.
    """
    numbers = values.data
    cells: list[tuple[int, int, int]] = []
    position = 0
    while position < len(numbers):
        if numbers[position] not in _BY_CODE:
            raise FileError(
                f"cell {len(cells) + 1} of its mixed topology has the code {numbers[position]}, which is not "
                "supported; only hexahedra and quadrilaterals of order 1 or 2 can be used"
            )
        cell_type, size = _BY_CODE[numbers[position]]
        position += 1
        if not size and position < len(numbers):
            size = numbers[position]
            position += 1
        if not 0 < size <= len(numbers) - position:
            raise FileError(f"its mixed topology is cut short in cell {len(cells) + 1}")
        cells.append((cell_type, size, position))
        position += size
    types, sizes, starts = np.array(cells, np.int64).reshape(-1, 3).T
    return types, sizes, values[ranges(starts, sizes)]


def _add_set(document: Document, group: Element, contents: MeshContents) -> None:
    """Add a <Set> of nodes or cells to `contents`.

    Sets of faces and edges are left out, since XDMF does not define how a cell's faces are numbered.
    """
    kind = setting(group, "SetType", "Type")
    name = group.get("Name", "set")
    if kind not in ("node", "cell"):
        return
    members = document.indices(document.only(group, "DataItem")).ravel()
    user = f"the set {name[:80]!r}"
    if kind == "node":
        contents.node_sets.append((name, NumberStream.counting(len(contents.points), "point").places(members, user)))
    else:
        ids = np.concatenate([members[:0], *(block.ids for block in contents.blocks if block.ids is not None)])
        contents.element_sets.append((name, NumberStream(ids - 1, "cell").places(members, user)))
