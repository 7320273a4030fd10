"""Split triangles into quadrilaterals and tetrahedra into hexahedra, which gives a fully unstructured mesh."""

import numpy as np

from sem.arrays import Array
from sem.mesh.lattice import lattice
from sem.mesh.mesh import Mesh


def split_simplices(points: Array, simplices: Array, name: str = "mesh") -> Mesh:
    """Make one cell at each corner of each simplex, reaching to the middles of its edges and faces and to its centre.

    `simplices` [simplex, corner] holds indices into `points` [point, axis].
    """
    count = simplices.shape[1]
    # This mask [corner of the simplex, corner of the cell, vertex of the simplex] says which vertices each new point is
    # the mean of.
    means = np.array([np.insert(lattice(count - 1, 2), corner, 1, axis=1) for corner in range(count)], bool)
    sets = np.sort(np.where(means, simplices[:, None, None], -1), axis=-1).reshape(-1, count)
    sets, cells = np.unique(sets, axis=0, return_inverse=True)
    used = (sets >= 0)[..., None]
    return Mesh((points[sets] * used).sum(axis=1) / used.sum(axis=1), cells.reshape(-1, means.shape[1]), name=name)
