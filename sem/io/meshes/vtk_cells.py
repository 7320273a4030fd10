"""VTK's model of a mesh, which its legacy files, its XML files and XDMF share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sem.arrays import Array, offsets
from sem.input_files import FileError
from sem.io.meshes.cells import VTK, lattice_places
from sem.io.meshes.contents import FARTHEST, CellBlock, MeshContents, unusable_cells
from sem.io.meshes.numbers import NumberStream, are_whole, members_by_value
from sem.mesh.lattice import grid_cells, grid_points

GROUP_PREFIX = "group:"
"""Cell data named with this prefix is non-zero on the members of one group."""
CELL_IDS = "GlobalElementId"
GHOSTS = "vtkGhostType"
"""The name of the array of flags by which VTK hides cells and points, or marks them as copies from another piece."""
HIDDEN_POINT, HIDDEN_CELL = 2, 32
MAX_STRUCTURED_POINTS = 2**28

_PROPERTIES = ("vp", "vs", "density")  # `sem mesh` writes these, and they are often whole numbers
_MAX_GROUPS = 1000  # an array with more values than this is a numbering or a property

VERTEX, LINE, POLYGON, TRIANGLE_STRIP, QUAD, HEXAHEDRON = 2, 4, 7, 6, 9, 12
_PIXEL, _VOXEL, _LAGRANGE_HEXAHEDRON = 8, 11, 72
# For each shape, these are VTK's types with the node counts at which they are that shape. An empty tuple allows any.
_TYPES: dict[str, dict[int, tuple[int, ...]]] = {
    "vertex": {0: (), 1: (), VERTEX: ()},
    "line": {3: (2,), LINE: (), 21: (3,), 35: (4,), 68: ()},
    "triangle": {5: (3,), POLYGON: (3,), 22: (6,), 34: (7,), 69: ()},
    "quad": {POLYGON: (4,), _PIXEL: (4,), QUAD: (4,), 23: (8,), 28: (9,), 70: (4, 9, 16, 25), 77: (4,)},
    "tetra": {10: (4,), 24: (10,), 71: ()},
    "hexahedron": {_VOXEL: (8,), HEXAHEDRON: (8,), 25: (20,), 29: (27,), 72: (8, 27, 64, 125), 79: (8,)},
    "wedge": {13: (6,), 26: (15,), 32: (18,), 73: ()},
    "pyramid": {14: (5,), 27: (13,)},
    "polyhedron": {42: ()},
}


def unstructured_grid(
    points: Array,
    types: Array,
    sizes: Array,
    connectivity: Array,
    cell_data: Mapping[str, Array],
    old_lagrange_order: bool = False,
) -> MeshContents:
    """Return the contents of an unstructured grid, whose cells have `sizes` values of `connectivity` each.

    Hidden cells are left out. `old_lagrange_order` is for files from before VTK 9, which listed the last two vertical
    edges of a Lagrange hexahedron the other way round.
    """
    if len(types) != len(sizes):
        raise FileError(f"lists {len(sizes)} cells, but {len(types)} cell types")
    if (sizes < 0).any() or sizes.sum() != len(connectivity):
        raise FileError(f"the cells' offsets do not rise to the {len(connectivity)} values of their connectivity")
    arrays = _whole_number_arrays(cell_data, len(types))
    ids = arrays.pop(CELL_IDS, np.arange(1, len(types) + 1))
    shown = np.flatnonzero(arrays.pop(GHOSTS, np.zeros_like(ids)) & HIDDEN_CELL == 0)
    known = NumberStream.counting(len(points), "point index")
    starts = offsets(sizes)
    contents = MeshContents(points, [], VTK)
    order = [shown[:0]]
    for cell_type, of_type in members_by_value(types[shown]).items():
        for size, of_size in members_by_value(sizes[shown[of_type]]).items():
            cells = shown[of_type[of_size]]
            shape = _shape(cell_type, size, len(cells))
            columns = np.arange(size)
            if cell_type in (_PIXEL, _VOXEL):
                columns = lattice_places(size // 4 + 1, size)
            elif cell_type == _LAGRANGE_HEXAHEDRON and size == 27 and old_lagrange_order:
                columns[[18, 19]] = 19, 18
            nodes = connectivity[starts[cells, None] + columns]
            contents.blocks.append(CellBlock.numbered(shape, ids[cells], nodes, known))
            order.append(cells)
    in_blocks = np.concatenate(order)
    contents.element_sets += groups_of({name: values[in_blocks] for name, values in arrays.items()}, len(in_blocks))
    return contents


def structured_grid(
    points: Array, counts: Sequence[int], cell_data: Mapping[str, Array], point_flags: Array | None = None
) -> MeshContents:
    """Return the contents of a structured grid with `counts` points along x, y and z, of which x varies fastest."""
    if min(counts) < 1 or math.prod(counts) != len(points):
        raise FileError(f"has {len(points)} points, but its dimensions are {' by '.join(map(str, counts))}")
    counts = [count for count in counts if count > 1]
    if len(counts) < 2:
        raise FileError("has no volume or surface elements")
    corners = grid_cells(counts)
    if point_flags is not None and len(point_flags) == len(points):
        hidden = (point_flags.astype(np.int64) & HIDDEN_POINT > 0)[corners].any(axis=1)
        flags = _whole_number_arrays(cell_data, len(corners)).get(GHOSTS, 0)
        cell_data = {**cell_data, GHOSTS: np.where(hidden, HIDDEN_CELL, flags)}
    types = np.full(len(corners), _VOXEL if len(counts) == 3 else _PIXEL)
    sizes = np.full_like(types, corners.shape[1])
    return unstructured_grid(points, types, sizes, corners.ravel(), cell_data)


def polygonal_data(
    points: Array, parts: Mapping[int, tuple[Array, Array]], cell_data: Mapping[str, Array]
) -> MeshContents:
    """Return the contents of polygonal data. `parts` has the sizes and the connectivity of each cell type present."""
    # This is the order in which cell data counts the cells.
    present = [cell_type for cell_type in (VERTEX, LINE, POLYGON, TRIANGLE_STRIP) if cell_type in parts]
    if not present:
        raise FileError("has no cells")
    sizes, connectivity = zip(*(parts[cell_type] for cell_type in present), strict=True)
    types = np.repeat(present, list(map(len, sizes)))
    return unstructured_grid(points, types, np.concatenate(sizes), np.concatenate(connectivity), cell_data)


def rectilinear_points(axes: Sequence[Array]) -> Array:
    """Return the points [point, axis] of a grid with these coordinates along x, y and z, of which x varies fastest."""
    _require_moderate(list(map(len, axes)))
    return grid_points(axes)


def image_points(extent: Sequence[int], origin: Array, spacing: Array, direction: Array | None = None) -> Array:
    """Return the points [point, axis] of an evenly spaced grid.

    `extent` has the first and the last index along x, then along y and z. The columns of the 3 by 3 matrix `direction`
    are the grid's axes.
    """
    _require_moderate(point_counts(extent))
    if not (np.abs([origin, spacing]) < FARTHEST).all():
        raise FileError("its origin or its spacing is not finite")
    axes = [np.arange(extent[2 * axis], extent[2 * axis + 1] + 1) * step for axis, step in enumerate(spacing)]
    points = grid_points(axes)
    return origin + (points if direction is None else points @ direction.reshape(3, 3).T)


def point_counts(extent: Sequence[int]) -> list[int]:
    """Return the number of points along each axis, from the first and the last index along each."""
    return [last - first + 1 for first, last in zip(extent[::2], extent[1::2], strict=True)]


def extent_of(counts: Sequence[int]) -> list[int]:
    """Return the first and the last index along each axis of a grid with `counts` points, counted from 0."""
    return [index for count in counts for index in (0, count - 1)]


def count_cells(counts: Sequence[int]) -> int:
    """Return the number of cells in a structured grid with `counts` points along its axes."""
    return math.prod(max(count - 1, 1) for count in counts)


def groups_of(cell_data: Mapping[str, Array], cell_count: int) -> list[tuple[str, Array]]:
    """Return the named sets of cells that arrays of whole numbers stand for.

    An array named `group:NAME` gives the one set `NAME`. Another gives a set `ARRAY:VALUE` for each of its values,
    unless it is a material property or has too many values.
    """
    groups = []
    for name, values in _whole_number_arrays(cell_data, cell_count).items():
        if name.startswith(GROUP_PREFIX):
            groups.append((name.removeprefix(GROUP_PREFIX), np.flatnonzero(values)))
        elif name not in _PROPERTIES and len(np.unique(values)) <= _MAX_GROUPS:
            groups += [(f"{name}:{value}", cells) for value, cells in members_by_value(values).items()]
    return groups


def _shape(cell_type: int, size: int, cell_count: int) -> str:
    for shape, types in _TYPES.items():
        if cell_type in types and (size in types[cell_type] or not types[cell_type]):
            return shape
    raise unusable_cells({f"{size}-node VTK type {cell_type}": cell_count})


def _whole_number_arrays(cell_data: Mapping[str, Array], cell_count: int) -> dict[str, Array]:
    """Return the arrays that hold only whole numbers, as integers. Refuse any array of the wrong length."""
    arrays = {}
    for name, values in cell_data.items():
        if len(values) != cell_count:
            raise FileError(f"its cell data {name[:80]!r} holds {len(values)} values for {cell_count} cells")
        if are_whole(values):
            arrays[name] = values.astype(np.int64, copy=False)
    return arrays


def _require_moderate(counts: Sequence[int]) -> None:
    """Refuse an empty or huge grid, since a few numbers in a header can ask for any amount of memory."""
    if min(counts) < 1 or math.prod(counts) > MAX_STRUCTURED_POINTS:
        sizes = " by ".join(map(str, counts))
        raise FileError(f"declares a grid of {sizes} points; it may have from 1 to {MAX_STRUCTURED_POINTS:,}")
