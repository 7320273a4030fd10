"""Interpolate from the corners of cells to an image, with one sparse matrix that serves every frame.

Matplotlib shades cells one by one, again for each frame, and cannot cut through hexahedra.
"""

from dataclasses import dataclass
from itertools import chain, permutations

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, in_pieces, offsets, ranges
from sem.mesh.basis import tensor_basis
from sem.mesh.lattice import lattice
from sem.physics.tensors import cofactors, determinant

LONGEST_SIDE, MAX_PIXELS, SHORTEST_SIDE = 1200, 600_000, 200
CANDIDATES_PER_PIECE = 2**16
# Neighbours may split a warped face along different diagonals, which leaves a crack between them.
OVERLAP = 0.02


@dataclass(frozen=True, eq=False)
class Image:
    """A grid of pixels, with the interpolation from the cells' corners onto it."""

    extent: tuple[float, float, float, float]
    """These are the coordinates of the left, right, bottom and top edges, in m."""
    covered: Array
    """This mask [row, column] marks the pixels that lie in a cell. It starts at the bottom left."""
    matrix: csr_array
    """The interpolation weights are [covered pixel, point]."""

    @property
    def size(self) -> tuple[float, float]:
        """Return the width and the height, in m."""
        left, right, bottom, top = self.extent
        return right - left, top - bottom

    def image(self, values: Array) -> Array:
        """Interpolate values at the points to an image [row, column], which is NaN outside the cells."""
        image = np.full(self.covered.shape, np.nan)
        image[self.covered] = self.matrix @ values
        return image


def crossing(heights: Array) -> Array:
    """Return whether each row of heights above a plane has some on both sides of it."""
    return (heights.min(axis=1) <= 0) & (heights.max(axis=1) > 0)


def rasterize(points: Array, cells: Array) -> Image:
    """Return the pixels of quadrilaterals in a plane, or of hexahedra cut where the third coordinate is zero.

    `points` is [point, axis], and `cells` is [cell, corner] with the corners in lattice order.
    """
    rank = points.shape[1]
    if rank == 3:
        cells = cells[crossing(points[:, 2][cells])]
    flat = points.T[:2].take(cells.T, axis=1)
    low = flat.min(axis=(1, 2))
    high = flat.max(axis=(1, 2))
    size = high - low
    pitch = max(size.max() / LONGEST_SIDE, np.sqrt(size.prod() / MAX_PIXELS))
    counts = np.maximum(np.ceil(size / pitch), SHORTEST_SIDE).astype(int)
    # From here on, the centres of pixels are at whole numbers.
    places = np.array(points.T, np.float64, order="C")
    places[:2] = (places[:2] - low[:, None]) * (counts / size)[:, None] - 0.5
    corners = places[:2].take(cells.T, axis=1)
    first = np.maximum(np.ceil(corners.min(axis=1)), 0).astype(int)
    spans = np.minimum(np.floor(corners.max(axis=1)), counts[:, None] - 1).astype(int) - first + 1
    seen = (spans > 0).all(axis=0)
    cells = cells[seen]
    first = first[:, seen]
    spans = spans[:, seen]
    # Each order of the axes is a path from the first corner to the last, and those simplices fill the cell.
    simplices = np.array([np.cumsum([0, *(2**axis for axis in order)]) for order in permutations(range(rank))])

    def cover(piece: slice) -> list[tuple[Array, Array, Array, Array]]:
        areas = spans[:, piece].prod(axis=0)
        cell = np.repeat(np.arange(len(areas)), areas)
        row, column = np.divmod(ranges(np.zeros_like(areas), areas), spans[0, piece][cell])
        column, row = column + first[0, piece][cell], row + first[1, piece][cell]
        simplex_hits = []
        for simplex in simplices:
            vertices = cells[piece][:, simplex]
            weights = _weights(places.take(vertices.T, axis=1), cell, column, row)
            depth = weights.min(axis=0)
            hit = np.flatnonzero(depth > -OVERLAP)
            reference = weights.T[hit] @ lattice(rank, 2)[simplex]
            simplex_hits.append((row[hit] * counts[0] + column[hit], depth[hit], piece.start + cell[hit], reference))
        return simplex_hits

    pieces = in_pieces(cover, len(cells), max(1, int(CANDIDATES_PER_PIECE / spans.prod(axis=0).mean())))
    pixel, depth, cell, reference = map(np.concatenate, zip(*chain(*pieces), strict=True))
    deepest = np.full(counts.prod(), -np.inf)
    owner = np.full(counts.prod(), -1)
    np.maximum.at(deepest, pixel, depth)
    best = np.flatnonzero(depth == deepest[pixel])
    owner[pixel[best]] = best
    hits = owner[owner >= 0]
    # The simplices only find the place in the cell. Their own weights would show the diagonals as a zigzag.
    weights = tensor_basis(1, np.clip(2 * reference[hits] - 1, -1, 1))
    rows = offsets(np.full(len(hits), 2**rank))
    matrix = csr_array((weights.ravel(), cells[cell[hits]].ravel(), rows), shape=(len(hits), len(points)))
    return Image((low[0], high[0], low[1], high[1]), (owner >= 0).reshape(counts[::-1]), matrix)


def _weights(vertices: Array, cell: Array, column: Array, row: Array) -> Array:
    """Return the pixels' barycentric coordinates [vertex, pixel] in the simplices `vertices` [axis, vertex, cell]."""
    origin = vertices[:, 0]
    edges = list((vertices[:, 1:] - origin[:, None]).swapaxes(0, 1))
    volume = determinant(edges)
    gradients = np.array(cofactors(edges)) / np.where(volume == 0, np.nan, volume)
    constant = -(gradients * origin).sum(axis=1)
    others = constant.take(cell, 1) + gradients[:, 0].take(cell, 1) * column + gradients[:, 1].take(cell, 1) * row
    return np.concatenate([1 - others.sum(axis=0, keepdims=True), others])
