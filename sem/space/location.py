"""Find the cells that hold given positions, and the reference coordinates of each position in them.

Bounds that are sure to enclose a cell pick the candidates, and Newton's method inverts each candidate's map. If it
neither converges nor stops at a face just short of the position, the cell is halved again and again until it does, or
until the bounds rule out every part.
"""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array, in_pieces
from sem.mesh.lattice import face_points, lattice
from sem.mesh.mesh import Mesh
from sem.mesh.surface import dot
from sem.mesh.topology import Topology
from sem.space.cell_maps import (
    bounding_boxes,
    cells_at_once,
    chebyshev_series,
    cofactors,
    evaluate,
    local_nodes,
    restrict,
)
from sem.space.point_tree import PointTree

TOLERANCE = 1e-6
"""How far outside a cell a position may lie. It is in reference coordinates, so it scales with each cell's axes."""
ROUNDING = 4 * np.finfo(np.float64).eps
JUST_OUTSIDE = 0.05
"""If Newton's method stops at a face with a step shorter than this, in reference coordinates, the miss is certain."""
NEWTON_STEPS = 16
HALVINGS = 48


@dataclass(frozen=True, eq=False)
class Location:
    """The result of `locate`. Each cell that holds a position is one hit, so a shared face or corner gives several."""

    point: Array
    """The index of each hit's position, in rising order."""
    cell: Array
    """The cell of each hit, in rising order within one position."""
    reference: Array
    """The reference coordinates [hit, axis], which lie in [-1, 1] and are exactly ±1 on the cell's faces."""
    outside: Array
    """The indices of the positions that no cell holds."""


def locate(mesh: Mesh, positions: Array) -> Location:
    """Find `positions` [point, axis] in a mesh whose cells all have a positive Jacobian."""
    positions = np.asarray(positions, np.float64).reshape(-1, mesh.dimension)
    point, cell = _candidates(mesh, positions)
    reference, doubtful = _invert(mesh, cell, positions[point], np.zeros((len(cell), mesh.dimension)))

    # Cells do not overlap, so a position within one needs no second look in any other.
    placed = np.zeros(len(positions), bool)
    placed[point[(abs(reference) < 1).all(axis=1)]] = True
    again = np.flatnonzero(doubtful & ~placed[point])

    def search(piece: slice) -> None:
        pairs = again[piece]
        reference[pairs] = _search_by_halving(mesh, cell[pairs], positions[point[pairs]])

    in_pieces(search, len(again), cells_at_once(mesh))
    hits = np.flatnonzero(~np.isnan(reference[:, 0]))
    hits = hits[np.lexsort((cell[hits], point[hits]))]
    placed[point[hits]] = True
    return Location(point[hits], cell[hits], reference[hits], np.flatnonzero(~placed))


def nearest_on_boundary(mesh: Mesh, topology: Topology, positions: Array) -> Array:
    """Return the point of the mesh's boundary that is closest to each of `positions` [..., axis]."""
    cell, face = topology.boundary
    faces = mesh.cells[cell[:, None], face_points(mesh.dimension, mesh.order + 1)[face]]
    low, high = bounding_boxes(mesh.points, faces, mesh.order, mesh.dimension - 1)
    corners = np.ascontiguousarray(mesh.points[faces[:, 0]].T)

    def nearest(position: Array) -> Array:
        column = position[:, None]
        at_least = np.linalg.norm(np.clip(column, low, high) - column, axis=0)
        at_most = np.linalg.norm(corners - column, axis=0).min()
        nodes = mesh.points[faces[at_least <= max(at_most, at_least.min())]]
        return position + _nearest_to_origin(nodes - position, mesh.order)

    return np.apply_along_axis(nearest, -1, np.asarray(positions, np.float64))


def _nearest_to_origin(nodes: Array, order: int) -> Array:
    """Return the point that is closest to the origin on the faces with these `nodes` [face, node, axis]."""
    rank = nodes.shape[2] - 1
    # This is branch and bound. On some surfaces the distance is the same everywhere, so only the most promising parts
    # are kept.
    best = nodes[0, 0]
    children = lattice(rank, 2) - 0.5
    for _ in range(30):
        points = nodes.reshape(-1, rank + 1)
        best = min(best, points[dot(points, points).argmin()], key=lambda point: point @ point)
        series = chebyshev_series(nodes, order, rank)
        distances = np.maximum(np.linalg.norm(series[:, 0], axis=1), np.finfo(np.float64).tiny)
        bounds = distances - abs(dot(series[:, 1:], series[:, :1])).sum(axis=1) / distances
        kept = np.argsort(bounds)[: max(1, min(256, (bounds <= np.linalg.norm(best)).sum()))]
        middle = np.tile(children, (len(kept), 1))
        nodes = restrict(nodes[kept.repeat(len(children))], order, middle, abs(middle))
    return best


def _candidates(mesh: Mesh, positions: Array) -> tuple[Array, Array]:
    """Return pairs of a position's index and a cell, as two arrays. Every hit is among these pairs."""
    finite = np.flatnonzero(np.isfinite(positions).all(axis=1))
    if not len(finite):
        return finite, finite
    tree = PointTree(positions[finite])

    def find(piece: slice) -> Array:
        low, high = bounding_boxes(mesh.points, mesh.cells[piece], mesh.order, mesh.dimension)
        margin = 4 * TOLERANCE * (high - low) + 4 * ROUNDING * np.maximum(-low, high).max(axis=0)
        pairs = [np.empty((2, 0), np.int64)]
        for box, point in tree.in_boxes(low - margin, high + margin):
            cell, index = np.unique(box + piece.start, return_inverse=True)
            near = _may_hold(mesh.order, *local_nodes(mesh, cell), index, positions.take(finite[point], axis=0))
            pairs.append(np.stack([finite[point[near]], cell[index[near]]]))
        return np.hstack(pairs)

    point, cell = np.hstack(in_pieces(find, len(mesh.cells), cells_at_once(mesh)))
    return point, cell


def _may_hold(order: int, nodes: Array, origins: Array, index: Array, targets: Array) -> Array:
    """Return whether each target lies within the bounds of its cell, which `index` picks from `nodes` and `origins`.

    The bounds follow the cell's own axes, so they fit a thin or skewed cell closely too.
    """
    dimension = nodes.shape[2]
    series = chebyshev_series(nodes, order, dimension)
    normals = cofactors(series[:, (order + 1) ** np.arange(dimension)])
    reach = abs(series[:, 1:] @ normals.swapaxes(1, 2)).sum(axis=1) * (1 + 4 * TOLERANCE)
    reach += 4 * ROUNDING * abs(normals).sum(axis=2) * (abs(origins) + abs(series).sum(axis=1)).max(axis=1)[:, None]
    offsets = targets - origins.take(index, axis=0) - series[:, 0].take(index, axis=0)
    return (abs(dot(normals.take(index, axis=0), offsets[:, None])) <= reach.take(index, axis=0)).all(axis=1)


def _invert(mesh: Mesh, cell: Array, targets: Array, starts: Array) -> tuple[Array, Array]:
    """Solve x(ξ) = target in each cell by Newton's method, beginning at the reference coordinates `starts`.

    Return ξ [target, axis], which is NaN where none was found, and whether each such miss is in doubt.
    """
    reference = np.full(starts.shape, np.nan)
    doubtful = np.ones(len(cell), bool)

    def iterate(piece: slice) -> None:
        nodes, origins = local_nodes(mesh, cell[piece])
        goals = targets[piece] - origins
        current = starts[piece]
        active = np.arange(piece.start, piece.stop)
        rounding = ROUNDING * np.maximum(abs(origins), abs(targets[piece]))
        for _ in range(NEWTON_STEPS):
            reached, tangents = evaluate(nodes, mesh.order, current)
            gradients = cofactors(tangents)
            jacobians = dot(gradients[:, 0], tangents[:, 0])
            gradients /= np.where(jacobians == 0, np.nan, jacobians)[:, None, None]
            step = dot(gradients, (goals - reached)[:, None])
            slack = TOLERANCE + dot(abs(gradients), rounding[:, None])
            # Beyond its cell a map may fold, so the iterates stay inside.
            wanted = current + step
            following = np.clip(wanted, -1, 1)
            moved = abs(following - current).max(axis=1)
            length = abs(step).max(axis=1)
            within = (abs(wanted) <= 1 + slack).all(axis=1)
            arrived = within & (moved < TOLERANCE / 10)
            blocked = ~within & (moved < 1e-3 * length)
            snapped = np.where(abs(following) >= 1 - slack, np.sign(following), following)
            reference[active[arrived]] = snapped[arrived]
            doubtful[active[arrived | (blocked & (length < JUST_OUTSIDE))]] = False
            going = ~(arrived | blocked | np.isnan(length))
            if not going.any():
                break
            current = following
            if not going.all():
                nodes, goals, rounding, current, active = (
                    array[going] for array in (nodes, goals, rounding, current, active)
                )

    in_pieces(iterate, len(cell), cells_at_once(mesh))
    return reference, doubtful


def _search_by_halving(mesh: Mesh, cell: Array, targets: Array) -> Array:
    """Return each target's reference coordinates, or NaN, by inverting from every part of its cell that may hold it."""
    order, dimension = mesh.order, mesh.dimension
    nodes, origins = local_nodes(mesh, cell)
    reference = np.full(targets.shape, np.nan)
    time_step = np.zeros(len(cell), bool)
    pair = np.arange(len(cell))
    middle = np.zeros(targets.shape)
    half = np.ones(targets.shape)
    for _ in range(HALVINGS):
        # Halving the longest axis soon makes the parts of a thin, bent cell straight.
        tangents = evaluate(nodes[pair], order, middle)[1]
        shift = np.eye(dimension)[(dot(tangents, tangents) * half**2).argmax(axis=1)] * half / 2
        pair = np.tile(pair, 2)
        middle = np.vstack([middle - shift, middle + shift])
        half = np.tile(half - shift, (2, 1))
        parts = restrict(nodes[pair], order, middle, half + 2 * TOLERANCE)
        near = _may_hold(order, parts, origins[pair], np.arange(len(pair)), targets[pair])
        pair = pair[near]
        middle = middle[near]
        half = half[near]
        solution, doubtful = _invert(mesh, cell[pair], targets[pair], middle)
        hit = ~np.isnan(solution[:, 0])
        reference[pair[hit]] = solution[hit]
        time_step[pair[~doubtful]] = True
        going = ~time_step[pair]
        if not going.any():
            break
        pair = pair[going]
        middle = middle[going]
        half = half[going]
    return reference
