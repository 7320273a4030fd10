"""One run: everything checked and prepared, and then stepped into a result."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from sem.backends.interface import NO_PEAKS, Stepping
from sem.config.loading import change_config
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.output.result import Result
from sem.parallel.ranks import ALONE, Ranks
from sem.signal.field_correction import AsStepped, FieldCorrection
from sem.solver.clock import set_clock
from sem.solver.drift import find_drift
from sem.solver.earlier import Earlier
from sem.solver.empty_traces import find_empty_traces
from sem.solver.forcing import POTENTIAL, Loads, largest_kick
from sem.solver.marching import Pace
from sem.solver.peak_watcher import PeakSchedule
from sem.solver.readings import Reading, Scales
from sem.solver.recording import Recorder, quantities_read, quantities_recorded
from sem.solver.rounding import refuse_noisy
from sem.solver.running import Run
from sem.solver.setup import Setup
from sem.solver.shot import Shot
from sem.solver.sites import split_by_medium
from sem.solver.snapshot_watcher import most_open_frames, sampled_nodes
from sem.solver.views import snapshot_view, surface_view
from sem.stopping import Stopping
from sem.text import byte_size

LONGEST_CHUNK = 256
MOST_SAMPLES_PER_CHUNK = 2**24


class Simulation:
    """Does all that comes before the first step, and refuses bad input on the way.

    `mesh` stands in for the configuration's own. Unless `strict`, a source that is not resolved is only reported.
    """

    def __init__(
        self,
        config: Config,
        mesh: Mesh | None = None,
        *,
        strict: bool = True,
        ranks: Ranks = ALONE,
        earlier: Earlier | None = None,
        overwrite: bool = False,
        like: Setup | None = None,
        shared: tuple[Setup, Shot] | None = None,
        crowded: bool = False,
        recorded: Sequence[str] = (),
    ) -> None:
        """It borrows from a set-up `like` its own, or is one shot on a `shared` one.

        If it is `crowded` by other shots, it troubles the host less often. With `recorded`, it reads only those
        quantities.
        """
        began, self._strict, self._overwrite, self.earlier = time.perf_counter(), strict, overwrite, earlier
        if config.shots:
            raise config.error(("shots",), "this call takes one shot; use sem.run_shots, or config.shot(0)")
        if shared:
            setup, shot = shared
        else:
            shot = Shot(config)
            setup = Setup(config, [shot], mesh, ranks, strict=strict, earlier=[earlier] if earlier else [], like=like)
        self.recorded = recorded or quantities_recorded(config.output.quantities, shot.receivers)
        self._prepare(setup, shot, crowded)
        self.setup_seconds = time.perf_counter() - began

    def changed(self, **sections: Any) -> "Simulation":
        """With other `sources`, `materials` or any other sections of the configuration.

        It gives what a new simulation would, but keeps what it can of the mesh, the model, the operator and the step.
        The two may share the device's memory, so run one at a time.
        """
        config, mesh = change_config(self.config, sections), None if "mesh" in sections else self.setup.given_mesh
        with self.ranks.together():
            return Simulation(config, mesh, strict=self._strict, ranks=self.ranks, like=self.setup)

    def _prepare(self, setup: Setup, shot: Shot, crowded: bool) -> None:
        self.setup, self.backend, self.ranks = setup, setup.backend, setup.ranks
        self.domain, self.layer, self.device, self.limit = setup.domain, setup.layer, setup.device, setup.settled.limit
        self.config, self.problem, self.receivers = config, problem, receivers = (
            shot.config,
            setup.problem,
            shot.receivers,
        )
        self.forcing, self.signals, self.resolution = shot.forcing, shot.forcing.signals, shot.resolution
        self.names, self.positions, step = receivers.names, receivers.positions, setup.settled.step

        self.views = [snapshot_view(config, index, problem) for index in range(len(config.output.snapshots))]
        self.peak_view = surface_view(config, problem) if config.output.peak_motion else None
        if self.peak_view and self.domain.model.fluid.all():
            cause = "it maps the motion of the ground, and this model is all fluid"
            raise config.error(("output", "peak_motion"), cause)
        loads, blend = self.forcing.loads(problem, step)
        self.clock = set_clock(config, self.signals, step, blend, self.earlier.first_format if self.earlier else None)
        refuse_noisy(config, self.domain, self.clock, self.signals)
        self.refusal = find_empty_traces(shot, problem) or find_drift(shot, self.domain, self.layer)
        """Why a run would not start. Only a simulation that is not `strict` is made in spite of it."""
        if self.refusal and self._strict:
            raise self.refusal
        self.scales = self._scale(loads)

        points, quantities = receivers.points, quantities_read(self.recorded)
        sites = split_by_medium(problem, points.location, points.in_fluid)
        self.reading = Reading(sites, len(points.positions), quantities, self.scales)
        samples = max(1, self.ranks.total(sum(len(probe.slots) for probe in self.reading.probes)) * config.dimension)
        self.busiest_nodes = nodes = max(self.ranks.everyone(problem.node_count))
        chunk = min(
            LONGEST_CHUNK * (8 if crowded else 1),
            self.device.points_per_chunk / nodes,
            MOST_SAMPLES_PER_CHUNK / samples,
        )
        ahead = min(self.device.points_ahead / nodes, 4 * MOST_SAMPLES_PER_CHUNK / samples)
        ahead = min(ahead, 1.5 * chunk) if crowded else ahead  # a full queue would block the others too
        self.pace = self.ranks.from_root(Pace(max(1, int(chunk)), ahead, crowded * MOST_SAMPLES_PER_CHUNK // samples))

        tracked = [NO_PEAKS] * len(loads)
        self.peak_schedule = PeakSchedule(self.clock, self.field_sampling(2))
        if self.peak_view:
            tracked[-1] = self.peak_schedule.history(np.asarray(self.peak_view.sites[-1].nodes))
        bound = 1e4 * self.clock.steps**2
        self.steppings = [
            Stepping(field.damping(step), *load, probe, peaks, bound * (POTENTIAL if field.medium.fluid else 1))
            for field, load, probe, peaks in zip(problem.fields, loads, self.reading.probes, tracked, strict=True)
        ]
        self.map_bytes = self._map_bytes()
        """What snapshots and peak motion hold on the device at most."""

    def _map_bytes(self) -> int:
        """It refuses snapshots whose unfinished sums would not fit."""
        config, history = self.config, self.steppings[-1].peak_history
        point_bytes = len(config.motion_axes) * np.dtype(config.solver.precision).itemsize
        total = 2 * history.frames * len(history.nodes) * point_bytes
        for index, (series, view) in enumerate(zip(config.output.snapshots, self.views, strict=True)):
            frames = most_open_frames(self.clock.every(series.interval), self.field_sampling(series.derivative))
            total += frames * len(series.quantities) * sampled_nodes(view) * point_bytes
            if any(self.ranks.everyone(total > self.device.free_bytes())):
                cause = (
                    f"each snapshot is summed over the steps around it, and the {frames} that are under way at once "
                    f"need {byte_size(total)}, which is more than is free. Give a longer interval or fewer quantities"
                )
                raise config.error(("output", "snapshots", index), cause)
        return total

    def _scale(self, loads: Loads) -> Scales:
        """Scale the sources in place, so that u gains at most about one in a step. Then any moment fits float32."""
        config, clock, length = self.config, self.clock, self.problem.length
        for _, forces in loads:
            forces.data *= np.append(clock.peaks, np.ones(forces.shape[1] - len(clock.peaks)))[forces.indices]
        metres, span = largest_kick(self.problem, loads, clock.step) or 1.0, np.finfo(config.solver.precision)
        if not 1e5 * float(span.tiny) < metres < 1e-10 * float(span.max) * min(1, clock.step**2):
            raise config.error(("sources",), f"motion of about {metres:.1e} m is beyond what {span.dtype} can hold")
        for _, forces in loads:
            forces.data /= metres
        return Scales(metres, clock.step, length)

    def field_sampling(self, derivative: int) -> FieldCorrection | AsStepped:
        """How snapshots, maps and energy get the field that the traces show, up to this derivative in time."""
        dimension = self.config.dimension
        points_across = len(self.domain.mesh.cells) ** (1 / dimension) * self.domain.degree
        return self.clock.field_sampling(derivative, self.resolution.frequency, points_across ** (dimension - 1))

    def recorder(self) -> Recorder:
        turns = self.domain.geography.turns(self.positions) if self.domain.geography else None
        return Recorder(self.reading, self.recorded, self.scales, self.clock, self.receivers, turns, self.pace.block)

    def run(
        self,
        *,
        overwrite: bool = False,
        progress: Callable[[int], None] = lambda steps: None,
        stopping: Stopping | None = None,
    ) -> Result:
        """Step from rest, or from the checkpoint that it was prepared with.

        `progress` is told how many of `clock.steps` are done. Ctrl-C and SIGTERM end the run with a checkpoint, and
        then raise KeyboardInterrupt. A caller that passes `stopping` takes the signals itself.
        """
        (earlier, self.earlier), own = (self.earlier, None), stopping or Stopping()
        if earlier and earlier.complete and self.config.output.file:
            return Result(self.config.output.file)
        self.device.enter()
        signals = nullcontext() if stopping else own.on_signals(patient=self.ranks.size > 1)
        with self.ranks.together(), signals:
            result = Run(self, earlier, own).go(overwrite or self._overwrite or bool(earlier), progress)
            if not stopping and (cause := next(filter(None, self.ranks.everyone(own.cause)), None)):
                cause.__notes__ = [f"{result.label} is complete all the same."]
                raise cause
        return result
