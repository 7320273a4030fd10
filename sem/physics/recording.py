"""Node operations that copy the motion out of a field: to the tapes of a gradient, and for PGD, PGV and PGA."""

from typing import Any

from sem.physics.functions import where
from sem.physics.tensors import Vector


def store(at: Any) -> None:
    at.frame = at.values


def store_moving(at: Any) -> None:
    """Store the values at the nodes that move on this rank, and zeros at the others."""
    at.frame = [where(at.node.inverse_mass > 0, value, 0.0) for value in at.values]


def store_increment(at: Any) -> None:
    at.frame = _increment(at)


def subtract_increment(at: Any) -> None:
    at.frame = [stored - increment for stored, increment in zip(at.frame, _increment(at), strict=True)]


def store_motion(at: Any) -> None:
    """Store u and its last increment."""
    at.frame = at.node.u, _increment(at)


def copy(at: Any) -> None:
    at.copy = at.values


def take_velocity(at: Any) -> None:
    """Set u to the velocity M⁻¹ q of another state."""
    at.node.u = [at.node.inverse_mass * q for q in at.values]


def _increment(at: Any) -> Vector:
    """Return the change of u in one step, Δt² M⁻¹ q. A difference of two values of u would have fewer digits."""
    return [at.step.factor * at.node.inverse_mass * q for q in at.node.q]
