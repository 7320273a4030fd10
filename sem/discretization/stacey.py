"""What acts on faces: first-order absorption, and the coupling of a fluid to a solid."""

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.arrays import Array, in_pieces
from sem.mesh.basis import tensor_weights
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.model.medium import Medium, Sample
from sem.physics.tensors import cofactors, determinant
from sem.space import geometry

NODES_AT_ONCE = 2**14


def face_areas(mesh: Mesh, cells: Array, faces: Array, degree: int) -> Array:
    """[axis, face, point on it]: the outward normal times the point's share of the area."""
    rows = np.arange(len(cells))
    at = rows[:, None], face_points(mesh.dimension, degree + 1)[faces]
    normals = np.array(cofactors([tangent[:, *at] for tangent in geometry.tangents(mesh, cells, degree)]))
    weights = (2 * (faces[:, None] % 2) - 1) * tensor_weights(degree, mesh.dimension - 1)
    return normals[faces // 2, :, rows].swapaxes(0, 1) * weights


class Faces:
    """Some faces under the Stacey condition."""

    def __init__(self, body: ExtendedMesh, medium: Medium, cells: Array, faces: Array) -> None:
        degree = medium.model.degree
        self.origins = body.origins[cells]
        self._normal = face_areas(body.mesh, cells, faces, degree)
        self.general = bool(medium.model.anisotropic[self.origins].any())
        picks = body.picks(cells, degree)
        on_face = face_points(body.mesh.dimension, degree + 1)[faces]
        self.picks = on_face if picks is None else np.take_along_axis(picks, on_face, 1)
        self._law = medium.law(self.general)

    def damping(self, sample: Sample) -> Array:
        """[row, column, face, point on it]: force per velocity, in SI units."""
        area = np.sqrt((self._normal**2).sum(axis=0))
        return np.array(self._law.impedance(sample.moduli, sample.inertia, list(self._normal / area))) * area


def face_damping(body: ExtendedMesh, medium: Medium, cells: Array, faces: Array) -> Array:
    dimension = body.mesh.dimension
    size = medium.model.degree + 1

    def damping(piece: slice) -> Array:
        own = Faces(body, medium, cells[piece], faces[piece])
        return own.damping(medium.sample(own.origins, own.general, own.picks, for_faces=True))

    none = np.zeros((medium.components, medium.components, 0, size ** (dimension - 1)))
    return np.concatenate([none, *in_pieces(damping, len(cells), geometry.POINTS_PER_PIECE // size**dimension)], axis=2)


def implicit_damping(rates: Array, step: float) -> Array:
    """(I + step/2 · rates)⁻¹ at each node, for symmetric `rates` [row, column, node] of damping over mass.

    Centred in time, the damping only ever removes energy and leaves the stable step as it was.
    """
    inverses = np.empty(rates.shape)

    def invert(piece: slice) -> None:
        matrix = list(np.eye(len(rates))[..., None] + step / 2 * rates[..., piece])
        inverses[..., piece] = np.array(cofactors(matrix)) / determinant(matrix)

    in_pieces(invert, rates.shape[-1], NODES_AT_ONCE)
    return inverses
