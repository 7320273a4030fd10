"""Restriction and prolongation between two levels of local time stepping, as node operations.

`at.fine` is a node of the finer level and `at.coarse` the same node on the level above. Velocities pass to the finer
level times `at.scale`, its squared sub-step, so that its u keeps the size of a displacement. `sem.backends.program` has
the order of these operations.
"""

from typing import Any

from sem.physics.functions import where
from sem.physics.tensors import Vector


def restrict(at: Any) -> None:
    """Start the finer level from rest, with the coarser one's u."""
    at.fine.u = at.coarse.u
    at.fine.q = [0.0] * len(at.fine.q)


def restrict_velocity(at: Any) -> None:
    """Start the finer level from rest, with the coarser one's velocity as its u."""
    at.fine.u = _velocity(at)
    at.fine.q = [0.0] * len(at.fine.q)


def prolong(at: Any) -> None:
    at.coarse.u = at.fine.u


def correct(at: Any) -> None:
    """Redo the coarser level's last step, with the finer level's u as its velocity.

    `gains` are what u and each memory variable gain in a step from a unit of that velocity.
    """
    excess = _excess(at)
    at.coarse.u, *at.coarse.memory = (
        [value - gain * part for value, part in zip(slot, excess, strict=True)]
        for slot, gain in zip((at.coarse.u, *at.coarse.memory), at.gains, strict=True)
    )


def correct_momentum(at: Any) -> None:
    """Do as `correct`, and make the coarser level's q match that velocity. What q loses is kept as `correction`."""
    correct(at)
    inverse_mass = at.scale * at.coarse.inverse_mass
    at.correction = [where(inverse_mass > 0, part / inverse_mass, 0.0) for part in _excess(at)]
    at.coarse.q = [q - part for q, part in zip(at.coarse.q, at.correction, strict=True)]


def restore(at: Any) -> None:
    """Add the `correction` back to the coarser level's q."""
    at.coarse.q = [q + part for q, part in zip(at.coarse.q, at.correction, strict=True)]


def _velocity(at: Any) -> Vector:
    return [at.scale * at.coarse.inverse_mass * q for q in at.coarse.q]


def _excess(at: Any) -> Vector:
    """Return the part of the coarser level's velocity that sub-stepping has taken out."""
    return [velocity - u for velocity, u in zip(_velocity(at), at.fine.u, strict=True)]
