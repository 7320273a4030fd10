"""Integrals over faces: Stacey's absorbing condition, and the areas that also couple a fluid to a solid."""

from dataclasses import dataclass

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.arrays import Array, in_pieces
from sem.equations.physics import Physics, Sample
from sem.mesh.basis import tensor_weights
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.physics import boundaries
from sem.physics.node_operation import NodeOperation, Nodes, Stage
from sem.physics.tensors import cofactors, determinant
from sem.space import geometry

NODES_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Dashpots:
    """Stacey's damping at nodes on finer LTS levels. Before each step, q loses `matrices` times the last velocity."""

    nodes: Array
    matrices: Array
    """The damping matrix of each node, as [row, column, node]."""

    def operation(self, field: str) -> NodeOperation:
        nodes = {"node": Nodes(field, self.nodes)}
        return NodeOperation(boundaries.dashpots, Stage.DAMPING, nodes, {"matrix": self.matrices}, linear=True)


NO_DASHPOTS = Dashpots(np.zeros(0, int), np.zeros((1, 1, 0)))


def face_areas(mesh: Mesh, cells: Array, faces: Array, degree: int) -> Array:
    """Return the outward normal times each GLL point's quadrature weight on the surface, as [axis, face, point]."""
    rows = np.arange(len(cells))
    at = rows[:, None], face_points(mesh.dimension, degree + 1)[faces]
    normals = np.array(cofactors([tangent[:, *at] for tangent in geometry.tangents(mesh, cells, degree)]))
    weights = (2 * (faces[:, None] % 2) - 1) * tensor_weights(degree, mesh.dimension - 1)
    return normals[faces // 2, :, rows].swapaxes(0, 1) * weights


class Faces:
    """A set of faces under Stacey's condition."""

    def __init__(self, body: ExtendedMesh, physics: Physics, cells: Array, faces: Array) -> None:
        degree = physics.model.degree
        self.origins = body.origins[cells]
        self._normal = face_areas(body.mesh, cells, faces, degree)
        self.anisotropic = bool(physics.model.anisotropic[self.origins].any())
        picks = body.picks(cells, degree)
        on_face = face_points(body.mesh.dimension, degree + 1)[faces]
        self.picks = on_face if picks is None else np.take_along_axis(picks, on_face, 1)
        self._law = physics.law(self.anisotropic)

    def damping(self, sample: Sample) -> Array:
        """Return the damping matrices [row, column, face, GLL point], as force per velocity in SI units."""
        area = np.sqrt((self._normal**2).sum(axis=0))
        return np.array(self._law.impedance(sample.moduli, sample.mass_coefficient, list(self._normal / area))) * area


def face_damping(body: ExtendedMesh, physics: Physics, cells: Array, faces: Array) -> Array:
    """Return `Faces.damping` for one face of each cell, computed in pieces to save memory."""
    dimension = body.mesh.dimension
    size = physics.model.degree + 1

    def damping(piece: slice) -> Array:
        some_faces = Faces(body, physics, cells[piece], faces[piece])
        return some_faces.damping(
            physics.sample(some_faces.origins, some_faces.anisotropic, some_faces.picks, for_faces=True)
        )

    empty = np.zeros((physics.components, physics.components, 0, size ** (dimension - 1)))
    return np.concatenate(
        [empty, *in_pieces(damping, len(cells), geometry.POINTS_PER_PIECE // size**dimension)], axis=2
    )


def implicit_damping(rates: Array, step: float) -> Array:
    """Return (I + step/2 · rates)⁻¹ at each node. `rates` [row, column, node] is symmetric: damping over mass.

    Damping that is centred in time like this can only remove energy, and leaves the CFL limit as it was.
    """
    inverses = np.empty(rates.shape)

    def invert(piece: slice) -> None:
        matrix = list(np.eye(len(rates))[..., None] + step / 2 * rates[..., piece])
        inverses[..., piece] = np.array(cofactors(matrix)) / determinant(matrix)

    in_pieces(invert, rates.shape[-1], NODES_AT_ONCE)
    return inverses
