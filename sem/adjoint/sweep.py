"""Runs each shot forwards and then its adjoint, and sums the products of the two fields over all shots."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from sem.adjoint.accumulator import ModelDerivatives
from sem.adjoint.adjoint_source import AdjointDrive
from sem.adjoint.chain_rule import ChainRule
from sem.adjoint.faults import fault_listeners
from sem.adjoint.points import ReceiverListener, SourceListener, blank_sources, set_undefined_to_nan
from sem.adjoint.revolve import CheckpointSchedule, backwards, plan_room
from sem.adjoint.terms import list_terms, make_correlation, slots_kept
from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import NO_PEAKS, FieldForcing
from sem.backends.tapes import Tapes
from sem.discretization.interpolation import split_by_medium
from sem.monitors.potential_drift import DriftRemover
from sem.physics.step_coefficients import StepCoefficients
from sem.runtime.capacity import sharing
from sem.runtime.simulation import Simulation
from sem.runtime.time_loop import ChunkSizes, TimeLoop
from sem.text import byte_size
from sem.timestepping.cfl_limit import finer_coefficients, set_sub_steps
from sem.timestepping.time_axis import TimeAxis

BATCH, LONGEST_BATCH, BATCH_BYTES = 32, 256, 2**26
"""A batch of adjoint steps is summed at once. Small meshes take longer batches, since each has a fixed cost."""
BATCHES_AHEAD = 3
"""The most batches by which the host may lag behind the adjoint run."""
MAX_REPEATS = 20
WIDEST_RANGE = 1e4
"""How many times stronger a shot's adjoint field may be than the one that the sums are scaled for."""
PADDING = 2
"""The extra steps of a forward run: one at rest before it, and one more after it."""


class Forward:
    """One shot's forward run. Its traces are complete once `record` has seen all steps."""

    def __init__(self, simulation: Simulation, stepped: Callable[[int], None]) -> None:
        self.simulation = simulation
        self.steps = simulation.time_axis.steps + PADDING
        self.recorder = simulation.recorder()
        self.stretches: Iterator[tuple[int, int]] = iter(())
        """The ranges of steps that go on the tape, from the last to the first, if the run is taped."""
        self._parts = list[dict[str, Array]]()
        forcings = [replace(forcing, peak_history=NO_PEAKS) for forcing in simulation.forcings]
        drive = partial(_padded_drive, simulation.time_axis)
        self.loop = start_loop(simulation, simulation.backend, forcings, simulation.chunk_sizes, drive, stepped)

    def run(self) -> None:
        """Take all steps, with no tape."""
        self.loop.advance(0, self.steps, record=self.record)
        self.loop.catch_up()

    def record(self, samples: list[Array], stop: int) -> None:
        """Record each field's receiver `samples` of the chunk that ends at the step `stop`, without the padding."""
        start = stop - len(samples[0])
        real = [values[int(start == 0) : self.simulation.time_axis.steps + 1 - start] for values in samples]
        if len(real[0]):
            self._parts.append(self.recorder.record(real))

    def take_traces(self) -> dict[str, Array]:
        """Return each quantity's traces, which only the root rank has, and keep no copy."""
        parts, self._parts = self._parts, []
        samples = self.simulation.time_axis.samples
        return {name: np.concatenate([part[name] for part in parts], axis=2)[..., :samples] for name in parts[0]}


def _padded_drive(time_axis: TimeAxis, start: int, stop: int) -> Array:
    """Return the sources' amplitudes in these steps of a forward run, which has `PADDING`."""
    values = time_axis.drive(max(start - 1, 0), min(stop - 1, time_axis.steps))
    before = int(start == 0)
    return np.pad(values, ((before, stop - start - before - len(values)), (0, 0)))


def start_loop(
    simulation: Simulation,
    backend: Backend,
    forcings: list[FieldForcing],
    sizes: ChunkSizes,
    drive: Callable[[int, int], Array],
    stepped: Callable[[int], None],
) -> TimeLoop:
    """Bring a back end to rest under these forcings, and return the time loop that steps it."""
    time_axis = simulation.time_axis
    backend.zero()
    backend.prepare(forcings, StepCoefficients.stepping(time_axis.step / simulation.problem.length), sizes.chunk)
    monitors = [DriftRemover(simulation.problem, backend, time_axis)]
    return TimeLoop(backend, simulation.ranks, time_axis, sizes, drive, monitors, stepped)


class Sweep:
    """The forward and adjoint runs of the shots on one set-up. As a context manager, it holds the tapes' memory.

    Throughout, `left` is the adjoint run's tape and `right` is the forward run's.
    """

    def __init__(self, first: Simulation, steps: list[int], totals: ModelDerivatives) -> None:
        """Prepare for the shot `first` and the others on its set-up. `steps` has the number of steps of each shot."""
        setup = first.setup
        self._setup = setup
        self._totals = totals
        problem = setup.problem
        self._reference = 0.0
        self._level_coefficients = [StepCoefficients.stepping(setup.time_step.step / problem.length)]
        self._level_coefficients += [finer_coefficients(problem, factor) for factor in setup.time_step.factors]
        setup.backend.prepare(first.forcings, self._level_coefficients[0], 1)  # which gives the state its size
        self._adjoint = problem.load_transposed(setup.backend)
        set_sub_steps(problem, self._adjoint, setup.time_step)
        self._terms = terms = list_terms(problem, self._level_coefficients)
        left, right = (Tapes(slots_kept(problem, terms, side), 0, masked=not side) for side in (0, 1))
        correlations = (make_correlation(problem, term, self._level_coefficients, (left, right)) for term in terms)
        self._fields = [
            [backend.levels[term.level][term.field] for backend in (self._adjoint, setup.backend)] for term in terms
        ]
        self._correlators = [
            fields[0].correlator(correlation) for fields, correlation in zip(self._fields, correlations, strict=True)
        ]
        self._chain = ChainRule(problem, terms)
        self._tapes = self._plan(left, right, max(steps, default=0) + PADDING, len(steps))

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for backend, tapes in zip((self._adjoint, self._setup.backend), self._tapes, strict=True):
                stack.callback(backend.allocate_tapes, None)
                backend.allocate_tapes(tapes)
            stack.callback(self._chain.close)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()
        self._correlators = []

    def _plan(self, left: Tapes, right: Tapes, steps: int, shots: int) -> tuple[Tapes, Tapes]:
        """Size the adjoint run's tapes and the forward run's to fit the memory. All ranks get the same schedule."""
        setup = self._setup
        backend = self._setup.backend
        ranks = self._setup.job.ranks
        sizes = [
            sum(tapes.frames(*place) * backend.frame_bytes(*place) for place in tapes.slots) for tapes in (left, right)
        ]
        adjoint, forward, state = np.max(ranks.allgather([*sizes, backend.state_bytes()]), axis=0).tolist()
        free = min(ranks.allgather(setup.placement.device.free_bytes() / sharing(setup.placement.device, ranks)))
        given = setup.job.config.gradient.memory
        if given and given * 1e9 > free and forward * steps > free:
            raise setup.job.config.error(
                ("gradient", "memory"), f"only {byte_size(int(free))} is free for each process"
            )
        budget = given * 1e9 if given else free * setup.placement.device.tape_fraction
        batch = max(1, int(min(max(BATCH, BATCH_BYTES // adjoint), LONGEST_BATCH, steps, budget / 4 / adjoint)))
        room = plan_room(
            steps, forward, state, budget - batch * adjoint, setup.placement.device.tape_price / max(shots, 1)
        )
        if not room or room.work(steps) > MAX_REPEATS * steps:
            cause = (
                f"with {byte_size(int(budget))} for the forward field, its steps would have to be taken over "
                f"{MAX_REPEATS} times; about {byte_size(20 * (state + forward))} would do. Raise gradient.memory, or "
                "spread the run over more devices with mpiexec"
            )
            raise setup.job.config.error(("gradient", "memory") if given else ("mesh",), cause)
        self.room: CheckpointSchedule = room
        self.bytes = batch * adjoint + room.bytes(steps, forward, state)
        return replace(left, steps=batch), replace(right, steps=room.steps)

    def work(self, steps: int) -> int:
        """Return the most steps that a shot of `steps` costs, with the replayed and the adjoint ones."""
        return self.room.work(steps + PADDING) + steps + 1

    def forward(self, simulation: Simulation, stepped: Callable[[int], None]) -> Forward:
        """Run one shot forwards, and keep what `backward` needs. No other shot may run until that is done."""
        forward = Forward(simulation, stepped)
        stretches = backwards(forward.loop, forward.steps, self.room, forward.record)
        forward.stretches = chain([next(stretches)], stretches)
        return forward

    def backward(
        self, forward: Forward, derivatives: dict[str, Array], stepped: Callable[[int], None]
    ) -> dict[str, Array]:
        """Run the adjoint of a shot, from the `derivatives` of a misfit with respect to its traces on the root rank.

        The derivatives for the model are summed until `finish`. Return this rank's part of those for the sources. The
        dictionary of `derivatives` is emptied, so that their memory is free during the run.
        """
        simulation = forward.simulation
        by_samples = forward.recorder.transposed(derivatives, simulation.time_axis.steps)
        derivatives.clear()
        drive = AdjointDrive(simulation, by_samples, self._level_coefficients)
        del by_samples
        by_source = blank_sources(simulation)
        if drive.scale:
            self._go_back(simulation, drive, forward.stretches, by_source, stepped)
            forward.loop.catch_up()
        forward.stretches = iter(())  # which frees its copies of the state
        set_undefined_to_nan(simulation, by_source)
        return by_source

    def _go_back(
        self,
        simulation: Simulation,
        drive: AdjointDrive,
        stretches: Iterable[tuple[int, int]],
        found: dict[str, Array],
        stepped: Callable[[int], None],
    ) -> None:
        """Run the adjoint field in batches, and correlate each batch with the forward stretch that is on the tape."""
        adjoint = self._adjoint
        left, right = self._tapes
        end = simulation.time_axis.steps + 1
        sizes = ChunkSizes(left.steps, min(simulation.chunk_sizes.ahead, BATCHES_AHEAD * left.steps))
        loop = start_loop(
            simulation, adjoint, drive.forcings, sizes, lambda *span: drive.amplitudes[slice(*span)], stepped
        )
        points = simulation.forcing.points[0]
        all_sites = split_by_medium(simulation.problem, points.location, points.in_fluid)
        sources = [
            SourceListener(simulation, sites, field, left)
            for sites, field in zip(all_sites, adjoint.fields, strict=True)
            if len(sites.cell)
        ]
        receivers = [
            ReceiverListener(part, field, right, series)
            for part, field, series in zip(
                simulation.reading.parts, simulation.backend.fields, drive.series, strict=True
            )
            if len(part.sites.cell) and any(block.axis is not None for block in part.blocks)
        ]
        faults = list(fault_listeners(simulation, adjoint, left))
        if drive.scale > WIDEST_RANGE * self._reference:
            if self._reference:
                for correlator in self._correlators:
                    correlator.rescale(self._reference / drive.scale)
            self._reference = drive.scale
        for correlator in self._correlators:
            correlator.forget()
        for first, last in stretches:
            for start in range(end - last, end - first, left.steps):
                steps = slice(start, min(start + left.steps, end - first))
                count = steps.stop - start
                frame = end - start - first
                loop.advance(start, steps.stop, taped=True)
                for term, correlator, fields in zip(self._terms, self._correlators, self._fields, strict=True):
                    correlator.add(
                        fields[0].tape, fields[1].tape, count, frame - bool(term.level), drive.scale / self._reference
                    )
                tasks = [listener.listen(steps, (0, count), 1) for listener in sources]
                tasks += [listener.listen(steps, (frame + 1 - count, frame + 1), -1) for listener in receivers]
                tasks += [listener.listen(steps, (0, count)) for listener in faults]
                for task in tasks:
                    loop.later(task)
                if simulation.device.points_ahead:  # any sooner, and its threads would hold up the adjoint's start
                    self._chain.work_ahead()
        loop.catch_up()
        for source in sources:
            source.finish(drive.scale, found, self._totals)
        for fault in faults:
            fault.finish(drive.scale, self._totals)
        for receiver in receivers:
            receiver.finish(self._totals)

    def finish(self) -> None:
        """Apply the chain rule to the sums of all shots, and add the result to the totals."""
        sums = {term: correlator.sums() for term, correlator in zip(self._terms, self._correlators, strict=True)}
        self._chain.finish(self._totals, self._setup.time_step.step, sums, self._reference)
