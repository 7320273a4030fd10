"""Step a prepared shot and write its output. Only the root rank opens the result and snapshot files."""

import io
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.errors import InputError, RunError
from sem.monitors.energy import EnergyMonitor
from sem.monitors.monitor import Monitor
from sem.monitors.peak_motion import PeakMonitor
from sem.monitors.potential_drift import DriftRemover
from sem.monitors.snapshots import SnapshotMonitor
from sem.output import files, replacing
from sem.output.checkpoint import advance_mark, mark
from sem.output.result import Result
from sem.output.snapshots import SnapshotWriter
from sem.output.writer import ResultWriter
from sem.physics.step_coefficients import StepCoefficients
from sem.runtime.checkpointing import Checkpointer
from sem.runtime.cost import disk_bytes
from sem.runtime.metadata import lay_out, running_facts
from sem.runtime.prepared_shot import PreparedShot
from sem.runtime.restart import RestartState
from sem.runtime.time_loop import TimeLoop
from sem.stopping import Stopped, Stopping


class Run:
    """One run of a prepared shot, from rest or from a checkpoint, with its files and monitors."""

    def __init__(self, simulation: PreparedShot, earlier: RestartState | None, stopping: Stopping) -> None:
        self._began = time.perf_counter()
        self._simulation = simulation
        self._stopping = stopping
        self._config = simulation.config
        self._time_axis = simulation.time_axis
        self._ranks = simulation.ranks
        self._manifest = earlier.checkpoint if earlier else None
        self._first = self._manifest.step if self._manifest else 0
        if self._time_axis.first_format and not self._manifest:
            raise InputError(
                "this simulation only finishes a run of an earlier release; prepare a new one to run again"
            )
        self.name = self._manifest.run if self._manifest else self._ranks.broadcast(secrets.token_hex(8))
        self._writer: ResultWriter | None = None
        self._series: list[SnapshotWriter] = []
        self._seconds: dict[str, float] = {}
        self._recorder = simulation.recorder()
        self._sources = np.array([self._time_axis.start, self._time_axis.steps, *self._time_axis.peaks])
        if earlier and self._manifest:
            earlier.check_close("sources", self._sources, "the sources' time functions have changed")

    def go(self, overwrite: bool, progress: Callable[[int], None]) -> Result:
        """Run to the end and return the result. If the run is stopped, close its files and raise the cause."""
        simulation = self._simulation
        path = self._config.output.file
        ranks = self._ranks
        backend = simulation.backend
        step_coefficients = StepCoefficients.stepping(self._time_axis.step / simulation.problem.length)
        backend.zero()
        backend.prepare(simulation.forcings, step_coefficients, simulation.chunk_sizes.chunk)
        monitors = self._make_monitors()
        checkpointer = Checkpointer(
            self._config, simulation.problem, backend, simulation.forcings, monitors, self._stopping, self
        )
        with files.writing(path), files.claim(path if ranks.is_root else None):
            if path and self._manifest:
                checkpointer.resume(path, self._manifest)
            elif ranks.is_root:
                replacing.prepare(self._config, overwrite, disk_bytes(simulation))
            try:
                complete = self._step(checkpointer, monitors, progress)
                checkpointer.close(commit=not complete)
                if complete:
                    self._judge()
            except BaseException as error:
                with suppress(Exception):  # the first error is the one to tell
                    checkpointer.close(commit=False)
                    self._close("interrupted" if isinstance(error, KeyboardInterrupt) else "failed", error=str(error))
                raise
            cause = next(filter(None, ranks.allgather(self._stopping.cause)), Stopped())
            if complete:
                self._close("complete")
            else:
                self._close("interrupted", error=str(cause))
        target = ranks.broadcast(self._writer.target if self._writer else io.BytesIO())
        if complete:
            return Result(target)
        if path:
            cause = self._stopping.cause = self._stopping.cause or cause
            go_on = " Run it with --resume to go on." if checkpointer.saved is not None else ""
            cause.__notes__ = [f"{Result(path).unfinished}{go_on}"]
        raise cause

    def _step(self, checkpointer: Checkpointer, monitors: list[Monitor], progress: Callable[[int], None]) -> bool:
        """Open the files and run the time loop. Return whether it reached the end."""
        simulation = self._simulation
        time_axis = self._time_axis
        backend = self._simulation.backend
        ranks = self._ranks
        recorder = self._recorder
        if ranks.is_root:
            self._open()
        stored = self._manifest.arrays if self._manifest else {}
        if stored:
            pairs = zip(backend.fields, simulation.reading.probes, strict=True)
            recorder.resume([field.observe(field.upload_probe(probe))() for field, probe in pairs], stored)

        def record(samples: list[Array], steps: int) -> None:
            traces = recorder.record(samples)
            if self._writer:
                self._writer.append(traces)
            try:
                progress(steps)
            except KeyboardInterrupt as cause:
                self._stopping.cause = self._stopping.cause or cause

        ranks.allgather(None)  # the root has cleared the checkpoint's folder by now
        self._seconds["setup_seconds"] = simulation.setup_seconds + time.perf_counter() - self._began
        self._zero = time.perf_counter() - float(stored.get("loop_seconds", 0))
        loop = TimeLoop(backend, ranks, time_axis, simulation.chunk_sizes, time_axis.drive, monitors)

        def after_chunk(step: int) -> int | None:
            return checkpointer.visit(step, loop) if step < time_axis.steps else None

        try:
            loop.look(self._first)
            reached = loop.advance(self._first, time_axis.steps, record=record, after_chunk=after_chunk)
            loop.catch_up()
            return reached == time_axis.steps
        finally:
            self._seconds["loop_seconds"] = time.perf_counter() - self._zero

    def _judge(self) -> None:
        """Store the errors that the traces themselves show. The run fails if those are too large."""
        simulation = self._simulation
        error = simulation.error
        cause = None
        if self._writer and error.names and not simulation.setup.job.predates_tolerances:
            errors = error.estimate.measured(self._time_axis.times, self._writer.traces_at(error.estimate.followed))
            self._writer.put_errors(simulation.total_errors(errors))
            if simulation.setup.job.strict and error.is_refused(errors):
                cause = f"the traces show that {error.explain(errors)}"
        if cause := self._ranks.broadcast(cause):
            raise RunError(cause)

    def _open(self) -> None:
        """Create or reopen the result and snapshot files, and hand them to the monitors."""
        simulation = self._simulation
        config = self._config
        time_axis = self._time_axis
        if self._manifest:
            self._writer = ResultWriter.reopen(config, int(self._manifest.arrays["samples"]), running_facts(simulation))
        else:
            self._writer = writer = ResultWriter.create(config)
            lay_out(simulation, writer)
            mark(writer.file, self.name)
            if config.output.energy_interval:
                times = time_axis.start + time_axis.step * (
                    np.array(time_axis.every(config.output.energy_interval)) - 0.5
                )
                writer.reserve_energy(times, "J" if config.dimension == 3 else "J/m")
            if simulation.peak_view:
                writer.reserve_peaks(simulation.peak_view.points, simulation.peak_view.cells)
            for series, view, path in zip(config.output.snapshots, simulation.views, self._paths[1:], strict=True):
                times = time_axis.start + time_axis.step * np.array(time_axis.every(series.interval))
                form = series.quantities, config.solver.precision, self.name
                SnapshotWriter.lay_out(files.draft_of(path), view.points, view.cells, times, *form)
        self._writer.begin()  # only now does an old run make way
        for monitor, path in zip(self._snapshots, self._paths[1:], strict=True):
            monitor.writer = SnapshotWriter(path, config.motion_axes, monitor.written)
            self._series.append(monitor.writer)
        for other in self._into_result:
            other.writer = self._writer

    @property
    def _paths(self) -> list[Path]:
        return files.output_paths(self._config)

    def remember(self) -> dict[str, Array]:
        """Return the host's part of a checkpoint: the time step, the filters' state, counters and checksums."""
        assert self._writer
        setup = self._simulation.setup
        seconds = time.perf_counter() - self._zero
        counts = {"samples": np.array(self._writer.received), "loop_seconds": np.array(seconds)}
        if first_format := self._time_axis.first_format:
            counts["first_format_step"] = np.array(first_format.step)
        return (
            setup.time_step.arrays()
            | self._recorder.state()
            | counts
            | {"layer": setup.design.numbers, "sources": self._sources}
        )

    def flush(self, step: int) -> list[Path]:
        """Write all pending output, mark the files as having reached `step`, and return their paths."""
        assert self._writer
        self._writer.write_all()
        for file in self._writer.file, *(series.file for series in self._series):
            advance_mark(file, step)
        return self._paths

    def _close(self, status: str, **facts: str) -> None:
        with ExitStack() as stack:
            if self._writer:
                stack.callback(self._writer.close, status, **facts, **self._seconds)
            for series in self._series:
                stack.callback(series.close)
        if self._writer and self._paths and status == "complete":
            files.remove_checkpoint(*self._paths)

    def _make_monitors(self) -> list[Monitor]:
        """Create the monitors. `_open` gives them their files later."""
        simulation = self._simulation
        output = self._config.output
        time_axis = self._time_axis
        first = self._first
        problem = simulation.problem
        backend = simulation.backend
        scales = simulation.scales
        self._snapshots = [
            SnapshotMonitor(
                backend, series, view, scales, time_axis, simulation.field_sampling(series.derivative), first
            )
            for series, view in zip(output.snapshots, simulation.views, strict=True)
        ]
        self._into_result: list[EnergyMonitor | PeakMonitor] = []
        if interval := output.energy_interval:
            timing = time_axis, simulation.field_sampling(1), interval, first
            self._into_result.append(EnergyMonitor(problem, backend, simulation.forcings, scales, *timing))
        if ground := simulation.peak_view:
            antiplane = self._config.polarization == "sh"
            history = simulation.peak_history
            self._into_result.append(PeakMonitor(backend, ground, scales, simulation.peak_schedule, history, antiplane))
        return [DriftRemover(problem, backend, time_axis), *self._snapshots, *self._into_result]
