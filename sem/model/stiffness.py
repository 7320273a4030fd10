"""Voigt's stiffness matrix, from 21 constants or from Thomsen's parameters."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from sem.arrays import Array
from sem.config.anisotropy import Stiffness, Thomsen
from sem.config.schema import Config
from sem.physics.anisotropic import VOIGT, strained

NEGLIGIBLE = 1e-9
_PAIRS = np.array([np.argwhere(index == VOIGT)[0] for index in range(6)])


def given(stiffness: Stiffness) -> Array:
    """Return the symmetric 6 × 6 matrix of the configured constants, in Pa."""
    return np.array([[getattr(stiffness, f"c{min(i, j)}{max(i, j)}") for j in range(1, 7)] for i in range(1, 7)])


def transverse(thomsen: Thomsen | None, vp: Array | None, vs: Array, density: Array) -> tuple[list[Array], Array]:
    """Return c11, c13, c33, c44 and c66 of a transversely isotropic solid, and where they are positive definite.

    The constants are in Pa, and refer to the symmetry axis, along which the speeds are vp and vs. Thomsen's definitions
    are inverted exactly. Without a vp, as for SH waves, only c44 and c66 are set.
    """
    thomsen = thomsen or Thomsen()
    c44 = density * vs**2
    c66 = c44 * (1 + 2 * thomsen.gamma)
    if vp is None:
        return [0 * c44, 0 * c44, 0 * c44, c44, c66], c66 > 0
    c33 = density * vp**2
    c11 = c33 * (1 + 2 * thomsen.epsilon)
    square = (c33 - c44) * (c33 * (1 + 2 * thomsen.delta) - c44)
    c13 = np.sqrt(np.abs(square)) - c44
    return [c11, c13, c33, c44, c66], (square >= 0) & (c66 > 0) & ((c11 - c66) * c33 > c13**2)


def rotated(thomsen: Thomsen | None, constants: Sequence[Array]) -> dict[tuple[int, int], Array]:
    """Return Voigt's matrix by row and column, with the `constants` of `transverse` rotated to the tilted axis."""
    thomsen = thomsen or Thomsen()
    tilt, azimuth = np.radians([thomsen.tilt, thomsen.azimuth])
    axis = np.array([np.sin(tilt) * np.sin(azimuth), np.sin(tilt) * np.cos(azimuth), np.cos(tilt)])
    return about_axis(np.where(abs(axis) > NEGLIGIBLE, axis, 0), constants)


def about_axis(axis: Array, constants: Sequence[Array]) -> dict[tuple[int, int], Array]:
    """Return Voigt's matrix for the `constants` of `transverse`, about the unit vector n = `axis` [3, ...].

    It is the sum of five tensors that are made of n and of Kronecker's δ.
    """
    c11, c13, c33, c44, c66 = np.broadcast_arrays(*constants)
    lame = c11 - 2 * c66
    factors = lame, c66, c13 - lame, c44 - c66, c11 + c33 - 2 * c13 - 4 * c44
    unit = np.eye(3)
    dyad = axis[:, None] * axis
    matrix = {}
    for row, column in combinations_with_replacement(range(6), 2):
        (i, j), (k, m) = _PAIRS[row], _PAIRS[column]
        tensors = (
            unit[i, j] * unit[k, m],
            unit[i, k] * unit[j, m] + unit[i, m] * unit[j, k],
            unit[i, j] * dyad[k, m] + unit[k, m] * dyad[i, j],
            unit[i, k] * dyad[j, m] + unit[i, m] * dyad[j, k] + unit[j, k] * dyad[i, m] + unit[j, m] * dyad[i, k],
            dyad[i, j] * dyad[k, m],
        )
        terms = (factor * tensor for factor, tensor in zip(factors, tensors, strict=True) if np.any(tensor))
        matrix[row, column] = matrix[column, row] = sum(terms, np.zeros_like(c11))
    return matrix


def check_anisotropy(config: Config, index: int) -> None:
    """Refuse a given stiffness that is not positive definite, and any anisotropy that couples P-SV and SH in 2-D."""
    material = config.materials[index]
    place = "materials", index, "stiffness" if material.stiffness else "thomsen"
    region = f"in region {material.region!r} " if material.region else ""
    if material.stiffness:
        matrix = given(material.stiffness)
        rows = sorted({*strained(len(config.motion_axes), config.dimension), *np.flatnonzero(matrix.any(axis=0))})
        values = np.linalg.eigvalsh(matrix[np.ix_(rows, rows)])
        if not values[0] > NEGLIGIBLE * values[-1]:
            missing = [f"c{row + 1}{row + 1}" for row in rows if not matrix[row, row]]
            detail = f"{', '.join(missing)} must be given" if missing else f"it has the eigenvalue {values[0]:.4g} Pa"
            raise config.error(place, f"{region}the stiffness is not positive definite: {detail}")
    elif thomsen := material.thomsen:
        entries = rotated(thomsen, list(np.array([9.0, 2, 7, 1, 3])))  # any anisotropy shows the pattern
        matrix = np.array([[entries[row, column] for column in range(6)] for row in range(6)])
    else:
        return
    if config.dimension == 2 and np.abs(matrix[np.ix_([0, 2, 4], [3, 5])]).max() > NEGLIGIBLE * np.abs(matrix).max():
        remedy = "c14, c16, c34, c36, c45 and c56 must be zero" if material.stiffness else "use an azimuth of 90 or 270"
        raise config.error(
            place, f"{region}it couples P-SV and SH waves, which 2-D keeps apart; {remedy}, or run in 3-D"
        )
