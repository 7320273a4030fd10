"""The adjoint run's sources: the transpose of the receivers, with the misfit's derivative backwards in time."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array, csr_array

from sem.arrays import Array, offsets
from sem.backends.interface import NO_PEAKS, FieldForcing, Probe
from sem.backends.tapes import MOMENTUM
from sem.physics.step_coefficients import StepCoefficients
from sem.placement.forcing import largest_kick, on_moving_nodes
from sem.placement.observables import FieldReading
from sem.runtime.simulation import Simulation

MAX_NOISE = 3e-3
"""As a share of the gradient."""


class AdjointDrive:
    def __init__(
        self, simulation: Simulation, by_samples: list[Array], level_coefficients: list[StepCoefficients]
    ) -> None:
        """`by_samples` is the misfit's derivative by each field's samples, [step, block, site, component]."""
        problem = simulation.problem
        parts = simulation.reading.parts
        self.series = [
            _on_u(part, values, level_coefficients[0]) for part, values in zip(parts, by_samples, strict=True)
        ]
        """The same by adjoint step, for blocks that all read u."""
        histories = [values.reshape(len(values), -1) for values in self.series]
        fluid_levels = sum(grids[0].medium.fluid for grids in problem.grids[1:])
        if problem.fields[0].medium.fluid:
            # The second difference that makes the step symmetric is undone here. Finer levels feel the first sum.
            first = np.cumsum(histories[0], axis=0)
            histories[0] = -level_coefficients[0].factor * (np.cumsum(first, axis=0) - first)
            _refuse_noisy(simulation, self.series[0], histories[0] / level_coefficients[0].factor)
            histories += [-level_coefficients[1].factor * first] if fluid_levels else []
        peaks = [np.abs(values).max(axis=0) for values in histories]
        starts = offsets(np.array(list(map(len, peaks))))
        self.amplitudes = np.empty((len(histories[0]), starts[-1]), simulation.config.solver.precision)
        for values, own, start in zip(histories, peaks, starts, strict=False):
            np.divide(values, np.where(own > 0, own, 1), out=self.amplitudes[:, start : start + len(own)])

        def spread(matrix: coo_array, group: int, components: int) -> coo_array:
            """From [row, node] to [node * components + component, history]."""
            rows, nodes = (
                (own[:, None].astype(np.int64) * components + np.arange(components)).ravel() for own in matrix.coords
            )
            weights = np.repeat(matrix.data, components) * peaks[group][rows]
            return coo_array((weights, (nodes, starts[group] + rows)), (matrix.shape[1] * components, starts[-1]))

        matrices = [sparse.vstack([block.matrix for block in part.blocks], format="coo") for part in parts]
        loads = [
            on_moving_nodes(field, spread(matrix, index, field.medium.components))
            for index, (field, matrix) in enumerate(zip(problem.fields, matrices, strict=True))
        ]
        self.scale = largest_kick(problem, loads, simulation.clock.step)
        """The true adjoint field is the run's times this. With zero, there is none."""
        finer = []
        whole = spread(matrices[0], len(peaks) - 1, 1).tocsr() if fluid_levels else csr_array((0, 0))
        for level, grids in zip(problem.levels[1 : 1 + fluid_levels], problem.grids[1:], strict=False):
            whole = whole[level.links[0].nodes]  # a gap takes any row, and has no mass
            finer.append(on_moving_nodes(grids[0], whole.tocoo()))
        for _, forces in loads + finer:
            forces.data /= self.scale or 1.0
        nowhere = np.zeros(0, int)
        self.steppings: list[FieldForcing] = [
            replace(
                own,
                source_nodes=nodes,
                sources=forces,
                receivers=Probe(own.receivers.matrix[:0], nowhere),
                peak_history=NO_PEAKS,
                finer_sources=finer,
            )
            for own, (nodes, forces) in zip(simulation.steppings, loads, strict=True)
        ]


def _refuse_noisy(simulation: Simulation, series: Array, summed: Array) -> None:
    """A lasting residual of a fluid's motion drives a potential that keeps growing, until rounding drowns the waves."""
    config = simulation.config
    motion = [block.axis is not None for block in simulation.reading.parts[0].blocks]
    sizes = [np.abs(own.reshape(series.shape)[:, motion]).max(initial=0) for own in (series, summed)]
    plain, grown = np.max(simulation.ranks.allgather(sizes), axis=0)
    if np.finfo(config.solver.precision).eps * grown > MAX_NOISE * plain:
        cause = "the residual of the motion in the fluid has a lasting offset, and rounding would spoil the gradient"
        raise config.error(
            ("gradient", "misfits"), f"{cause}; give the misfit a band, or set solver.precision: float64"
        )


def _on_u(part: FieldReading, values: Array, step_coefficients: StepCoefficients) -> Array:
    """A block that reads an increment or a memory of u has its filter moved to the series."""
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
