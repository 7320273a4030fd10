"""Voigt's stiffness matrix, from 21 constants or from Thomsen's parameters."""

from functools import cache

import numpy as np

from sem.arrays import Array
from sem.config.anisotropy import Stiffness, Thomsen
from sem.config.schema import Config
from sem.physics.anisotropic import VOIGT, strained

NEGLIGIBLE = 1e-9
_PAIRS = np.array([np.argwhere(index == VOIGT)[0] for index in range(6)])
# Where c11, c13, c33, c44 and c66 stand in the upper triangle about a vertical axis.
_PATTERNS: list[dict[tuple[int, int], int]] = [
    {(0, 0): 1, (1, 1): 1, (0, 1): 1},
    {(0, 2): 1, (1, 2): 1},
    {(2, 2): 1},
    {(3, 3): 1, (4, 4): 1},
    {(5, 5): 1, (0, 1): -2},
]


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


def rotated(thomsen: Thomsen | None, constants: list[Array]) -> dict[tuple[int, int], Array]:
    """Return Voigt's matrix by row and column, with the `constants` of `transverse` rotated to the tilted axis."""
    patterns = _turned_patterns(thomsen or Thomsen())
    stack = np.array(np.broadcast_arrays(*constants))
    rows, columns = np.triu_indices(6)
    values = np.tensordot(patterns[:, rows, columns].T, stack, 1)
    return {
        at: value
        for i, j, value in zip(rows.tolist(), columns.tolist(), values, strict=True)
        for at in ((i, j), (j, i))
    }


@cache
def _turned_patterns(thomsen: Thomsen) -> Array:
    """Return the rotated Voigt matrix per unit of each of the five constants, as [constant, row, column]."""
    tilt, azimuth = np.radians([thomsen.tilt, thomsen.azimuth])
    lean = np.array([np.sin(azimuth), np.cos(azimuth), 0])
    up = np.array([0, 0, 1])
    first, axis = np.cos(tilt) * lean - np.sin(tilt) * up, np.sin(tilt) * lean + np.cos(tilt) * up
    rotation = np.column_stack([first, np.cross(axis, first), axis])
    matrices = np.zeros((len(_PATTERNS), 6, 6))
    for matrix, pattern in zip(matrices, _PATTERNS, strict=True):
        for (i, j), value in pattern.items():
            matrix[i, j] = matrix[j, i] = value
    tensors = np.einsum("ia,jb,kc,ld,nabcd->nijkl", *[rotation] * 4, matrices[:, VOIGT[:, :, None, None], VOIGT])
    matrices = tensors[:, *_PAIRS.T[..., None], *_PAIRS.T]
    return np.where(np.abs(matrices) > NEGLIGIBLE, matrices, 0)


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
        matrix = np.tensordot([9, 2, 7, 1, 3], _turned_patterns(thomsen), 1)  # any anisotropy shows the pattern
    else:
        return
    if config.dimension == 2 and np.abs(matrix[np.ix_([0, 2, 4], [3, 5])]).max() > NEGLIGIBLE * np.abs(matrix).max():
        remedy = "c14, c16, c34, c36, c45 and c56 must be zero" if material.stiffness else "use an azimuth of 90 or 270"
        raise config.error(
            place, f"{region}it couples P-SV and SH waves, which 2-D keeps apart; {remedy}, or run in 3-D"
        )
