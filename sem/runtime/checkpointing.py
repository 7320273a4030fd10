"""Decide when a run is checkpointed, and collect what is saved. The files are written while the steps go on."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import FieldForcing
from sem.backends.state import ItemKind, State, state_table
from sem.config.schema import Config
from sem.discretization.field import Field
from sem.discretization.problem import Problem
from sem.monitors.monitor import Monitor
from sem.output import checkpoint, files
from sem.output.checkpoint import Items, Manifest
from sem.runtime.time_loop import TimeLoop
from sem.stopping import Stopping

USUAL_SECONDS, SECONDS_PER_PAUSE = 600.0, 100
"""The automatic interval is ten minutes, or a hundred times what the last checkpoint took if that is longer."""


class Host(Protocol):
    """What a checkpoint needs from the run that it saves. The methods are called only on the root rank."""

    name: str

    def remember(self) -> dict[str, Array]:
        """Return the arrays that the run keeps in the checkpoint's manifest."""

    def flush(self, step: int) -> list[Path]:
        """Hand all output to the operating system, and return the paths of its files."""


class Checkpointer:
    """Takes a run's checkpoints, and resumes from one.

    A checkpoint holds the state before the monitors look at its step. Some of their output needs one more step, so the
    checkpoint stays open until that is done and written. It is then committed, by writing its manifest.
    """

    def __init__(
        self,
        config: Config,
        problem: Problem,
        backend: Backend,
        forcings: list[FieldForcing],
        monitors: Sequence[Monitor],
        stopping: Stopping,
        host: Host,
    ) -> None:
        self._host, self._monitors = host, monitors
        self._problem = problem
        self._backend = backend
        self._forcings = forcings
        self._stopping = stopping
        self._result = config.output.file if config.checkpoint.enabled else None
        self._automatic = config.checkpoint.interval == "auto"
        self._ranks = problem.ranks
        self._interval = USUAL_SECONDS if config.checkpoint.interval == "auto" else config.checkpoint.interval
        self._io_thread = ThreadPoolExecutor(1)
        self._jobs = list[Future[None]]()
        self._open: int | None = None
        self._arrays: dict[int, dict[str, Array]] = {}
        self._last = time.monotonic()
        self._stop_at: int | None = None
        self.saved: int | None = None

    def visit(self, step: int, loop: TimeLoop) -> int | None:
        """Take or commit a checkpoint after a chunk of steps, if one is due or any rank is asked to stop.

        Return the step at which the run is to stop, once that is decided.
        """
        if self._stop_at is not None:
            return self._stop_at
        while self._jobs and self._jobs[0].done():
            self._jobs.pop(0).result()
        local_flags = bool(self._stopping.cause), time.monotonic() - self._last > self._interval, bool(self._jobs)
        stop, due, busy = np.any(self._ranks.allgather(local_flags), axis=0)
        if self._open is not None and step > self._open + 1 and (stop or not busy):
            loop.later(partial(self._commit, self._open))
            self._open = None
            due = False
        if self._result and self._open is None and (stop or (due and not busy)):
            loop.check(step)
            self._take(self._result, step)
            loop.later(lambda: self._arrays.update({step: self._host.remember()} if self._ranks.is_root else {}))
        if stop:
            self._stop_at = step if self._open is None else self._open + 1
        return self._stop_at

    def close(self, commit: bool) -> None:
        """Wait for the files being written. With `commit`, first commit a checkpoint that is still open."""
        with self._io_thread:
            if commit and self._open is not None:
                self._commit(self._open)
                self._wait()

    def resume(self, result: Path, manifest: Manifest) -> None:
        """Load the state of the back end and of the monitors from a checkpoint."""
        read = partial(checkpoint.read_pieces, result, manifest)

        def fill(state: State) -> None:
            read(self._items(state))
            if manifest.format_version == 1:
                self._upgrade_peaks(state, manifest.step, read)

        self._backend.resume(fill)
        for monitor in self._monitors:
            monitor.resume(read)
            monitor.recall(manifest.arrays)

    def _upgrade_peaks(self, state: State, step: int, read: Callable[[Items], None]) -> None:
        """Fill the peak history's frame for `step` from format 1, which stores only the last increments of u."""
        for field, forcing in zip(self._problem.fields, self._forcings, strict=True):
            name, history = field.physics.name, forcing.peak_history
            if len(history.nodes):
                frame = state[name, "history"][:, step % history.frames]
                frame[:, 0] = state[name, "u"][history.nodes, 0]
                read({f"{name}/increments": (self._keys[name, "history"][1], frame[:, 1])})

    def _take(self, result: Path, step: int) -> None:
        """Open a checkpoint: copy this rank's state, and write it in the background."""
        began = time.monotonic()
        state = self._backend.save()
        self._open = step
        unfinished = {name: item for monitor in self._monitors for name, item in monitor.save().items()}
        self._last = time.monotonic()

        def write() -> None:
            with files.writing(checkpoint.checkpoint_folder(result)):
                checkpoint.write_piece(result, self._host.name, step, self._ranks.rank, self._items(state) | unfinished)
            if self._automatic:
                self._interval = max(USUAL_SECONDS, SECONDS_PER_PAUSE * (time.monotonic() - began))

        self._jobs.append(self._io_thread.submit(write))

    def _commit(self, step: int) -> None:
        """Wait until every rank has written its piece, and then have the root rank write the manifest."""
        self._wait()
        self._ranks.allgather(None)
        if self._ranks.is_root and (result := self._result):
            paths, arrays = self._host.flush(step), self._arrays.pop(step)
            for monitor in self._monitors:
                arrays |= monitor.remember()
            manifest = Manifest(self._host.name, step, self._ranks.size, arrays)

            def write() -> None:
                with files.writing(checkpoint.checkpoint_folder(result)):
                    files.sync(*paths)
                    checkpoint.write_manifest(result, manifest)

            self._jobs.append(self._io_thread.submit(write))
        self.saved = step

    def _wait(self) -> None:
        while self._jobs:
            self._jobs.pop(0).result()

    def _items(self, state: State) -> Items:
        """Pair the state with its keys. An array that has none is an error, so that nothing is left out unseen."""
        keys = self._keys
        return {keys[place][0]: (keys[place][1], values) for place, values in state.items() if values.size}

    @cached_property
    def _keys(self) -> dict[tuple[str, str], tuple[str, Array]]:
        """Each array's name in the files, and its items' global numbers, which are the same on any device and ranks."""
        keys = {}
        for field, forcing in zip(self._problem.fields, self._forcings, strict=True):
            name = field.physics.name
            numbers = _global_numbers(self._problem, field, forcing)
            for array, entry in state_table(field.operator.integrand).items():
                keys[name, array] = f"{name}/{array}", numbers[entry.items]
            for operation in field.operator.operations:
                owner, nodes = operation.first_nodes
                for array in (operation.label + state for state in operation.states):
                    keys[name, array] = f"{owner}/{array}", self._problem.grids[0][owner].global_numbers[nodes]
        return keys


def _global_numbers(problem: Problem, field: Field, forcing: FieldForcing) -> dict[ItemKind, Array]:
    """Return the global number of each item of a field's state, or -1 for one that a checkpoint leaves out."""
    body = problem.layer.body
    operator = field.operator
    nodes = field.global_numbers
    cells = np.where(operator.patches.padding, -1, operator.patches.members.astype(np.int64))
    outward = (body.sides[cells] >= 0) & (cells >= 0)[..., None] & operator.integrand.pml
    blocks, axes = np.nonzero(outward.any(axis=1))
    finer = problem.grids[1].get(field.physics.name) if len(problem.grids) > 1 else None
    return {
        ItemKind.NODES: nodes,
        ItemKind.FINER_NODES: finer.global_numbers if finer else nodes[:0],
        ItemKind.DAMPED_NODES: nodes[operator.numbering.damped_start :],
        ItemKind.PEAK_NODES: nodes[forcing.peak_history.nodes],
        ItemKind.PML_ELEMENTS: np.where(outward[blocks, :, axes], 3 * cells[blocks] + axes[:, None], -1),
        ItemKind.NONLINEAR_ELEMENTS: cells[operator.nonlinear_patches],
    }
