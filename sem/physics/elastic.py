"""Isotropic linear elasticity, in 3-D and in plane strain. The moduli are Lamé's λ and μ."""

from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector, total


def stress(gradient: Matrix, moduli: Vector) -> Matrix:
    """Return Hooke's stress σ = λ (∇·u) I + μ (∇u + ∇uᵀ)."""
    lame, shear = moduli
    axes = range(len(gradient))
    volumetric = lame * total([gradient[n][n] for n in axes])
    return [
        [
            volumetric + (shear + shear) * gradient[i][i] if i == j else shear * (gradient[i][j] + gradient[j][i])
            for j in axes
        ]
        for i in axes
    ]


def impedance(moduli: Vector, density: Number, normal: Vector) -> Matrix:
    """Return the impedance Z = ρ vp n nᵀ + ρ vs (I − n nᵀ) for the unit `normal` n."""
    lame, shear = moduli
    p_impedance = (density * (lame + 2 * shear)) ** 0.5
    s_impedance = (density * shear) ** 0.5
    return [
        [(p_impedance - s_impedance) * a * b + s_impedance * (i == j) for j, b in enumerate(normal)]
        for i, a in enumerate(normal)
    ]


ELASTIC = Law(2, stress, impedance)
