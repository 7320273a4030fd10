"""The boundary faces of a mesh: where they lie, which way they look and which of them meet."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from sem.arrays import Array
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.mesh.topology import Topology, entity_ranks


@dataclass(frozen=True, eq=False)
class OuterSurface:
    """The boundary faces in the order of `Topology.boundary`, measured by their corners alone."""

    cell: Array
    """The cell that each face belongs to."""
    face: Array
    """Which of its cell's faces each one is, as 2 * axis + side."""
    corners: Array
    """The corners [face, corner], as indices into the mesh's points, counterclockwise as seen from outside."""
    centres: Array
    """The mean [face, axis] of each face's corners."""
    normals: Array
    """The mean outward unit normal [face, axis]."""
    areas: Array
    """The area of each face, or in 2-D its length."""
    joints: Array
    """The pairs of faces [2, joint] that share an edge, or in 2-D a vertex."""
    pinched: bool
    """Whether more than two faces meet at some joint."""

    def shells(self) -> tuple[Array, Array]:
        """Return the closed surface that each face is part of, and the volume inside each, negative for a cavity.

        By the divergence theorem, the volume is the integral of x · n over the surface, divided by the dimension.
        """
        shell = connected_parts(len(self.cell), *self.joints)
        member = np.empty(shell.max() + 1, np.int64)
        member[shell] = np.arange(len(shell))
        heights = dot(self.centres - self.centres[member[shell]], self.normals)
        return shell, np.bincount(shell, heights * self.areas) / self.centres.shape[1]


def build_surface(mesh: Mesh, topology: Topology) -> OuterSurface:
    dimension = mesh.dimension
    cell, face = topology.boundary
    corners = mesh.cells[cell[:, None], face_rings(dimension, mesh.order + 1)[face]]
    ring = mesh.points.take(corners.T, axis=0)
    vectors = vector_areas(ring)
    areas = np.sqrt(dot(vectors, vectors))

    columns = face_points(dimension, 3)
    columns = columns[entity_ranks(dimension)[columns] == dimension - 2].reshape(len(columns), -1)
    edges = topology.entities[cell[:, None], columns[face]].ravel()
    order = np.argsort(edges, kind="stable")
    same = np.flatnonzero(np.diff(edges[order]) == 0)
    joints = order[np.stack([same, same + 1])] // columns.shape[1]
    # The two halves of a coarse edge have its number, and count as one.
    halves = np.count_nonzero(topology.own_entities[cell[:, None], columns[face]].ravel() != edges)
    pinched = 2 * (len(same) - halves // 2) != len(edges) - halves // 2
    return OuterSurface(cell, face, corners, ring.mean(axis=0), vectors / areas[:, None], areas, joints, pinched)


def vector_areas(ring: Array) -> Array:
    """Return each face's area times its normal [face, axis], from the positions of its corners [corner, face, axis].

    In 3-D this is half the cross product of the diagonals, however warped the face is.
    """
    return perpendicular(ring[1] - ring[0]) if len(ring) == 2 else np.cross(ring[2] - ring[0], ring[3] - ring[1]) / 2


@cache
def face_rings(dimension: int, size: int) -> Array:
    """Return the lattice points [face, corner] at the corners of each face, counterclockwise as seen from outside."""
    rings = face_points(dimension, size)[:, [0, -1] if dimension == 2 else [0, size - 1, -1, -size]]
    return np.array([ring if (face // 2 + face) % 2 else ring[::-1] for face, ring in enumerate(rings)])


def dot(first: Array, second: Array) -> Array:
    """Return the scalar product along the last axis."""
    return np.einsum("...i,...i->...", first, second)


def perpendicular(vectors: Array) -> Array:
    """Return 2-D vectors [..., axis] rotated clockwise by a right angle."""
    return vectors[..., ::-1] * [1, -1]


def connected_parts(count: int, first: Array, second: Array) -> Array:
    """Label `count` items from 0 on, such that items linked by pairs (first, second) have one label."""
    labels = np.arange(count)
    while len(first):
        # Each item hangs from its lowest neighbour; the trees that this makes are the items of the next round.
        parent = np.arange(count)
        np.minimum.at(parent, np.maximum(first, second), np.minimum(first, second).astype(parent.dtype, copy=False))
        while not np.array_equal(above := parent[parent], parent):
            parent = above
        numbers = np.cumsum(parent == np.arange(count))
        tree = numbers[parent] - 1
        count = numbers[-1]
        labels = tree[labels]
        first = tree[first]
        second = tree[second]
        apart = first != second
        first, second = first[apart], second[apart]
    return labels
