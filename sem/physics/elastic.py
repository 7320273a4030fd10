"""Isotropic linear elasticity, in 3-D and in plane strain. The moduli are Lamé's λ and μ."""

from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector, total


def stress(gradient: Matrix, moduli: Vector) -> Matrix:
    lame, shear = moduli
    axes = range(len(gradient))
    mean = lame * total([gradient[n][n] for n in axes])
    return [
        [mean + (shear + shear) * gradient[i][i] if i == j else shear * (gradient[i][j] + gradient[j][i]) for j in axes]
        for i in axes
    ]


def impedance(moduli: Vector, density: Number, normal: Vector) -> Matrix:
    lame, shear = moduli
    along = (density * (lame + 2 * shear)) ** 0.5
    across = (density * shear) ** 0.5
    return [[(along - across) * a * b + across * (i == j) for j, b in enumerate(normal)] for i, a in enumerate(normal)]


ELASTIC = Law(2, stress, impedance)
