"""The one time loop, for runs, replays and adjoint runs. The host handles a chunk while the device takes the next."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import Pending
from sem.errors import RunError
from sem.monitors.monitor import Later, Monitor
from sem.parallel.communicator import Communicator
from sem.timestepping.time_axis import TimeAxis

MIN_BETWEEN_CHECKS, MAX_BETWEEN_CHECKS = 128, 1024
"""The steps between two checks that the field has not blown up."""
MAX_WAITING = 64
Record = Callable[[list[Array], int], None]
"""Takes each field's receiver samples [step, row, component] of one chunk, and the number of steps that are done."""


@dataclass(frozen=True)
class ChunkSizes:
    """How many steps are handled at a time. The sizes are the same on all ranks."""

    chunk: int
    """The most steps that the device is given at once."""
    ahead: float
    """The device may run this many steps in front of the host, so that it stays busy through a burst of output."""
    block: int = 0
    """The traces' filters may wait for this many steps."""


class TimeLoop:
    """Advances a prepared back end through any range of steps, while the host's work follows a little behind."""

    def __init__(
        self,
        backend: Backend,
        ranks: Communicator,
        time_axis: TimeAxis,
        sizes: ChunkSizes,
        drive: Callable[[int, int], Array],
        monitors: Sequence[Monitor],
        stepped: Callable[[int], None] = lambda steps: None,
    ) -> None:
        """`drive(start, stop)` gives the sources' amplitudes, and `stepped` gets each finished chunk's step count."""
        self.backend = backend
        self._ranks = ranks
        self._time_axis = time_axis
        self._sizes = sizes
        self._drive = drive
        self._monitors = monitors
        self._stepped = stepped
        self._monitored = sorted({step for monitor in monitors for step in monitor.steps})
        self._waiting = deque[tuple[int, Later]]()
        self._taken = 0
        """The steps that the device has been given, repeats included."""
        self._checked = 0

    def advance(
        self,
        step: int,
        stop: int,
        *,
        record: Record | None = None,
        taped: bool = False,
        after_chunk: Callable[[int], int | None] = lambda step: None,
    ) -> int:
        """Take the steps from `step` to `stop`, and return the step that was reached.

        Steps that are recorded are also checked for a blow-up. `taped` ones go on the tape, from its beginning.
        `after_chunk` is told each chunk's last step before the monitors look at it, and may return an earlier `stop`.
        """
        first = step
        sizes = self._sizes
        between_checks = min(max(MIN_BETWEEN_CHECKS, sizes.ahead / 4), MAX_BETWEEN_CHECKS)  # no use looking sooner
        while step < stop:
            following = bisect_right(self._monitored, step)
            end = min(stop, step + sizes.chunk, *self._monitored[following : following + 1])
            samples = self.backend.advance(self._drive(step, end), step - first if taped else None, step)
            self._taken += end - step
            if record and (end - self._checked >= between_checks or end >= self._time_axis.steps):
                self.check(end)
            self.later(partial(self._finish, samples, record, step, end))
            step = end
            waiting = self._waiting
            while waiting and (waiting[0][0] <= self._taken - sizes.ahead or len(waiting) > MAX_WAITING):
                waiting.popleft()[1]()
            stop = min(stop, after_chunk(step) or stop)
            self.look(step)
        return step

    def look(self, step: int) -> None:
        """Let the monitors that are due at this step look at the field."""
        for monitor in self._monitors:
            if step in monitor.steps:
                self.later(monitor.look(step))

    def check(self, step: int) -> None:
        """Queue the check that the field has not blown up by this step. It raises an error in its turn."""
        time_axis = self._time_axis
        blown_up = self.backend.blown_up()

        def judge() -> None:
            if any(self._ranks.allgather(blown_up())):
                raise RunError(
                    f"the wave field blew up by t = {time_axis.start + step * time_axis.step:.6g} s (step {step:,} of "
                    f"{max(step, time_axis.steps):,}). Try a shorter time.step than {time_axis.step:.6g} s."
                )

        self._checked = step
        self.later(judge)

    def later(self, work: Later) -> None:
        """Queue work for the host, behind that of the steps so far."""
        self._waiting.append((self._taken, work))

    def catch_up(self) -> None:
        """Do all the host's work that is waiting."""
        while self._waiting:
            self._waiting.popleft()[1]()

    def _finish(self, samples: list[Pending], record: Record | None, start: int, stop: int) -> None:
        values = [pending() for pending in samples]
        if record:
            record(values, stop)
        self._stepped(stop - start)
