"""A box of equal cells."""

from collections.abc import Sequence

import numpy as np

from sem.mesh.lattice import grid_cells, grid_points
from sem.mesh.mesh import Mesh


def box_mesh(extents: Sequence[Sequence[float]], elements: Sequence[int]) -> Mesh:
    """Build a box from its `extents`, (low, high) in metres along each axis, and its number of `elements` along each.

    The axes are x, y and z, or x and z in 2-D.
    """
    lines = [np.linspace(low, high, count + 1) for (low, high), count in zip(extents, elements, strict=True)]
    return Mesh(grid_points(lines), grid_cells([len(line) for line in lines]), name="the box")
