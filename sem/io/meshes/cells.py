"""Kinds of cell, and the orders in which programs list their nodes."""

import numpy as np

from sem.arrays import Array
from sem.mesh.faces import first_equal_faces
from sem.mesh.lattice import face_points, flatten, lattice

DIMENSIONS = {"vertex": 0, "line": 1, "triangle": 2, "quad": 2, "polygon": 2, "tetra": 3, "hexahedron": 3}
DIMENSIONS |= {"wedge": 3, "pyramid": 3, "polyhedron": 3}
SHAPES = {1: "line", 2: "quad", 3: "hexahedron"}
"""The one usable shape of each dimension."""

# Every program numbers the corners like this. Each further node lies midway between the two corners named,
# so a face diagonal stands for the face's centre.
_CORNERS = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])
_LOWER_DIMENSIONS = {1: "01", 2: "01 12 23 30  02"}
VTK = "01 12 23 30 45 56 67 74 04 15 26 37  07 16 05 27 02 46  06"
GMSH = "01 03 04 12 15 23 26 37 45 47 56 67  02 05 07 16 27 46  06"
EXODUS = "01 12 23 30 04 15 26 37 45 56 67 74  06  02 46 07 16 05 27"
ABAQUS = "01 12 23 30 45 56 67 74 04 15 26 37  06  02 46 05 16 27 07"
SPECFEM = "01 12 23 30 04 15 26 37 45 56 67 74  02 05 16 27 07 46  06"

QUAD_SIDES = [2, 1, 3, 0]
"""The lattice face of each side, as programs count them: anticlockwise from the first corner."""


def lattice_places(dimension: int, node_count: int, node_order: str = VTK) -> Array:
    """Return the index in the cell's lattice of each node, in the order in which a file lists them."""
    corners = _CORNERS[: 2**dimension, :dimension]
    if node_count == len(corners):
        return flatten(corners, 2)
    pairs = _LOWER_DIMENSIONS.get(dimension, node_order).split()
    middles = [corners[int(pair[0])] + corners[int(pair[1])] for pair in pairs]
    return flatten(np.vstack([2 * corners, middles])[:node_count], 3)


def corners_in_lattice_order(nodes: Array, dimension: int) -> Array:
    """Return the corners [cell, corner] in lattice order, from `nodes` [cell, node] in a file's order."""
    return nodes[:, np.argsort(lattice_places(dimension, 2**dimension))]


def to_lattice(points: Array, nodes: Array, node_order: str) -> tuple[Array, Array]:
    """Return the points, and the cells in lattice order.

    Quadrilaterals of 8 nodes and hexahedra of 20 gain the centres that they lack, as new points.
    """
    dimension = points.shape[1]
    places = lattice_places(dimension, nodes.shape[1], node_order)
    if len(places) in (2**dimension, 3**dimension):
        return points, nodes.astype(np.int32).take(np.argsort(places), axis=1)
    cells = np.empty((len(nodes), 3**dimension), np.int32)
    cells[:, places] = nodes
    if dimension == 3:
        faces = cells[:, face_points(3, 3)].reshape(-1, 9)
        first, shared = np.unique(first_equal_faces(faces[:, [0, 2, 6, 8]]), return_inverse=True)
        cells[:, face_points(3, 3)[:, 4]] = len(points) + shared.reshape(-1, 6)
        points = np.vstack([points, _serendipity_centres(points, faces[first], 2)])
    cells[:, 3**dimension // 2] = len(points) + np.arange(len(cells))
    return np.vstack([points, _serendipity_centres(points, cells, dimension)]), cells


def _serendipity_centres(points: Array, cells: Array, dimension: int) -> Array:
    """Return the centre [cell, axis] of each serendipity cell or face, from its corner and mid-edge nodes."""
    ranks = (lattice(dimension, 3) == 1).sum(axis=1)
    corners, edges = (sum(points[column] for column in cells.T[ranks == rank]) for rank in (0, 1))
    return np.asarray(edges / 2 ** (dimension - 1) - corners / 4)
