"""Group cells into compact patches of equal size: the unit of work on every device."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.compiling import compiled
from sem.mesh.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Patches:
    """Groups of equally many cells. A *lane* is the place of one cell in its patch."""

    members: Array
    """The cells [patch, lane]. The patches are ordered along a space-filling curve."""
    padding: Array
    """A mask [patch, lane] that is true where a lane only repeats a cell to fill its patch."""
    parity: Array
    """The chequerboard class of each patch, or 2 ** dimension if it is off the lattice. It guides the colouring."""


def group_cells(mesh: Mesh, neighbours: Array, coordinates: Array, lanes: int, chosen: Array) -> Patches:
    """Group the cells in the mask `chosen` into patches of `lanes` cells, which is a power of two.

    Whole boxes of the lattice become patches where there are any, and the remaining cells are grown into patches.
    `coordinates` [cell, axis] are the lattice coordinates that `align` gives.
    """
    cells = np.flatnonzero(chosen).astype(np.int32)
    corners = mesh.corners
    if not chosen.all():
        neighbours = np.append(np.where(chosen, np.cumsum(chosen) - 1, -1), -1).astype(np.int32)[neighbours[cells]]
        corners = corners[cells]
        coordinates = coordinates[cells] - coordinates[cells].min(axis=0)
    dimension = mesh.dimension
    doublings = lanes.bit_length() - 1
    shape = np.array([2 ** len(range(axis, doublings, dimension)) for axis in range(dimension)])
    boxes = _whole_boxes(neighbours, coordinates, shape)
    centres = mesh.points[corners[:, 0]] + mesh.points[corners[:, -1]]

    score = np.zeros(len(corners), np.int32)
    score[boxes] = -1
    rest = np.flatnonzero(score == 0)
    grown = np.full((-(-len(rest) // lanes), lanes), -1, np.int32)
    if len(rest):
        _grow(neighbours, rest[curve_order(centres[rest])], score, np.empty(2 * dimension * lanes, np.int32), grown)

    members = np.concatenate([boxes, grown])
    parity = np.full(len(members), 2**dimension)
    parity[: len(boxes)] = (coordinates[boxes[:, 0]] // shape % 2) @ 2 ** np.arange(dimension)
    order = curve_order(centres[members[:, 0]])
    members = members[order]
    return Patches(cells[np.where(members < 0, members[:, :1], members)], members < 0, parity[order])


def curve_order(points: Array) -> Array:
    """Return the indices that sort `points` [point, axis] along a Morton curve."""
    dimension = points.shape[1]
    low = points.min(axis=0)
    steps = ((points - low) * ((2**16 - 1) / (np.max(points - low) or 1.0))).astype(np.uint16)
    spread = sum((np.arange(2**16) >> bit & 1) << (dimension * bit) for bit in range(16))
    return np.argsort(np.asarray(spread)[steps] @ 2 ** np.arange(dimension), kind="stable")


def _whole_boxes(neighbours: Array, coordinates: Array, shape: Array) -> Array:
    """Return the cells [box, lane] of each block of `shape` cells that is complete and joined as a lattice is.

    The first axis varies fastest within a box. Boxes that share a cell are left out.
    """
    dimension = len(shape)
    boxes: Array = np.flatnonzero((coordinates % shape == 0).all(axis=1)).astype(np.int32)
    for axis, length in enumerate(shape):
        layers = [boxes]
        for _ in range(length - 1):
            layers.append(neighbours[layers[-1], 2 * axis + 1])
        boxes = np.stack(layers, axis=1)
    whole = np.ones(len(boxes), bool)
    within = tuple(range(1, dimension + 1))
    for axis, length in enumerate(shape):
        low, high = (boxes.take(np.arange(length - 1) + shift, dimension - axis) for shift in (0, 1))
        joined = (high >= 0) & (neighbours[low, 2 * axis + 1] == high) & (neighbours[high, 2 * axis] == low)
        whole &= joined.all(axis=within)
    boxes = boxes[whole].reshape(-1, shape.prod())
    return boxes[(np.bincount(boxes.ravel())[boxes] == 1).all(axis=1)]


@compiled
def _grow(neighbours: Array, seeds: Array, score: Array, front: Array, members: Array) -> None:
    """Fill `members` cell by cell, with the free cell that shares most faces with the patch, or else the next seed.

    `score` counts those faces, and is -1 once a cell is taken. `front` lists the cells next to the present patch.
    """
    lanes = members.shape[1]
    next_seed = 0
    size = 0
    for taken in range(len(seeds)):
        if taken % lanes == 0:
            for n in range(size):
                score[front[n]] = min(score[front[n]], 0)
            size = 0
        while score[seeds[next_seed]] < 0:
            next_seed += 1
        cell = seeds[next_seed]
        best = 0
        for n in range(size):
            if score[front[n]] > best:
                cell = front[n]
                best = score[front[n]]
        members[taken // lanes, taken % lanes] = cell
        score[cell] = -1
        for face in range(neighbours.shape[1]):
            other = neighbours[cell, face]
            if other >= 0 and score[other] >= 0:
                if score[other] == 0:
                    front[size] = other
                    size += 1
                score[other] += 1
