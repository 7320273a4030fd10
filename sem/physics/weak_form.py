"""The weak form of div(stress) at one quadrature point, for any law."""

from collections.abc import Callable

from sem.physics.law import Law
from sem.physics.tensors import Matrix, Number, Vector, chunks, cofactors, dot, total, transpose


def flux(law: Law, derivatives: Matrix, jacobian: Matrix, moduli: Vector, weight: Number) -> Matrix:
    """Return the weighted flux F^r = W J σ · ∇ξ^r, as [component][reference axis r].

    In the weak form, it multiplies the test function's derivative along the reference coordinate ξ^r. W is the
    quadrature `weight`, and J is the Jacobian determinant.

    `derivatives[component][reference axis]` is the field's reference gradient, and `tangents[reference axis]` is the
    derivative of position along that axis. `derivatives` may hold several fields, one after the other, each with its
    own moduli; their stresses add up.
    """
    cofactor_rows, scale = _metric(jacobian, weight)
    gradient = _gradient(derivatives, cofactor_rows)
    if law.moduli < len(jacobian) ** 2:  # fewer products than scaling the stress
        moduli = [modulus * scale for modulus in moduli]
        scale = 1.0
    stress = [[entry * scale for entry in row] for row in _stress(law, gradient, moduli)]
    return [[dot(row, cofactor_row) for cofactor_row in cofactor_rows] for row in stress]


def nonlinear_flux(
    law: Law,
    derivatives: Matrix,
    jacobian: Matrix,
    moduli: Vector,
    weight: Number,
    respond: Callable[[Matrix, Matrix], tuple[Matrix, Vector]],
) -> tuple[Matrix, Vector]:
    """Return the same as `flux` for the stress that `respond` makes of the gradient and the linear law's stress.

    The second result is the new states that `respond` gives.
    """
    cofactor_rows, inverse_jacobian = _metric(jacobian, 1.0)
    gradient = [[entry * inverse_jacobian for entry in row] for row in _gradient(derivatives, cofactor_rows)]
    linear = _stress(law, gradient, moduli)
    stress, states = respond(gradient[: len(linear)], linear)
    return [[weight * dot(row, cofactor_row) for cofactor_row in cofactor_rows] for row in stress], states


def work(law: Law, tests: Matrix, derivatives: Matrix, jacobian: Matrix, weight: Number) -> Vector:
    """Return the virtual work W J ∇w : σ per unit of each modulus. Every law is linear in its moduli.

    `tests` is the reference gradient of the test function w. The other arguments are as in `flux`.
    """
    cofactor_rows, scale = _metric(jacobian, weight)
    test, gradient = _gradient(tests, cofactor_rows), _gradient(derivatives, cofactor_rows)
    units = [[float(n == modulus) for n in range(law.moduli)] for modulus in range(law.moduli)]
    return [scale * total(list(map(dot, test, law.stress(gradient, unit)))) for unit in units]


def _stress(law: Law, gradient: Matrix, moduli: Vector) -> Matrix:
    """Return the sum of the stresses of the fields in `gradient`, each with its own moduli."""
    moduli_by_field = chunks(moduli, law.moduli)
    stresses = list(map(law.stress, chunks(gradient, len(gradient) // len(moduli_by_field)), moduli_by_field))
    return [[total(terms) for terms in transpose(rows)] for rows in transpose(stresses)]


def _metric(jacobian: Matrix, weight: Number) -> tuple[Matrix, Number]:
    """Return the cofactors J ∇ξ^r, as [reference axis][direction], and the quadrature weight divided by J."""
    cofactor_rows = cofactors(jacobian)
    return cofactor_rows, weight / dot(jacobian[0], cofactor_rows[0])


def _gradient(derivatives: Matrix, cofactor_rows: Matrix) -> Matrix:
    """Return the gradient in space times the Jacobian determinant J, as [component][direction]."""
    return [[dot(row, direction) for direction in transpose(cofactor_rows)] for row in derivatives]
