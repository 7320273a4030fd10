"""Output that looks at the field now and then: snapshots, energy and peak motion.

At one of its steps, a watcher queues work on the device, and returns what the host is to do with the results later.
"""

from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np

from sem.backends.interface import Backend, Pending, Probe
from sem.output.layout import MOTIONS
from sem.output.snapshots import SnapshotWriter
from sem.output.writer import ResultWriter
from sem.solver.problem import Problem
from sem.solver.recording import Scales, increments, rate, scaled
from sem.solver.views import View

Later = Callable[[], None]


class Watcher(Protocol):
    @property
    def steps(self) -> Collection[int]: ...

    def look(self, step: int) -> Later: ...


class SnapshotWatcher:
    """Velocity and acceleration at a step need the increments on both sides of it, so it looks again one later."""

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        view: View,
        scales: Scales,
        quantities: tuple[str, ...],
        shots: list[int],
        writer: SnapshotWriter,
    ) -> None:
        self._backend, self._scales, self._shots, self._writer = backend, scales, set(shots), writer
        self._rates = [name for name in quantities if name != "displacement"]
        self.steps = {*shots, *(step + 1 for step in shots if self._rates)}
        self._displacement = self._increment = None
        if "displacement" in quantities:
            self._displacement = backend.hold(Probe(view.matrix, len(view.points)))
        if self._rates:
            self._increment = backend.hold(Probe(increments(problem, view.matrix, scales.factor), 0))
        self._begun: tuple[Pending | None, Pending | None] | None = None

    def look(self, step: int) -> Later:
        increment = self._backend.observe(self._increment) if self._rates else None
        finished, self._begun = self._begun, None
        if step in self._shots:
            self._begun = self._backend.observe(self._displacement) if self._displacement else None, increment
            if not self._rates:
                finished, self._begun = self._begun, None

        def write() -> None:
            if finished:
                displacement, before = finished
                fields = {"displacement": scaled(displacement(), self._scales.metres)} if displacement else {}
                if before and increment:
                    fields |= {
                        name: scaled(rate(name, before(), increment()), self._scales.of(name)) for name in self._rates
                    }
                self._writer.append(fields)

        return write


class EnergyWatcher:
    """The energy that the scheme conserves exactly. It belongs half a step before the step that gives it."""

    def __init__(
        self, problem: Problem, backend: Backend, scales: Scales, steps: list[int], writer: ResultWriter
    ) -> None:
        self._backend, self._factor, self._writer = backend, scales.factor, writer
        self.steps = {step: index for index, step in enumerate(steps)}
        self._joules = scales.metres**2 * problem.length ** (problem.domain.mesh.dimension - 2) / 2

    def look(self, step: int) -> Later:
        of_momentum, of_force = self._backend.products(), self._backend.products(of_force=True)

        def write() -> None:
            at, (work, power) = self.steps[step], of_force()
            self._writer.put("energy/kinetic", self._joules * self._factor * of_momentum()[1], at)
            self._writer.put("energy/potential", self._joules * (self._factor * power - work), at)

        return write


class PeakWatcher:
    def __init__(self, backend: Backend, scales: Scales, last_step: int, writer: ResultWriter) -> None:
        self._backend, self._scales, self.steps, self._writer = backend, scales, [last_step + 1], writer

    def look(self, step: int) -> Later:
        peaks = self._backend.peaks() * (self._scales.metres / self._scales.step ** np.arange(3))[:, None, None]

        def write() -> None:
            for name, values in zip(MOTIONS, peaks, strict=True):
                self._writer.put(f"peak_motion/{name}", values)

        return write
