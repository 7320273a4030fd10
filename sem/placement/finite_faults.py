"""A finite fault as nodal forces.

The subfaults in one element share a few time histories, which a singular value decomposition of theirs gives.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array

from sem.acquisition.slip import Splines
from sem.arrays import Array, in_pieces
from sem.discretization.interpolation import Sites
from sem.io.acquisition.records import Rupture

TOLERANCE = 5e-4
"""An element keeps the histories whose singular values are above this fraction of its largest."""
HITS_AT_ONCE = 2048


def fault_forces(splines: Splines, sites: Sites, rotations: Array | None) -> tuple[coo_array, Array]:
    """Return a fault's nodal forces, and the spline coefficients of the histories that they multiply.

    The forces are [node * 3 + component, history] in the kernels' units, and the coefficients are [spline, history]. No
    history goes far beyond ±1. The rotation matrices `rotations` [term, 3, 3] take the tensors to the mesh's axes.
    """
    field = sites.field
    order = np.argsort(sites.cell, kind="stable")
    terms = sites.points[sites.site]
    if not len(terms):
        return coo_array((3 * field.node_count, 0)), splines.coefficients(np.zeros(1, int))[:0].T
    tensors = moments_per_slip(
        splines.rupture, terms, rotations, sites.speeds() if reads_model(splines.rupture) else None
    )
    bounds = np.flatnonzero(np.diff(sites.cell[order], prepend=-1, append=-1))
    groups = np.unique(np.append(np.searchsorted(bounds, np.arange(0, len(order), HITS_AT_ONCE)), len(bounds) - 1))

    def compress(piece: slice) -> list[tuple[Array, Array, Array]]:
        """Return the rows, loads and histories of each cell in some groups of cells."""
        edges = bounds[groups[piece.start] : groups[piece.stop] + 1]
        hits = order[edges[0] : edges[-1]]
        by_cell = []
        sizes = np.linalg.norm(tensors[hits], axis=(1, 2))[:, None]
        histories = splines.coefficients(terms[hits]) * sizes * sites.fractions[hits, None]
        gradients = sites.node_gradients(hits).transpose(1, 2, 0)
        loads = (gradients @ (tensors[hits] / sizes[..., None])).reshape(len(hits), -1)
        for start, stop in pairwise(edges - edges[0]):
            left, values, right = np.linalg.svd(histories[start:stop], full_matrices=False)
            kept = values > TOLERANCE * values[0]
            peaks = np.abs(np.cumsum(right[kept], axis=1)).max(axis=1)
            rows = (3 * field.nodes(sites.cell[hits[start]]).astype(np.int64)[:, None] + np.arange(3)).ravel()
            cell_loads = (left[:, kept] * values[kept] * peaks).T @ loads[start:stop]
            by_cell.append((rows, cell_loads, right[kept] / peaks[:, None]))
        return by_cell

    rows, loads, histories = zip(
        *(cell for part in in_pieces(compress, len(groups) - 1, 1) for cell in part), strict=True
    )
    values = np.concatenate(loads)
    rows_of = np.repeat(rows, list(map(len, loads)), axis=0)
    columns = np.repeat(np.arange(len(values)), values.shape[1])
    forces = coo_array((values.ravel() / field.length, (rows_of.ravel(), columns)), (3 * field.node_count, len(values)))
    return forces, np.concatenate(histories).T


def reads_model(rupture: Rupture) -> bool:
    """Return whether the fault's moments depend on the model, because a rigidity is missing or a subfault opens."""
    return bool(np.isnan(rupture.rigidity).any() or rupture.opening.any())


def moments_per_slip(rupture: Rupture, terms: Array, rotations: Array | None, speeds: Array | None) -> Array:
    """Return the moment tensors [term, 3, 3] per metre of slip. A term is one slip component of one subfault.

    The rigidity is the file's, which keeps the file's moment. Where the file has none, it is ρ vs² from `speeds`, which
    holds the model's vp, vs and density at each term.
    """
    rigidity, tensors = rupture.rigidity[terms], rupture.tensors[terms]
    if speeds is not None:
        vp, vs, density = speeds
        rigidity = np.where(np.isnan(rigidity), density * vs**2, rigidity)
        tensile = 2 * tensors + ((vp / vs) ** 2 - 2)[:, None, None] * np.eye(3)
        tensors = np.where(rupture.opening[terms, None, None], tensile, tensors)
    tensors = tensors * (rigidity * rupture.areas[terms])[:, None, None]
    return tensors if rotations is None else rotations[terms] @ tensors @ rotations[terms].swapaxes(1, 2)
