"""Find the faces at which one cell meets two or four finer ones, and tie the finer cells to the coarse face.

The nodes of such a fine face *hang*: the field there is the coarse face's polynomial.
They get no numbers of their own. The fine cell lists the coarse face's vertices, edges and interior in their place, and
interpolates to its own GLL points along each line that covers half of the coarse one.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sem.arrays import Array, ranges
from sem.errors import InputError
from sem.mesh.basis import gll_points, tensor_basis
from sem.mesh.faces import face_corners, first_equal_faces
from sem.mesh.lattice import corner_points, face_points, flatten, lattice
from sem.mesh.mesh import Mesh

LOW, HIGH = -1, 1
"""These mark a line that covers the low or the high half of a coarse line, along the fine cell's own axis."""
MAX_GAP = 2e-3
"""A fine face must lie on the coarse one to within this fraction of its cell's shortest edge."""


class Contacts(NamedTuple):
    """Fine faces, each with the coarse face of which it is a half or a quarter."""

    cells: Array
    faces: Array
    coarse_cells: Array
    coarse_faces: Array
    places: Array
    """Where the fine face's corners lie on the coarse one, as [contact, corner, axis of that face]: at 0, 1 or 2."""


def middles(points: Array, edges: Array, pairs: Array) -> Array:
    """Return the vertex that lies about halfway between each of `pairs` [..., end], or -1 if there is none.

    It must be joined to both ends by some of `edges` [edge, end]. All are indices into `points`.
    """
    count = len(points)
    both_ways = np.concatenate([edges, edges[:, ::-1]]).astype(np.int64)
    keys = np.sort(both_ways[:, 0] * count + both_ways[:, 1])
    first, second = pairs.reshape(-1, 2).T.astype(np.int64)
    starts = np.searchsorted(keys, first * count)
    valences = np.searchsorted(keys, (first + 1) * count) - starts
    pair = np.repeat(np.arange(len(first)), valences)
    vertex = keys[ranges(starts, valences)] % count
    onward = vertex * count + second[pair]
    joined = (keys.take(np.searchsorted(keys, onward), mode="clip") == onward) & (second[pair] >= 0)
    pair, vertex = pair[joined], vertex[joined]
    ends = points[first[pair]], points[second[pair]]
    central = np.linalg.norm(2 * points[vertex] - sum(ends), axis=1) < np.linalg.norm(ends[1] - ends[0], axis=1) / 2
    found = np.full(len(first), -1)
    found[pair[central]] = vertex[central]
    return found.reshape(pairs.shape[:-1])


def find_contacts(mesh: Mesh, cells: Array, faces: Array) -> Contacts | None:
    """Return the contacts among some faces that have no neighbour of their own size, or None if there are none."""
    rank = mesh.dimension - 1
    corners = face_corners(mesh.corners, cells, faces)
    # Each face gets a grid of three vertices along each axis, with -1 where none exists.
    grid = np.full((len(cells), 3**rank), -1)
    grid[:, corner_points(rank, 3)] = corners
    lines = np.array([[0, 1, 2]] if rank == 1 else [[0, 1, 2], [6, 7, 8], [0, 3, 6], [2, 5, 8]])
    edges = grid[:, lines[:, ::2]]
    grid[:, lines[:, 1]] = middles(mesh.points, edges.reshape(-1, 2), edges)
    coarse = np.flatnonzero((grid[:, lines[:, 1]] >= 0).any(axis=1))
    if not len(coarse):
        return None
    if rank == 2:
        grid[coarse, 4] = middles(mesh.points, edges.reshape(-1, 2), grid[coarse][:, [1, 7]])

    found = []
    for places in _divisions(rank):
        parts = grid[coarse][:, flatten(places, 3)]  # [coarse face, part, corner]
        fine = first_equal_faces(np.concatenate([corners, parts.reshape(-1, 2**rank)]))[len(corners) :]
        fine = fine.reshape(len(coarse), len(places))
        whole = (fine < len(corners)).all(axis=1)
        fine, parts, wide = fine[whole], parts[whole], coarse[whole, None].repeat(len(places), axis=1)
        in_fine_order = places[
            np.arange(len(places))[:, None], (corners[fine][..., None] == parts[:, :, None]).argmax(3)
        ]
        sides = [values[rows.ravel()] for rows in (fine, wide) for values in (cells, faces)]
        candidates = Contacts._make([*sides, in_fine_order.reshape(-1, 2**rank, rank)])
        kept = _touch(mesh, candidates).reshape(fine.shape).all(axis=1).repeat(len(places))
        found.append([values[kept] for values in candidates])
    contacts = Contacts(*map(np.concatenate, zip(*found, strict=True)))
    return contacts if len(contacts.cells) else None


@cache
def _divisions(rank: int) -> list[Array]:
    """Return each way to halve a face along some of its axes, as the places [part, corner, axis] of the parts."""
    return [
        np.array([start + lattice(rank, 2) * (2 - halved) for start in lattice(rank, 2) if (start <= halved).all()])
        for halved in lattice(rank, 2)[1:]
    ]


def _touch(mesh: Mesh, contacts: Contacts) -> Array:
    """Return whether each fine face lies on its coarse one. If not, there is a real gap between them."""
    rank = mesh.dimension - 1
    on_faces = face_points(mesh.dimension, mesh.order + 1)
    fine = mesh.points[mesh.cells[contacts.cells[:, None], on_faces[contacts.faces]]]
    coarse = mesh.points[mesh.cells[contacts.coarse_cells[:, None], on_faces[contacts.coarse_faces]]]
    references = tensor_basis(1, gll_points(mesh.order)[lattice(rank, mesh.order + 1)]) @ (contacts.places - 1.0)
    weights = tensor_basis(mesh.order, references.reshape(-1, rank)).reshape(len(fine), *[on_faces.shape[1]] * 2)
    gaps = np.linalg.norm(weights @ (coarse - coarse[:, :1]) - (fine - coarse[:, :1]), axis=2).max(axis=1)
    corners = mesh.points[mesh.corners[contacts.cells]]
    edges = np.linalg.norm(corners[:, 2 ** np.arange(mesh.dimension)] - corners[:, :1], axis=2)
    return np.asarray(gaps <= MAX_GAP * edges.min(axis=1))


def tie(mesh: Mesh, own: Array, contacts: Contacts) -> tuple[Array, Array]:
    """Return `Topology.entities` and `Topology.halves`, from the cells' `own` entities."""
    dimension = mesh.dimension
    rank = dimension - 1
    cells, faces, coarse_cells, coarse_faces, places = contacts
    columns = face_points(dimension, 3)
    entities = own.copy()
    halves = np.zeros((len(own), dimension, 3**rank), np.int8)

    # A fine face is stretched over the whole coarse one, and takes the entities that it then covers.
    stretched = 2 * (places > places.mean(axis=1, keepdims=True))
    covered = flatten((tensor_basis(1, lattice(rank, 3) - 1.0) @ stretched).round().astype(int), 3)
    coarse_columns = np.take_along_axis(columns[coarse_faces], covered, axis=1)
    entities[cells[:, None], columns[faces]] = own[coarse_cells[:, None], coarse_columns]
    for along in range(rank):
        step = abs(places[:, 2**along] - places[:, 0])
        half = (step.sum(axis=1) == 1) * np.where((step * places[:, 0]).sum(axis=1) == 1, HIGH, LOW)
        axes = along + (along >= faces // 2)
        lines = line_classes(dimension)[axes[:, None], columns[faces]]
        rows = np.flatnonzero(half)
        halves[cells[rows, None], axes[rows, None], lines[rows]] = half[rows, None]

    # A cell may touch a coarse one along half an edge only. Some fine face has that edge too, and has tied it.
    edges = cell_edges(dimension)
    ours, theirs = own[cells][:, edges.columns], entities[cells][:, edges.columns]  # [cell, edge, (low, edge, high)]
    moved = ours != theirs
    is_half = moved[..., 1] & (moved[..., 0] != moved[..., 2])
    coarse_edges, hanging_ends, far_ends = np.full((3, own.max() + 1), -1, own.dtype)
    coarse_edges[ours[is_half, 1]] = theirs[is_half, 1]
    hanging_ends[ours[is_half, 1]] = ours[is_half][:, ::2][moved[is_half][:, ::2]]
    far_ends[ours[is_half, 1]] = theirs[is_half][:, ::2][moved[is_half][:, ::2]]
    for axis, (low, middle, high) in zip(edges.axes, edges.columns, strict=True):
        rows = np.flatnonzero(coarse_edges[own[:, middle]] >= 0)
        edge = own[rows, middle]
        low_hangs = own[rows, low] == hanging_ends[edge]
        entities[rows, middle] = coarse_edges[edge]
        entities[rows, np.where(low_hangs, low, high)] = far_ends[edge]
        halves[rows, axis, line_classes(dimension)[axis, middle]] = np.where(low_hangs, HIGH, LOW)

    hangs = np.zeros(own.max() + 1, bool)
    hangs[own[own != entities]] = True
    for cell in np.flatnonzero(hangs[entities].any(axis=1))[:1]:
        raise InputError(
            f"{mesh.name}: {mesh.describe_cell(cell)} has nodes that hang on other hanging nodes. Refine the coarse "
            "elements there, so that any two that touch, even at a corner, differ by one halving at most."
        )
    return entities, halves


@cache
def line_classes(dimension: int, size: int = 3) -> Array:
    """Return the index into the last axis of `Topology.halves` for the line through each point, as [axis, point].

    The points are those of a lattice with `size` along each axis. A line's class says, for each other axis, whether the
    line lies at its low end, inside it or at its high end.
    """
    points = lattice(dimension, size)
    ends = (points > 0).astype(int) + (points == size - 1)
    return np.array([flatten(np.delete(ends, axis, axis=1), 3) for axis in range(dimension)])


class CellEdges(NamedTuple):
    axes: Array
    columns: Array
    """The columns of `Topology.entities` for each edge's low end, the edge itself and its high end."""


@cache
def cell_edges(dimension: int) -> CellEdges:
    inside = lattice(dimension, 3) == 1
    columns, axes = np.nonzero(inside & (inside.sum(axis=1, keepdims=True) == 1))
    return CellEdges(axes, columns[:, None] + np.outer(3**axes, [-1, 0, 1]))
