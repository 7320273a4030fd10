"""One shot made ready for the time loop: its time axis, its scaled forces, and what it records."""

import time
from collections.abc import Sequence

import numpy as np

from sem.arrays import Array
from sem.backends.interface import NO_PEAKS, FieldForcing
from sem.discretization.interpolation import split_by_medium
from sem.equations.elastic import Elastic
from sem.monitors.peak_motion import PeakSchedule, ground_nodes
from sem.monitors.potential_drift import refuse_noisy
from sem.monitors.snapshot_grids import snapshot_view, surface_view
from sem.monitors.snapshots import max_open_frames, sampled_nodes
from sem.placement.drift import find_drift
from sem.placement.forcing import Loads, largest_increment
from sem.placement.observables import Reading, Scales
from sem.placement.receiver_checks import check_receivers
from sem.placement.recording import Recorder, quantities_read, quantities_recorded
from sem.runtime.setup import Setup
from sem.runtime.time_loop import ChunkSizes
from sem.signal.field_correction import AsStepped, FieldCorrection
from sem.text import byte_size
from sem.timestepping.time_axis import make_time_axis

LAYER_ECHO = 0.005
"""The usual error that the echoes from an absorbing layer leave in a trace."""
LONGEST_CHUNK = 256
MAX_SAMPLES_PER_CHUNK = 2**24


class PreparedShot:
    """Everything that one shot needs for its first step. Building it refuses bad input."""

    def __init__(self, setup: Setup, index: int = 0, recorded: Sequence[str] = (), concurrent: bool = False) -> None:
        """Prepare the set-up's shot with this index. If `recorded` is given, only those quantities are recorded.

        `concurrent` says that other shots run on the same device. Output is then handed to the host less often.
        """
        began = time.perf_counter()
        placement = setup.placement
        shot = placement.shots[index]
        self.setup = setup
        self.backend = setup.backend
        self.ranks = setup.job.ranks
        self.device = placement.device
        self.domain = placement.domain
        self.layer = setup.design.layer
        self.problem = setup.problem
        self.limit = setup.time_step.limit
        self.config = shot.config
        self.receivers = shot.receivers
        self.resolution = shot.resolution
        self.error = shot.error
        self.forcing = shot.forcing
        self.signals = shot.forcing.signals
        self.names, self.positions = shot.receivers.names, shot.receivers.positions
        self.earlier = next((run for run in setup.job.earlier if run.path == shot.config.output.file), None)
        """The run of this shot that is to be resumed, if any."""
        self.recorded = recorded or quantities_recorded(shot.config.output.quantities, shot.receivers)
        config = shot.config
        problem = setup.problem
        receivers = shot.receivers
        step = setup.time_step.step

        self.views = [snapshot_view(config, index, problem) for index in range(len(config.output.snapshots))]
        self.peak_view = surface_view(config, problem) if config.output.peak_motion else None
        if self.peak_view and self.domain.model.fluid.all():
            cause = "it maps the motion of the ground, and this model is all fluid"
            raise config.error(("output", "peak_motion"), cause)
        loads, blend = self.forcing.loads(problem, step)
        self.time_axis = make_time_axis(
            config, self.signals, step, blend, self.earlier.first_format if self.earlier else None
        )
        refuse_noisy(config, self.domain, self.time_axis, self.signals)
        self.refusal = check_receivers(shot, problem) or find_drift(shot, self.domain, self.layer)
        """The error that would keep a run from starting, if any. It is raised at once if the job is strict."""
        if self.refusal and setup.job.strict:
            raise self.refusal
        self.scales, increment = self._scale(loads)

        points = receivers.points
        quantities = quantities_read(self.recorded)
        sites = split_by_medium(problem, points.location, points.in_fluid)
        self.reading = Reading(sites, len(points.positions), quantities, self.scales)
        probe_rows = self.ranks.allreduce(sum(len(probe.slots) for probe in self.reading.probes))
        samples = max(1, probe_rows * config.dimension)
        self.busiest_nodes = nodes = max(self.ranks.allgather(problem.node_count))
        chunk = min(
            LONGEST_CHUNK * (8 if concurrent else 1),
            self.device.points_per_chunk / nodes,
            MAX_SAMPLES_PER_CHUNK / samples,
        )
        ahead = min(self.device.points_ahead / nodes, 4 * MAX_SAMPLES_PER_CHUNK / samples)
        ahead = min(ahead, 1.5 * chunk) if concurrent else ahead  # a full queue would block the others too
        block = MAX_SAMPLES_PER_CHUNK // samples if concurrent else 0
        self.chunk_sizes = self.ranks.broadcast(ChunkSizes(max(1, int(chunk)), ahead, block))

        self.peak_schedule = PeakSchedule(self.time_axis, self.field_sampling(2))
        self.peak_history = NO_PEAKS
        if self.peak_view:
            self.peak_history = self.peak_schedule.history(ground_nodes(self.peak_view))
        self.forcings = [
            FieldForcing(
                field.damping(step),
                *load,
                receivers=probe,
                peak_history=self.peak_history if field.physics.name == Elastic.name else NO_PEAKS,
                bound=1e4 * self.time_axis.steps**2 * increment * field.physics.typical_size,
            )
            for field, load, probe in zip(problem.fields, loads, self.reading.probes, strict=True)
        ]
        self.map_bytes = self._map_bytes()
        """The most bytes that snapshots and PGD/PGV/PGA hold on the device."""
        self.seconds = time.perf_counter() - began

    @property
    def setup_seconds(self) -> float:
        """The time that it took to get here. The shared set-up of several shots counts for none of them."""
        return self.seconds + (0.0 if self.setup.job.config.shots else self.setup.seconds)

    def total_errors(self, errors: Array) -> Array:
        """Add to the mesh's `errors` those of the absorbing layer, of local stepping and of uncorrected time steps."""
        if self.layer.design:
            errors = np.hypot(errors, LAYER_ECHO)
        if not self.time_axis.corrected:
            errors = np.hypot(errors, self.error.estimate.of_time_steps(self.time_axis.step))
        return np.hypot(errors, plan.error if (plan := self.problem.plan) else 0)

    def _map_bytes(self) -> int:
        """Return the value of `map_bytes`, and refuse snapshots whose unfinished sums would not fit on the device."""
        config = self.config
        history = self.peak_history
        point_bytes = len(config.motion_axes) * np.dtype(config.solver.precision).itemsize
        total = 2 * history.frames * len(history.nodes) * point_bytes
        for index, (series, view) in enumerate(zip(config.output.snapshots, self.views, strict=True)):
            frames = max_open_frames(self.time_axis.every(series.interval), self.field_sampling(series.derivative))
            total += frames * len(series.quantities) * sampled_nodes(view) * point_bytes
            if any(self.ranks.allgather(total > self.device.free_bytes())):
                cause = (
                    f"each snapshot is summed over the steps around it, and the {frames} that are under way at once "
                    f"need {byte_size(total)}, which is more than is free. Give a longer interval or fewer quantities"
                )
                raise config.error(("output", "snapshots", index), cause)
        return total

    def _scale(self, loads: Loads) -> tuple[Scales, float]:
        """Scale the sources in place, and return the units and about the most that u then gains in a step.

        That is one in a linear run, so any moment fits float32. Otherwise u is in the kernels' unit of length, so that
        strains and stresses have their true values.
        """
        config = self.config
        time_axis = self.time_axis
        length = self.problem.length
        for _, forces in loads:
            forces.data *= np.append(time_axis.peaks, np.ones(forces.shape[1] - len(time_axis.peaks)))[forces.indices]
        increment = largest_increment(self.problem, loads, time_axis.step) or 1.0
        span = np.finfo(config.solver.precision)
        if not 1e5 * float(span.tiny) < increment < 1e-10 * float(span.max) * min(1, time_axis.step**2):
            raise config.error(("sources",), f"motion of about {increment:.1e} m is beyond what {span.dtype} can hold")
        metres = increment if all(field.physics.is_linear() for field in self.problem.fields) else length
        for _, forces in loads:
            forces.data /= metres
        return Scales(metres, time_axis.step, length), increment / metres

    def field_sampling(self, derivative: int) -> FieldCorrection | AsStepped:
        """Return how snapshots, maps and energy sample the field, for time derivatives up to this order."""
        dimension = self.config.dimension
        points_across = len(self.domain.mesh.cells) ** (1 / dimension) * self.domain.degree
        return self.time_axis.field_sampling(derivative, self.resolution.frequency, points_across ** (dimension - 1))

    def recorder(self) -> Recorder:
        rotations = self.domain.geography.rotations(self.positions) if self.domain.geography else None
        return Recorder(
            self.reading, self.recorded, self.scales, self.time_axis, self.receivers, rotations, self.chunk_sizes.block
        )
