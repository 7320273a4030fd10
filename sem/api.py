"""The Python calls behind the commands."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sem.config.loading import load_config
from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.output.files import check_free
from sem.output.result import Result
from sem.solver.overview import describe
from sem.solver.report import Report, build_report
from sem.solver.simulation import Simulation

if TYPE_CHECKING:
    from sem.output.comparison import Comparison

ConfigLike = str | Path | Mapping[str, Any] | Config

_log = logging.getLogger("sem")


def configure(config: ConfigLike, overrides: Sequence[str] = (), output: str | Path | None = None) -> Config:
    loaded = load_config(config, overrides)
    if output is None:
        return loaded
    return loaded.model_copy(update={"output": loaded.output.model_copy(update={"file": Path(output).absolute()})})


def prepare(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    output: str | Path | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
) -> Simulation:
    """All of `run` that comes before the first step. An output file that is taken is refused before any long work."""
    checked = configure(config, overrides, output)
    check_free(checked, overwrite)
    return Simulation(checked, mesh)


def run(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    output: str | Path | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    progress: Callable[[int], None] = lambda steps: None,
) -> Result:
    """Run a YAML file, a mapping of the same shape, or a `Config`.

    `mesh` stands in for the configuration's file or box, `output` for its `output.file`, and `overrides` are changes
    such as "solver.device=cpu". An existing result is replaced only with `overwrite`. `progress` is told how many
    steps are done. The logger "sem" gets the set-up summary as information, and any warnings.
    """
    simulation = prepare(config, mesh=mesh, output=output, overrides=overrides, overwrite=overwrite)
    overview = describe(simulation)
    _log.info("%s", overview)
    if overview.mirrored:
        _log.warning("%s: %s", overview.mesh, overview.mirrored_note)
    for warning in overview.warnings:
        _log.warning("%s", warning)
    return simulation.run(overwrite=overwrite, progress=progress)


def check(config: ConfigLike, *, mesh: Mesh | None = None, overrides: Sequence[str] = ()) -> Report:
    """Do everything short of stepping, and report on it. A source that a run would refuse gives a `refusal`."""
    return build_report(Simulation(configure(config, overrides), mesh, strict=False))


def estimate_error(
    config: ConfigLike,
    *,
    mesh: Mesh | None = None,
    overrides: Sequence[str] = (),
    runner: Callable[[Simulation], Result] = Simulation.run,
) -> "Comparison":
    """Run at the configuration's degree and one higher, and compare the traces. No file is written.

    Degree 8, the highest, is compared with 7. `runner` steps each simulation, and may show its progress.
    """
    from sem.solver.accuracy import compare_degrees  # slow to import, and no run needs it

    return compare_degrees(configure(config, overrides), mesh, runner)
