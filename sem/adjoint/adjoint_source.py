"""The adjoint run's sources: the transpose of the receivers, with the misfit's derivative backwards in time."""

from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array

from sem.arrays import Array, offsets
from sem.backends.interface import NO_PEAKS, FieldForcing, Probe
from sem.backends.tapes import MOMENTUM
from sem.physics.step_coefficients import StepCoefficients
from sem.placement.forcing import Loads, largest_increment, on_moving_nodes
from sem.placement.observables import FieldReading
from sem.runtime.simulation import Simulation

MAX_NOISE = 3e-3
"""The largest rounding noise that is accepted, as a fraction of the gradient."""


class AdjointDrive:
    """The forcing of one shot's adjoint run.

    `amplitudes` holds the source time functions, [adjoint step, history], each scaled to a peak of one unless it is
    zero. `forcings` holds each field's matrix from those functions to the forces on its nodes.
    """

    def __init__(
        self, simulation: Simulation, by_samples: list[Array], level_coefficients: list[StepCoefficients]
    ) -> None:
        """`by_samples` has the misfit's derivative for each field's samples, [step, block, site, component]."""
        problem = simulation.problem
        parts = simulation.reading.parts
        self.series = [
            _on_u(part, values, level_coefficients[0]) for part, values in zip(parts, by_samples, strict=True)
        ]
        """The same derivatives in the order of the adjoint steps, as if every block read the field u itself."""
        histories = [values.reshape(len(values), -1) for values in self.series]
        finer_groups = dict[str, int]()
        for index, field in enumerate(problem.fields):
            if not field.physics.is_potential:
                continue
            # The coupled step is symmetric once the fluid's equation is multiplied by minus the second difference in
            # time, so a fluid's sources are summed twice. Finer LTS levels are driven by the first sum.
            first = np.cumsum(histories[index], axis=0)
            second = np.cumsum(first, axis=0) - first
            _refuse_noisy(simulation, parts[index], self.series[index], second)
            histories[index] = -level_coefficients[0].factor * second
            if any(field.physics.name in grids for grids in problem.grids[1:]):
                finer_groups[field.physics.name] = len(histories)
                histories.append(-level_coefficients[1].factor * first)
        peaks = [np.abs(values).max(axis=0) for values in histories]
        starts = offsets(np.array(list(map(len, peaks))))
        self.amplitudes = np.empty((len(histories[0]), starts[-1]), simulation.config.solver.precision)
        for values, peak, start in zip(histories, peaks, starts, strict=False):
            np.divide(values, np.where(peak > 0, peak, 1), out=self.amplitudes[:, start : start + len(peak)])

        def spread(matrix: coo_array, group: int, components: int) -> coo_array:
            """Turn a receiver matrix, [row, node], into a source one, [node * components + component, history]."""
            rows, nodes = (
                (indices[:, None].astype(np.int64) * components + np.arange(components)).ravel()
                for indices in matrix.coords
            )
            weights = np.repeat(matrix.data, components) * peaks[group][rows]
            return coo_array((weights, (nodes, starts[group] + rows)), (matrix.shape[1] * components, starts[-1]))

        matrices = [sparse.vstack([block.matrix for block in part.blocks], format="coo") for part in parts]
        loads = [
            on_moving_nodes(field, spread(matrix, index, field.physics.components))
            for index, (field, matrix) in enumerate(zip(problem.fields, matrices, strict=True))
        ]
        self.scale = largest_increment(problem, loads, simulation.time_axis.step)
        """The true adjoint field is the run's field times this. It is zero if there is no adjoint source."""
        finer: dict[str, Loads] = {name: [] for name in problem.grids[0]}
        for name, group in finer_groups.items():
            whole = spread(matrices[problem.index(name)], group, 1).tocsr()
            for grid in (grids[name] for grids in problem.grids[1:] if name in grids):
                whole = whole[grid.operator.parent_nodes]  # a padding node reads any row, but has no mass
                finer[name].append(on_moving_nodes(grid, whole.tocoo()))
        for _, forces in chain(loads, *finer.values()):
            forces.data /= self.scale or 1.0
        nowhere = np.zeros(0, int)
        self.forcings: list[FieldForcing] = [
            replace(
                forcing,
                source_nodes=nodes,
                sources=forces,
                receivers=Probe(forcing.receivers.matrix[:0], nowhere),
                peak_history=NO_PEAKS,
                finer_sources=finer_loads,
            )
            for forcing, (nodes, forces), finer_loads in zip(simulation.forcings, loads, finer.values(), strict=True)
        ]


def _refuse_noisy(simulation: Simulation, part: FieldReading, series: Array, summed: Array) -> None:
    """Refuse adjoint sources in a fluid whose double sum over time would drown the waves in rounding noise.

    A lasting offset in the residual of a fluid's motion drives a potential that keeps growing.
    """
    config = simulation.config
    motion = [block.axis is not None for block in part.blocks]
    sizes = [np.abs(history.reshape(series.shape)[:, motion]).max(initial=0) for history in (series, summed)]
    plain, grown = np.max(simulation.ranks.allgather(sizes), axis=0)
    if np.finfo(config.solver.precision).eps * grown > MAX_NOISE * plain:
        cause = "the residual of the motion in the fluid has a lasting offset, and rounding would spoil the gradient"
        raise config.error(
            ("gradient", "misfits"), f"{cause}; give the misfit a band, or set solver.precision: float64"
        )


def _on_u(part: FieldReading, values: Array, step_coefficients: StepCoefficients) -> Array:
    """Reverse the derivatives in time, and make them those of blocks that read the field u itself.

    Where a block reads an increment of u or a memory variable, that filter is applied to its series instead.
    """
    series = np.pad(values[::-1], ((0, 1), (0, 0), (0, 0), (0, 0)))
    slots = np.array([b.slot for b in part.blocks])
    series[1:, slots == MOMENTUM] -= series[:-1, slots == MOMENTUM]
    if len(blocks := np.flatnonzero(slots > 0)) and series.size:
        operator = part.sites.field.operator
        memory = operator.integrand.memory
        constants = operator.constants(step_coefficients)
        last = 0.0
        states = np.zeros((memory.states, *series[0, blocks].shape))
        for row in series:
            change = row[blocks] - last
            last, _, new = memory.advance(last, change, 1.0, states, [], constants[-memory.constant_count :])
            states = np.array(new)
            row[blocks] = states[slots[blocks] - 1, np.arange(len(blocks))]
    return series
