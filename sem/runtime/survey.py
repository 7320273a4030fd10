"""Many shots on one set-up, spread over the ranks, and side by side on a device that one would leave idle."""

from collections.abc import Callable

from sem.config.schema import Config
from sem.equations.choice import STANDARD, Equations
from sem.errors import InputError
from sem.mesh.mesh import Mesh
from sem.output import files, replacing
from sem.output.result import Result
from sem.output.writer import SAMPLES_PER_CHUNK
from sem.parallel.communicator import Communicator
from sem.runtime.cost import disk_bytes, result_bytes, snapshot_bytes
from sem.runtime.design import Job
from sem.runtime.restart import RestartState, find_earlier
from sem.runtime.setup import Setup, set_up
from sem.runtime.shots import find_team, for_each_shot
from sem.runtime.simulation import Simulation
from sem.stopping import Stopped, Stopping

MAX_KEPT = 256
"""The most small shots that stay prepared after their check. The others are prepared again."""
BYTES_PER_POINT = 400
"""The bytes in a result for the name, the position and the configuration's text of one source or receiver."""


class Survey:
    """The shots of one configuration. They share the absorbing layer, the band of Q and the time step on all ranks."""

    def __init__(
        self,
        config: Config,
        mesh: Mesh | None,
        ranks: Communicator,
        *,
        overwrite: bool,
        resume: bool,
        equations: Equations = STANDARD,
    ) -> None:
        self.config = config
        self._ranks = ranks
        self._overwrite = overwrite
        self.names = config.shot_names
        if (file := config.output.file) and file.is_dir():
            raise InputError(f"{file}: this is a folder; give the name of a file, from which the shots' names are made")
        configs = list(map(config.shot, range(len(config.shots))))
        if ranks.size > 1 and not config.output.file:
            raise config.error(("output",), "ranks hand their shots over in files, so give output.file")
        self._earlier = [look_for_earlier(shot_config, ranks, overwrite, resume) for shot_config in configs]
        self._configs = configs
        team = find_team(config, ranks)
        self.left = [index for index, run in enumerate(self._earlier) if not (run and run.complete)]
        self._team_shots = team.share_of(self.left)
        self.setup = set_up(Job(config, mesh, team.ranks, equations, earlier=list(filter(None, self._earlier))))
        busy = self.setup.placement.device.runs_at_once(self.setup.problem.node_count) if team.ranks.size == 1 else 1
        self._at_once = min(len(self._team_shots), busy)
        self._ready = dict[int, Simulation]()
        self._disk_bytes = 0
        checkpoint_bytes = 0
        for index in self._team_shots:  # for each shot's own refusals
            simulation = self.simulation(index)
            if team.ranks.is_root and not simulation.earlier:
                output_bytes = result_bytes(simulation) + snapshot_bytes(simulation)
                self._disk_bytes += output_bytes + _padding_bytes(simulation)
                checkpoint_bytes = max(checkpoint_bytes, disk_bytes(simulation) - output_bytes)
            if self._at_once > 1 and len(self._ready) < MAX_KEPT:
                self._ready[index] = simulation
        self._disk_bytes = ranks.allreduce(self._disk_bytes + self._at_once * checkpoint_bytes)

    def simulation(self, index: int) -> Simulation:
        """Return the prepared simulation of one shot."""
        return self._ready.pop(index, None) or Simulation.on(self.setup, index, concurrent=self._at_once > 1)

    def _clear(self) -> None:
        """Once all new results are known to fit, remove all old ones, so that they never stand side by side."""
        if self._ranks.is_root:
            fresh = [self._configs[index] for index in self.left if not self._earlier[index]]
            with files.writing(self.config.output.file):
                replacing.check_space(fresh, self._disk_bytes)
                for config in fresh:
                    files.check_free(config, self._overwrite)
                for config in fresh:
                    with files.claim(config.output.file):
                        replacing.remove_run(config)
        self._ranks.allgather(None)

    def run(
        self,
        began: Callable[[str, Simulation], None] = lambda name, simulation: None,
        ended: Callable[[str, Result], None] = lambda name, result: None,
    ) -> dict[str, Result]:
        """Run the shots that are left, and return the results of all shots by name.

        `began` and `ended` are called on the ranks that take each shot.
        """
        stopping = Stopping()
        results = dict[int, Result]()

        def run_one(setup: Setup, index: int) -> None:
            simulation = self.simulation(index)
            simulation.backend = setup.backend
            began(self.names[index], simulation)
            results[index] = simulation.run(stopping=stopping)
            ended(self.names[index], results[index])

        with self._ranks.collective_errors(), stopping.on_signals(patient=self._ranks.size > 1):
            self._clear()
            for_each_shot(self.setup, self._team_shots, run_one, self._at_once, stopping)
            done = {index for finished in self._ranks.allgather(list(results)) for index in finished}
            if missing := len(self.left) - len(done):
                cause = next(filter(None, self._ranks.allgather(stopping.cause)), Stopped())
                cause.__notes__ = [f"{missing:,} of {len(self.names):,} shots are left. Run it with --resume to go on."]
                raise cause
        paths = [config.output.file for config in self._configs]
        return {name: results.get(n) or Result(paths[n] or "") for n, name in enumerate(self.names)}


def _padding_bytes(simulation: Simulation) -> int:
    """Return a bound on the bytes that a result takes beyond its values: unfilled HDF5 chunks, and its tables."""
    fibres = simulation.receivers.fibres
    counts = len(simulation.names), len(fibres.names) if fibres else 0
    growth = max(map(_chunk_growth, counts)) * _chunk_growth(simulation.time_axis.samples)
    tables = BYTES_PER_POINT * (sum(counts) + len(simulation.forcing.positions)) + len(simulation.layer.body.origins)
    return int((growth - 1) * result_bytes(simulation)) + tables


def _chunk_growth(length: int) -> float:
    """Return the factor by which an axis grows when its last chunk is filled up. Both axes have equal chunks."""
    return 1 + -length % SAMPLES_PER_CHUNK / length if length > SAMPLES_PER_CHUNK else 1.0


def look_for_earlier(config: Config, ranks: Communicator, overwrite: bool, resume: bool) -> RestartState | None:
    """Before any long work, refuse an output file that is taken, or else find the run that is to be resumed."""
    outcome: RestartState | InputError | None = None
    try:
        if resume and overwrite:
            raise InputError("resume goes on with an earlier run, and overwrite replaces it; ask for only one")
        if ranks.is_root and resume:
            outcome = find_earlier(config)
        elif ranks.is_root:
            files.check_free(config, overwrite)
    except InputError as error:
        outcome = error
    if isinstance(outcome := ranks.broadcast(outcome), InputError):
        raise outcome
    return outcome
