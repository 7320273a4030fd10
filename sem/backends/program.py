"""The order of work in one step, which every device follows.

Local time stepping (LTS) is a stabilised, nested form of the scheme of Diaz and Grote (2009). Its sub-stepping operator
S_k acts on the velocity v. The elements of level k and finer, with the stiffness K_k, form a mesh of their own. A step
on that mesh from rest, with the velocity as its displacement, takes out what moves too fast for level k - 1:

    S_k(v) = y - factor * S_(k+1)(inverse_mass K_k y)        where y = S_(k+1)(v)

So each level is stepped twice for each step of the one above. Beyond the finest level, S is the identity.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from sem.backends.interface import Level
from sem.backends.tapes import MOMENTUM, SPONGE, Tapes
from sem.physics import recording, transfers
from sem.physics.pointwise import Pointwise


class Action(Enum):
    """A kind of work on one field."""

    SPONGE = auto()
    """Apply the sponge layer's damping."""
    DAMPING = auto()
    """Apply the other damping, such as the dashpots of Stacey faces."""
    STEP = auto()
    """Add the sources and the elastic forces, and advance the nodes, with the node operations in their places."""
    SUB_STEP = auto()
    """Take the same step from rest, and with no sources."""
    SOURCES = auto()
    """Add the sources of a finer level."""
    HALO = auto()
    """Exchange the halo with the other ranks."""
    TAPE = auto()
    """Store a slot in a frame of the tape, with a function of `sem.physics.recording`."""
    TRANSFER = auto()
    """Apply a function of `sem.physics.transfers` between the field and its part on the next finer level."""


class Instruction(NamedTuple):
    act: Action
    level: int
    field: str
    function: Pointwise | None = None
    slot: int = 0
    frame: int = 0


def step_program(levels: Sequence[Level], top: int = 0) -> list[Instruction]:
    """Return the instructions for one step of the level `top`, with the sub-steps of all finer levels."""
    return list(_step(levels, top, is_top=True))


def _step(levels: Sequence[Level], level: int, is_top: bool) -> Iterator[Instruction]:
    restores = _transfer(levels, level, transfers.restore) if is_top else []
    for name, operator in levels[level].items():
        restore = [instruction for instruction in restores if instruction.field == name]
        acts = (Action.DAMPING, Action.SPONGE) if operator.transposed else (Action.SPONGE, Action.DAMPING)
        damping = [Instruction(act, level, name) for act in acts]
        yield from restore + damping if operator.damps_before_sub_steps else damping + restore
        yield Instruction(Action.STEP if is_top else Action.SUB_STEP, level, name)
    give_back = transfers.correct_momentum if is_top else transfers.correct
    yield from _sub_step(levels, level, transfers.restrict_velocity, give_back)


def _sub_step(levels: Sequence[Level], level: int, restrict: Pointwise, give_back: Pointwise) -> Iterator[Instruction]:
    """Yield the instructions that apply S of the next finer level, if there is one, to what `restrict` takes."""
    if level + 1 < len(levels):
        yield from _transfer(levels, level, restrict)
        yield from _sub_step(levels, level + 1, transfers.restrict, transfers.prolong)
        yield from _step(levels, level + 1, is_top=False)
        yield from _transfer(levels, level, give_back)


def _transfer(levels: Sequence[Level], level: int, function: Pointwise) -> list[Instruction]:
    finer = levels[level + 1] if level + 1 < len(levels) else ()
    return [Instruction(Action.TRANSFER, level, name, function) for name in finer]


def taped_program(levels: Sequence[Level], tapes: Tapes) -> list[Instruction]:
    """Return the instructions for one step that stores its frames. A finer level's sources act in its first pass."""
    program = list[Instruction]()
    passes = dict[tuple[int, str], int]()
    for instruction in step_program(levels):
        place = level, name = instruction.level, instruction.field
        done = passes.get(place, 0)
        store = recording.store_moving if tapes.masked and levels[level][name].halo else recording.store
        stores = {
            slot: Instruction(Action.TAPE, *place, store, slot, tapes.frame(*place, slot, done))
            if slot >= 0
            else Instruction(Action.TAPE, *place, recording.store_increment, MOMENTUM, tapes.frame(*place, slot, done))
            for slot in tapes.slots.get(place, ())
        }
        if instruction.act == Action.SPONGE and SPONGE in stores:
            program += [stores[SPONGE], instruction, stores[SPONGE]._replace(function=recording.subtract_increment)]
        elif instruction.act in (Action.STEP, Action.SUB_STEP):
            if instruction.act == Action.SUB_STEP and not done:
                program.append(Instruction(Action.SOURCES, *place))
            if not tapes.masked:
                program.append(Instruction(Action.HALO, *place))
            program += [entry for slot, entry in stores.items() if slot >= 0]
            program += [instruction, stores[MOMENTUM]] if MOMENTUM in stores else [instruction]
            passes[place] = done + 1
        else:
            program.append(instruction)
    return program
