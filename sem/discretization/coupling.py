"""The interface between a fluid and a solid."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array, in_pieces
from sem.discretization.grid import FieldGrid
from sem.discretization.stacey import face_areas
from sem.mesh.lattice import face_points
from sem.mesh.topology import Topology, face_columns
from sem.physics import boundaries
from sem.physics.node_operation import NodeOperation, Nodes, Stage


@dataclass(frozen=True, eq=False)
class Coupling:
    """Pairs of nodes where a fluid meets a solid.

    The fluid's q loses `normals` · u of the solid, and the fluid is stepped. Then the solid's q gains `normals` times
    the fluid's acceleration, and the solid is stepped.
    """

    fluid: Nodes
    solid: Nodes
    normals: Array
    """The normals out of the solid, times each node's quadrature weight on the interface, as [axis, pair]."""

    def operations(self, field: str) -> list[NodeOperation]:
        """Return what the coupling does in the step of the field with this name."""
        given = Stage.BEFORE_ELEMENTS, {"fluid": self.fluid, "solid": self.solid}, {"normal": self.normals}
        if field == self.fluid.field:
            return [NodeOperation(boundaries.load_fluid, *given, linear=True)]
        if field == self.solid.field:
            return [NodeOperation(boundaries.load_solid, *given, {"interface": ()}, linear=True)]
        return []


def find_coupling(topology: Topology, fluid: FieldGrid, solid: FieldGrid) -> Coupling:
    """Pair the fluid's and the solid's nodes on the interface, and find the area-weighted normal at each pair."""
    mesh = solid.mesh
    degree = solid.degree
    cells, faces = np.nonzero(solid.has_cell[:, None] & np.append(fluid.has_cell, False)[topology.neighbours])
    across = topology.neighbours[cells, faces]
    entities = topology.entities[:, face_columns(mesh.dimension)]
    opposite = (entities[across] == entities[cells, faces, None]).argmax(axis=1)
    partners = fluid.face_nodes(across, opposite)

    # The two cells may see the face rotated or mirrored; its corners tell how.
    face_corners = face_points(mesh.dimension, 2)
    symmetries = _face_symmetries(mesh.dimension - 1, degree + 1)
    solid_corners = mesh.corners[cells[:, None], face_corners[faces]]
    fluid_corners = mesh.corners[across[:, None], face_corners[opposite]]
    symmetry = (
        (fluid_corners[:, _face_symmetries(mesh.dimension - 1, 2)] == solid_corners[:, None]).all(axis=2).argmax(axis=1)
    )
    partners = np.take_along_axis(partners, symmetries[symmetry], axis=1).ravel()

    nodes, first, pair = np.unique(solid.face_nodes(cells, faces).ravel(), return_index=True, return_inverse=True)
    parts = in_pieces(lambda piece: face_areas(mesh, cells[piece], faces[piece], degree), len(cells), 1024)
    areas = np.concatenate([np.zeros((mesh.dimension, 0, symmetries.shape[1])), *parts], axis=1)
    normals = np.array([np.bincount(pair, part.ravel(), len(nodes)) for part in areas])
    pairs = Nodes(fluid.physics.name, partners[first]), Nodes(solid.physics.name, nodes)
    return Coupling(*pairs, normals / solid.length ** (mesh.dimension - 1))


def _face_symmetries(rank: int, size: int) -> Array:
    """Return the permutations [symmetry, point] that rotate or mirror the points of a face with `rank` dimensions."""
    points = np.arange(size**rank).reshape((size,) * rank)
    flips = [np.flip(points, axes) for axes in ([(), (0,)] if rank == 1 else [(), (0,), (1,), (0, 1)])]
    return np.array([view.ravel() for flip in flips for view in (flip, flip.T)])
