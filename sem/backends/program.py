"""The order of work in one step, which every device follows.

Local time stepping (LTS) is a stabilised, nested form of the scheme of Diaz and Grote (2009). Its sub-stepping operator
S_k acts on the velocity v. The elements of level k and finer, with the stiffness K_k, form a mesh of their own. A step
on that mesh from rest, with the velocity as its displacement, takes out what moves too fast for level k - 1:

    S_k(v) = y - factor * S_(k+1)(inverse_mass K_k y)        where y = S_(k+1)(v)

So each level is stepped twice for each step of the one above. Beyond the finest level, S is the identity.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from sem.backends.interface import Level
from sem.backends.tapes import MOMENTUM, SPONGE, Tapes


class Act(IntEnum):
    """An operation on one field.

    Those from `RESTRICT` on act between the field and its parent, and those from `PROLONG` on write to the parent.
    """

    SPONGE = 0
    """Apply the sponge layer's damping."""
    DASHPOTS = 1
    """Apply the dashpots of Stacey faces."""
    STEP = 2
    """Add the sources, the coupling and the elastic forces, and advance the nodes."""
    PASS = 3
    """Take the same step from rest, and with no sources."""
    DRIVE = 4
    """Add the sources of a finer level."""
    SWAP = 5
    """Exchange the halo with the other ranks."""
    KEEP = 6
    """Store a slot in a frame of the tape."""
    SUBTRACT = 7
    """Subtract a slot from a frame of the tape."""
    RESTRICT = 8
    """Set u to the parent's u, and q to zero."""
    RESTRICT_VELOCITY = 9
    """Set u to the parent's inverse_mass * q, times this level's factor so that u keeps its size, and q to zero."""
    PROLONG = 10
    """Set the parent's u to u."""
    CORRECT = 11
    """Redo the parent's last step, with u as its velocity."""
    CORRECT_MOMENTUM = 12
    """Do as `CORRECT`, and make the parent's q match that velocity. What q loses is kept as the correction `aside`."""
    RESTORE = 13
    """Add the momentum correction back to the parent's q."""


class Order(NamedTuple):
    """One instruction of a step's program."""

    act: Act
    level: int
    field: int
    """The field's index on that level."""
    slot: int = 0
    frame: int = 0


def step_program(levels: Sequence[Level], top: int = 0) -> list[Order]:
    """Return the instructions for one step of the level `top`, with the sub-steps of all finer levels."""

    def to_finer(act: Act, level: int) -> list[Order]:
        return [Order(act, level + 1, index) for finer in levels[level + 1 :][:1] for index in range(len(finer.links))]

    def smooth_finer(level: int, lend: Act, give_back: Act) -> Iterator[Order]:
        if level + 1 < len(levels):
            yield from to_finer(lend, level)
            yield from smooth_finer(level + 1, Act.RESTRICT, Act.PROLONG)
            yield from step(level + 1)
            yield from to_finer(give_back, level)

    def step(level: int) -> Iterator[Order]:
        for index, operator in enumerate(levels[level].operators):
            hidden = to_finer(Act.RESTORE, level) if level == top else []
            restore = [order for order in hidden if levels[level + 1].links[order.field].parent == index]
            # To only remove energy, damping acts on a solid's velocity after sub-stepping, and on a fluid's before it.
            damping_orders = [
                Order(act, level, index) for act in (Act.SPONGE, Act.DASHPOTS)[:: -1 if operator.transposed else 1]
            ]
            yield from restore + damping_orders if operator.fluid else damping_orders + restore
            yield Order(Act.STEP if level == top else Act.PASS, level, index)
        yield from smooth_finer(level, Act.RESTRICT_VELOCITY, Act.CORRECT_MOMENTUM if level == top else Act.CORRECT)

    return list(step(top))


def taped_program(levels: Sequence[Level], tapes: Tapes) -> list[Order]:
    """Return the instructions for one step that stores its frames. A finer level's sources act in its first pass."""
    orders = list[Order]()
    passes = dict[tuple[int, int], int]()
    for order in step_program(levels):
        place = order.level, order.field
        slots = tapes.slots.get(place, ())
        done = passes.get(place, 0)
        keeps = {slot: Order(Act.KEEP, *place, slot, done * len(slots) + n) for n, slot in enumerate(slots)}
        if order.act == Act.SPONGE and SPONGE in keeps:
            keep = keeps[SPONGE]._replace(slot=MOMENTUM)
            orders += [keep, order, keep._replace(act=Act.SUBTRACT)]
        elif order.act in (Act.STEP, Act.PASS):
            if order.act == Act.PASS and not done:
                orders.append(Order(Act.DRIVE, *place))
            if not tapes.masked:
                orders.append(Order(Act.SWAP, *place))
            orders += [keep for slot, keep in keeps.items() if slot >= 0]
            orders += [order, keeps[MOMENTUM]] if MOMENTUM in keeps else [order]
            passes[place] = done + 1
        else:
            orders.append(order)
    return orders
