"""Many shots on one set-up, spread over the ranks, and side by side on a device that one would leave idle."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue

from sem.backends.interface import Backend
from sem.config.schema import Config
from sem.errors import InputError
from sem.mesh.mesh import Mesh
from sem.output.files import check_free
from sem.output.result import Result
from sem.parallel.ranks import Ranks
from sem.solver.earlier import Earlier, find_earlier
from sem.solver.setup import Setup
from sem.solver.shot import Shot
from sem.solver.simulation import Simulation
from sem.stopping import Stopped, Stopping
from sem.turns import taking_turns


class Survey:
    """The layer, the band of Q and the step serve all shots, whichever ranks take them."""

    def __init__(self, config: Config, mesh: Mesh | None, ranks: Ranks, *, overwrite: bool, resume: bool) -> None:
        self.config, self._ranks, self._overwrite, self.names = config, ranks, overwrite, config.shot_names
        configs = list(map(config.shot, range(len(config.shots))))
        if ranks.size > 1 and not config.output.file:
            raise config.error(("output",), "ranks hand their shots over in files, so give output.file")
        self._earlier = [look_for_earlier(own, ranks, overwrite, resume) for own in configs]
        self._shots = list(map(Shot, configs))
        each = config.solver.ranks_per_shot or max(1, ranks.size // len(configs))
        if config.solver.ranks_per_shot and ranks.size % each:
            raise config.error(("solver", "ranks_per_shot"), f"{ranks.size} ranks cannot be split into teams of {each}")
        teams = min(ranks.size // each, len(configs))
        team = ranks.rank * teams // ranks.size
        self.left = [index for index, run in enumerate(self._earlier) if not (run and run.complete)]
        self._own, earlier = self.left[team::teams], list(filter(None, self._earlier))
        self.setup = Setup(config.all_shots(), self._shots, mesh, ranks.split(team), earlier=earlier)

    def simulation(self, index: int, backend: Backend | None = None, crowded: bool = False) -> Simulation:
        return Simulation.of_shot(
            self.setup, self._shots[index], backend or self.setup.backend, self._earlier[index], crowded
        )

    def run(
        self,
        began: Callable[[str, Simulation], None] = lambda name, simulation: None,
        ended: Callable[[str, Result], None] = lambda name, result: None,
    ) -> dict[str, Result]:
        """`began` and `ended` are called on the ranks that take each shot."""
        setup, stopping, results = self.setup, Stopping(), dict[int, Result]()
        at_once = (
            min(len(self._own), setup.device.runs_at_once(setup.problem.node_count)) if setup.ranks.size == 1 else 1
        )
        idle = SimpleQueue[Backend | None]()
        for backend in setup.backend, *[None] * (at_once - 1):
            idle.put(backend)

        def run_one(index: int) -> None:
            if any(setup.ranks.everyone(bool(stopping.cause))):
                return
            setup.device.enter()
            backend = idle.get()
            try:
                simulation = self.simulation(index, backend := backend or setup.another_backend(), at_once > 1)
                began(self.names[index], simulation)
                results[index] = simulation.run(overwrite=self._overwrite, stopping=stopping)
                ended(self.names[index], results[index])
            except KeyboardInterrupt as cause:
                stopping.cause = stopping.cause or cause
            except BaseException:
                stopping.cause = stopping.cause or KeyboardInterrupt(f"the shot {self.names[index]} failed")
                raise
            finally:
                idle.put(backend)

        with self._ranks.together(), stopping.on_signals(patient=self._ranks.size > 1):
            if at_once > 1:
                with ThreadPoolExecutor(at_once) as pool:
                    wait(futures := [pool.submit(taking_turns()(run_one), index) for index in self._own])
                for future in futures:
                    future.result()
            else:
                for index in self._own:
                    run_one(index)
            done = {index for own in self._ranks.everyone(list(results)) for index in own}
            if missing := len(self.left) - len(done):
                cause = next(filter(None, self._ranks.everyone(stopping.cause)), Stopped())
                cause.__notes__ = [f"{missing:,} of {len(self.names):,} shots are left. Run it with --resume to go on."]
                raise cause
        files = [shot.config.output.file for shot in self._shots]
        return {name: results.get(n) or Result(files[n] or "") for n, name in enumerate(self.names)}


def look_for_earlier(config: Config, ranks: Ranks, overwrite: bool, resume: bool) -> Earlier | None:
    """Before any long work, refuse an output file that is taken, or else find the run that is to be resumed."""
    found: Earlier | InputError | None = None
    try:
        if resume and overwrite:
            raise InputError("resume goes on with an earlier run, and overwrite replaces it; ask for only one")
        if ranks.is_root and resume:
            found = find_earlier(config)
        elif ranks.is_root:
            check_free(config, overwrite)
    except InputError as error:
        found = error
    if isinstance(found := ranks.from_root(found), InputError):
        raise found
    return found
