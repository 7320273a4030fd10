"""The order of work in one step, which every device follows.

Local time stepping is a filter on the velocity. The elements of level k and finer form a grid of their own, and a step
on that grid from rest, with the velocity as its displacement, takes out what moves too fast for level k - 1:

    smooth(v) = y - factor * smooth_finer(inverse_mass K y)        where y = smooth_finer(v)

So each level is stepped twice for each step of the one above. With one level there is nothing to smooth.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from sem.backends.interface import Level
from sem.backends.tapes import MOMENTUM, SPONGE, Tapes


class Act(IntEnum):
    """What is done to one field. From `RESTRICT` on, it is between the field and its parent, and from `PROLONG` on it
    writes to the parent."""

    SPONGE = 0
    """The friction along lines."""
    DASHPOTS = 1
    """The dashpots."""
    STEP = 2
    """Sources, coupling, the elements' forces, and the nodes' advance."""
    PASS = 3
    """The same from rest, and with no sources."""
    DRIVE = 4
    """The sources of a finer level."""
    SWAP = 5
    """The halo's exchange."""
    KEEP = 6
    """A frame of the tape = a slot."""
    SUBTRACT = 7
    """The frame loses that much."""
    RESTRICT = 8
    """u = the parent's u, and q = 0."""
    RESTRICT_VELOCITY = 9
    """u = the parent's inverse_mass * q, and q = 0. Times this level's factor, so that u keeps its size."""
    PROLONG = 10
    """The parent's u = u."""
    CORRECT = 11
    """The parent's last step is redone with u as its velocity."""
    CORRECT_MOMENTUM = 12
    """The same, and the parent's q is made to show that velocity. What it loses is set aside."""
    RESTORE = 13
    """The parent's q gets back what was set aside."""


class Order(NamedTuple):
    act: Act
    level: int
    field: int
    """Its index on that level."""
    slot: int = 0
    frame: int = 0


def step_program(levels: Sequence[Level], top: int = 0) -> list[Order]:
    """One step of the level `top`."""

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
            # Friction only ever removes energy if it acts on a solid's smoothed velocity, and on a fluid's own.
            damping_orders = [
                Order(act, level, index) for act in (Act.SPONGE, Act.DASHPOTS)[:: -1 if operator.transposed else 1]
            ]
            yield from restore + damping_orders if operator.fluid else damping_orders + restore
            yield Order(Act.STEP if level == top else Act.PASS, level, index)
        yield from smooth_finer(level, Act.RESTRICT_VELOCITY, Act.CORRECT_MOMENTUM if level == top else Act.CORRECT)

    return list(step(top))


def taped_program(levels: Sequence[Level], tapes: Tapes) -> list[Order]:
    """One step that keeps its frames. The first pass of each finer level takes that level's sources."""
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
            orders += [Order(Act.DRIVE, *place)] * (order.act == Act.PASS and not done)
            orders += [Order(Act.SWAP, *place)] * (not tapes.masked)
            orders += [keep for slot, keep in keeps.items() if slot >= 0]
            orders += [order, keeps[MOMENTUM]] if MOMENTUM in keeps else [order]
            passes[place] = done + 1
        else:
            orders.append(order)
    return orders
