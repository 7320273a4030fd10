"""The order in which the forward field is stepped, copied and taped."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as draw

from sem.adjoint.revolve import CheckpointSchedule, backwards, plan_room
from sem.parallel.communicator import ALONE
from sem.runtime.time_loop import ChunkSizes, TimeLoop


class Counter:
    """A back end whose whole state is the number of its steps."""

    def __init__(self):
        self.at, self.taken, self.tape, self.copies, self.most_copies = None, 0, {}, 0, 0

    def advance(self, amplitudes, tape_step, steps_done):
        assert amplitudes[0] == steps_done == self.at
        if tape_step is not None:
            self.tape |= dict(enumerate(amplitudes.tolist(), tape_step))
        self.at, self.taken = self.at + len(amplitudes), self.taken + len(amplitudes)
        return [lambda: amplitudes]

    def blown_up(self):
        return bool

    def copy_state(self):
        self.copies += 1
        self.most_copies = max(self.most_copies, self.copies)
        return Copy(self)

    def restore(self, state):
        self.at = state.at if state else 0


class Copy:
    def __init__(self, counter):
        self.counter, self.at = counter, counter.at

    def __del__(self):
        self.counter.copies -= 1


@given(draw.integers(3, 400), draw.integers(2, 40), draw.integers(0, 6), draw.integers(1, 50))
def test_every_step_comes_back_within_the_room(steps, length, copies, chunk):
    counter, room, seen, edge = Counter(), CheckpointSchedule(length, copies), [], steps - 1
    monitor = SimpleNamespace(steps={7}, look=lambda step: int)
    loop = TimeLoop(counter, ALONE, SimpleNamespace(steps=steps), ChunkSizes(chunk, 60), np.arange, [monitor])
    for first, last in backwards(loop, steps, room, lambda samples, step: seen.extend(samples[0])):
        assert seen == list(range(steps))
        assert last == edge
        assert [counter.tape[n] for n in range(last + 1 - first)] == list(range(first, last + 1))
        edge = first
    assert edge == 0
    assert max(counter.tape) < length
    assert counter.most_copies <= copies
    assert counter.taken <= room.work(steps)


def test_work_grows_slowly_as_the_budget_shrinks():
    assert plan_room(1000, 1, 2, 1000).work(1000) == 1000
    assert plan_room(10_000, 1, 2, 400).work(10_000) < 2 * 10_000
    assert plan_room(10_000, 1, 2, 60).work(10_000) < 5 * 10_000
    assert plan_room(10_000, 1, 2, 1.5) is None
