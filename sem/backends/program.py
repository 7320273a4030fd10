"""The order of work in one step, which every device follows.

Local time stepping is a filter on the velocity. The elements of level k and finer form a grid of their own, and a step
on that grid from rest, with the velocity as its displacement, takes out what moves too fast for level k - 1:

    smooth(v) = y - factor * smooth_finer(inverse_mass K y)        where y = smooth_finer(v)

So each level is stepped twice for each step of the one above. With one level there is nothing to smooth.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from sem.backends.interface import Level


class Act(IntEnum):
    """What is done to one field. From `LEND` on, it is between the field and its parent, and from `RETURN` on it
    writes to the parent."""

    RUB = 0
    """Friction and dashpots."""
    STEP = 1
    """Sources, coupling, the elements' forces, and the nodes' advance."""
    PASS = 2
    """The same from rest, and with no sources."""
    LEND = 3
    """u = the parent's u, and q = 0."""
    LEND_VELOCITY = 4
    """u = the parent's inverse_mass * q, and q = 0. Times this level's factor, so that u keeps its size."""
    RETURN = 5
    """The parent's u = u."""
    CORRECT = 6
    """The parent's last step is redone with u as its velocity."""
    SHOW = 7
    """The same, and the parent's q is made to show that velocity. What it loses is set aside."""
    RESTORE = 8
    """The parent's q gets back what was set aside."""


Order = tuple[Act, int, int]
"""An act, a level, and a field's index on that level."""


def step_program(levels: Sequence[Level], top: int = 0) -> list[Order]:
    """One step of the level `top`."""

    def to_finer(act: Act, level: int) -> list[Order]:
        return [(act, level + 1, index) for finer in levels[level + 1 :][:1] for index in range(len(finer.links))]

    def smooth_finer(level: int, lend: Act, give_back: Act) -> Iterator[Order]:
        if level + 1 < len(levels):
            yield from to_finer(lend, level)
            yield from smooth_finer(level + 1, Act.LEND, Act.RETURN)
            yield from step(level + 1)
            yield from to_finer(give_back, level)

    def step(level: int) -> Iterator[Order]:
        for index, operator in enumerate(levels[level].operators):
            hidden = to_finer(Act.RESTORE, level) if level == top else []
            restore = [order for order in hidden if levels[level + 1].links[order[2]].parent == index]
            # Friction only ever removes energy if it acts on a solid's smoothed velocity, and on a fluid's own.
            rub = Act.RUB, level, index
            yield from [*restore, rub] if operator.fluid else [rub, *restore]
            yield Act.STEP if level == top else Act.PASS, level, index
        yield from smooth_finer(level, Act.LEND_VELOCITY, Act.SHOW if level == top else Act.CORRECT)

    return list(step(top))
