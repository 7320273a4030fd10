"""One run: everything checked and prepared, and then stepped into a result."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Self

from sem.config.loading import change_config
from sem.config.schema import Config
from sem.equations.choice import STANDARD, Equations, fit_to_equations
from sem.mesh.mesh import Mesh
from sem.output.result import Result
from sem.parallel.communicator import ALONE, Communicator
from sem.runtime.design import Job
from sem.runtime.prepared_shot import PreparedShot
from sem.runtime.restart import RestartState
from sem.runtime.run import Run
from sem.runtime.setup import Setup, set_up, set_up_changed
from sem.stopping import Stopping


class Simulation(PreparedShot):
    """One shot, checked and prepared up to its first step. Bad input is refused on the way.

    `mesh` replaces the configuration's own. Unless `strict`, a source that the mesh does not resolve is only reported.
    """

    _overwrite = False

    def __init__(
        self,
        config: Config,
        mesh: Mesh | None = None,
        *,
        strict: bool = True,
        ranks: Communicator = ALONE,
        equations: Equations = STANDARD,
        earlier: RestartState | None = None,
        overwrite: bool = False,
    ) -> None:
        job = Job(_one_shot(config, equations), mesh, ranks, equations, strict, [earlier] if earlier else [])
        super().__init__(set_up(job))
        self._overwrite = overwrite

    @classmethod
    def on(cls, setup: Setup, index: int = 0, recorded: Sequence[str] = (), concurrent: bool = False) -> Self:
        """Return the simulation of one shot on an existing set-up. The arguments are those of `PreparedShot`."""
        simulation = cls.__new__(cls)
        PreparedShot.__init__(simulation, setup, index, recorded, concurrent)
        return simulation

    def changed(self, **sections: Any) -> "Simulation":
        """Return a simulation with other `sources`, `materials` or any other sections of the configuration.

        It gives what a new simulation would, but keeps what it can of the mesh, the model, the operator and the step.
        The two may share the device's memory, so run one at a time.
        """
        job = self.setup.job
        with self.ranks.collective_errors():
            config = _one_shot(change_config(self.config, sections), job.equations)
            job = replace(job, config=config, mesh=None if "mesh" in sections else job.mesh, earlier=())
            return Simulation.on(set_up_changed(self.setup, job, sections))

    def run(
        self,
        *,
        overwrite: bool = False,
        progress: Callable[[int], None] = lambda steps: None,
        stopping: Stopping | None = None,
    ) -> Result:
        """Step from rest, or from the checkpoint that the simulation was prepared with, and return the result.

        `progress` is told how many of `time_axis.steps` are done. Ctrl-C and SIGTERM end the run with a checkpoint, and
        then raise KeyboardInterrupt. A caller that passes `stopping` handles the signals itself.
        """
        earlier = self.earlier
        self.earlier = None  # a second call starts from rest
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


def _one_shot(config: Config, equations: Equations) -> Config:
    if config.shots:
        raise config.error(("shots",), "this call takes one shot; use sem.run_shots, or config.shot(0)")
    return fit_to_equations(config, equations)
