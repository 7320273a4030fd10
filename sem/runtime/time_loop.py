"""The time loop. The host handles one chunk's results while the device works on the next."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from sem.arrays import Array
from sem.backends.interface import Backend, Pending
from sem.errors import RunError
from sem.monitors.monitor import Later, Monitor
from sem.parallel.communicator import Communicator
from sem.runtime.checkpointing import Checkpointer
from sem.timestepping.time_axis import TimeAxis

MIN_BETWEEN_GUARDS, MAX_BETWEEN_GUARDS = 128, 1024
MAX_WAITING = 64


@dataclass(frozen=True)
class ChunkSizes:
    """How many steps are handled at a time. The sizes are the same on all ranks."""

    chunk: int
    """The most steps that the device is given at once."""
    ahead: float
    """The device may run this many steps in front of the host, so that it stays busy through a burst of output."""
    block: int = 0
    """The traces' filters may wait for this many steps."""


def run_time_loop(
    backend: Backend,
    ranks: Communicator,
    clock: TimeAxis,
    pace: ChunkSizes,
    step: int,
    record: Callable[[list[Array], int], None],
    monitors: Sequence[Monitor],
    checkpointer: Checkpointer,
) -> bool:
    """Step from `step` until the end or until the `checkpointer` stops the run, and return whether it reached the end.

    `record` gets each field's samples in order, and the number of steps that are done.
    """

    def guard() -> Later:
        """Queue the check for a blown-up field, and return the work that raises an error if it has blown up."""

        def judge(blown_up: Pending, step: int) -> None:
            if any(ranks.allgather(blown_up().any())):
                raise RunError(
                    f"the wave field blew up by t = {clock.start + step * clock.step:.6g} s (step {step:,} of "
                    f"{clock.steps:,}). Try a shorter time.step than {clock.step:.6g} s."
                )

        return partial(judge, backend.blown_up(), step)

    def finish(samples: list[Pending], step: int) -> None:
        record([pending() for pending in samples], step)

    def later(work: Later) -> None:
        waiting.append((step, work))

    waiting = deque[tuple[int, Later]]()
    guarded = step
    between_guards = min(max(MIN_BETWEEN_GUARDS, pace.ahead / 4), MAX_BETWEEN_GUARDS)  # no use looking sooner
    monitored_steps = (due for monitor in monitors for due in monitor.steps if due >= step)
    for stop in sorted({clock.steps, *monitored_steps}):
        while step < (end := stop if checkpointer.stop_at is None else min(stop, checkpointer.stop_at)):
            count = min(pace.chunk, end - step)
            samples = backend.advance(clock.drive(step, step + count), steps_done=step)
            step += count
            if step - guarded >= between_guards or step == clock.steps:
                later(guard())
                guarded = step
            later(partial(finish, samples, step))
            while waiting and (waiting[0][0] <= step - pace.ahead or len(waiting) > MAX_WAITING):
                waiting.popleft()[1]()
            if step < clock.steps:
                checkpointer.visit(step, later, guard)
        if step < stop:
            break
        for monitor in monitors:
            if step in monitor.steps:
                later(monitor.look(step))
    for _, work in waiting:
        work()
    return step == clock.steps
