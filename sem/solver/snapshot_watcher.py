"""Snapshots of the field that the traces show. Each is a weighted sum of samples from the steps around it."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.backends.interface import Backend, Held, Pending
from sem.backends.tapes import MOMENTUM
from sem.config.outputs import Snapshots
from sem.output.checkpoint import Items
from sem.output.snapshots import SnapshotWriter
from sem.signal.field_correction import AsStepped, FieldCorrection, Sampling, Stencil
from sem.solver.clock import NARROWEST_BAND, Clock
from sem.solver.readings import Reading, Scales, scaled
from sem.solver.views import View
from sem.solver.watchers import Later, Watcher

NEGLIGIBLE_ERROR = 0.0025
"""Below this `FieldCorrection.error`, a snapshot takes the field as it was stepped."""
MOST_SLOTS = 64
"""More than any field has, so that a node's identity and a slot make one key."""


@dataclass(frozen=True, eq=False)
class _OpenFrame:
    """A snapshot whose sums have begun. It has one sum for each quantity in each field."""

    step: int
    window: range
    weights: Array
    """[sum, sample of the window]."""
    totals: list[Held]


class SnapshotWatcher(Watcher):
    def __init__(
        self,
        backend: Backend,
        series: Snapshots,
        view: View,
        scales: Scales,
        clock: Clock,
        sampling: FieldCorrection | AsStepped,
        first: int,
    ) -> None:
        """The run goes on from the step `first`. The root rank sets `writer` before that."""
        self._name, self._scales, self._sampling, self._first = series.name, scales, sampling, first
        self._readings = {name: Reading(view.sites, view.count, [name], scales) for name in series.quantities}
        self._parts = [(name, part) for name, reading in self._readings.items() for part in reading.parts]
        self._stencils = [part.stencil(name) for name, part in self._parts]
        fields = list(backend.fields) * len(self._readings)
        self._sums = [field.time_sums(part.probe) for field, (_, part) in zip(fields, self._parts, strict=True)]
        # A slow wave's second difference is mostly rounding, which the correction's wide spacing leaves out.
        self._is_noisy = Stencil.DIFFERENCE in self._stencils and clock.band < NARROWEST_BAND

        self.frames = clock.every(series.interval)
        """The steps of all snapshots."""
        complete_before = clock.first_format.step if clock.first_format else 0
        windows = {step: self._sampling_at(step).window(step) for step in self.frames if step >= complete_before}
        unfinished = [(step, window) for step, window in windows.items() if window[-1] >= first]
        self.written = len(self.frames) - len(unfinished)
        """How many snapshots are complete at the step `first`."""
        self.steps = {step for _, window in unfinished for step in window if step >= first}
        self._unopened = deque(sorted(unfinished, key=lambda frame: frame[1][0]))
        self._open: list[_OpenFrame] = []
        self.writer: SnapshotWriter | None = None

    def look(self, step: int) -> Later:
        self._open_frames(step)
        for frame in self._open:
            if step in frame.window:
                weights = frame.weights[:, frame.window.index(step)]
                for sums, total, weight in zip(self._sums, frame.totals, weights, strict=True):
                    if weight:
                        sums.add(total, float(weight))
        complete = sorted((frame for frame in self._open if frame.window[-1] == step), key=lambda frame: frame.step)
        self._open = [frame for frame in self._open if frame.window[-1] > step]
        observed = [[sums.observe(total) for sums, total in zip(self._sums, f.totals, strict=True)] for f in complete]

        def write() -> None:
            for samples in observed:
                self._write(samples)

        return write

    def save(self) -> Items:
        items = {}
        for frame in self._open:
            for (name, part), sums, total in zip(self._parts, self._sums, frame.totals, strict=True):
                field = part.sites.field
                keys = field.identities[sums.nodes] * MOST_SLOTS + (sums.slots - MOMENTUM)
                items[f"snapshots/{self._name}/{frame.step}/{name}/{field.medium.name}"] = keys, sums.values(total)
        return items

    def resume(self, fill: Callable[[Items], None]) -> None:
        self._open_frames(self._first - 1)
        fill(items := self.save())
        restored = (values for _, values in items.values())
        for frame in self._open:
            frame.totals[:] = [sums.begin(next(restored)) for sums in self._sums]

    def _sampling_at(self, step: int) -> Sampling:
        sampling = self._sampling
        if isinstance(sampling, FieldCorrection) and sampling.error(step) < NEGLIGIBLE_ERROR and not self._is_noisy:
            return AsStepped()
        return sampling

    def _open_frames(self, until: int) -> None:
        while self._unopened and self._unopened[0][1][0] <= until:
            step, window = self._unopened.popleft()
            weights = self._sampling_at(step).weights(np.array([step]), np.array(window), self._stencils)[:, 0]
            self._open.append(_OpenFrame(step, window, weights, [sums.begin() for sums in self._sums]))

    def _write(self, observed: Sequence[Pending]) -> None:
        pending, values = iter(observed), {}
        for name, reading in self._readings.items():
            values[name] = reading.from_stencils(name, [next(pending)()[None] for _ in reading.parts])
        if self.writer:
            self.writer.append({name: scaled(np.array(own)[0], self._scales.of(name)) for name, own in values.items()})
