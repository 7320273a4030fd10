"""What the two built-in meshers share: columns of elements between interfaces, and materials by index ranges."""

import math
from collections.abc import Sequence

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.input_files import naming
from sem.io.meshes.contents import require_finite
from sem.mesh.lattice import face_points, grid_cells
from sem.mesh.mesh import Mesh, format_position
from sem.meshing.limits import MAX_ELEMENTS
from sem.specfem.parameters import Parameters
from sem.specfem.text import InputLine, InputLines

SIDES = {2: ("xmin", "xmax", "bottom", "top"), 3: ("xmin", "xmax", "ymin", "ymax", "bottom", "top")}
"""The names of the mesh's sides by dimension, in the order of a cell's faces."""


def mesh_order(parameters: Parameters, dimension: int) -> int:
    """Return the elements' geometric order from NGNOD: 1 for linear ones, and 2 for quadratic ones."""
    line = parameters["NGNOD"]
    linear, quadratic = 2**dimension, 3**dimension
    if (nodes := line.whole()) not in (linear, quadratic):
        raise line.error(f"NGNOD must be {linear} or {quadratic}")
    return 1 if nodes == linear else 2


def layer_counts(lines: InputLines, layers: int, columns: Sequence[int]) -> list[int]:
    """Read the number of elements in each layer, with which an interfaces file ends."""
    counts = [lines.take(f"the number of elements in layer {layer + 1}").whole(least=1) for layer in range(layers)]
    lines.finish(f"the number of elements in layer {layers}")
    if (total := math.prod(columns) * sum(counts)) > MAX_ELEMENTS:
        raise InputError(f"{lines.path}: the mesh would have {total:,} elements; the limit is {MAX_ELEMENTS:,}")
    return counts


def plan_points(extents: Sequence[Sequence[float]], columns: Sequence[int], order: int) -> Array:
    """Return the horizontal positions of the nodes in m, as [axis, (y,) x]."""
    axes = [np.linspace(low, high, order * count + 1) for (low, high), count in zip(extents, columns, strict=True)]
    return np.array(np.meshgrid(*axes))


def layered_mesh(plan: Array, interfaces: list[Array], counts: list[int], order: int, file: InputLines) -> Mesh:
    """Return the mesh between `interfaces`, which holds the heights over `plan` from the bottom up.

    Cells are numbered with x fastest.
    """
    levels = [interfaces[0][None]]
    for layer, (lower, upper, count) in enumerate(zip(interfaces, interfaces[1:], counts, strict=False), 1):
        if (upper <= lower).any():
            place = format_position(plan.reshape(len(plan), -1)[:, np.argmax(upper <= lower)])
            raise InputError(f"{file.path}: the top of layer {layer} does not lie above its bottom at {place}")
        levels.append(np.linspace(lower, upper, order * count + 1)[1:])
    heights = np.concatenate(levels)
    dimension = heights.ndim
    points = np.stack([np.broadcast_to(values, heights.shape).ravel() for values in (*plan, heights)], axis=1)
    with naming(f"the mesh of {file.path}"):
        require_finite(points)
    mesh = Mesh(points, grid_cells(heights.shape[::-1], order), name=f"the mesh of {file.path}")
    corners = mesh.corners.reshape(*((size - 1) // order for size in heights.shape), -1)
    for face, (name, ring) in enumerate(zip(SIDES[dimension], face_points(dimension, 2), strict=True)):
        side_corners = corners.take(-(face % 2), axis=dimension - 1 - face // 2)
        mesh.face_groups[name] = side_corners[..., ring].reshape(-1, len(ring))
    return mesh


def material_regions(rows: list[InputLine], shape: Sequence[int]) -> dict[str, Array]:
    """Return the cells of each material.

    `shape` counts the elements along x, (y) and z. Later rows override earlier ones.
    """
    owners = np.zeros(shape[::-1], np.int32)
    material_place = 2 * len(shape)  # after the first and the last index along each axis
    for row in rows:
        row.holding(material_place + 1)
        spans = []
        for place, count in zip(range(0, material_place, 2), shape, strict=True):
            first = row.whole(place, 1, count)
            last = count if row.whole(place + 1) == -1 else row.whole(place + 1, first, count)
            spans.append(slice(first - 1, last))
        owners[tuple(spans[::-1])] = row.whole(material_place)
    if not owners.all():
        indices = ", ".join(str(index + 1) for index in np.argwhere(owners == 0)[0][::-1])
        raise rows[-1].error(f"no region gives a material to element ({indices})")
    return {str(number): np.flatnonzero(owners == number) for number in np.unique(owners)}
