"""The weak form of div(stress) at one quadrature point, for any law."""

from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector, chunks, cofactors, dot, total, transpose


def flux(law: Law, slopes: Matrix, tangents: Matrix, moduli: Vector, weight: Number) -> Matrix:
    """What multiplies the test function's slopes, from `slopes[component][reference axis]`.

    `tangents[reference axis]` is the derivative of position along that axis. The slopes may be those of several
    fields, one after the other, each with its own moduli; their stresses add up.
    """
    normals = cofactors(tangents)
    scale = weight / dot(tangents[0], normals[0])
    gradient = [[dot(slope, direction) for direction in transpose(normals)] for slope in slopes]
    if law.moduli < len(tangents) ** 2:  # fewer products than scaling the stress
        moduli, scale = [modulus * scale for modulus in moduli], 1.0
    sets = chunks(moduli, law.moduli)
    parts = list(map(law.stress, chunks(gradient, len(gradient) // len(sets)), sets))
    stress = [[total(terms) * scale for terms in transpose(rows)] for rows in transpose(parts)]
    return [[dot(row, normal) for normal in normals] for row in stress]
