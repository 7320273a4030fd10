"""Plane P, SV and SH waves in a horizontal layer, and the algebra of their matrices.

Matrices are [3, 3, wavenumber]. Their axes run along the horizontal wavenumber k, across it and up, and their
waves are P, SH and SV. In that order the middle row and column never couple to the others.
"""

import numpy as np

from sem.arrays import Array


class LayerWaves:
    """The three waves exp(i k x + ν z) that go down, at one value of the Laplace variable.

    `decay` is ν [wave, wavenumber]. `displacement` and `traction`, on a face whose normal points up, are
    [axis, wave, wavenumber].
    """

    def __init__(
        self, density: float, p_modulus: complex, shear_modulus: complex, laplace: complex, wavenumbers: Array
    ) -> None:
        self._p_modulus = p_modulus
        self._shear_modulus = shear_modulus
        self._along = along = 1j * wavenumbers
        p, s = (np.sqrt(wavenumbers**2 + density * laplace**2 / modulus) for modulus in (p_modulus, shear_modulus))
        zero = np.zeros_like(p)
        even = wavenumbers**2 + s**2
        self.decay = np.array([p, s, s])
        self.displacement = np.array([[along, zero, s], [zero, zero + 1, zero], [p, zero, -along]])
        self.traction = shear_modulus * np.array(
            [[2 * along * p, zero, even], [zero, s, zero], [even, zero, -2 * along * s]]
        )

    def rising(self) -> tuple[Array, Array]:
        """Return the displacement and traction of the waves that go up, which are the mirror images of these."""
        mirror = np.array([1, 1, -1])[:, None, None]
        return mirror * self.displacement, -mirror * self.traction

    def gradient(self, displacement: Array, traction: Array) -> Array:
        """Return the gradient [derivative's axis, axis, ...] of any displacement in the layer, by Hooke's law."""
        along = self._along * displacement
        lame = self._p_modulus - 2 * self._shear_modulus
        upward = [
            traction[0] / self._shear_modulus - along[2],
            traction[1] / self._shear_modulus,
            (traction[2] - lame * along[0]) / self._p_modulus,
        ]
        return np.array([along, np.zeros_like(along), upward])


def product(left: Array, right: Array) -> Array:
    """Multiply two matrices [3, 3, wavenumber] whose middle (SH) row and column do not couple to the others."""
    result = left[:, :1] * right[0] + left[:, 2:] * right[2]
    result[1, 1] = left[1, 1] * right[1, 1]
    return result


def inverse(matrix: Array) -> Array:
    """Invert a matrix [3, 3, wavenumber] whose middle (SH) row and column do not couple to the others."""
    (first, upper), (lower, last) = matrix[::2, ::2]
    result = np.zeros_like(matrix)
    result[::2, ::2] = np.array([[last, -upper], [-lower, first]]) * (1 / (first * last - upper * lower))
    result[1, 1] = 1 / matrix[1, 1]
    return result
