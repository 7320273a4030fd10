"""Each shot forwards and then backwards, with the sums that they share."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Self

import numpy as np

from sem.adjoint.accumulator import Totals
from sem.adjoint.adjoint_source import AdjointDrive
from sem.adjoint.chain_rule import Chain
from sem.adjoint.faults import fault_listeners
from sem.adjoint.points import ReceiverListener, SourceListener, blank_sources, mark_meaningless
from sem.adjoint.revolve import CheckpointSchedule, Stepper, backwards, plan_room
from sem.adjoint.terms import list_terms, make_scan, slots_kept
from sem.arrays import Array
from sem.backends.interface import NO_PEAKS
from sem.backends.tapes import Tapes
from sem.discretization.interpolation import split_by_medium
from sem.errors import RunError
from sem.monitors.potential_drift import DriftRemover
from sem.physics.step_coefficients import StepCoefficients
from sem.runtime.capacity import sharing
from sem.runtime.simulation import Simulation
from sem.text import byte_size
from sem.timestepping.cfl_limit import finer_coefficients, tune

Measure = Callable[[dict[str, Array]], tuple[float, dict[str, Array]]]
"""From each quantity's traces to the misfit, and its derivative by them."""
BATCH, LONGEST_BATCH, BATCH_BYTES = 32, 256, 2**26
"""Adjoint steps that are summed at once. Small meshes take more, since each batch has a fixed cost."""
MAX_REPEATS = 20
WIDEST_RANGE = 1e4
"""How much stronger a shot may be than the one that the sums are scaled for."""
PADDING = 2
"""A step at rest comes before the forward run, and one more after it."""


class Forward:
    """One shot's forward run, and its misfit."""

    def __init__(self, simulation: Simulation, stepped: Callable[[int], None]) -> None:
        self._simulation = simulation
        backend = simulation.backend
        clock = simulation.clock
        self.recorder = simulation.recorder()
        self._parts = list[dict[str, Array]]()
        steppings = [replace(own, peak_history=NO_PEAKS) for own in simulation.steppings]
        backend.rest()
        backend.prepare(
            steppings, StepCoefficients.stepping(clock.step / simulation.problem.length), simulation.pace.chunk
        )
        drift_remover = DriftRemover(simulation.problem, backend, clock)
        self.stepper = Stepper(backend, self._drive, drift_remover, simulation.pace.chunk, stepped)

    def _drive(self, start: int, stop: int) -> Array:
        clock = self._simulation.clock
        values = clock.drive(max(start - 1, 0), min(stop - 1, clock.steps))
        before = int(start == 0)
        return np.pad(values, ((before, stop - start - before - len(values)), (0, 0)))

    def look(self, step: int, samples: list[Array]) -> None:
        real = [own[step == 0 : self._simulation.clock.steps + 1 - step] for own in samples]
        if len(real[0]):
            self._parts.append(self.recorder.record(real))

    def measure(self, measure: Measure) -> tuple[float, dict[str, Array]]:
        """Once all steps have been looked at. Only the root rank gets the derivatives."""
        simulation = self._simulation
        ranks = self._simulation.ranks
        clock = self._simulation.clock
        self.stepper.catch_up()
        if any(ranks.allgather(simulation.backend.blown_up()().any())):
            raise RunError(f"the wave field blew up. Try a shorter time.step than {clock.step:.6g} s.")
        parts = self._parts
        self._parts = []
        traces = {name: np.concatenate([own[name] for own in parts], axis=2)[..., : clock.samples] for name in parts[0]}
        misfit, derivatives = measure(traces) if ranks.is_root else (0.0, {})
        return ranks.broadcast(misfit), derivatives


class Sweep:
    """It holds its tapes while it is entered."""

    def __init__(self, first: Simulation, steps: list[int], totals: Totals) -> None:
        """For the `first` shot and all others on its set-up, which take these `steps`."""
        setup = first.setup
        self._setup = setup
        self._totals = totals
        problem = setup.problem
        self._reference = 0.0
        self._level_coefficients = [StepCoefficients.stepping(setup.settled.step / problem.length)]
        self._level_coefficients += [finer_coefficients(problem, factor) for factor in setup.settled.factors]
        setup.backend.prepare(first.steppings, self._level_coefficients[0], 1)  # which gives the state its size
        self._adjoint = problem.load_transposed(setup.backend)
        tune(problem, self._adjoint, setup.settled)
        self._terms = terms = list_terms(problem, self._level_coefficients)
        left, right = (Tapes(slots_kept(problem, terms, side), 0, masked=not side) for side in (0, 1))
        scans = (make_scan(problem, term, self._level_coefficients, (left, right)) for term in terms)
        self._fields = [[own.levels[t.level][t.index] for own in (self._adjoint, setup.backend)] for t in terms]
        self._scanners = [fields[0].scanner(scan) for fields, scan in zip(self._fields, scans, strict=True)]
        self._chain = Chain(problem, terms)
        self._tapes = self._plan(left, right, max(steps, default=0) + PADDING, len(steps))

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for backend, tapes in zip((self._adjoint, self._setup.backend), self._tapes, strict=True):
                stack.callback(backend.allocate_tapes, None)
                backend.allocate_tapes(tapes)
            stack.callback(self._chain.close)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()
        self._scanners = []

    def _plan(self, left: Tapes, right: Tapes, steps: int, shots: int) -> tuple[Tapes, Tapes]:
        """The adjoint run's tapes, and the forward run's. All ranks take the same steps."""
        setup = self._setup
        backend = self._setup.backend
        ranks = self._setup.ranks
        sizes = [sum(own.frames(*place) * backend.frame_bytes(*place) for place in own.slots) for own in (left, right)]
        adjoint, forward, state = np.max(ranks.allgather([*sizes, backend.state_bytes()]), axis=0).tolist()
        free = min(ranks.allgather(setup.device.free_bytes() / sharing(setup.device, ranks)))
        given = setup.config.gradient.memory
        if given and given * 1e9 > free and forward * steps > free:
            raise setup.config.error(("gradient", "memory"), f"only {byte_size(int(free))} is free for each process")
        budget = given * 1e9 if given else free * setup.device.tape_share
        batch = max(1, int(min(max(BATCH, BATCH_BYTES // adjoint), LONGEST_BATCH, steps, budget / 4 / adjoint)))
        room = plan_room(steps, forward, state, budget - batch * adjoint, setup.device.tape_price / max(shots, 1))
        if not room or room.work(steps) > MAX_REPEATS * steps:
            cause = (
                f"with {byte_size(int(budget))} for the forward field, its steps would have to be taken over "
                f"{MAX_REPEATS} times; about {byte_size(20 * (state + forward))} would do. Raise gradient.memory, or "
                "spread the run over more devices with mpiexec"
            )
            raise setup.config.error(("gradient", "memory") if given else ("mesh",), cause)
        self.room: CheckpointSchedule = room
        self.bytes = batch * adjoint + room.bytes(steps, forward, state)
        return replace(left, steps=batch), replace(right, steps=room.steps)

    def work(self, steps: int) -> int:
        """At most this many steps are taken for a shot, adjoint ones included."""
        return self.room.work(steps + PADDING) + steps + 1

    def shot(
        self, simulation: Simulation, measure: Measure, stepped: Callable[[int], None]
    ) -> tuple[float, dict[str, Array]]:
        """Its misfit, and this rank's part of the derivatives by its sources."""
        forward = Forward(simulation, stepped)
        steps = simulation.clock.steps
        found = blank_sources(simulation)
        stretches = backwards(forward.stepper, steps + PADDING, self.room, forward.look)
        stretch = next(stretches)
        misfit, derivatives = forward.measure(measure)
        drive = AdjointDrive(simulation, forward.recorder.transposed(derivatives, steps), self._level_coefficients)
        del derivatives
        if drive.scale:
            self._go_back(simulation, drive, chain([stretch], stretches), found, stepped)
        mark_meaningless(simulation, found)
        return misfit, found

    def _go_back(
        self,
        simulation: Simulation,
        drive: AdjointDrive,
        stretches: Iterable[tuple[int, int]],
        found: dict[str, Array],
        stepped: Callable[[int], None],
    ) -> None:
        adjoint = self._adjoint
        left, right = self._tapes
        end = simulation.clock.steps + 1
        adjoint.rest()
        adjoint.prepare(drive.steppings, self._level_coefficients[0], left.steps)
        drift_remover = DriftRemover(simulation.problem, adjoint, simulation.clock)
        stepper = Stepper(adjoint, lambda start, stop: drive.amplitudes[start:stop], drift_remover, left.steps, stepped)
        points = simulation.forcing.points[0]
        sources = [
            SourceListener(simulation, sites, adjoint.fields[index], left, index)
            for index, sites in enumerate(split_by_medium(simulation.problem, points.location, points.in_fluid))
            if len(sites.cell)
        ]
        receivers = [
            ReceiverListener(part, simulation.backend.fields[index], right.frame(0, index, 0), drive.series[index])
            for index, part in enumerate(simulation.reading.parts)
            if len(part.sites.cell) and any(block.axis is not None for block in part.blocks)
        ]
        faults = list(fault_listeners(simulation, adjoint.fields[-1], left))
        if drive.scale > WIDEST_RANGE * self._reference:
            for scanner in self._scanners if self._reference else ():
                scanner.rescale(self._reference / drive.scale)
            self._reference = drive.scale
        for scanner in self._scanners:
            scanner.forget()
        for first, last in stretches:
            for start in range(end - last, end - first, left.steps):
                steps = slice(start, min(start + left.steps, end - first))
                count = steps.stop - start
                frame = end - start - first
                stepper.go(start, steps.stop, True)
                for term, scanner, fields in zip(self._terms, self._scanners, self._fields, strict=True):
                    scanner.add(
                        fields[0].tape, fields[1].tape, count, frame - bool(term.level), drive.scale / self._reference
                    )
                heard = [own.listen(steps, (0, count), 1) for own in sources]
                heard += [own.listen(steps, (frame + 1 - count, frame + 1), -1) for own in receivers]
                for work in heard + [own.listen(steps, (0, count)) for own in faults]:
                    stepper.later(work)
                if simulation.device.points_ahead:  # any sooner, and its threads would hold up the adjoint's start
                    self._chain.work_ahead()
        stepper.catch_up()
        for source in sources:
            source.finish(drive.scale, found, self._totals)
        for fault in faults:
            fault.finish(drive.scale, self._totals)
        for receiver in receivers:
            receiver.finish(self._totals)

    def finish(self) -> None:
        """Add what all shots have summed to the totals."""
        sums = {term: scanner.sums() for term, scanner in zip(self._terms, self._scanners, strict=True)}
        self._chain.finish(self._totals, self._setup.settled.step, sums, self._reference)
