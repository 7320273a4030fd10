"""The elastic operator from the textbook formulas, sharing nothing with the kernels but the basis."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from sem.mesh.basis import tensor_basis, tensor_weights
from sem.space import geometry


def at_each_point(blocks, size):
    """The sparse matrix with these square blocks on its diagonal."""
    blocks = blocks.reshape(-1, size, size)
    matrix = sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()
    matrix.eliminate_zeros()
    return matrix


def stiffness_and_mass(problem):
    """K as an operator over [node * dimension + component], and the mass of each node, in SI units."""
    mesh, degree = problem.domain.mesh, problem.domain.degree
    dimension, cells = mesh.dimension, np.arange(len(mesh.cells))
    where = geometry.grid_points(dimension, degree)
    nodes = mesh.points[mesh.cells]
    shape = np.array([tensor_basis(mesh.order, where, axis) for axis in range(dimension)])
    jacobian = np.einsum("aqn,end->eqad", shape, nodes - nodes[:, :1])
    volume = np.linalg.det(jacobian) * tensor_weights(degree, dimension)
    slopes = np.array([tensor_basis(degree, where, axis) for axis in range(dimension)])
    vp, vs, density = problem.domain.model.sample(cells)
    ibool = problem.fields[0].nodes(cells)
    unknowns = (ibool[..., None] * dimension + np.arange(dimension)).ravel()

    # K is the transpose of the gradient, times Hooke's law, times the gradient. Multiplied out, it would be far larger.
    unit, pairs = np.eye(dimension), dimension**2
    gather = sparse.eye_array(problem.node_count * dimension, format="csr")[unknowns]
    in_one_cell = sparse.kron(sparse.csr_array(slopes.swapaxes(0, 1).reshape(-1, len(where))), unit, format="csr")
    along_axes = sparse.kron(sparse.eye_array(len(cells)), in_one_cell, format="csr") @ gather
    to_space = at_each_point(np.einsum("eqda,ij->eqdiaj", np.linalg.inv(jacobian), unit), pairs)
    lame = np.einsum("eq,ij,kl->eqijkl", density * (vp**2 - 2 * vs**2) * volume, unit, unit)
    shear = np.einsum("eq,ik,jl->eqijkl", density * vs**2 * volume, unit, unit)
    hooke = at_each_point(lame + shear + shear.swapaxes(4, 5), pairs)
    gradient = aslinearoperator(to_space) @ aslinearoperator(along_axes)
    stiffness = gradient.T @ aslinearoperator(hooke) @ gradient
    return stiffness, np.bincount(ibool.ravel(), (density * volume).ravel(), problem.node_count)
