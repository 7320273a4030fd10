"""What acts on faces: first-order absorption, and the coupling of a fluid to a solid."""

import numpy as np

from sem.arrays import Array, in_pieces
from sem.layer.body import Body
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.model.medium import Medium
from sem.physics.tensors import cofactors, determinant
from sem.space import geometry
from sem.space.basis import tensor_weights


def face_areas(mesh: Mesh, cells: Array, faces: Array, degree: int) -> Array:
    """[axis, face, point on it]: the outward normal times the point's share of the area."""
    rows = np.arange(len(cells))
    at = rows[:, None], face_points(mesh.dimension, degree + 1)[faces]
    normals = np.array(cofactors([tangent[:, *at] for tangent in geometry.tangents(mesh, cells, degree)]))
    weights = (2 * (faces[:, None] % 2) - 1) * tensor_weights(degree, mesh.dimension - 1)
    return normals[faces // 2, :, rows].swapaxes(0, 1) * weights


def face_damping(body: Body, medium: Medium, cells: Array, faces: Array) -> Array:
    """[row, column, face, point on it]: force per velocity under the Stacey condition, in SI units."""
    dimension, degree = body.mesh.dimension, medium.model.degree
    points = face_points(dimension, degree + 1)

    def damping(piece: slice) -> Array:
        normal, origins = face_areas(body.mesh, cells[piece], faces[piece], degree), body.origins[cells[piece]]
        area, general = np.sqrt((normal**2).sum(axis=0)), bool(medium.model.anisotropic[origins].any())
        picks, on_face = body.picks(cells[piece], degree), points[faces[piece]]
        picks = on_face if picks is None else np.take_along_axis(picks, on_face, 1)
        inertia, _, moduli = medium.sample(origins, general, picks, for_faces=True)
        return np.array(medium.law(general).impedance(moduli, inertia, list(normal / area))) * area

    none = np.zeros((medium.components, medium.components, 0, points.shape[1]))
    size = geometry.POINTS_PER_PIECE // (degree + 1) ** dimension
    return np.concatenate([none, *in_pieces(damping, len(cells), size)], axis=2)


def implicit_damping(rates: Array, step: float) -> Array:
    """(I + step/2 · rates)⁻¹ at each node, for symmetric `rates` [row, column, node] of damping over mass.

    Centred in time, the damping only ever removes energy and leaves the stable step as it was.
    """
    matrix = list(np.eye(len(rates))[..., None] + step / 2 * rates)
    return np.array(cofactors(matrix)) / determinant(matrix)
