"""General linear elasticity. The moduli are the upper triangle of Voigt's matrix, as far as the motion strains it."""

from functools import cache

import numpy as np

from sem.arrays import Array
from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector, dot, total

VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
"""Voigt's index of each pair of axes."""
_AXES = {3: [0, 1, 2], 2: [0, 2], 1: [1]}


def indices(components: int, dimension: int) -> Array:
    return VOIGT[np.ix_(_AXES[components], _AXES[dimension])]


@cache
def strained(components: int, dimension: int) -> list[int]:
    """The Voigt indices that this motion has."""
    return np.unique(indices(components, dimension)).tolist()


@cache
def entries(components: int, dimension: int) -> list[tuple[int, int]]:
    """The row and column of each modulus."""
    rows = strained(components, dimension)
    return [(row, column) for row in rows for column in rows if row <= column]


def stress(gradient: Matrix, moduli: Vector) -> Matrix:
    shape = len(gradient), len(gradient[0])
    voigt, rows = indices(*shape), strained(*shape)
    named = dict(zip(entries(*shape), moduli, strict=True))
    strain = [total([gradient[i][j] for i, j in np.argwhere(voigt == row)]) for row in rows]
    values = {row: dot([named[min(row, other), max(row, other)] for other in rows], strain) for row in rows}
    return [[values[index] for index in row] for row in voigt.tolist()]


def christoffel(moduli: Vector, normal: Vector, components: int) -> Array:
    """[..., row, column]. Its eigenvalues are density times the squared speeds along the unit `normal`."""
    waves = [[[n * (c == moving) for n in normal] for c in range(components)] for moving in range(components)]
    return np.moveaxis(
        np.array([[dot(row, normal) for row in stress(wave, moduli)] for wave in waves]), (0, 1), (-2, -1)
    )


@cache
def anisotropic(components: int, dimension: int) -> Law:
    def impedance(moduli: Vector, density: Number, normal: Vector) -> Matrix:
        values, vectors = np.linalg.eigh(christoffel(moduli, normal, components))
        root = (vectors * np.sqrt(values)[..., None, :]) @ vectors.swapaxes(-1, -2)
        return np.moveaxis(root, (-2, -1), (0, 1)) * np.sqrt(density)

    return Law(len(entries(components, dimension)), stress, impedance)
