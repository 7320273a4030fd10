"""Maps of peak ground displacement, velocity and acceleration (PGD, PGV, PGA), from the motion that the traces show."""

import math

import numpy as np

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import PeakHistory
from sem.discretization.interpolation import Sites
from sem.equations.elastic import Elastic
from sem.monitors.monitor import Later, Monitor
from sem.monitors.snapshot_grids import View
from sem.output.layout import MOTIONS
from sem.output.writer import ResultWriter
from sem.placement.observables import Scales, gather_points
from sem.signal.field_correction import FieldCorrection, Sampling, Stencil
from sem.timestepping.time_axis import TimeAxis

SAMPLES_BETWEEN_LOOKS = 16
MIN_STEPS_BETWEEN_LOOKS = 48
WIDEST_PHASE_GAP = 0.2
"""The largest gap between the times that are searched, in radians at the highest frequency.

A peak is then missed by 0.5% at most.
"""


class PeakSchedule:
    """The steps at which the ground's motion is sampled, and the batches of steps that are searched for peaks."""

    def __init__(self, time_axis: TimeAxis, sampling: Sampling) -> None:
        self.sampling = sampling
        self._last = time_axis.last_step
        self._first = time_axis.first_format.step if time_axis.first_format else min(time_axis.first_step, self._last)
        self._spacing = 1
        if isinstance(sampling, FieldCorrection):
            self._spacing = max(1, math.floor(WIDEST_PHASE_GAP / sampling.band))
        self._batch = max(SAMPLES_BETWEEN_LOOKS * sampling.stride, MIN_STEPS_BETWEEN_LOOKS)

    def batches(self) -> dict[int, range]:
        """Return the batches of steps to search, each keyed by the step at which its last sample is available."""
        # Counting back from the end includes the last step, where a growing offset peaks.
        ends = range(self._last, self._first - 1, -self._batch) or [self._last]
        batches = (range(end, max(end - self._batch, self._first - 1), -self._spacing)[::-1] for end in ends)
        return {self.sampling.window(end)[-1]: steps for end, steps in zip(ends, batches, strict=True)}

    def samples(self, steps: range) -> Array:
        """Return the steps whose samples a batch needs."""
        ends = self.sampling.window(steps[0]), self.sampling.window(steps[-1])
        return np.arange(min(window[0] for window in ends), ends[1][-1] + 1, self.sampling.stride)

    def history(self, nodes: Array) -> PeakHistory:
        """Return the description of a ring buffer at `nodes` that is long enough for any batch."""
        frames = max((len(self.samples(steps)) for steps in self.batches().values() if steps), default=1)
        return PeakHistory(nodes, self.sampling.stride, frames)


def ground_sites(view: View) -> Sites:
    """Return those points of a view that lie in the solid."""
    return next(sites for sites in view.sites if sites.field.physics.name == Elastic.name)


def ground_nodes(view: View) -> Array:
    """Return this rank's nodes that the points on the ground read."""
    matrix = ground_sites(view).values()
    return np.unique(matrix.indices[matrix.data != 0])


class PeakMonitor(Monitor):
    """Keeps the peak motion of the ground, which is the solid."""

    def __init__(
        self,
        backend: Backend,
        view: View,
        scales: Scales,
        schedule: PeakSchedule,
        history: PeakHistory,
        antiplane: bool,
    ) -> None:
        self._field = backend.levels[0][Elastic.name]
        self._sites = ground_sites(view)
        self._count = view.count
        self._scales = scales
        self.writer: ResultWriter | None = None
        self._schedule = schedule
        self._frames = history.frames
        self._nodes = history.nodes
        self.steps = self._batches = schedule.batches()
        self._end = max(self._batches)
        self._measures = [1, 0, 2] if antiplane else [0, 1, 2]  # the one component of SH waves is horizontal

    def look(self, step: int) -> Later:
        if steps := self._batches[step]:
            self._field.update_peaks(self._weights(steps))
        if step < self._end:
            return lambda: None
        units = self._scales.metres / self._scales.step ** np.arange(len(MOTIONS))
        peaks = self._field.peaks() * units[:, None, None]
        return lambda: self._write(peaks)

    def _weights(self, steps: range) -> Array:
        """Return the weights [time derivative, step, frame of the ring buffer] that give the motion at `steps`."""
        sampling = self._schedule.sampling
        samples = self._schedule.samples(steps)
        weights = np.zeros((len(MOTIONS), len(steps), self._frames))
        stencils = Stencil.VALUE, Stencil.SUM, Stencil.DIFFERENCE
        weights[..., samples // sampling.stride % self._frames] = sampling.weights(np.array(steps), samples, stencils)
        weights[1] /= 2  # the mean of two increments
        return weights

    def _write(self, peaks: Array) -> None:
        sites = self._sites
        points = sites.field.ranks.gather([sites.points])
        # A point that hangs is no node, so its peak is interpolated along the coarse edge.
        from_nodes = sites.values()[:, self._nodes]
        values = sites.field.ranks.gather([np.array([from_nodes @ of_motion.T for of_motion in peaks])])
        whole = gather_points(points, values, self._count)
        if self.writer and whole is not None:
            for name, motion_peaks in zip(MOTIONS, whole, strict=True):
                self.writer.put(f"peak_motion/{name}", motion_peaks.T[self._measures].clip(0))
