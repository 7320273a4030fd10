"""A box of equal cells."""

from collections.abc import Sequence

import numpy as np

from sem.mesh.lattice import lattice
from sem.mesh.mesh import Mesh


def box_mesh(extents: Sequence[Sequence[float]], elements: Sequence[int]) -> Mesh:
    """Build a box from its `extents`, (low, high) in metres along each axis, and its number of `elements` along each.

    The axes are x, y and z, or x and z in 2-D.
    """
    lines = [np.linspace(low, high, count + 1) for (low, high), count in zip(extents, elements, strict=True)]
    grids = np.meshgrid(*lines[::-1], indexing="ij")[::-1]
    index = np.arange(grids[0].size, dtype=np.int32).reshape(grids[0].shape)
    strides = np.cumprod([1, *(count + 1 for count in elements[:-1])])
    cells = index[(slice(-1),) * len(lines)].reshape(-1, 1) + (lattice(len(lines), 2) @ strides).astype(np.int32)
    return Mesh(np.stack([grid.ravel() for grid in grids], axis=1), cells, name="the box")
