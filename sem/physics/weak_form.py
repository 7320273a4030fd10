"""The weak form of div(stress) at one quadrature point, for any law."""

from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector, chunks, cofactors, dot, total, transpose


def flux(law: Law, slopes: Matrix, tangents: Matrix, moduli: Vector, weight: Number) -> Matrix:
    """What multiplies the test function's slopes, from `slopes[component][reference axis]`.

    `tangents[reference axis]` is the derivative of position along that axis. The slopes may be those of several
    fields, one after the other, each with its own moduli; their stresses add up.
    """
    normals, scale = _metric(tangents, weight)
    gradient = _gradient(slopes, normals)
    if law.moduli < len(tangents) ** 2:  # fewer products than scaling the stress
        moduli = [modulus * scale for modulus in moduli]
        scale = 1.0
    sets = chunks(moduli, law.moduli)
    parts = list(map(law.stress, chunks(gradient, len(gradient) // len(sets)), sets))
    stress = [[total(terms) * scale for terms in transpose(rows)] for rows in transpose(parts)]
    return [[dot(row, normal) for normal in normals] for row in stress]


def work(law: Law, tests: Matrix, slopes: Matrix, tangents: Matrix, weight: Number) -> Vector:
    """The test function's slopes times the `flux`, per unit of each modulus. Any law is linear in those."""
    normals, scale = _metric(tangents, weight)
    test, gradient = _gradient(tests, normals), _gradient(slopes, normals)
    units = [[float(n == own) for n in range(law.moduli)] for own in range(law.moduli)]
    return [scale * total(list(map(dot, test, law.stress(gradient, unit)))) for unit in units]


def _metric(tangents: Matrix, weight: Number) -> tuple[Matrix, Number]:
    normals = cofactors(tangents)
    return normals, weight / dot(tangents[0], normals[0])


def _gradient(slopes: Matrix, normals: Matrix) -> Matrix:
    """Times the Jacobian."""
    return [[dot(slope, direction) for direction in transpose(normals)] for slope in slopes]
