"""The time loop. The host handles one chunk's results while the device works on the next."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from sem.arrays import Array
from sem.backends.interface import Backend, Pending
from sem.errors import RunError
from sem.solver.clock import Clock
from sem.solver.watchers import Later, Watcher

FEWEST_BETWEEN_GUARDS, MOST_BETWEEN_GUARDS = 128, 1024
MOST_WAITING = 64


def march(
    backend: Backend,
    clock: Clock,
    chunk: int,
    ahead: float,
    record: Callable[[list[Array]], None],
    watchers: Sequence[Watcher],
    progress: Callable[[int], None],
) -> None:
    """`record` gets each field's samples in order, and `progress` the number of steps that are done.

    The device may run `ahead` steps in front of the host, so that it stays busy through a burst of output.
    """

    def finish(step: int, blown_up: Pending | None, samples: list[Pending]) -> None:
        if blown_up and blown_up().any():
            raise RunError(
                f"the wave field blew up by t = {clock.start + step * clock.step:.6g} s (step {step:,} of "
                f"{clock.steps:,}). Try a shorter time.step than {clock.step:.6g} s."
            )
        record([pending() for pending in samples])
        progress(step)

    waiting: deque[tuple[int, Later]] = deque()
    step = guarded = 0
    between_guards = min(max(FEWEST_BETWEEN_GUARDS, ahead / 4), MOST_BETWEEN_GUARDS)  # no use looking sooner than that
    for stop in sorted({clock.steps, *(step for watcher in watchers for step in watcher.steps)}):
        while step < stop:
            count = min(chunk, stop - step)
            samples = backend.advance(clock.drive(step, step + count))
            step += count
            blown_up = None
            if step - guarded >= between_guards or step == clock.steps:
                blown_up, guarded = backend.blown_up(), step
            waiting.append((step, partial(finish, step, blown_up, samples)))
            while waiting and (waiting[0][0] <= step - ahead or len(waiting) > MOST_WAITING):
                waiting.popleft()[1]()
        waiting.extend((step, watcher.look(step)) for watcher in watchers if step in watcher.steps)
    for _, work in waiting:
        work()
