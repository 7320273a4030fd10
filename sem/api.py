"""The Python functions behind the commands of the `sem` program."""

import logging
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sem.config.loading import dump_config, load_config, with_values
from sem.config.schema import Config
from sem.diagnostics.overview import describe
from sem.diagnostics.report import Report, build_report
from sem.equations.choice import Equations, choose_equations, fit_to_equations
from sem.errors import InputError
from sem.mesh.mesh import Mesh
from sem.output.result import Result
from sem.parallel.communicator import Communicator
from sem.parallel.launching import find_ranks
from sem.runtime.design import Job
from sem.runtime.setup import set_up
from sem.runtime.simulation import Simulation
from sem.runtime.survey import Survey, look_for_earlier

if TYPE_CHECKING:
    from sem.diagnostics.forecast import JobForecast
    from sem.inversion.evaluation import Objective
    from sem.output.comparison import Comparison
    from sem.output.gradient import Gradient

ConfigLike = str | Path | Mapping[str, Any] | Config

_log = logging.getLogger("sem")


def configure(config: ConfigLike, overrides: Sequence[str] = (), output: str | Path | None = None) -> Config:
    """Load and check a configuration, and replace its `output.file` with `output` if that is given."""
    loaded = load_config(config, overrides)
    if output is None:
        return loaded
    return with_values(loaded, "output", file=Path(output).absolute())


@contextmanager
def _on_all_ranks(config: Callable[[], Config], communicator: Any) -> Iterator[tuple[Config, Communicator]]:
    """Load the configuration on every rank, check that they agree, and let an error on one rank end them all."""
    with (ranks := find_ranks(communicator)).collective_errors():
        checked = config()
        if ranks.size > 1:
            checksums = ranks.allgather(zlib.crc32(dump_config(checked).encode()))
            if len(set(checksums)) > 1:
                raise InputError(
                    "the ranks share one run, but were given different configurations; "
                    "for a run of its own on each, pass communicator=MPI.COMM_SELF"
                )
        yield checked, ranks


def prepare(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    output: str | Path | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    resume: bool = False,
    communicator: Any = None,
    physics: Equations = (),
) -> Simulation:
    """Do everything that `run` does before the first time step, and return the simulation.

    The arguments are those of `run`. An output file that may not be replaced is refused before any long work.
    """
    with _on_all_ranks(partial(configure, config, overrides, output), communicator) as (checked, ranks):
        equations = choose_equations(physics)
        checked = fit_to_equations(checked, equations)
        earlier = None if checked.shots else look_for_earlier(checked, ranks, overwrite, resume)
        return Simulation(checked, mesh, ranks=ranks, equations=equations, earlier=earlier, overwrite=overwrite)


def run(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    output: str | Path | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    resume: bool = False,
    communicator: Any = None,
    progress: Callable[[int], None] = lambda steps: None,
    physics: Equations = (),
) -> Result:
    """Run a YAML file, a mapping of the same shape, or a `Config`.

    `mesh` stands in for the configuration's file or box, `output` for its `output.file`, and `overrides` are changes
    such as "solver.device=cpu". An existing result is replaced only with `overwrite`; with `resume`, the run goes on
    from its checkpoint. Under an MPI launcher all ranks share the run, or else those of an mpi4py `communicator`.
    `progress` is called with the number of steps done. `physics` lists subclasses of the standard equations to use in
    their places; see "Adding physics" in the manual.
    The logger "sem" gets the set-up summary as information, and any warnings.
    """
    choices: dict[str, Any] = {"overwrite": overwrite, "resume": resume, "communicator": communicator}
    simulation = prepare(config, mesh=mesh, output=output, overrides=overrides, physics=physics, **choices)
    with simulation.ranks.collective_errors():
        _tell(simulation)
    return simulation.run(progress=progress)


def prepare_shots(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    output: str | Path | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    resume: bool = False,
    communicator: Any = None,
    physics: Equations = (),
) -> Survey:
    """Do the set-up that a configuration's `shots` share, and return the survey that can run them."""
    with _on_all_ranks(partial(configure, config, overrides, output), communicator) as (checked, ranks):
        if not checked.shots:
            raise checked.error((), "it has no shots; use sem.run")
        equations = choose_equations(physics)
        checked = fit_to_equations(checked, equations)
        return Survey(checked, mesh, ranks, overwrite=overwrite, resume=resume, equations=equations)


def run_shots(config: ConfigLike, **choices: Any) -> dict[str, Result]:
    """Run each of a configuration's `shots`, and return the results by the shots' names.

    It takes all the keywords of `run` except `progress`. With `resume`, finished shots are kept.
    """
    return prepare_shots(config, **choices).run(lambda name, simulation: _tell(simulation, name))


def prepare_inversion(
    config: ConfigLike,
    observed: Any = None,
    *,
    mesh: Mesh | None = None,
    overrides: Sequence[str] = (),
    communicator: Any = None,
    physics: Equations = (),
) -> "Objective":
    """Check a configuration against its observations, and return the objective function of an inversion.

    The objective can then compute misfits and gradients for any number of changed models.
    """
    from sem.inversion.evaluation import Objective  # slow to import, and no run needs it

    with _on_all_ranks(partial(configure, config, overrides), communicator) as (checked, ranks):
        objective = Objective(checked, observed, mesh, ranks, choose_equations(physics))
        for note in objective.notes if ranks.is_root else ():
            _log.warning("%s", note)
        return objective


def gradient(
    config: ConfigLike,
    observed: Any = None,
    *,
    mesh: Mesh | None = None,
    output: str | Path | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    communicator: Any = None,
    progress: Callable[[float], None] = lambda fraction: None,
    physics: Equations = (),
) -> "Gradient":
    """Compute the misfit of the `gradient` section, and its derivatives with respect to the model and the sources.

    `observed` is a result, an ObsPy stream, an array or a file; with shots, there is one for each shot. `output` is a
    file to write. `progress` is called with the fraction of the work that is done.
    """
    with _on_all_ranks(partial(configure, config, overrides), communicator) as (checked, ranks):
        if output is not None and ranks.is_root:
            check_gradient_output(output, checked, observed, overwrite)
        objective = prepare_inversion(checked, observed, mesh=mesh, communicator=ranks, physics=physics)
        result = objective.prepared_gradient(progress)
        if output is not None and ranks.is_root:
            result.save(output, overwrite)
        return result


def check_gradient_output(output: str | Path, config: Config, observed: Any, overwrite: bool) -> None:
    """Refuse a path that the gradient may not be written to, such as that of an input file."""
    from sem.inversion.observed import observed_files
    from sem.output.gradient_file import check_gradient_path

    check_gradient_path(output, config.input_files() | observed_files(config, observed), overwrite)


def _tell(simulation: Simulation, shot: str = "") -> None:
    """Log the summary of the set-up and its warnings, on the root rank only."""
    overview = describe(simulation)
    prefix = f"shot {shot}: " if shot else ""
    if simulation.ranks.is_root:
        _log.info("%s%s", prefix, overview)
        mirrored = [f"{overview.mesh}: {overview.mirrored_note}"] if overview.mirrored else []
        for warning in mirrored + overview.warnings:
            _log.warning("%s%s", prefix, warning)


def check(
    config: ConfigLike, *, mesh: Mesh | None = None, overrides: Sequence[str] = (), communicator: Any = None
) -> Report:
    """Set up a run without stepping it, and return a report on it.

    A source that a run would refuse does not raise, but sets the report's `refusal`. If there are several shots, all
    are checked and the first is reported.
    """
    with _on_all_ranks(partial(configure, config, overrides), communicator) as (checked, ranks):
        setup = set_up(Job(checked, mesh, ranks, strict=False))
        simulations = (Simulation.on(setup, index) for index in range(len(setup.placement.shots)))
        return build_report(next(simulations), simulations)


def forecast(config: ConfigLike, *, gpu: str = "H100", overrides: Sequence[str] = ()) -> "JobForecast":
    """Return about how many elements, steps, bytes and seconds a job would take on a named GPU. No GPU is needed."""
    from sem.diagnostics.forecast import forecast_job  # no run needs it

    return forecast_job(configure(config, overrides), gpu)


def estimate_error(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    overrides: Sequence[str] = (),
    communicator: Any = None,
    runner: Callable[[Simulation], Result] = Simulation.run,
) -> "Comparison":
    """Run at the configuration's degree and one higher on the same mesh, and compare the traces. No file is written.

    Degree 8, the highest, is compared with 7. `runner` steps each simulation, and may show its progress.
    """
    from sem.diagnostics.accuracy import compare_degrees  # slow to import, and no run needs it

    with _on_all_ranks(partial(configure, config, overrides), communicator) as (checked, ranks):
        return compare_degrees(checked, mesh, ranks, runner)
