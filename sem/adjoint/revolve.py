"""Replays the forward field in reverse order, for the adjoint run.

One stretch of steps at a time is kept on a tape, which is a buffer on the device. Earlier stretches are computed again
from copies of the state, which follow the binomial schedule of Griewank and Walther (2000).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sem.backends.interface import DeviceArray
from sem.runtime.time_loop import Record, TimeLoop


@dataclass(frozen=True)
class CheckpointSchedule:
    """How memory is split between the tape and copies of the state."""

    steps: int
    """The number of steps on the tape. Successive stretches overlap by one step."""
    copies: int
    """The most copies of the state that are kept at once."""

    def stretches(self, steps: int) -> int:
        return max(1, math.ceil((steps - 1) / (self.steps - 1)))

    def bytes(self, steps: int, step_bytes: int, state_bytes: int) -> int:
        return self.steps * step_bytes + min(self.copies, max(self.stretches(steps) - 2, 0)) * state_bytes

    def work(self, steps: int) -> int:
        """Return the most forward steps, repeats included, that it takes to replay a run of `steps`."""
        count = self.stretches(steps)
        rounds = _rounds(count, self.copies)
        repeated = rounds * count - math.comb(self.copies + 1 + rounds, self.copies + 2)
        return steps + count - 1 + repeated * (self.steps - 1)


def plan_room(
    steps: int, step_bytes: int, state_bytes: int, budget: float, price: float = 0.0
) -> CheckpointSchedule | None:
    """Return the quickest schedule within a `budget` in bytes, or None if not even two steps of tape fit.

    `price` is the cost of the memory for one step of tape, counted in time steps.
    """
    longest = min(steps, int(budget // step_bytes))
    if longest < 2:
        return None
    lengths = np.unique(np.geomspace(2, longest, 60).round().astype(int)).tolist()
    schedules = [
        CheckpointSchedule(length, min(int((budget - length * step_bytes) // state_bytes), steps)) for length in lengths
    ]
    return min(
        schedules,
        key=lambda schedule: schedule.work(steps) + price * schedule.bytes(steps, step_bytes, state_bytes) / step_bytes,
    )


def _rounds(stretches: int, copies: int) -> int:
    """Return the most times that a stretch is repeated. The state at rest is a starting point that needs no copy."""
    if not copies:
        return stretches - 1
    rounds = 0
    while math.comb(copies + 1 + rounds, rounds) < stretches:
        rounds += 1
    return rounds


def _leap(stretches: int, copies: int) -> int:
    """Return how many stretches to pass before the next copy, by the rule of Griewank and Walther (2000)."""
    rounds = _rounds(stretches, copies)
    fewest = math.comb(copies + rounds - 1, copies + 1)
    return min(max(1, fewest, stretches - math.comb(copies + rounds, rounds)), stretches - 1)


def backwards(loop: TimeLoop, steps: int, room: CheckpointSchedule, record: Record) -> Iterator[tuple[int, int]]:
    """Yield the first and last step of each stretch while it is on the tape, from the last stretch to the first.

    Before the first yield, `record` has seen every step once, in order.
    """
    count = room.stretches(steps)
    backend = loop.backend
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
            loop.advance(bounds[here], bounds[there], record=record if first_time else None)
            if (here := there) < wanted:
                copies.append((here, backend.copy_state()))
        loop.advance(bounds[wanted], bounds[wanted + 1] + 1, record=record if first_time else None, taped=True)
        if first_time:
            loop.catch_up()
        yield bounds[wanted], bounds[wanted + 1]
