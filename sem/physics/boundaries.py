"""What happens at the nodes of absorbing faces and of the fluid-solid interface.

The functions of one argument are node operations; see `sem.physics.node_operation`. The other two are part of the
update of the damped nodes. In all of them q is the momentum divided by the time step, so forces are added to it.
"""

from typing import Any

from sem.physics.functions import where
from sem.physics.pml_filters import stretch
from sem.physics.tensors import Number, Vector, dot


def stacey(q: Vector, previous: Vector, triangle: Vector) -> Vector:
    """Return the momentum after Stacey's damping, centred in time: A (q + previous) − previous.

    `previous` is q one step earlier. A = (I + Δt/2 M⁻¹B)⁻¹ is symmetric, and `triangle` has its lower half row by row.
    """
    axes = range(len(q))
    rows = [[triangle[max(i, j) * (max(i, j) + 1) // 2 + min(i, j)] for j in axes] for i in axes]
    sums = [new + old for new, old in zip(q, previous, strict=True)]
    return [dot(row, sums) - old for row, old in zip(rows, previous, strict=True)]


def stretched_mass(
    q: Vector, previous: Vector, states: Vector, damping: Number, shift: Number, half_step: Number
) -> tuple[Vector, Vector]:
    """Return the momentum of a node whose mass a PML multiplies by 1 + damping / (shift + iω), and the new states.

    That divides this step's force, q − previous, by the same factor.
    """
    filtered = [
        stretch(new - old, state, -damping, shift + damping, half_step)
        for new, old, state in zip(q, previous, states, strict=True)
    ]
    return (
        [old + force for old, (force, _) in zip(previous, filtered, strict=True)],
        [state + change for state, (_, change) in zip(states, filtered, strict=True)],
    )


def dashpots(at: Any) -> None:
    """Apply Stacey's damping half a step late: q loses the damping `matrix` times the last velocity.

    A pass that keeps no memory has no last velocity, and takes u as the motion of one step.
    """
    node, step = at.node, at.step
    motion = [where(step.keep > 0, step.factor * node.inverse_mass * q, u) for q, u in zip(node.q, node.u, strict=True)]
    node.q = [q - step.rate * dot(row, motion) for q, row in zip(node.q, at.matrix, strict=True)]


def load_fluid(at: Any) -> None:
    """Load the fluid with the solid's normal displacement. `normal` points out of the solid, and includes the area."""
    at.fluid.q = [at.fluid.q[0] - dot(at.normal, at.solid.u)]


def load_solid(at: Any) -> None:
    """Load the solid with the potential's second time derivative, which is minus the fluid's pressure.

    The state `interface` is the fluid's momentum one step earlier.
    """
    (momentum,) = at.fluid.q
    tension = (momentum - where(at.from_rest > 0, 0.0, at.interface)) * at.fluid.inverse_mass
    at.interface = momentum
    at.solid.q = [q + normal * tension for q, normal in zip(at.solid.q, at.normal, strict=True)]
