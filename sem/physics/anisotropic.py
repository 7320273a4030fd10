"""Anisotropic linear elasticity.

The moduli are the upper triangle of Voigt's matrix, restricted to the strains that the motion has. The motion has three
`components` in 3-D, two (x and z) for P-SV waves, and one (y) for SH waves.
"""

from functools import cache

import numpy as np

from sem.arrays import Array
from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector, dot, total

VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
"""VOIGT[i, j] is Voigt's index, counted from zero, of the pair of axes i and j."""
_AXES = {3: [0, 1, 2], 2: [0, 2], 1: [1]}


def indices(components: int, dimension: int) -> Array:
    """Return Voigt's index of each entry of the displacement gradient, as [component, direction]."""
    return VOIGT[np.ix_(_AXES[components], _AXES[dimension])]


@cache
def strained(components: int, dimension: int) -> list[int]:
    """Return the Voigt indices of the strains that this motion has, in rising order."""
    return np.unique(indices(components, dimension)).tolist()


@cache
def entries(components: int, dimension: int) -> list[tuple[int, int]]:
    """Return the row and column in Voigt's matrix of each of the law's moduli."""
    rows = strained(components, dimension)
    return [(row, column) for row in rows for column in rows if row <= column]


def stress(gradient: Matrix, moduli: Vector) -> Matrix:
    """Return the stress σ = c : ∇u, as [component][direction]. The `moduli` are in the order of `entries`."""
    shape = len(gradient), len(gradient[0])
    voigt, rows = indices(*shape), strained(*shape)
    stiffness = dict(zip(entries(*shape), moduli, strict=True))
    strain = [total([gradient[i][j] for i, j in np.argwhere(voigt == row)]) for row in rows]
    voigt_stress = {row: dot([stiffness[min(row, other), max(row, other)] for other in rows], strain) for row in rows}
    return [[voigt_stress[index] for index in row] for row in voigt.tolist()]


def christoffel(moduli: Vector, normal: Vector, components: int) -> Array:
    """Return the Christoffel matrix n_j c_ijkl n_l for the unit `normal` n, as [..., row, column].

    Its eigenvalues are the density times the squared phase speeds along that normal.
    """
    waves = [[[n * (c == moving) for n in normal] for c in range(components)] for moving in range(components)]
    return np.moveaxis(
        np.array([[dot(row, normal) for row in stress(wave, moduli)] for wave in waves]), (0, 1), (-2, -1)
    )


@cache
def anisotropic_law(components: int, dimension: int) -> Law:
    """Return the law for this motion. Its impedance is the square root of the density times the Christoffel matrix."""

    def impedance(moduli: Vector, density: Number, normal: Vector) -> Matrix:
        eigenvalues, eigenvectors = np.linalg.eigh(christoffel(moduli, normal, components))
        root = (eigenvectors * np.sqrt(eigenvalues)[..., None, :]) @ eigenvectors.swapaxes(-1, -2)
        return np.moveaxis(root, (-2, -1), (0, 1)) * np.sqrt(density)

    return Law(len(entries(components, dimension)), stress, impedance)
