"""The geometry and strength of a point source, as checked arrays."""

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array


def source_and_offset(source: ArrayLike, offset: ArrayLike, rank: int) -> tuple[Array, Array]:
    """Check a source and the vector from it to the receiver, and return both as arrays.

    The source is a monopole (rank 0), a force (rank 1) or a moment tensor (rank 2).
    """
    source, offset = np.asarray(source, float), np.asarray(offset, float)
    if offset.shape not in ((2,), (3,)):
        raise ValueError(f"the offset needs 2 or 3 components, but has the shape {offset.shape}")
    if source.shape != offset.shape * rank:
        raise ValueError(f"the source needs the shape {offset.shape * rank}, but has {source.shape}")
    if not 0 < np.linalg.norm(offset) < np.inf:
        raise ValueError(f"the offset must be finite and not zero, but is {offset}")
    return source, offset


def axes_along(azimuth: float, dimension: int) -> Array:
    """Return unit vectors along a horizontal direction, across it and up, as [axis, component].

    The direction is `azimuth` radians anticlockwise from x. The components are (x, z) or (x, y, z).
    """
    cosine, sine = np.cos(azimuth), np.sin(azimuth)
    axes = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    return axes if dimension == 3 else axes[:, ::2]
