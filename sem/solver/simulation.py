"""One run: everything checked and prepared, and then stepped into a result."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial

import numpy as np

from sem.acquisition.band import find_band
from sem.acquisition.placement import Placer
from sem.acquisition.sources import list_sources
from sem.acquisition.stations import list_receivers
from sem.backends.interface import Stepping
from sem.backends.selection import choose_device
from sem.config.schema import Config
from sem.errors import InputError
from sem.geography import find_geography
from sem.layer.design import add_layer
from sem.mesh.mesh import Mesh
from sem.model.medium import Medium, list_media
from sem.output import files
from sem.output.result import Result
from sem.output.snapshots import SnapshotWriter
from sem.output.writer import ResultWriter
from sem.physics.tempo import Tempo
from sem.solver.clock import earliest_time, set_clock
from sem.solver.cost import result_bytes, snapshot_bytes
from sem.solver.domain import build_domain
from sem.solver.forcing import Forcing, Loads
from sem.solver.heading import lay_out
from sem.solver.levels import Plan, plan_levels
from sem.solver.marching import march
from sem.solver.points import place_receivers
from sem.solver.problem import Problem
from sem.solver.readings import Reading, Scales
from sem.solver.recording import Recorder, quantities_read
from sem.solver.resolution import assess_resolution, refuse_unresolved
from sem.solver.rounding import Leveller, refuse_noisy
from sem.solver.sites import split_by_medium
from sem.solver.stability import SAFETY, choose_step
from sem.solver.views import snapshot_view, surface_view
from sem.solver.watchers import EnergyWatcher, PeakWatcher, SnapshotWatcher, Watcher

LONGEST_CHUNK = 256
MOST_SAMPLES_PER_CHUNK = 2**24
POTENTIAL = 1e3
"""About how much larger a fluid's potential is than its displacement, in the kernels' units: its density."""


class Simulation:
    """Does all that comes before the first step, and refuses bad input on the way, the quickest checks first.

    `mesh` stands in for the configuration's own. Unless `strict`, a source that is not resolved is only reported.
    """

    def __init__(self, config: Config, mesh: Mesh | None = None, *, strict: bool = True) -> None:
        began, self.config = time.perf_counter(), config
        geography = find_geography(config)
        self.forcing = forcing = Forcing(config, list_sources(config, geography))
        self.signals, stations = forcing.signals, list_receivers(config, geography)
        earliest_time(config, self.signals)  # for its checks
        with ThreadPoolExecutor(1) as pool:  # a GPU takes about as long to wake as the mesh takes to check
            chosen = pool.submit(choose_device, config)
            self.domain = domain = build_domain(config, mesh)
            self.device, self.device_reason, self.gpu_passed_over = chosen.result()
        forcing.place(placer := Placer(domain))
        self.receivers = receivers = place_receivers(config, stations, placer)
        self.names, self.positions = receivers.names, receivers.positions
        self.resolution = assess_resolution(config, domain, self.signals)
        if strict:
            refuse_unresolved(config, domain, self.resolution)

        band = find_band(config, self.signals)
        media = list_media(domain.model, band)
        self.layer = layer = add_layer(domain.body, domain.model, band, (forcing.positions, receivers.points.positions))
        for points in *forcing.points, receivers.points:
            points.keep_out_of(layer)
        step = self._settle(media)
        problem = self.problem
        self.views = [snapshot_view(config, index, problem) for index in range(len(config.output.snapshots))]
        self.peak_view = surface_view(config, problem) if config.output.peak_motion else None
        if self.peak_view and domain.model.fluid.all():
            raise config.error(
                ("output", "peak_motion"), "it maps the motion of the ground, and this model is all fluid"
            )
        loads, blend = forcing.loads(problem, step)
        self.clock = set_clock(config, self.signals, step, blend)
        refuse_noisy(config, domain, self.clock, self.signals)
        self._scales = self._scale(loads)

        sites = split_by_medium(problem, receivers.points.location, receivers.points.in_fluid)
        self._reading = Reading(sites, quantities_read(config.output.quantities, receivers), self._scales)
        samples = max(1, sum(len(probe.slots) for probe in self._reading.probes) * config.dimension)
        chunk = min(LONGEST_CHUNK, self.device.points_per_chunk / problem.node_count, MOST_SAMPLES_PER_CHUNK / samples)
        self._chunk = max(1, int(chunk))
        self._steps_ahead = min(self.device.points_ahead / problem.node_count, 4 * MOST_SAMPLES_PER_CHUNK / samples)
        tracked = (
            [np.asarray(own.nodes) for own in self.peak_view.sites]
            if self.peak_view
            else [np.zeros(0, int)] * len(loads)
        )
        bound = 1e4 * self.clock.steps**2
        self._steppings = [
            Stepping(field.damping(step), nodes, forces, probe, peaks, bound * (POTENTIAL if field.medium.fluid else 1))
            for field, (nodes, forces), probe, peaks in zip(
                problem.fields, loads, self._reading.probes, tracked, strict=True
            )
        ]
        self.setup_seconds = time.perf_counter() - began

    def _settle(self, media: list[Medium]) -> float:
        """Plan the time levels from bounds, and again if the limit that is then measured belies those."""
        planned = partial(plan_levels, self.domain, self.layer, self.signals, self.resolution, self.device)
        try:
            step = self._load(media, plan := planned())
        except InputError:
            if self.config.time.local_stepping is not True or self.config.time.step == "auto":
                raise
            return self._load(media, planned(attempt=1))
        return (
            self._load(media, None)
            if plan and self.config.time.local_stepping == "auto" and self.gain(step) < 1
            else step
        )

    def _load(self, media: list[Medium], plan: Plan | None) -> float:
        """Make the problem discrete, put it on the device, and find its step."""
        solver = self.config.solver
        self.problem = Problem(self.domain, self.layer, media, self.device, solver.precision, plan)
        self.backend = self.problem.load(solver.assembly)
        step, self.limit = choose_step(self.config, self.problem, self.backend)
        return step

    def gain(self, step: float) -> float:
        """How much faster the time levels should make the steps."""
        return step / (SAFETY * self.limit.without_levels) / self.problem.plan.work if self.problem.plan else 1.0

    def _scale(self, loads: Loads) -> Scales:
        """Scale the sources in place, so that u gains at most about one in a step. Then any moment fits float32."""
        config, clock, length, metres = self.config, self.clock, self.problem.length, 0.0
        for field, (nodes, forces) in zip(self.problem.fields, loads, strict=True):
            forces.data *= np.append(clock.peaks, np.ones(forces.shape[1] - len(clock.peaks)))[forces.indices]
            kicks = abs(forces).sum(axis=1).reshape(-1, field.medium.components).max(axis=1)
            largest = (kicks * field.operator.inverse_mass[nodes]).max(initial=0) * (clock.step / length) ** 2
            metres = max(metres, float(largest) / (POTENTIAL if field.medium.fluid else 1))
        metres, span = metres or 1.0, np.finfo(config.solver.precision)
        if not 1e5 * float(span.tiny) < metres < 1e-10 * float(span.max) * min(1, clock.step**2):
            raise config.error(("sources",), f"motion of about {metres:.1e} m is beyond what {span.dtype} can hold")
        for _, forces in loads:
            forces.data /= metres
        return Scales(metres, clock.step, length)

    def receivers_afloat(self) -> list[str]:
        """Those whose nodes are all held at zero, in a fluid."""
        if not self.receivers.points.in_fluid.any():
            return []
        sites = split_by_medium(self.problem, self.receivers.points.location, self.receivers.points.in_fluid)[0]
        moving = abs(sites.values()) @ (sites.field.operator.inverse_mass > 0)
        return [
            self.names[index]
            for index in sites.points[moving == 0]
            if sites.field.medium.fluid and index < len(self.names)
        ]

    def run(self, *, overwrite: bool = False, progress: Callable[[int], None] = lambda steps: None) -> Result:
        """Step from rest. `progress` is told how many of `clock.steps` are done."""
        config, clock, began = self.config, self.clock, time.perf_counter()
        self.backend.rest()
        self.backend.prepare(self._steppings, Tempo.stepping(clock.step / self.problem.length), self._chunk)
        with files.writing(config.output.file):
            files.clear(config, overwrite, result_bytes(self) + snapshot_bytes(self))
            writer = ResultWriter(config)
            seconds: dict[str, float] = {}
            turns = self.domain.geography.turns(self.positions) if self.domain.geography else None
            recorder = Recorder(self._reading, config.output.quantities, self._scales, clock, self.receivers, turns)
            try:
                with ExitStack() as stack:
                    stack.enter_context(files.claim(config.output.file))
                    lay_out(self, writer)
                    watchers = self._watchers(writer, stack)
                    writer.begin()
                    first_step = time.perf_counter()
                    seconds["setup_seconds"] = self.setup_seconds + first_step - began
                    stack.callback(lambda: seconds.update(loop_seconds=time.perf_counter() - first_step))
                    march(
                        self.backend,
                        clock,
                        self._chunk,
                        self._steps_ahead,
                        lambda samples: writer.append(recorder.record(samples)),
                        watchers,
                        progress,
                    )
            except BaseException as error:
                with suppress(Exception):  # the first error is the one to tell
                    status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
                    writer.close(status, error=str(error), **seconds)
                raise
            writer.close("complete", **seconds)
        return Result(writer.target)

    def _watchers(self, writer: ResultWriter, stack: ExitStack) -> list[Watcher]:
        config, clock, problem, backend, scales = self.config, self.clock, self.problem, self.backend, self._scales
        watchers: list[Watcher] = [Leveller(problem, backend, clock)]
        for series, view, path in zip(config.output.snapshots, self.views, files.output_paths(config)[1:], strict=True):
            steps = clock.every(series.interval)
            times = clock.start + clock.step * np.array(steps)
            form = series.quantities, config.solver.precision, config.motion_axes
            file, reading = (
                SnapshotWriter(path, view.points, view.cells, times, *form),
                Reading(view.sites, form[0], scales),
            )
            stack.enter_context(closing(file))
            watchers.append(SnapshotWatcher(backend, reading, scales, series.quantities, steps, file))
        if config.output.energy_interval:
            steps = clock.every(config.output.energy_interval)
            times = clock.start + clock.step * (np.array(steps) - 0.5)
            writer.reserve_energy(times, "J" if config.dimension == 3 else "J/m")
            watchers.append(EnergyWatcher(problem, backend, scales, steps, writer))
        if self.peak_view:
            writer.reserve_peaks(self.peak_view.points, self.peak_view.cells)
            watchers.append(PeakWatcher(backend, scales, clock.last_step, writer, config.polarization == "sh"))
        return watchers
