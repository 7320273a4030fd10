"""The weak form of div(stress) at one quadrature point, for any law."""

from collections.abc import Callable

from sem.physics.tensors import Matrix, Number, Vector, cofactors, dot, transpose

Law = Callable[[Matrix, Vector], Matrix]
"""Stress from the gradient and the moduli, linear in each."""


def flux(law: Law, slopes: Matrix, tangents: Matrix, moduli: Vector, weight: Number) -> Matrix:
    """What multiplies the test function's slopes, from the field's `slopes[component][reference axis]`.

    `tangents[reference axis]` is the derivative of position along that axis.
    """
    normals = cofactors(tangents)
    scale = weight / dot(tangents[0], normals[0])
    gradient = [[dot(slope, direction) for direction in transpose(normals)] for slope in slopes]
    stress = law(gradient, [modulus * scale for modulus in moduli])  # fewer products than scaling the stress
    return [[dot(row, normal) for normal in normals] for row in stress]
