"""A mesh as it was read or built."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.mesh.lattice import corner_points


class Layering(NamedTuple):
    """Layers that are too thin in places for elements to follow, so that a cell may hold several of them."""

    names: list[str]
    """The region of each layer, from the top down."""
    bottoms: Callable[[Array], Array]
    """Takes positions [horizontal axis, ...], and returns the height [layer, ...] of each layer's bottom in m.

    It is −inf where element faces follow that bottom, and +inf where the layer is absent.
    """

    def layers_at(self, places: Array, highest: Array) -> Array:
        """Return the index of the layer at `places` [axis, cell, point], in cells that start in `highest` [cell, 1]."""
        allowed = np.arange(len(self.names))[:, None, None] >= highest
        return np.asarray((allowed & (places[-1] >= self.bottoms(places[:-1]))).argmax(axis=0))


@dataclass(frozen=True, eq=False)
class Mesh:
    """A mesh of hexahedra or quadrilaterals, which may come in any order and be of either handedness.

    A cell lists its points in lattice order (`sem.mesh.lattice`). They lie at the GLL points of the cell's `order`: the
    corners alone for a straight cell, and the middles too for a quadratic one.
    """

    points: Array
    """The coordinates [point, axis] in metres, as float64. The axes are (x, y, z), or (x, z) in 2-D."""
    cells: Array
    """The points of each cell, as indices [cell, (order + 1) ** dimension] into `points`."""
    regions: dict[str, Array] = field(default_factory=dict)
    """The cells of each volume group."""
    face_groups: dict[str, Array] = field(default_factory=dict)
    """The faces of each face group, as indices [face, corner] into `points`, in any order within a face."""
    name: str = "mesh"
    """What messages call this mesh: its file, if it has one."""
    cell_ids: Array | None = None
    """The file's own numbers for the cells, where it has any."""
    degree: int | None = None
    """The polynomial degree that the mesh was made for, by the mesher or as an ibool. Otherwise it is None."""
    tolerance: float | None = None
    """The relative error of the traces that the mesh was made for, if any."""
    terrain_error: float = 0.0
    """The estimated error of traces, as a fraction, from the relief of the given terrain that the elements miss."""
    layering: Layering | None = None
    """The true layers, if the cells of `regions` reach below them in places."""

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    @property
    def order(self) -> int:
        """The polynomial degree of the cells' shape, which is 1 for straight cells. The wavefield's may differ."""
        return round(self.cells.shape[1] ** (1 / self.dimension)) - 1

    @property
    def corners(self) -> Array:
        """The corners of each cell, as indices [cell, 2 ** dimension] into `points`."""
        return self.cells if self.order == 1 else self.cells[:, corner_points(self.dimension, self.order + 1)]

    def cell_id(self, cell: int) -> int:
        """Return the number that users know a cell by: the file's, or else its place counted from 1."""
        return int(cell) + 1 if self.cell_ids is None else int(self.cell_ids[cell])

    def describe_cell(self, cell: int) -> str:
        """Return the words by which a message names a cell: its number and the position of its middle."""
        return f"element {self.cell_id(cell)} at {format_position(self.points[self.cells[cell]].mean(axis=0))}"


def format_position(position: Array) -> str:
    return "(" + ", ".join(f"{value:.9g}" for value in np.asarray(position) + 0.0) + ")"
