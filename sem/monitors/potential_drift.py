"""Keep a fluid's potential from outgrowing float32, or refuse the run.

Pressure is the potential's second derivative in time. So a potential that keeps growing drowns it in rounding.
"""

import numpy as np

from sem.acquisition.signals import Signal
from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import Probe
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.discretization.problem import Problem
from sem.equations.acoustic import Acoustic
from sem.monitors.monitor import Later, Monitor
from sem.timestepping.time_axis import TimeAxis

MAX_NOISE = 1e-3
"""The largest rounding noise that is accepted, as a fraction of the pressure."""
STEPS_PER_DRIFT_REMOVAL = 128


def refuse_noisy(config: Config, domain: Domain, time_axis: TimeAxis, signals: list[Signal]) -> None:
    """Refuse a float32 run in which a source makes the potential grow until rounding shows in the pressure."""
    rounding = float(np.finfo(np.float32).eps)
    remedy = "set solver.precision: float64"
    if config.solver.precision == "float64" or not domain.model.fluid.any():
        return
    sealed = (
        _sealed_cells(domain)[0] if rounding * time_axis.steps * STEPS_PER_DRIFT_REMOVAL > MAX_NOISE else np.zeros(0)
    )
    for signal, largest, last in zip(signals, time_axis.peaks, time_axis.amplitudes[-1], strict=True):
        place = signal.place(config)
        if abs(last) < 1e-3:
            continue
        if signal.is_pressure and rounding * largest > MAX_NOISE * time_axis.step**2 * np.abs(signal.whole()[2]).max():
            cause = f"its mean is not zero, so the fluid flows on, and in {time_axis.steps:,} steps rounding would show"
            raise config.error(place, f"{cause} in the pressure; {remedy}, or use a function such as ricker")
        if len(sealed):
            cause = f"it leaves a lasting pressure in the sealed fluid around {domain.mesh.describe_cell(sealed[0])}"
            raise config.error(place, f"{cause}, which float32 would bury in rounding; {remedy}")


class DriftRemover(Monitor):
    """Subtracts a constant from the potential of each sealed body of fluid at regular intervals.

    There the potential can drift as a whole, which changes no output but costs digits.
    """

    def __init__(self, problem: Problem, backend: Backend, time_axis: TimeAxis) -> None:
        cells, bodies = _sealed_cells(problem.domain) if Acoustic.name in backend.levels[0] else ((), np.zeros(0))
        self.steps = set(range(STEPS_PER_DRIFT_REMOVAL, time_axis.steps, STEPS_PER_DRIFT_REMOVAL) if len(cells) else ())
        if not self.steps:
            return
        field = problem.grids[0][Acoustic.name]
        cells = np.asarray(cells)
        self._state = backend.levels[0][Acoustic.name]
        self._ranks = problem.ranks
        _, first, bodies = np.unique(bodies, return_index=True, return_inverse=True)
        # Each body's anchor is a node of its first cell. Every rank but its owner reads zero there.
        anchors = np.where(field.has_cell[cells[first]], field.nodes(cells[first], np.zeros(1, int)), 0)
        matrix = field.selection(anchors)
        matrix.data *= field.has_cell[cells[first]]
        self._anchors = self._state.upload_probe(Probe(matrix, np.zeros(len(anchors))))
        is_local = field.has_cell[cells]
        cell_nodes = field.nodes(cells[is_local])
        nodes, first = np.unique(cell_nodes, return_index=True)
        self._shift = self._state.shifter(nodes, bodies[is_local][first // cell_nodes.shape[1]])

    def look(self, step: int) -> Later:
        self._shift(self._ranks.allreduce(self._state.observe(self._anchors)()[:, 0]))
        return lambda: None


def _sealed_cells(domain: Domain) -> tuple[Array, Array]:
    """Return the cells of those bodies of fluid that only solids and rigid faces bound, and the body of each cell."""
    fluid = domain.model.fluid
    bodies = domain.fluid_bodies()
    sealed = fluid & ~np.isin(bodies, bodies[domain.boundaries.under("free", "stacey", "absorbing")[0]])
    return np.flatnonzero(sealed), bodies[sealed]
