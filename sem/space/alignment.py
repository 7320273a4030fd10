"""Rotate the cells' reference axes to match their neighbours', which recovers a mesh's lattice where it has one."""

from dataclasses import replace

import numpy as np

from sem.arrays import Array
from sem.compiling import compiled
from sem.mesh.lattice import face_points, rotations
from sem.mesh.mesh import Mesh
from sem.mesh.surface import connected_parts
from sem.mesh.topology import Topology, build_topology, face_columns
from sem.space.geometry import tangents_at


def align(mesh: Mesh, topology: Topology) -> tuple[Mesh, Topology, Array]:
    """Return the mesh and its topology with the cells rotated, and the cells' lattice coordinates [cell, axis].

    Only the order of each cell's points changes; nothing moves. Around irregular edges the lattice coordinates clash.
    They only guide the grouping into patches, so that is harmless.
    """
    dimension = mesh.dimension
    count = len(mesh.cells)
    corners = np.ascontiguousarray(mesh.corners, np.int32)
    valence = np.bincount(corners.ravel())
    # In a lattice, the number of cells at a vertex is a power of two, and at most 2 ** dimension.
    irregular = ((valence & (valence - 1) != 0) | (valence > 2**dimension))[corners].any(axis=1)
    faces = face_columns(dimension)
    # This table [rotation, face] says which of its old faces a rotated cell has in each place.
    rotated_faces = (rotations(dimension, 3)[:, faces, None] == faces).argmax(axis=2)

    # Each region of equal cells has a lattice of its own. It starts from a regular cell with the most outer faces, such
    # as one in the corner of a box.
    neighbours = topology.equal_neighbours()
    regions = np.zeros(count, np.int64)
    if not topology.conforming:
        regions = connected_parts(count, np.nonzero(neighbours >= 0)[0], neighbours[neighbours >= 0])
    merits = (neighbours < 0).sum(axis=1) - 2 * dimension * irregular
    best = np.full(regions.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(best, regions, np.arange(count) - count * merits)
    seeds = best % count
    cell_rotations = np.full(count, -1, np.int8)
    coordinates = np.zeros((count, dimension), np.int32)
    cell_rotations[seeds] = _upright_turns(mesh, seeds, rotated_faces)
    queues = np.zeros((2, count), np.int32)
    queues[0, : len(seeds)] = seeds
    face_corners = np.ascontiguousarray(rotations(dimension, 2)[:, face_points(dimension, 2)])
    _flood(corners, neighbours, irregular, rotated_faces, face_corners, queues, len(seeds), cell_rotations, coordinates)
    for along in coordinates.T:
        lowest = np.zeros(len(seeds), np.int32)
        np.minimum.at(lowest, regions, along)
        along -= lowest[regions]

    def turn(rows: Array, table: Array) -> Array:
        rows = rows.copy()
        for rotation in np.flatnonzero(np.bincount(cell_rotations)[1:]) + 1:
            chosen = np.flatnonzero(cell_rotations == rotation)
            rows[chosen] = rows[chosen][:, table[rotation]]
        return rows

    if not cell_rotations.any():
        return mesh, topology, coordinates
    mesh = replace(mesh, cells=turn(mesh.cells, rotations(dimension, mesh.order + 1)))
    if not topology.conforming:
        return mesh, build_topology(mesh), coordinates
    entities = turn(topology.entities, rotations(dimension, 3))
    neighbours = turn(neighbours, rotated_faces)
    return mesh, replace(topology, entities=entities, own_entities=entities, neighbours=neighbours), coordinates


def _upright_turns(mesh: Mesh, cells: Array, rotated_faces: Array) -> Array:
    """Return the rotation that best lines each cell up with the coordinate axes.

    In a regular mesh, most coefficients of the cells' maps are then zero, and drop out of the kernels.
    """
    axes = tangents_at(mesh, cells, np.zeros((len(cells), mesh.dimension)))
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    outward = np.stack([-axes, axes], axis=2).reshape(len(cells), -1, mesh.dimension)
    return np.asarray(np.trace(outward[:, rotated_faces[:, 1::2]], axis1=2, axis2=3).argmax(axis=1))


@compiled
def _flood(
    corners: Array,
    neighbours: Array,
    irregular: Array,
    rotated_faces: Array,
    face_corners: Array,
    queues: Array,
    seeds: int,
    orientations: Array,
    coordinates: Array,
) -> None:
    """Fill in each cell's rotation and lattice coordinates, breadth first from the cells `queues[0, :seeds]`.

    Irregular cells wait in a second queue, so that each regular region is entered only once.
    """
    regular_head, regular_tail, irregular_head, irregular_tail = 0, seeds, 0, 0
    while regular_head < regular_tail or irregular_head < irregular_tail:
        if regular_head < regular_tail:
            cell = queues[0, regular_head]
            regular_head += 1
        else:
            cell = queues[1, irregular_head]
            irregular_head += 1
        for face in range(neighbours.shape[1]):
            other = neighbours[cell, rotated_faces[orientations[cell], face]]
            if other < 0 or orientations[other] >= 0:
                continue
            # Two corners fix a rotation.
            first = corners[cell, face_corners[orientations[cell], face, 0]]
            second = corners[cell, face_corners[orientations[cell], face, 1]]
            orientations[other] = 0
            for rotation in range(len(face_corners)):
                if (
                    corners[other, face_corners[rotation, face ^ 1, 0]] == first
                    and corners[other, face_corners[rotation, face ^ 1, 1]] == second
                ):
                    orientations[other] = rotation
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
