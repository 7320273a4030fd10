"""Make the example meshes: python scripts/make_meshes.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np

from sem.io.meshes import write_mesh
from sem.mesh.box import box_mesh
from sem.mesh.lattice import lattice
from sem.mesh.mesh import Mesh


def hill() -> Mesh:
    """A 12 km square, 6 km deep, under a Gaussian hill of 800 m. The cells are straight."""
    box = box_mesh([(0, 12e3), (0, 12e3), (-6e3, 0)], [12, 12, 6])
    x, y, z = box.points.T
    height = 800 * np.exp(-((x - 6e3) ** 2 + (y - 6e3) ** 2) / (2 * 1500**2))
    cover = z[box.cells].mean(axis=1) > -2e3
    points = np.column_stack([x, y, z + height * (1 + z / 6e3)])
    return Mesh(points, box.cells, {"cover": np.flatnonzero(cover), "rock": np.flatnonzero(~cover)})


def basin() -> Mesh:
    """A 12 km section, 4 km deep, under sediment that deepens from 150 m at the sides to 600 m in the middle."""
    columns, rows, sediment_rows = 56, 16, 2
    # The nodes of quadratic cells are the corners of a box twice as fine.
    x, row = box_mesh([(0, 12e3), (0, rows)], [2 * columns, 2 * rows]).points.T
    strides = np.array([1, 2 * columns + 1])
    origins = np.indices((rows, columns)).reshape(2, -1)[::-1].T
    cells = (2 * origins[:, None] + lattice(2, 3)) @ strides
    depth = 150 + 450 * np.cos(np.pi * np.clip((x - 6e3) / 8e3, -0.5, 0.5)) ** 2
    rock_rows = rows - sediment_rows
    z = np.where(row < rock_rows, -4e3 + (4e3 - depth) * row / rock_rows, depth * (row - rows) / sediment_rows)
    sediment = origins[:, 1] >= rock_rows
    regions = {"sediment": np.flatnonzero(sediment), "rock": np.flatnonzero(~sediment)}
    return Mesh(np.column_stack([x, z]), cells, regions)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent / "meshes"
    write_mesh(hill(), folder / "hill.msh")
    write_mesh(basin(), folder / "basin_2d.msh")
