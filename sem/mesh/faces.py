"""Find cell faces by their corners. Throughout, `corners` is [cell, corner], in lattice order."""

import numpy as np

from sem.arrays import Array, first_equal_rows
from sem.mesh.lattice import face_points


def face_corners(corners: Array, cells: Array, faces: Array) -> Array:
    """Return the corners [face, corner] of the given face of each given cell."""
    return corners[cells[:, None], _corners_of_faces(corners)[faces]]


def first_equal_faces(faces: Array) -> Array:
    """Return, for each of `faces` [face, corner], the index of the first one with the same corners in any order."""
    return first_equal_rows(np.sort(faces, axis=1))


def distinct_faces(faces: Array) -> Array:
    return faces[first_equal_faces(faces) == np.arange(len(faces))]


def faces_within(corners: Array, points: Array) -> tuple[Array, Array]:
    """Return the cell and the face of every face whose corners are all among `points`."""
    inside = np.isin(corners, points)
    near = np.flatnonzero(inside.any(axis=1))
    cells, faces = np.nonzero(inside[near][:, _corners_of_faces(corners)].all(axis=2))
    return near[cells], faces


def find_faces(corners: Array, wanted: Array) -> tuple[Array, Array]:
    """Return a cell and its face for each of `wanted` [face, corner], or -1 where no cell has that face."""
    cells, faces = faces_within(corners, wanted)
    first = first_equal_faces(np.concatenate([face_corners(corners, cells, faces), wanted]))[len(cells) :]
    first = np.minimum(first, len(cells))
    return np.append(cells, -1)[first], np.append(faces, -1)[first]


def _corners_of_faces(corners: Array) -> Array:
    return face_points(corners.shape[1].bit_length() - 1, 2)
