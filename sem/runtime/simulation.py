"""One run: everything checked and prepared, and then stepped into a result."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from sem.config.loading import change_config
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.output.result import Result
from sem.parallel.communicator import ALONE, Communicator
from sem.placement.recording import quantities_recorded
from sem.placement.shot import PlacedShot
from sem.runtime.prepared_shot import PreparedShot
from sem.runtime.restart import RestartState
from sem.runtime.run import Run
from sem.runtime.setup import Setup
from sem.stopping import Stopping


class Simulation(PreparedShot):
    """One shot, checked and prepared up to its first step. Bad input is refused on the way.

    `mesh` replaces the configuration's own. Unless `strict`, a source that the mesh does not resolve is only reported.
    """

    def __init__(
        self,
        config: Config,
        mesh: Mesh | None = None,
        *,
        strict: bool = True,
        ranks: Communicator = ALONE,
        earlier: RestartState | None = None,
        overwrite: bool = False,
        like: Setup | None = None,
        shared: tuple[Setup, PlacedShot] | None = None,
        crowded: bool = False,
        recorded: Sequence[str] = (),
    ) -> None:
        """Prepare the shot, reusing what is unchanged in the set-up `like`.

        With `shared`, it is one already placed shot on an existing set-up. `crowded` says that other shots run on the
        same device, so that output is handed to the host less often. If `recorded` is given, only those quantities are
        recorded.
        """
        began = time.perf_counter()
        self._strict, self._overwrite = strict, overwrite
        if config.shots:
            raise config.error(("shots",), "this call takes one shot; use sem.run_shots, or config.shot(0)")
        if shared:
            setup, shot = shared
        else:
            shot = PlacedShot(config)
            setup = Setup(config, [shot], mesh, ranks, strict=strict, earlier=[earlier] if earlier else [], like=like)
        recorded = recorded or quantities_recorded(config.output.quantities, shot.receivers)
        super().__init__(setup, shot, earlier, recorded, strict=strict, crowded=crowded)
        self.setup_seconds = time.perf_counter() - began

    def changed(self, **sections: Any) -> "Simulation":
        """Return a simulation with other `sources`, `materials` or any other sections of the configuration.

        It gives what a new simulation would, but keeps what it can of the mesh, the model, the operator and the step.
        The two may share the device's memory, so run one at a time.
        """
        config = change_config(self.config, sections)
        mesh = None if "mesh" in sections else self.setup.given_mesh
        with self.ranks.collective_errors():
            return Simulation(config, mesh, strict=self._strict, ranks=self.ranks, like=self.setup)

    def run(
        self,
        *,
        overwrite: bool = False,
        progress: Callable[[int], None] = lambda steps: None,
        stopping: Stopping | None = None,
    ) -> Result:
        """Step from rest, or from the checkpoint that the simulation was prepared with, and return the result.

        `progress` is told how many of `clock.steps` are done. Ctrl-C and SIGTERM end the run with a checkpoint, and
        then raise KeyboardInterrupt. A caller that passes `stopping` handles the signals itself.
        """
        earlier, self.earlier = (self.earlier, None)
        stopper = stopping or Stopping()
        if earlier and earlier.complete and self.config.output.file:
            return Result(self.config.output.file)
        self.device.enter()
        signals = nullcontext() if stopping else stopper.on_signals(patient=self.ranks.size > 1)
        with self.ranks.collective_errors(), signals:
            result = Run(self, earlier, stopper).go(overwrite or self._overwrite or bool(earlier), progress)
            if not stopping and (cause := next(filter(None, self.ranks.allgather(stopper.cause)), None)):
                cause.__notes__ = [f"{result.label} is complete all the same."]
                raise cause
        return result
