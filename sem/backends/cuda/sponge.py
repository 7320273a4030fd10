"""The tables of the kernel that applies the sponge layer's damping."""

from collections.abc import Sequence

import numpy as np

from sem.arrays import Array
from sem.backends.interface import SpongeLines

BUNDLE = np.dtype([("first_item", "i8"), ("first_line", "i4"), ("matrix", "i4"), ("lines", "i4"), ("length", "i4")])
"""The layout of `Bundle` in sponge.cu: the lines that one thread block damps."""


def bundle_lines(group: Sequence[SpongeLines], precision: str, room: int) -> list[Array]:
    """Return the arrays of `Sponge` in sponge.cu, for one pass. A thread block takes up to `room` nodes."""
    bundles, nodes, places, speeds, matrices = (list[Array]() for _ in range(5))
    for lines in group:
        count, length = lines.nodes.shape
        width = room // lines.nodes.shape[1]
        firsts = np.arange(0, count, width)
        starts = sum(map(len, nodes)) + firsts * length, sum(map(len, speeds)) + firsts
        fields = *starts, sum(map(len, matrices)), np.minimum(width, count - firsts), length
        bundles.append(np.rec.fromarrays(np.broadcast_arrays(*fields), BUNDLE))
        # A block visits its nodes in their order in memory, so that its loads coalesce.
        for part in (
            lines.nodes[: count - count % width].reshape(-1, width, length),
            lines.nodes[None, count - count % width :],
        ):
            items = part.swapaxes(1, 2).reshape(len(part), part.shape[1] * length)
            order = np.argsort(items, axis=1)
            nodes.append(np.take_along_axis(items, order, 1).ravel())
            places.append(order.ravel())
        speeds.append(lines.speeds)
        matrices.append(lines.padded_matrix.ravel())
    kinds = BUNDLE, *map(np.dtype, ("int32", "uint16", precision, precision))
    parts = bundles, nodes, places, speeds, matrices
    return [np.concatenate(part).astype(kind) for part, kind in zip(parts, kinds, strict=True)]
