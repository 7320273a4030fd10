"""A k-d tree that finds the points in many boxes at once.

Boxes may differ in size and shape without limit, which a grid of bins or a search by radius would not allow.
"""

from collections.abc import Iterator

import numpy as np

from sem.arrays import Array

LEAF_SIZE = 4
PAIRS_AT_ONCE = 2**16


class PointTree:
    """A balanced k-d tree, in which each node splits its points at the median of their widest axis."""

    def __init__(self, points: Array) -> None:
        """Build the tree of `points` [point, axis]. There must be at least one, and all must be finite."""
        self.count, dimension = points.shape
        depth = ((self.count - 1) // LEAF_SIZE).bit_length()
        # Repeating a few points makes all nodes of a level equally large, so that a level is one array.
        self.members = np.arange(-(-self.count >> depth) << depth)[None]
        coordinates = np.ascontiguousarray(points.T).take(self.members, axis=1, mode="wrap")
        self.low, self.high = coordinates.min(axis=2), coordinates.max(axis=2)
        self.splits: list[tuple[Array, Array, Array]] = []
        for _ in range(depth):
            count, size = self.members.shape
            nodes = np.arange(count)
            half = size // 2
            axes = np.ptp(coordinates, axis=2).argmax(axis=0)
            order = np.argpartition(coordinates[axes, nodes], half, axis=1) + size * nodes[:, None]
            order = order.reshape(-1, half)
            coordinates = coordinates.reshape(dimension, -1).take(order, axis=1)
            self.members = self.members.take(order)
            self.splits.append((axes, coordinates[axes, 2 * nodes].max(axis=1), coordinates[axes, 2 * nodes + 1, 0]))
        self.leaves = coordinates

    def in_boxes(self, low: Array, high: Array) -> Iterator[tuple[Array, Array]]:
        """Yield, in batches, the indices (box, point) of every point that lies in a box.

        `low` and `high` are the boxes' corners [axis, box].
        """
        box = np.flatnonzero(((low <= self.high) & (high >= self.low)).all(axis=0))
        waiting = [(0, box, np.zeros_like(box))]
        while waiting:
            level, box, node = waiting.pop()
            if len(box) > PAIRS_AT_ONCE:
                waiting += [
                    (level, *halves) for halves in zip(np.array_split(box, 2), np.array_split(node, 2), strict=True)
                ]
            elif level < len(self.splits):
                axes, left_end, right_start = self.splits[level]
                entry = axes[node] * low.shape[1] + box
                left = np.flatnonzero(low.take(entry) <= left_end[node])
                right = np.flatnonzero(high.take(entry) >= right_start[node])
                children = np.concatenate([2 * node[left], 2 * node[right] + 1])
                waiting.append((level + 1, np.concatenate([box[left], box[right]]), children))
            else:
                box, point = self._in_leaves(low, high, box, node)
                if len(box):
                    yield box, point

    def _in_leaves(self, low: Array, high: Array, box: Array, leaf: Array) -> tuple[Array, Array]:
        """Test each box against the points of its leaf, and return the indices (box, point) of those inside."""
        size = self.members.shape[1]
        box = np.tile(box, size)
        slot = (size * leaf + np.arange(size)[:, None]).ravel()
        for axis, coordinates in enumerate(self.leaves):
            values = coordinates.take(slot)
            inside = np.flatnonzero((low[axis][box] <= values) & (values <= high[axis][box]))
            box, slot = box[inside], slot[inside]
        point = self.members.take(slot)
        original = point < self.count
        return box[original], point[original]


def nearest(points: Array, queries: Array) -> Array:
    """Return the index of the nearest of `points` to each of the `queries`. Both are [point, axis]."""
    if len(points) * len(queries) <= PAIRS_AT_ONCE:  # quicker than importing SciPy's tree
        return np.asarray(((queries[:, None] - points) ** 2).sum(axis=2).argmin(axis=1))
    from scipy.spatial import KDTree

    return np.asarray(KDTree(points).query(queries)[1])
