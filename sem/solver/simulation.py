"""One run: everything checked and prepared, and then stepped into a result."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import numpy as np

from sem.acquisition.placement import place
from sem.acquisition.signals import list_signals
from sem.acquisition.stations import list_receivers
from sem.backends.interface import Stepping
from sem.backends.selection import choose_device
from sem.config.dumping import dump_config
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.output import files
from sem.output.result import Result
from sem.output.snapshots import SnapshotWriter
from sem.output.writer import ResultWriter
from sem.solver.boundaries import implicit_damping
from sem.solver.clock import earliest_time, set_clock
from sem.solver.cost import result_bytes, snapshot_bytes
from sem.solver.domain import build_domain
from sem.solver.forcing import source_matrix
from sem.solver.marching import march
from sem.solver.problem import Problem
from sem.solver.recording import Receivers, Scales
from sem.solver.resolution import assess_resolution, refuse_unresolved
from sem.solver.stability import choose_step
from sem.solver.views import snapshot_view, surface_view
from sem.solver.watchers import EnergyWatcher, PeakWatcher, SnapshotWatcher, Watcher

LONGEST_CHUNK = 256
MOST_SAMPLES_PER_CHUNK = 2**24


class Simulation:
    """Does all that comes before the first step, and refuses bad input on the way, the quickest checks first.

    `mesh` stands in for the configuration's own. Unless `strict`, a source that is not resolved is only reported.
    """

    def __init__(self, config: Config, mesh: Mesh | None = None, *, strict: bool = True) -> None:
        began, self.config = time.perf_counter(), config
        self.signals, columns = list_signals(config)
        earliest_time(config, self.signals)  # for its checks
        self.names, self.positions, entries = list_receivers(config)
        with ThreadPoolExecutor(1) as pool:  # a GPU takes about as long to wake as the mesh takes to check
            chosen = pool.submit(choose_device, config)
            self.domain = domain = build_domain(config, mesh)
            self.device, self.device_reason, self.gpu_passed_over = chosen.result()
        sources = place(
            domain.mesh,
            domain.topology,
            np.array([source.position for source in config.sources]),
            lambda index, cause: config.error(("sources", index, "position"), f"the source {cause}"),
        )
        receivers = place(
            domain.mesh,
            domain.topology,
            self.positions,
            lambda index, cause: config.error(("receivers", int(entries[index])), f"{self.names[index]} {cause}"),
        )
        self.resolution = assess_resolution(config, domain, self.signals)
        if strict:
            refuse_unresolved(config, domain, self.resolution)

        self.problem = problem = Problem(domain, self.device, config.solver.precision)
        source_nodes, forces = source_matrix(config, problem, sources, columns)
        self.views = [snapshot_view(config, index, problem) for index in range(len(config.output.snapshots))]
        self.peak_view = surface_view(config, problem) if config.output.peak_motion else None
        self.backend = self.device.load(problem.operator, config.solver.assembly)
        step, self.limit = choose_step(config, problem, self.backend)
        self.clock = clock = set_clock(config, self.signals, step)

        # Scale the sources so that u gains at most one in a step. Then any moment fits float32.
        factor = (step / problem.length) ** 2
        forces.data *= clock.peaks[forces.indices] / problem.length ** (config.dimension - 2)
        kicks = abs(forces).sum(axis=1).reshape(len(source_nodes), -1).max(axis=1)
        metres = factor * float((kicks * problem.operator.inverse_mass[source_nodes]).max()) or 1.0
        span = np.finfo(config.solver.precision)
        if not 1e5 * float(span.tiny) < metres < 1e-10 * float(span.max) * min(1, step**2):
            raise config.error(("sources",), f"motion of about {metres:.1e} m is beyond what {span.dtype} can hold")
        self._scales = Scales(metres, step, factor)
        self._receivers = Receivers(problem, receivers, len(self.names), config.output.quantities, self._scales)
        samples = max(1, self._receivers.probe.matrix.shape[0] * config.dimension)
        chunk = min(LONGEST_CHUNK, self.device.points_per_chunk / problem.node_count, MOST_SAMPLES_PER_CHUNK / samples)
        self._steps_ahead = min(self.device.points_ahead / problem.node_count, 4 * MOST_SAMPLES_PER_CHUNK / samples)
        self._stepping = Stepping(
            factor,
            implicit_damping(problem.damping_rates, step),
            source_nodes,
            forces / metres,
            self._receivers.probe,
            self.peak_view.matrix.indices if self.peak_view else np.zeros(0, int),
            bound=1e4 * clock.steps**2,
            longest_chunk=max(1, int(chunk)),
        )
        self.setup_seconds = time.perf_counter() - began

    def run(self, *, overwrite: bool = False, progress: Callable[[int], None] = lambda steps: None) -> Result:
        """Step from rest. `progress` is told how many of `clock.steps` are done."""
        config, clock, began = self.config, self.clock, time.perf_counter()
        self.backend.set_momentum(np.zeros(0, int), np.zeros((0, config.dimension)))
        self.backend.prepare(self._stepping)
        with files.writing(config.output.file):
            files.clear(config, overwrite, result_bytes(self) + snapshot_bytes(self))
            writer = ResultWriter(config)
            seconds: dict[str, float] = {}
            recorder = self._receivers.recorder(clock, config.solver.precision)
            try:
                with ExitStack() as stack:
                    stack.enter_context(files.claim(config.output.file))
                    writer.lay_out(self._facts(), self.names, self.positions, clock.times, clock.corrected)
                    watchers = self._watchers(writer, stack)
                    writer.begin()
                    first_step = time.perf_counter()
                    seconds["setup_seconds"] = self.setup_seconds + first_step - began
                    stack.callback(lambda: seconds.update(loop_seconds=time.perf_counter() - first_step))
                    march(
                        self.backend,
                        clock,
                        self._stepping.longest_chunk,
                        self._steps_ahead,
                        lambda samples: writer.append(recorder(samples)),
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

    def _facts(self) -> dict[str, object]:
        return {
            "config": dump_config(self.config),
            "device": self.device.kind,
            "device_name": self.device.description,
            "assembly": self.backend.assembly,
            "precision": self.config.solver.precision,
            "dimension": self.config.dimension,
            "degree": self.domain.degree,
            "elements": len(self.domain.mesh.cells),
            "time_step": self.clock.step,
            "steps": self.clock.steps,
            "resolved_frequency": self.resolution.frequency,
            "snapshots": [str(series.name) for series in self.config.output.snapshots],
            "setup_seconds": self.setup_seconds,
        }

    def _watchers(self, writer: ResultWriter, stack: ExitStack) -> list[Watcher]:
        config, clock, problem, backend, scales = self.config, self.clock, self.problem, self.backend, self._scales
        watchers: list[Watcher] = []
        for series, view, path in zip(config.output.snapshots, self.views, files.output_paths(config)[1:], strict=True):
            steps = clock.every(series.interval)
            times = clock.start + clock.step * np.array(steps)
            file = SnapshotWriter(path, view.points, view.cells, times, series.quantities, config.solver.precision)
            stack.enter_context(closing(file))
            watchers.append(SnapshotWatcher(problem, backend, view, scales, series.quantities, steps, file))
        if config.output.energy_interval:
            steps = clock.every(config.output.energy_interval)
            times = clock.start + clock.step * (np.array(steps) - 0.5)
            writer.reserve_energy(times, "J" if config.dimension == 3 else "J/m")
            watchers.append(EnergyWatcher(problem, backend, scales, steps, writer))
        if self.peak_view:
            writer.reserve_peaks(self.peak_view.points, self.peak_view.cells)
            watchers.append(PeakWatcher(backend, scales, clock.last_step, writer))
        return watchers
