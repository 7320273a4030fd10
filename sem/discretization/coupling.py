"""The interface between a fluid and a solid."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array, in_pieces
from sem.discretization.grid import FieldGrid
from sem.discretization.stacey import face_areas
from sem.mesh.lattice import face_points
from sem.physics import boundaries
from sem.physics.node_operation import NodeOperation, Nodes, Stage
from sem.space.global_numbering import GlobalNumbering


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


def find_coupling(numbering: GlobalNumbering, fluid: FieldGrid, solid: FieldGrid) -> Coupling:
    """Pair the fluid's and the solid's nodes on the interface, and find the area-weighted normal at each pair."""
    mesh = solid.mesh
    degree = solid.degree
    on_faces = face_points(mesh.dimension, degree + 1)

    def interface(ours: FieldGrid, theirs: FieldGrid) -> tuple[Array, Array, Array]:
        """Return the cells and faces on our side, and the global numbers of their nodes."""
        beside = np.append(theirs.has_cell, False)[numbering.topology.neighbours]
        cells, faces = np.nonzero(ours.has_cell[:, None] & beside)
        return cells, faces, np.take_along_axis(numbering.of(cells), on_faces[faces], axis=1).ravel()

    cells, faces, numbers = interface(solid, fluid)
    *fluid_faces, fluid_numbers = interface(fluid, solid)
    nodes, first, pair = np.unique(solid.face_nodes(cells, faces).ravel(), return_index=True, return_inverse=True)
    order = np.argsort(fluid_numbers)
    partners = fluid.face_nodes(*fluid_faces).ravel()[
        order[np.searchsorted(fluid_numbers, numbers[first], sorter=order)]
    ]

    parts = in_pieces(lambda piece: face_areas(mesh, cells[piece], faces[piece], degree), len(cells), 1024)
    areas = np.concatenate([np.zeros((mesh.dimension, 0, on_faces.shape[1])), *parts], axis=1)
    areas = solid.along_faces(cells, faces, areas, transposed=True)
    normals = np.array([np.bincount(pair, part.ravel(), len(nodes)) for part in areas])
    pairs = Nodes(fluid.physics.name, partners), Nodes(solid.physics.name, nodes)
    return Coupling(*pairs, normals / solid.length ** (mesh.dimension - 1))
