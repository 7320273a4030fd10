"""Turn cells to match their neighbours, which recovers a mesh's lattice wherever it has one."""

from dataclasses import replace

import numpy as np

from sem.arrays import Array
from sem.compiling import compiled
from sem.mesh.lattice import face_points, rotations
from sem.mesh.mesh import Mesh
from sem.mesh.topology import Topology, face_columns
from sem.space.geometry import tangents_at


def align(mesh: Mesh, topology: Topology) -> tuple[Mesh, Topology, Array]:
    """The same mesh with its cells turned, and lattice coordinates [cell, axis] for them.

    Across irregular edges the coordinates clash. They only guide the grouping into patches, so that is harmless.
    """
    dimension = mesh.dimension
    count = len(mesh.cells)
    corners = np.ascontiguousarray(mesh.corners, np.int32)
    valence = np.bincount(corners.ravel())
    irregular = ((valence & (valence - 1) != 0) | (valence > 2**dimension))[corners].any(axis=1)
    faces = face_columns(dimension)
    # [rotation, face]: which of its old faces a turned cell shows there.
    turned_faces = (rotations(dimension, 3)[:, faces, None] == faces).argmax(axis=2)

    seed = np.argmax((topology.neighbours < 0).sum(axis=1) - 2 * dimension * irregular)
    turns = np.full(count, -1, np.int8)
    coordinates = np.zeros((count, dimension), np.int32)
    turns[seed] = _upright_turn(mesh, seed, turned_faces)
    queues = np.full((2, count), seed, np.int32)
    face_corners = np.ascontiguousarray(rotations(dimension, 2)[:, face_points(dimension, 2)])
    _flood(corners, topology.neighbours, irregular, turned_faces, face_corners, queues, turns, coordinates)

    def turn(rows: Array, table: Array) -> Array:
        rows = rows.copy()
        for rotation in np.flatnonzero(np.bincount(turns)[1:]) + 1:
            chosen = np.flatnonzero(turns == rotation)
            rows[chosen] = rows[chosen][:, table[rotation]]
        return rows

    entities = turn(topology.entities, rotations(dimension, 3))
    neighbours = turn(topology.neighbours, turned_faces)
    return (
        replace(mesh, cells=turn(mesh.cells, rotations(dimension, mesh.order + 1))),
        replace(topology, entities=entities, neighbours=neighbours),
        coordinates - coordinates.min(axis=0),
    )


def _upright_turn(mesh: Mesh, cell: np.intp, turned_faces: Array) -> np.intp:
    """The turn that best lines a cell up with the coordinate axes, so that regular geometry shows its zeros."""
    axes = tangents_at(mesh, np.array([cell]), np.zeros((1, mesh.dimension)))[0]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    outward = np.stack([-axes, axes], axis=1).reshape(-1, mesh.dimension)
    return np.trace(outward[turned_faces[:, 1::2]], axis1=1, axis2=2).argmax()


@compiled
def _flood(
    corners: Array,
    neighbours: Array,
    irregular: Array,
    turned_faces: Array,
    face_corners: Array,
    queues: Array,
    turns: Array,
    coordinates: Array,
) -> None:
    """Breadth first from `queues[0, 0]`. Irregular cells wait, so each regular region is entered only once."""
    regular_head, regular_tail, irregular_head, irregular_tail = 0, 1, 0, 0
    while regular_head < regular_tail or irregular_head < irregular_tail:
        if regular_head < regular_tail:
            cell = queues[0, regular_head]
            regular_head += 1
        else:
            cell = queues[1, irregular_head]
            irregular_head += 1
        for face in range(neighbours.shape[1]):
            other = neighbours[cell, turned_faces[turns[cell], face]]
            if other < 0 or turns[other] >= 0:
                continue
            # Two corners fix a rotation.
            first = corners[cell, face_corners[turns[cell], face, 0]]
            second = corners[cell, face_corners[turns[cell], face, 1]]
            turns[other] = 0
            for turn in range(len(face_corners)):
                if (
                    corners[other, face_corners[turn, face ^ 1, 0]] == first
                    and corners[other, face_corners[turn, face ^ 1, 1]] == second
                ):
                    turns[other] = turn
                    break
            for axis in range(coordinates.shape[1]):
                coordinates[other, axis] = coordinates[cell, axis]
            coordinates[other, face // 2] += 2 * (face % 2) - 1
            if irregular[other]:
                queues[1, irregular_tail] = other
                irregular_tail += 1
            else:
                queues[0, regular_tail] = other
                regular_tail += 1
