"""Waves with one component: SH waves, and a fluid's potential.

For SH waves the modulus is μ. In a fluid it is 1/ρ, and 1/κ stands for the density: the potential χ then obeys
χ″/κ = ∇·(∇χ/ρ), the displacement is ∇χ/ρ, and the pressure is −χ″.
"""

from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector


def stress(gradient: Matrix, moduli: Vector) -> Matrix:
    """Return the modulus times the gradient: the shear stress of SH waves, or the displacement of a fluid."""
    return [[moduli[0] * derivative for derivative in gradient[0]]]


def impedance(moduli: Vector, density: Number, normal: Vector) -> Matrix:
    """Return the impedance √(density × modulus) as a 1 × 1 matrix. The term in `normal` only gives it its shape."""
    return [[(density * moduli[0]) ** 0.5 + 0 * normal[0]]]


SCALAR = Law(1, stress, impedance)
