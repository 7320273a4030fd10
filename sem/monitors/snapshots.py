"""Snapshots of the field that the traces show. Each is a weighted sum of samples from the steps around it."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import DeviceArray, Pending
from sem.backends.tapes import MOMENTUM
from sem.config.outputs import Snapshots
from sem.monitors.monitor import Later, Monitor
from sem.monitors.snapshot_grids import View
from sem.output.checkpoint import Items
from sem.output.snapshots import SnapshotWriter
from sem.placement.observables import Reading, Scales, scaled
from sem.signal.dispersion import BAND_EDGE
from sem.signal.field_correction import AsStepped, FieldCorrection, Sampling
from sem.timestepping.time_axis import TimeAxis

NEGLIGIBLE_ERROR = 0.0025
"""Below this `FieldCorrection.error`, a snapshot takes the field as it was stepped, with no dispersion correction."""
MAX_SLOTS = 64
"""More slots than any field has, so that a node's global number and a slot can be combined into one key."""


def _sampling_at(step: int, sampling: FieldCorrection | AsStepped) -> Sampling:
    """Return how the snapshot at `step` samples the field.

    A dispersion correction that changes next to nothing is left out, unless its narrow band filters out rounding noise.
    """
    if isinstance(sampling, FieldCorrection) and sampling.edge == BAND_EDGE and sampling.error(step) < NEGLIGIBLE_ERROR:
        return AsStepped()
    return sampling


def max_open_frames(steps: list[int], sampling: FieldCorrection | AsStepped) -> int:
    """Return the most snapshots at these steps that are under way at once. Their windows are longest at the end."""
    window = _sampling_at(steps[-1], sampling).window(steps[-1])
    return len(steps) - bisect_left(steps, steps[-1] - (window[-1] - window[0]))


def sampled_nodes(view: View) -> int:
    """Estimate how many of this rank's nodes a view reads. A view that interpolates reads whole elements."""
    return sum(
        len(np.unique(sites.cell)) * (sites.field.degree + 1) ** sites.field.mesh.dimension
        if sites.nodes is None
        else len(sites.nodes)
        for sites in view.sites
    )


@dataclass(frozen=True, eq=False)
class _OpenFrame:
    """A snapshot whose sums have begun. It has one sum for each quantity in each field."""

    step: int
    window: range
    weights: Array
    """The weight of each sample in each sum, as [sum, sample of the window]."""
    totals: list[DeviceArray]


class SnapshotMonitor(Monitor):
    """Accumulates one series of snapshots on the device, and writes each when its last sample has been added."""

    def __init__(
        self,
        backend: Backend,
        series: Snapshots,
        view: View,
        scales: Scales,
        time_axis: TimeAxis,
        sampling: FieldCorrection | AsStepped,
        first: int,
    ) -> None:
        """Prepare for a run that continues from the step `first`. The root rank must set `writer` before it does."""
        self._name = series.name
        self._scales = scales
        self._sampling = sampling
        self._first = first
        self._readings = {name: Reading(view.sites, view.count, [name], scales) for name in series.quantities}
        self._parts = [(name, part) for name, reading in self._readings.items() for part in reading.parts]
        self._stencils = [part.stencil(name) for name, part in self._parts]
        fields = list(backend.fields) * len(self._readings)
        self._sums = [field.time_sums(part.probe) for field, (_, part) in zip(fields, self._parts, strict=True)]

        self.frames = time_axis.every(series.interval)
        """The steps of all snapshots."""
        complete_before = time_axis.first_format.step if time_axis.first_format else 0
        windows = {
            step: _sampling_at(step, self._sampling).window(step) for step in self.frames if step >= complete_before
        }
        unfinished = [(step, window) for step, window in windows.items() if window[-1] >= first]
        self.written = len(self.frames) - len(unfinished)
        """The number of snapshots that are complete at the step `first`."""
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
                keys = field.global_numbers[sums.nodes] * MAX_SLOTS + (sums.slots - MOMENTUM)
                items[f"snapshots/{self._name}/{frame.step}/{name}/{field.physics.name}"] = keys, sums.values(total)
        return items

    def resume(self, fill: Callable[[Items], None]) -> None:
        self._open_frames(self._first - 1)
        fill(items := self.save())
        restored = (values for _, values in items.values())
        for frame in self._open:
            frame.totals[:] = [sums.begin(next(restored)) for sums in self._sums]

    def _open_frames(self, until: int) -> None:
        """Begin the sums of the snapshots whose windows start at the step `until` or earlier."""
        while self._unopened and self._unopened[0][1][0] <= until:
            step, window = self._unopened.popleft()
            sampling = _sampling_at(step, self._sampling)
            weights = sampling.weights(np.array([step]), np.array(window), self._stencils)[:, 0]
            self._open.append(_OpenFrame(step, window, weights, [sums.begin() for sums in self._sums]))

    def _write(self, observed: Sequence[Pending]) -> None:
        pending = iter(observed)
        values = {}
        for name, reading in self._readings.items():
            values[name] = reading.from_stencils(name, [next(pending)()[None] for _ in reading.parts])
        if self.writer:
            self.writer.append(
                {name: scaled(np.array(value)[0], self._scales.of(name)) for name, value in values.items()}
            )
