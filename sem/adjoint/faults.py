"""The misfit's derivatives with respect to the model, where a finite fault takes its rigidity from the model."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sem.acquisition.slip import Splines
from sem.adjoint.accumulator import ModelDerivatives
from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.field import DeviceField
from sem.backends.interface import Pending
from sem.backends.tapes import Tapes
from sem.discretization.interpolation import sites_in
from sem.equations.elastic import Elastic
from sem.monitors.monitor import Later
from sem.placement.finite_faults import moments_per_slip, reads_model
from sem.placement.points import Points
from sem.runtime.simulation import Simulation


class FaultListener:
    """Sums the adjoint field times each spline of the slip, at the fault's nodes."""

    def __init__(
        self, simulation: Simulation, points: Points, splines: Splines, series: Array, state: DeviceField, frame: int
    ) -> None:
        """`series` holds each spline's time function, [step, spline], and `state` is the adjoint run's solid."""
        self._splines = splines
        self._rotations = simulation.forcing.rotations(points.positions)
        self._metres = simulation.scales.metres
        self.sites = sites_in(simulation.problem, Elastic.name, points.location, points.in_fluid)
        self._nodes = np.unique(self.sites.field.nodes(np.unique(self.sites.cell)))
        self._series = np.pad(series[::-1], ((1, 0), (0, 0)))
        self._read = state.tape_reader(frame, self._nodes)
        self._sums = np.zeros((series.shape[1], len(self._nodes), 3))

    def listen(self, steps: slice, frames: tuple[int, int]) -> Later:
        """Start reading the tape's `frames`, and return the work that adds them to the sums for these adjoint steps."""
        return partial(self._add, steps, self._read(*frames))

    def _add(self, steps: slice, pending: Pending) -> None:
        self._sums += np.tensordot(self._series[steps].astype(float), pending(), (0, 0))

    def finish(self, scale: float, totals: ModelDerivatives) -> None:
        """Add the fault's derivatives to `totals`. The true adjoint field is the run's field times `scale`."""
        sites = self.sites
        splines = self._splines
        terms = self.sites.points[self.sites.site]
        by_tensors = np.zeros((len(terms), 3, 3))
        order = np.argsort(sites.cell, kind="stable")
        for hits in np.split(order, np.flatnonzero(np.diff(sites.cell[order])) + 1):
            sums = self._sums[:, np.searchsorted(self._nodes, sites.field.nodes(sites.cell[hits[0]]))]
            derivatives = sites.node_gradients(hits).swapaxes(0, 1)
            by_tensors[hits] = derivatives @ np.tensordot(splines.coefficients(terms[hits]), sums, 1)
        by_tensors *= (scale / self._metres / sites.field.length * sites.fractions)[:, None, None]
        moments = partial(moments_per_slip, splines.rupture, terms, self._rotations)
        totals.add_at_hits(sites, lambda speeds: (moments(speeds) * by_tensors).sum(axis=(1, 2)))


def fault_listeners(simulation: Simulation, adjoint: Backend, tapes: Tapes) -> Iterator[FaultListener]:
    """Yield a listener for each fault whose moment depends on the model."""
    forcing, time_axis = simulation.forcing, simulation.time_axis
    if any(reads_model(fault.rupture) for fault in forcing.sources.faults):
        state = adjoint.levels[0][Elastic.name]
        frame = tapes.frame(0, Elastic.name, 0)
        for points, splines, series in zip(
            forcing.points[1:], forcing.splines(time_axis.step), time_axis.groups, strict=True
        ):
            listener = FaultListener(simulation, points, splines, series, state, frame)
            if reads_model(splines.rupture) and len(listener.sites.cell):
                yield listener
