"""A mesh as it was read or built."""

from dataclasses import dataclass, field

import numpy as np

from sem.arrays import Array
from sem.mesh.lattice import corner_points


@dataclass(frozen=True, eq=False)
class Mesh:
    """Hexahedra or quadrilaterals, in any order and of either handedness.

    A cell lists its points in lattice order (`sem.mesh.lattice`). They lie at the Gauss-Lobatto points of the
    cell's `order`: the corners alone for a straight cell, and the middles too for a quadratic one.
    """

    points: Array
    """[point, axis], float64: (x, y, z), or (x, z) in 2-D."""
    cells: Array
    """[cell, (order + 1) ** dimension], indices into `points`."""
    regions: dict[str, Array] = field(default_factory=dict)
    """The cells of each volume group."""
    face_groups: dict[str, Array] = field(default_factory=dict)
    """[face, corner] for each face group: indices into `points`, in any order within a face."""
    name: str = "mesh"
    """What messages call this mesh: its file, if it has one."""
    cell_ids: Array | None = None
    """The file's own numbers for the cells, where it has any."""
    degree: int | None = None
    """The degree of the ibool that the mesh was made from, if it was."""

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    @property
    def order(self) -> int:
        return round(self.cells.shape[1] ** (1 / self.dimension)) - 1

    @property
    def corners(self) -> Array:
        """[cell, 2 ** dimension], indices into `points`."""
        return self.cells if self.order == 1 else self.cells[:, corner_points(self.dimension, self.order + 1)]

    def cell_id(self, cell: int) -> int:
        """The number that users know a cell by: the file's, or else its place counted from 1."""
        return int(cell) + 1 if self.cell_ids is None else int(self.cell_ids[cell])

    def describe_cell(self, cell: int) -> str:
        return f"element {self.cell_id(cell)} at {format_position(self.points[self.cells[cell]].mean(axis=0))}"


def format_position(position: Array) -> str:
    return "(" + ", ".join(f"{value:.9g}" for value in np.asarray(position) + 0.0) + ")"
