"""The forward field backwards in time, in stretches that are kept on tape and made again from copies of the state."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sem.arrays import Array
from sem.backends.interface import Backend, DeviceArray
from sem.monitors.monitor import Later
from sem.monitors.potential_drift import DriftRemover

MAX_WAITING = 6
"""Pieces of work by which the host may be behind the device."""


@dataclass(frozen=True)
class CheckpointSchedule:
    steps: int
    """On the tape. Stretches overlap by one."""
    copies: int

    def stretches(self, steps: int) -> int:
        return max(1, math.ceil((steps - 1) / (self.steps - 1)))

    def bytes(self, steps: int, step_bytes: int, state_bytes: int) -> int:
        return self.steps * step_bytes + min(self.copies, max(self.stretches(steps) - 2, 0)) * state_bytes

    def work(self, steps: int) -> int:
        """At most this many steps are taken to go through `steps`."""
        count = self.stretches(steps)
        rounds = _rounds(count, self.copies)
        repeated = rounds * count - math.comb(self.copies + 1 + rounds, self.copies + 2)
        return steps + count - 1 + repeated * (self.steps - 1)


def plan_room(
    steps: int, step_bytes: int, state_bytes: int, budget: float, price: float = 0.0
) -> CheckpointSchedule | None:
    """The quickest split of a budget. Memory for one step of tape has a `price`, in steps."""
    longest = min(steps, int(budget // step_bytes))
    if longest < 2:
        return None
    lengths = np.unique(np.geomspace(2, longest, 60).round().astype(int)).tolist()
    rooms = [
        CheckpointSchedule(length, min(int((budget - length * step_bytes) // state_bytes), steps)) for length in lengths
    ]
    return min(
        rooms, key=lambda room: room.work(steps) + price * room.bytes(steps, step_bytes, state_bytes) / step_bytes
    )


def _rounds(stretches: int, copies: int) -> int:
    """How often a stretch must be repeated at most. Rest is one more state to start from."""
    if not copies:
        return stretches - 1
    rounds = 0
    while math.comb(copies + 1 + rounds, rounds) < stretches:
        rounds += 1
    return rounds


def _leap(stretches: int, copies: int) -> int:
    """How many to pass before the next copy, by Griewank's binomial rule."""
    rounds = _rounds(stretches, copies)
    fewest = math.comb(copies + rounds - 1, copies + 1)
    return min(max(1, fewest, stretches - math.comb(copies + rounds, rounds)), stretches - 1)


class Stepper:
    """Takes a prepared back end through any steps, and keeps the host a little behind it."""

    def __init__(
        self,
        backend: Backend,
        drive: Callable[[int, int], Array],
        drift_remover: DriftRemover,
        chunk: int,
        stepped: Callable[[int], None],
    ) -> None:
        """`stepped` is told of each chunk's steps, once they are done."""
        self.backend = backend
        self._drive = drive
        self._drift_remover = drift_remover
        self._chunk = chunk
        self._stepped = stepped
        self._waiting = deque[Later]()
        self._stops = np.array(sorted(drift_remover.steps), int)

    def go(
        self, start: int, stop: int, taped: bool = False, look: Callable[[int, list[Array]], None] | None = None
    ) -> None:
        """`look` gets the first step of each chunk, and each field's samples."""

        def finish(step: int, samples: list[Callable[[], Array]]) -> None:
            values = [pending() for pending in samples]
            if look:
                look(step, values)
            self._stepped(len(values[0]))

        step = start
        while step < stop:
            end = min(stop, step + self._chunk, *self._stops[self._stops > step][:1].tolist())
            samples = self.backend.advance(self._drive(step, end), step - start if taped else None)
            if end in self._drift_remover.steps:
                self._drift_remover.look(end)
            self.later(partial(finish, step, samples))
            step = end

    def later(self, work: Later) -> None:
        self._waiting.append(work)
        while len(self._waiting) > MAX_WAITING:
            self._waiting.popleft()()

    def catch_up(self) -> None:
        while self._waiting:
            self._waiting.popleft()()


def backwards(
    stepper: Stepper, steps: int, room: CheckpointSchedule, look: Callable[[int, list[Array]], None]
) -> Iterator[tuple[int, int]]:
    """The first and the last step of each stretch, from the last one back, while it is on the tape.

    By the time it gives the first, `look` has seen every step once, in order.
    """
    count = room.stretches(steps)
    backend = stepper.backend
    bounds = [max(0, steps - 1 - (room.steps - 1) * left) for left in range(count, -1, -1)]
    copies: list[tuple[int, DeviceArray]] = [(0, None)]
    for wanted in reversed(range(count)):
        while copies[-1][0] > wanted:
            copies.pop()
        here = copies[-1][0]
        first_time = wanted == count - 1
        backend.restore(copies[-1][1])
        while here < wanted:
            there = here + _leap(wanted - here + 1, room.copies + 1 - len(copies))
            stepper.go(bounds[here], bounds[there], look=look if first_time else None)
            if (here := there) < wanted:
                copies.append((here, backend.copy_state()))
        stepper.go(bounds[wanted], bounds[wanted + 1] + 1, True, look if first_time else None)
        if first_time:
            stepper.catch_up()
        yield bounds[wanted], bounds[wanted + 1]
