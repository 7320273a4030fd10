"""Isotropic linear elasticity, in 3-D and in plane strain."""

from sem.physics.tensors import Matrix, Number, Vector, total


def moduli(vp: Number, vs: Number, density: Number) -> Vector:
    """Lamé's λ and μ."""
    shear = density * vs * vs
    return [density * vp * vp - 2 * shear, shear]


def stress(gradient: Matrix, moduli: Vector) -> Matrix:
    """Hooke's law, from `gradient[component][direction]`."""
    lame, shear = moduli
    axes = range(len(gradient))
    mean = lame * total([gradient[n][n] for n in axes])
    return [
        [mean + (shear + shear) * gradient[i][i] if i == j else shear * (gradient[i][j] + gradient[j][i]) for j in axes]
        for i in axes
    ]


def impedance(vp: Number, vs: Number, density: Number, normal: Vector) -> Matrix:
    """Traction per velocity of plane waves that leave along the unit `normal`: the Stacey condition."""
    return [[density * ((vp - vs) * a * b + vs * (i == j)) for j, b in enumerate(normal)] for i, a in enumerate(normal)]
