"""Waves with one component: SH waves, and a fluid's potential.

For SH waves the modulus is μ. In a fluid it is 1/ρ, and 1/κ stands for the density: the potential χ then obeys
χ″/κ = ∇·(∇χ/ρ), the displacement is ∇χ/ρ, and the pressure is −χ″.
"""

from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector


def stress(gradient: Matrix, moduli: Vector) -> Matrix:
    return [[moduli[0] * slope for slope in gradient[0]]]


def impedance(moduli: Vector, density: Number, normal: Vector) -> Matrix:
    return [[(density * moduli[0]) ** 0.5 + 0 * normal[0]]]


SCALAR = Law(1, stress, impedance)
