"""Lagrange polynomials on Gauss-Lobatto-Legendre points, and their tensor products."""

from functools import cache, reduce

import numpy as np
from numpy.polynomial import legendre

from sem.arrays import Array


@cache
def gll_points(degree: int) -> Array:
    """Return the N + 1 GLL points of degree N in rising order. They are the roots of (1 - ξ²) L_N'(ξ).

    L_N is the Legendre polynomial.
    """
    inner = np.sort(legendre.Legendre.basis(degree).deriv().roots().real)
    points = np.concatenate([[-1.0], inner, [1.0]])
    return (points - points[::-1]) / 2  # exactly symmetric, so that rotating an element changes nothing


@cache
def gll_weights(degree: int) -> Array:
    """Return the quadrature weights W_i = 2 / (N (N + 1) L_N(ξ_i)²) of the GLL points of degree N."""
    weights = 2 / (degree * (degree + 1) * legendre.Legendre.basis(degree)(gll_points(degree)) ** 2)
    return (weights + weights[::-1]) / 2


def lagrange(degree: int, where: Array) -> Array:
    """Return the values [..., polynomial] of the Lagrange polynomials at the reference coordinates `where`.

    At a GLL point, all polynomials but that point's are exactly zero.
    """
    points = gll_points(degree)
    values = np.ones((degree + 1, *np.shape(where)))
    for polynomial, other in zip(*np.nonzero(~np.eye(degree + 1, dtype=bool)), strict=True):
        values[polynomial] *= (where - points[other]) / (points[polynomial] - points[other])
    return np.moveaxis(values, 0, -1)


@cache
def derivative_matrix(degree: int) -> Array:
    """Return D [point, polynomial], where D_il = ℓ_l'(ξ_i) is the derivative of polynomial l at GLL point i."""
    gaps = gll_points(degree)[:, None] - gll_points(degree) + np.eye(degree + 1)
    products = gaps.prod(axis=1)
    matrix = products[:, None] / products / gaps
    np.fill_diagonal(matrix, 0.0)
    matrix[0, 0], matrix[-1, -1] = -degree * (degree + 1) / 4, degree * (degree + 1) / 4
    return matrix


def tensor_basis(degree: int, where: Array, slope_axis: int | None = None) -> Array:
    """Return an element's basis functions [point, polynomial] at the reference points `where` [point, axis].

    With a `slope_axis`, return their derivatives along that reference axis instead.
    """
    factors = [lagrange(degree, coordinate) for coordinate in where.T]
    if slope_axis is not None:
        factors[slope_axis] = factors[slope_axis] @ derivative_matrix(degree)
    return reduce(
        lambda fast, slow: (slow[:, :, None] * fast[:, None, :]).reshape(len(where), slow.shape[1] * fast.shape[1]),
        factors,
    )


def tensor_weights(degree: int, dimension: int) -> Array:
    """Return the quadrature weight of each of an element's GLL points, which is the product of its axes' weights."""
    return reduce(np.kron, [gll_weights(degree)] * dimension)


@cache
def line_eigenvalue(degree: int) -> float:
    """Return Λ₁, the largest eigenvalue of M⁻¹K for the 1-D reference element with unit wave speed."""
    roots = np.sqrt(gll_weights(degree))
    return float(np.linalg.norm(roots[:, None] * derivative_matrix(degree) / roots, 2) ** 2)
